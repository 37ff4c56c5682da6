from xilrl.sweeps.syncer import Changes, Syncer, read_files


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_only_changes_go_home_and_the_config_there_stays_as_it_was(tmp_path):
    home, away = tmp_path / "trial", tmp_path / "node"
    Changes({"config.toml": b"at home", "replay/1": b"old", "checkpoints/1": b"one"}, []).apply(home)
    syncer = Syncer(away, read_files(home))
    assert contents(away) == contents(home)
    for name in ("config.toml", "checkpoints/2", "checkpoints/.3.part", "status.json"):
        (away / name).write_text("new")
    (away / "replay/1").unlink()
    sent = [syncer.changes(last=False), syncer.changes(last=True)]
    for changes in sent:
        changes.apply(home)

    assert sent == [({"checkpoints/2": b"new"}, ["replay/1"]), ({"status.json": b"new"}, [])]
    kept = {"config.toml": "at home", "checkpoints/1": "one"}
    assert contents(home) == kept | {"checkpoints/2": "new", "status.json": "new"}
