import sys

import numpy as np
import pytest

from xilrl import Action, Derivation, Observation, RewardTerm, Signature
from xilrl.config.pretraining import Pretraining
from xilrl.errors import XilrlError
from xilrl.workflows.recorded_data import read_recordings

SIGNATURE = Signature(
    sample_time_s=1.0,
    observations=(
        Observation(name="speed", unit="km/h"),
        Observation(name="gear", unit=""),
        Observation(name="gain", unit="km/h", derived=Derivation(operation="change", of=("speed",))),
    ),
    actions=(Action(name="torque", unit="Nm", low=-50, high=200),),
    rewards=(RewardTerm(name="fuel", unit="g"),),
)
CLEAN = "time [s],speed [km/h],gear,torque [Nm]\n0,36,1,10.5\n1,54,2,20.5\n2,72,2,-30.5\n"
BODY = CLEAN.partition("\n")[2]
ROWS = [[36, 1, 10.5], [54, 2, 20.5], [72, 2, -30.5]]


def rows(path, **settings):
    (recording,), _ = read_recordings(path, SIGNATURE, Pretraining.parse(settings, "test"))
    return np.concatenate([np.hstack([e.observations[:-1], e.applied]) for e in recording.episodes]).round(9).tolist()


@pytest.fixture
def csv(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def mdf(tmp_path):
    """Writes speed, gear and torque in a group each. A keyword changes one, or adds a channel."""
    asammdf = pytest.importorskip("asammdf")

    def write(version="4.10", **changes):
        columns = zip(("speed", "gear", "torque"), ("km/h", "", "Nm"), np.array(ROWS).T, strict=True)
        channels = {name: {"name": name, "unit": unit, "samples": values} for name, unit, values in columns}
        with asammdf.MDF(version=version) as file:
            for name in channels | changes:
                fields = {"timestamps": np.arange(3.0)} | channels.get(name, {}) | changes.get(name, {})
                file.append([asammdf.Signal(**fields)])
            return file.save(tmp_path / "log")

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper(),
        CLEAN.replace("\n", "\ns,km/h,-,-\n", 1),
        "\ufeffBench 3\n\n" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Time,Speed,Gear,Torque\nms,m/s,-,Nm\n0,10,1,10.5\n1000,15,2,20.5\n2000,20,2,-30.5\n",
        "note,time_s,speed (km/h),gear,torque (N*m)\na,0,36,1,10.5\nb,1,54,2,20.5\nc,2,72,2,-30.5\n",
        CLEAN.replace("\n0,", "\n23:59:59,").replace("\n1,", "\n00:00:00,").replace("\n2,", "\n00:00:01,"),
        "t [s],speed [km/h],gear,torque [Nm]\n0,36,1,10.5\n0.5,40,,\n1,54,2,20.5\n1.5,60,NaN,\n2,72,2,-30.5\n",
        CLEAN.replace("speed [km/h]", "speed (OBD)(km/h)").replace("torque [Nm]", "torque (B) [Nm]"),
        "ETASAsciiItemFile,record,CrLf,Comma\nsampleCount,3\ntime,speed,gear,torque\nf8,f4,u1,f4\ns,km/h,,Nm\n" + BODY,
        "time,speed,gear,torque\n,Unit: km/h,Type: int8,Unit: Nm\n,Interp: linear,,Interp: zoh\n" + BODY,
        "trace_size,4,3\ntrace_names,,speed,gear,torque\npath,,Car,Car,Car\nunit,s,km/h,,Nm\ntrace_values,"
        + BODY.replace("\n", "\n,"),
        "trace_names,,speed,gear,torque\nunit,s,km/h,,Nm\nmin,0,0,0,0\ntrace_values," + BODY.replace("\n", "\n,"),
        CLEAN.replace(" [km/h]", "\\ETKC:1 [km/h]").replace(" [Nm]", "\\CAN-Monitoring:1 [Nm]"),
        "Zeit;speed;gear;torque\nSekunden;Km/Std.;;Nm\n" + BODY.replace(",", ";"),
        "Zeit in s,speed / km/h,gear,torque in Nm\n" + BODY,
        '"time,speed,gear,torque"\n"s,km/h,,Nm"\n' + BODY,
        'Bench 3\n"time [s], speed [km/h], gear, torque [Nm]";;;\n' + BODY.replace(",", ";"),
        "".join(f'"{line}"\n' for line in CLEAN.splitlines()),
        # Neither a duration nor a temperature is a further time column.
        "t [s],speed [km/h],T1,gear,gear_time [ms],torque [Nm]\n0,36,9,1,5,10.5\n1,54,8,2,4,20.5\n2,72,7,2,3,-30.5\n",
    ],
)
def test_tables_as_users_save_them(csv, text):
    assert rows(csv(text)) == ROWS


@pytest.mark.parametrize("filler", ["", "NaN"])
@pytest.mark.parametrize(
    "times",
    [
        ("time [s]", "time [s]"),
        ("time [s]", "time_1 [s]"),
        ("Time (s)", "Time.1 (s)"),
        ("time_s", "time_s_2"),
        ("t1 [s]", "t2 [s]"),
        ("time [s]", "t_speed [s]"),
        ("gear_time [s]", "speed_time [s]"),
    ],
)
def test_each_channel_has_the_time_column_before_it(csv, times, filler):
    slow = ["0,1,10.5", "1,2,20.5", "2,2,-30.5", *[",".join([filler] * 3)] * 2]
    fast = ["0,36", "0.5,40", "1,54", "1.5,60", "2,72"]
    lines = ["{},gear,torque [Nm],{},speed [km/h]".format(*times), *map(",".join, zip(slow, fast, strict=True))]
    assert rows(csv("\n".join(lines))) == ROWS


def test_time_columns_may_follow_their_channels_and_start_apart(csv):
    lines = ["speed [km/h],time,gear,torque [Nm],time"] + [
        f"{speed},2024-03-01T12:00:0{second + 1},{gear},{torque},2024-03-01T12:00:0{second}"
        for second, (speed, gear, torque) in enumerate(ROWS)
    ]
    assert rows(csv("\n".join(lines))) == [[36, 2, 20.5], [54, 2, -30.5]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_units_and_texts_survive_windows_encodings(tmp_path, encoding):
    text = "time [µs];speed [km/h];gear;torque [N·m]\n0;36;Rückwärts;10,5\n1000000;54;2;20,5\n2000000;72;2;-30,5\n"
    (tmp_path / "log.csv").write_text(text, encoding=encoding)
    assert rows(tmp_path / "log.csv", channels={"gear": {"texts": {"Rückwärts": 1}}}) == ROWS


def test_any_column_can_show_the_decimal_mark(csv):
    text = "time [s];speed [km/h];gear;torque [Nm];lambda\n0;36;1;900;1\n1;54;2;1.200;{}\n"
    assert rows(csv(text.format("0,98")))[1] == [54, 2, 1200]
    assert rows(csv(text.format("0.98")))[1] == [54, 2, 1.2]
    with pytest.raises(XilrlError, match=r"line 3: '1.200'.*decimals or thousands"):
        rows(csv(text.format("1")))


def test_a_dat_file_is_read_by_its_content(csv, mdf, tmp_path):
    assert rows(csv(CLEAN, "text.dat")) == rows(mdf("3.30").rename(tmp_path / "inca.dat")) == ROWS


def test_an_mdf_file_that_was_never_closed_is_read_and_left_as_it_is(mdf):
    content = bytearray((path := mdf()).read_bytes())
    content[:8], content[60] = b"UnFinMF ", 0b101  # The counts of samples and the last block's length are open.
    path.write_bytes(content)
    assert rows(path) == ROWS
    assert path.read_bytes() == content


def test_zeros_after_the_last_record_of_an_mdf_file_are_no_samples(mdf):
    padded = {"timestamps": np.array([0, 1, 2, 77.7, 77.7]), "samples": np.array([36.0, 54, 72, 0, 0])}
    content = (path := mdf(speed=padded)).read_bytes()
    path.write_bytes(content.replace(np.float64(77.7).tobytes(), bytes(8)))
    assert rows(path) == ROWS


def test_controldesk_signals_of_one_name_are_told_apart_by_their_path(csv):
    head = "trace_names,,Out1,gear,Out1\npath,,Root/v,Root,Root/M\nunit,s,km/h,,Nm\ntrace_values,"
    channels = {"speed": {"name": "Root/v/Out1"}, "torque": {"name": "Root/M/Out1"}}
    assert rows(csv(head + BODY.replace("\n", "\n,")), channels=channels) == ROWS


def test_a_mapping_gives_names_units_scaling_texts_and_invalid_values(csv):
    path = csv("Uhr,v,Gang,M [counts]\n0,10,first,-21\n1000,15,2,-41\n2000,20,255,61\n")
    channels = {
        "speed": {"name": "v", "unit": "m/s"},
        "gear": {"name": "Gang", "texts": {"first": 1}, "invalid": [255]},
        "torque": {"name": "M", "factor": -0.5},
    }
    with pytest.raises(XilrlError, match=r"no channel 'time'.*pretrain\.time\.name"):
        rows(path, channels=channels)
    assert rows(path, channels=channels, time={"name": "Uhr", "unit": "ms"}) == ROWS[:2]


def test_all_problems_of_a_file_come_at_once(csv):
    with pytest.raises(XilrlError) as refusal:
        rows(csv(CLEAN.replace("speed [km/h]", "speed").replace("gear", "ECU.gear_act").replace("Nm", "V")))
    _, speed, gear, torque = str(refusal.value).splitlines()
    assert 'set pretrain.channels.speed.unit = "km/h"' in speed
    assert "no channel 'gear' (nearest: 'ECU.gear_act'" in gear
    assert "no conversion is known from 'V' of 'torque' to 'Nm'" in torque


@pytest.mark.parametrize(
    ("text", "channels", "message"),
    [
        (CLEAN, {"speed": {"unit": "mph"}}, "'speed' is in km/h, but pretrain.channels.speed.unit says mph"),
        (CLEAN, {"sped": "v"}, "did you mean 'speed'"),
        (CLEAN, {"gain": "dv"}, "it is derived"),
        (CLEAN, {"speed": {"unit": "mph", "factor": 2}}, "not both"),
        (CLEAN.replace("time [s]", "time"), {}, "pretrain.time.unit"),
        (CLEAN.replace("\n2,", "\n0.5,"), {}, "line 4: '0.5' under 'time .s.' is earlier"),
        (CLEAN.replace("\n2,", "\n1,"), {}, "save the times with more decimals"),
        (CLEAN.replace("54,2", "54,N"), {}, "line 3: 'N' under 'gear' is not a number.*gear.texts"),
        (CLEAN.replace("gear", "speed [mph]"), {}, r"\(column 2\) and 'speed \[mph\]' \(column 3\) may each be it"),
    ],
)
def test_faulty_tables_and_mappings_are_named(csv, text, channels, message):
    with pytest.raises(XilrlError, match=message):
        rows(csv(text), channels=channels)


def test_folders_and_wildcards_give_each_recording_once(csv, tmp_path):
    for name, text in {"a.csv": CLEAN, "b.csv": CLEAN.replace("36", "37"), "copy.csv": CLEAN, "x.md": "?"}.items():
        csv(text, name)
    for data in ([tmp_path, tmp_path / "a.csv"], tmp_path / "*.csv"):
        recordings, (note,) = read_recordings(data, SIGNATURE, Pretraining())
        assert [recording.name for recording in recordings] == [str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]
        assert "copy.csv was left out" in note


def test_gaps_and_slowly_logged_actions_are_noted(csv):
    path = csv(CLEAN.splitlines()[0] + "".join(f"\n{t},1,1,1" for t in (0, 2, 4, 50, 52)))
    _, (gaps, slow) = read_recordings(path, SIGNATURE, Pretraining())
    assert "2 episodes" in gaps
    assert "torque is recorded only every 2 s" in slow


@pytest.mark.parametrize("version", ["3.30", "4.10", "4.20"])
def test_mdf_with_other_rates_raw_values_and_units(mdf, version):
    speed = {"samples": np.array([20, 99, 30, 99, 40], "u1"), "timestamps": np.arange(5) / 2, "unit": "m/s"}
    assert rows(mdf(version, speed=speed | {"conversion": {"a": 0.5, "b": 0}})) == ROWS


def test_mdf_invalid_samples_are_not_used(mdf):
    speed = {"samples": np.array([36, 999, 72.0]), "invalidation_bits": np.array([False, True, False])}
    path = mdf(speed=speed, torque={"samples": np.array([10.5, np.nan, -30.5])})
    assert rows(path) == [ROWS[0], [36, 2, 10.5], ROWS[2]]


def test_mdf_texts_count_and_not_their_codes(mdf):
    table = {"val_0": 5, "text_0": "first", "val_1": 6, "text_1": "2", "default_addr": b""}
    path = mdf(gear={"samples": np.array([5, 6, 6], "u1"), "conversion": table})
    with pytest.raises(XilrlError, match=r"'gear' holds the text 'first'.*gear\.texts"):
        rows(path)
    assert rows(path, channels={"gear": {"texts": {"first": 1}}}) == ROWS


def test_mdf_with_a_text_among_scaled_numbers(mdf):
    table = {"val_0": 255, "text_0": "Fault", "default_addr": {"a": 2.0, "b": 0.0}}
    path = mdf(speed={"samples": np.array([18, 255, 36], "u1"), "conversion": table})
    assert [row[0] for row in rows(path, channels={"speed": {"invalid": ["Fault"]}})] == [36, 36, 72]


def test_mdf_channels_of_one_name_are_told_apart_by_group(mdf):
    path = mdf(other={"name": "speed", "unit": "km/h", "samples": np.array([1.0, 2, 3])})
    with pytest.raises(XilrlError, match=r"'speed' in group 0 \(3 samples\) and 'speed' in group 3.*speed\.group"):
        rows(path)
    assert [row[0] for row in rows(path, channels={"speed": {"group": 3}})] == [1, 2, 3]


def test_mdf_over_crank_angle_is_refused(mdf):
    with pytest.raises(XilrlError, match="not recorded over time"):
        rows(mdf(speed={"master_metadata": ("angle", 2)}))


@pytest.mark.parametrize("kept_bytes", [0, 30, 700])
def test_a_damaged_mdf_is_named(mdf, kept_bytes):
    path = mdf()
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(XilrlError, match=r"log\.mf4 is damaged"):
        rows(path)


def test_without_asammdf_the_extra_is_named(csv, monkeypatch):
    monkeypatch.setitem(sys.modules, "asammdf", None)
    with pytest.raises(XilrlError, match=r"xilrl\[mdf\]"):
        rows(csv("", "log.mf4"))
