import json
import re
import tomllib

import pytest
import tomli_w
from typer.testing import CliRunner

import xilrl
from tests.deploy.specimens import BUSY, ODD
from tests.room import Room
from tests.samples import SLIDER
from xilrl.cli.app import app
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
    [("egr", "valve_velocity", 0), ("own-plant", "heater", 0), (SLIDER, "speed", None)],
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


def a2l(*entries):
    """Each is a name, a unit, and further keywords."""
    measurement = '/begin MEASUREMENT {} "" FLOAT32_IEEE NO_COMPU_METHOD 0 0 0 0 PHYS_UNIT "{}" {} /end MEASUREMENT'
    return f'/begin MODULE m "" {" ".join(measurement.format(*entry) for entry in entries)} /end MODULE'


READ, WRITE = "ECU_ADDRESS 0x1000", "ECU_ADDRESS 0x2000 READ_WRITE"
ECU = a2l(
    ("Eng.EngineSpeed", "1/s", READ),
    ("BOOST", "bar", READ),
    ("coolant_temperature", "K", READ),
    ("a.pedal", "%", READ),
    ("b.pedal", "%", READ),
    ("gear", "", ""),
    ("vehicle_speed", "V", READ),
    ("valve_positon", "%", READ),
    ("valve_velocity_command", "%/s", READ),
    ("valve_velocity", "%/min", WRITE),
    ("valve_velocity_present", "%/s", READ),
    ("WatchdogAlive", "", WRITE),
    ("enable", "", WRITE),
)
DBC = 'BU_: Rig Us\nBO_ 1 Out: 2 Us\n SG_ watchdog_alive : 0|8@1+ (1,0) [0|0] "" Rig\n'
DBC += 'BO_ 2 In: 2 Rig\n SG_ boost : 0|16@1+ (0.5,-1) [0|0] "hPa" Us\n'


def test_a_draft_takes_only_variables_that_are_certain_and_converts_their_units(tmp_path):
    (path := tmp_path / "ecu.a2l").write_text(ECU)
    text = xilrl.init_rig("egr", tmp_path / "lab", files=[path])[0].read_text()
    tree = tomllib.loads(text)
    assert (tree["connection"]["a2l"], tree["handshake"]) == (["../ecu.a2l"], {"alive": "WatchdogAlive"})
    channels = tree["observations"] | tree["actions"]
    assert {
        name: (c["variable"], c["unit"], c["factor"], c["offset"]) for name, c in channels.items() if "variable" in c
    } == {
        "engine_speed": ("Eng.EngineSpeed", "1/s", 60, 0),
        "boost": ("BOOST", "bar", 100, 0),
        "coolant_temperature": ("coolant_temperature", "K", 1, -273.15),
        "valve_velocity": ("valve_velocity", "%/min", 1 / 60, 0),
    }
    assert "readback" not in channels["valve_velocity"]
    for guess in (
        'enable = "enable"',
        'variable = "valve_positon"',
        'variable = "a.pedal"   # For pedal. Or "b.pedal"?',
    ):
        assert f"# TODO {guess}" in text


def test_a_temperature_that_may_be_a_difference_is_left_to_the_owner(tmp_path):
    (path := tmp_path / "ecu.a2l").write_text(a2l(("error", "Grad C", READ)))
    term = tomllib.loads(text := xilrl.init_rig("own-plant", tmp_path, files=[path])[0].read_text())["rewards"]["error"]
    assert (term["variable"], term.keys() & {"factor", "offset"}) == ("error", set())
    assert "# TODO offset = 273.15" in text


def test_a_draft_from_a_dbc_file(tmp_path):
    (dbc := tmp_path / "bus.DBC").write_text(DBC)
    (ecu := tmp_path / "ecu.a2l").write_text(ECU)
    with pytest.raises(xilrl.XilrlError, match="either A2L files or one DBC"):
        xilrl.init_rig("egr", tmp_path, files=[dbc, ecu])
    tree = tomllib.loads(xilrl.init_rig("egr", tmp_path, files=[dbc], node="Us")[0].read_text())
    assert (tree["driver"], tree["connection"]) == ("can", {"dbc": "bus.DBC", "node": "Us"})
    assert (tree["handshake"]["alive"], tree["observations"]["boost"]["factor"]) == ("Out.watchdog_alive", 0.1)


def test_the_variables_of_both_kinds_of_file_are_listed(tmp_path):
    (dbc := tmp_path / "bus.dbc").write_text(DBC)
    (ecu := tmp_path / "ecu.a2l").write_text(ECU)

    def listed(*options):
        return (
            CliRunner().invoke(app, ["rig", "variables", str(ecu), str(dbc), *options], catch_exceptions=False).stdout
        )

    offers = json.loads(listed("--json", "--node", "Us"))
    assert offers["In.boost"] == {"unit": "hPa", "factor": 0.5, "offset": -1, "writable": False}
    assert offers["enable"] == {"unit": "", "factor": 1, "offset": 0, "writable": True, "address": 0x2000}
    assert offers["gear"] == {"problem": "it has no ECU_ADDRESS"}
    text = listed()
    assert re.search(r"BOOST +read +bar +1 +0 +0x1000\n", text)
    assert "\ngear cannot be used, since it has no ECU_ADDRESS\nWithout --node, " in text
    assert listed("--node", "Us").endswith("ECU_ADDRESS\n14 of 15 variables can be used.\n")
    for file, node, complaint in ((dbc, "Uss", "is no node"), (tmp_path, None, "neither an A2L nor a DBC")):
        with pytest.raises(xilrl.XilrlError, match=complaint):
            xilrl.rig_variables(file, node=node)
