from xilrl.sweeps.syncer import Depot, Syncer


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_only_changes_go_home_and_the_config_there_stays_as_it_was(tmp_path):
    depot, home, away, sent = Depot(tmp_path), tmp_path / "trial", tmp_path / "node", []
    depot.store("trial", {"config.toml": b"at home", "replay/1": b"old", "checkpoints/1": b"one"}, [])

    def send(changed, removed):
        sent.append((set(changed), removed))
        depot.store("trial", changed, removed)

    syncer = Syncer(away, depot.fetch("trial"), send)
    assert contents(away) == contents(home)
    for name in ("config.toml", "checkpoints/2", "checkpoints/.3.part", "status.json"):
        (away / name).write_text("new")
    (away / "replay/1").unlink()
    syncer.send_home(last=False)
    syncer.send_home(last=True)

    assert sent == [({"checkpoints/2"}, ["replay/1"]), ({"status.json"}, [])]
    kept = {"config.toml": "at home", "checkpoints/1": "one"}
    assert contents(home) == kept | {"checkpoints/2": "new", "status.json": "new"}
