import re
import tomllib

import pytest
import tomli_w

import xilrl
from tests.deploy.specimens import BUSY, ODD
from tests.room import Room
from tests.samples import SLIDER
from xilrl.minion.rigs.draft import draft_files
from xilrl.minion.rigs.rig_file import RigFile


@pytest.mark.parametrize("signature", [BUSY, ODD], ids=["busy", "odd"])
def test_a_draft_is_refused_until_it_is_filled_in_and_lists_its_variables(tmp_path, signature):
    files = draft_files("My Plant_2", signature)
    (path := tmp_path / "rig.toml").write_text(files["rig.toml"], encoding="utf-8")
    with pytest.raises(xilrl.XilrlError, match=r"response is missing|low: Field required"):
        RigFile.read(path)
    answers = {"response": signature.measured[0].name, "fallback": 0.5, "low": -9, "high": 9}
    filled = re.sub(
        r"# TODO (response|fallback|low|high) =.*", lambda m: tomli_w.dumps({m[1]: answers[m[1]]}), files["rig.toml"]
    )
    path.write_text(filled, encoding="utf-8")
    file = RigFile.read(path)
    assert (file.name, file.signature) == ("my-plant-2-rig", signature)
    assert (file.safety.allow_untrained, file.safety.most_trips, file.safety.state_folder) == (False, 3, None)
    settings = file.settings
    used = [sensor.variable for sensor in file.sensors.values()]
    used += [name for actuator in file.actuators for name in (actuator.variable, actuator.readback)]
    used += [name for table in (settings.handshake, settings.scenario) for _, name in table if isinstance(name, str)]
    assert sorted(line.split()[0] for line in files["rig-variables.txt"].splitlines()[3:]) == sorted(used)


@pytest.mark.parametrize(
    ("plant", "action", "fallback"),
    [("egr", "valve_velocity", None), ("own-plant", "heater", 0), (SLIDER, "speed", None)],
)
def test_it_takes_a_plant_or_a_config_and_invents_no_fallback(tmp_path, plant, action, fallback):
    rig, _ = xilrl.init_rig(plant, tmp_path / "lab")
    assert tomllib.loads(rig.read_text())["actions"][action].get("fallback") == fallback
    with pytest.raises(xilrl.XilrlError, match="already exists"):
        xilrl.init_rig(plant, tmp_path / "lab")


def test_a_draft_for_a_correction_lists_the_references_and_has_the_plants_signature():
    plain, correcting = (draft_files("room", s) for s in (Room.signature, Room.signature.with_residual(0.2)))
    assert "valve_reference" in correcting["rig-variables.txt"]
    assert "valve_reference" not in plain["rig-variables.txt"]
    assert plain["rig.toml"].replace("# reference =", "reference =") == correcting["rig.toml"]
