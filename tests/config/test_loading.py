import pytest

from xilrl import XilrlError
from xilrl.config.loading import load_config, parse_override, presets


@pytest.mark.parametrize("name", [*presets(), "gym:Pendulum-v1"])
def test_every_preset_loads_and_ends(name):
    assert load_config(name).stop.share_done(1, 1, 1) > 0


def test_the_papers_preset_is_its_table_v():
    ppo = load_config("egr-paper-ppo").algorithm
    assert (ppo.hidden, ppo.steps_per_cycle, ppo.minibatch, ppo.epochs) == ([16, 16, 16], 9200, 256, 32)
    assert (ppo.lr, ppo.gamma, ppo.clip, ppo.gae_lambda, ppo.kl_coeff, ppo.value_coeff) == (1e-5, 0.9, 0.2, 1, 0.2, 1)


def test_an_override_beats_the_algorithms_own_table():
    overrides = dict(map(parse_override, ["algorithm.lr=0", "algorithm.name=ppo", "algorithm.hidden = [3, 4]"]))
    algorithm = load_config("pendulum", overrides).algorithm
    assert (algorithm.lr, algorithm.hidden) == (0, [3, 4])
    assert load_config("pendulum", {"algorithm.ppo.lr": 7, "algorithm.td3.lr": 8}).algorithm.lr == 7


@pytest.mark.parametrize("preset", ["egr", "hev", "pendulum", "own-plant", "gym:Pendulum-v1"])
@pytest.mark.parametrize("name", ["ppo", "ddpg", "td3"])
def test_our_presets_take_any_algorithm(preset, name):
    assert load_config(preset, {"algorithm.name": name}).algorithm.name == name


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("algorithm.lrr=1", "algorithm: unknown key 'lrr': did you mean 'lr'"),
        ("stopp.cycles=1", "did you mean 'stop'"),
        ("algorithm.lr=-1", r"algorithm.lr: .* \(got -1\)"),
        ("algorithm.lr=0,001", "algorithm.lr: .*valid number"),
        ("algorithm.lr=nan", "algorithm.lr: .*finite"),
        ("stop.cycles=true", "stop.cycles: .*integer"),
        ("algorithm.name=PPO", "did you mean 'ppo'"),
        ("algorithm.name=", "unknown algorithm ''"),
        ("reward.nox=-0.14", "reward.nox"),
        ("stop=5", "stop is a table"),
        ("seed.x=5", "seed must be a table"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(override, complaint):
    with pytest.raises(XilrlError, match=complaint):
        load_config("egr", dict([parse_override(override)]))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"seed = = 1", "line 1"), ("# 23 °C".encode("cp1252"), "UTF-8"), (b"a = " + b"[" * 9999, "not valid TOML")],
)
def test_an_unreadable_file_is_explained(tmp_path, content, complaint):
    (tmp_path / "c.toml").write_bytes(content)
    with pytest.raises(XilrlError, match=complaint):
        load_config(tmp_path / "c.toml")


def test_files_count_from_the_config_and_overrides_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    text = '[plant]\r\nname = "m.py:Model"\r\n[episodes]\r\ndrive_cycles = ["udds", "a.csv"]'
    (tmp_path / "sub" / "c.toml").write_text(text, encoding="utf-8-sig")
    monkeypatch.chdir(tmp_path)
    config = load_config("sub/c.toml", {"validation.drive_cycles": "b.csv"})
    assert config.plant.name == str(tmp_path / "sub" / "m.py:Model")
    assert config.episodes.drive_cycles == ["udds", str(tmp_path / "sub" / "a.csv")]
    assert config.validation.drive_cycles == [str(tmp_path / "b.csv")]
