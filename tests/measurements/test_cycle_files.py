from datetime import timedelta

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xilrl.errors import XilrlError
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, cycle_as_csv, load_cycle
from xilrl.protocol.drive import Drive

QUICK = settings(derandomize=True, max_examples=60, deadline=None, database=None)
TOTALS = {
    "wltc3b": (1801, 23.266, 131.3),
    "udds": (1370, 11.990, 91.25),
    "us06": (601, 12.888, 129.23),
    "hwfet": (766, 16.507, 96.40),
    "town": (882, 4.817, 61.43),
    "highway": (1656, 41.942, 120.91),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("cycles") / "mine.csv"

    def read(text, unit=None):
        path.write_bytes(text.encode())
        return load_cycle(path, unit)

    return read


@pytest.mark.parametrize("name", BUILT_IN_CYCLES)
def test_built_in_totals(name):
    drive, (rows, distance_km, top_kmh) = load_cycle(name.upper()), TOTALS[name]
    assert (len(drive.time_s), drive.duration_s) == (rows, rows - 1)
    assert drive.distance_km == pytest.approx(distance_km, abs=5e-4)
    assert drive.speed_kmh.max() == pytest.approx(top_kmh, abs=5e-3)


@pytest.mark.parametrize(
    "heading",
    ["Speed (mph),Time (s)", "Speed (mph) Time (s)", "Target Speed, mph Test Time, secs", "Speed, mph, Time, s"],
)
def test_both_names_may_stand_in_one_quoted_cell(read, heading):
    assert read(f'"{heading}"\n0,0\n10,1\n').speed_kmh == pytest.approx([0, 16.09344])


def test_a_title_or_a_remark_is_no_heading(read):
    assert read('"Hot start"\n0,0\n1,10\n', "km/h").speed_kmh[1] == 10
    assert read('time_s,speed_kmh\n"Time trial"\n0,0\n1,10\n').speed_kmh[1] == 10


def test_german_headings(read):
    drive = read("Zeit [Sek.];v [km/Std];Speed [U/min];Steigung [Grad]\n0;0;800;0\n1;10;900;5\n")
    assert (drive.speed_kmh[1], drive.grade_percent[1]) == pytest.approx((10, 8.7489), abs=1e-4)


def test_wltc_checksum():
    assert load_cycle("wltc3b").speed_kmh.sum() == pytest.approx(83758.6)


@pytest.mark.parametrize(
    ("text", "unit", "kmh"),
    [
        ("A.TXT\tA Schedule\r\nTest Time, secs Target Speed, mph\r\n0\t0\r\n2\t10\r\n", None, 16.09344),
        ("\ufeffcycSecs,cycMps,cycGrade,cycRoadType\n0,0,0,0\n2,10,0,0\n", None, 36),
        ("Rate;10\n\nZeit;Geschwindigkeit\ns;km/h\n999;0\n;\n1.001;12,5\nSumme;12,5\n", None, 12.5),
        ("# Time (ms) Speed (m/s)\n  500   0\n 2500  10\n", None, 36),
        ("TIME,ENGINE SPEED,V_KPH,a [m/s2]\n23:59:59,800,0,0\n00:00:01,900,5,1\n", None, 5),
        ("timestamp,speed\n2024-03-31T01:59:59+01:00,0\n2024-03-31T03:00:01+02:00,5\n", "kph", 5),
        ("time,speed_kmh\n01/02/2024 11:59:59 PM,0\n01/03/2024 12:00:01 AM,5\n", None, 5),
        ("time,speed_kmh\n29 Feb 2024 23:59:59,0\n1 Mar 2024 00:00:01,5\n", None, 5),
        ("t,v [km/h],v [m/s]\n0,0,0\n2,36,10\n", "m/s", 36),
        ("time [s],Speed (km/h),Battery (V),U_cell_V\n0,0,12.6,3\n2,5,12.7,3\n", None, 5),
        ("s,km/h\n0,0\n2,5\n", None, 5),
        ("t,v_kmh,pedal [%],oil [°C],Lenkwinkel [Grad],x [%],y [%]\n0,0,1,9,2,0,80\n2,5,4,9,3,0,90\n", None, 5),
        ("t;v_kmh;lambda\n999;0;0,98\n1.001;5;1\n", None, 5),
        ("t;v_kmh;day\n0;0;01.02.2024\n2;5.125;01.02.2024\n", None, 5.125),
        ("1700000000.1,-0.1\n1700000002.1,5\n", "km/h", 5),
    ],
)
def test_layouts(read, text, unit, kmh):
    drive = read(text, unit)
    assert drive.time_s.tolist() == [0, 2]
    assert drive.speed_kmh == pytest.approx([0, kmh])


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("grade_percent", "10"),
        ("slope_fraction", "0.1"),
        ("Grade (°)", "5.710593"),
        ("grade", "10%"),
        ("grad [%]", "10"),
        ("roadGrad_pct", "10"),
    ],
)
def test_grades(read, heading, cell):
    assert read(f"t,v_kmh,{heading}\n0,0,0\n1,1,{cell}\n").grade_percent == pytest.approx([0, 10])


@pytest.mark.parametrize(
    ("text", "unit", "message"),
    [
        ("t,v\n0,0\n1,1\n", None, "line 1.*--speed-unit.*episodes.speed_unit"),
        ("t,v_mph\n0,0\n1,1\n", "km/h", "is in mph, but"),
        ("t,v_mph\n0,0\n1,1\n", "furlongs", "unknown speed unit"),
        ("t,v [knots]\n0,0\n1,1\n", "km/h", "convert"),
        ("t,v_mps\n0,0\n1,130\n", None, "line 3: '130'.*implausible speed"),
        ("t,v_kmh\n0,0\n1,-3\n", None, "line 3: '-3'.*negative"),
        ("t,v_kmh\n0,n/a\n1,1\n2,1\n", None, "line 2: 'n/a'"),
        ("t,v_kmh\n0,0\n0,1\n", None, "line 3.*not later"),
        ("t,v_kmh\n0,0\n100,1\n", None, "time_ms"),
        ("t,v_kmh\n45352.5,0\n45352.50001,1\n", None, "time_days"),
        ("t,v_kmh\n0:00,0\n0:01,1\n", None, "h:mm or mm:ss"),
        ("t,v_kmh\n0,0\n1,12,5\n", None, "line 3.*3 cells"),
        ("t;v_kmh\n0;0\n1;1,234\n", None, "line 3: '1,234'.*thousands"),
        ("t,v_kmh\n0,0\nt,v_kmh\n1,1\n", None, "line 3.*among the values"),
        ("t,v_kmh,grade\n0,0,0\n1,1,0.02\n", None, "line 3: '0.02'.*no unit"),
        ("t,target_kmh,actual_kmh\n0,0,0\n1,1,1\n", None, "may each be the speed"),
        ("<t>,<v>,<grad>\n0,0,0\n1,1,2\n", "km/h", "under '<grad>' has no unit"),
        *(
            (f"t,v_kmh,{heading}\n0,0,0\n1,1,5\n", None, "line 3: '5' under .* may be the road's grade")
            for heading in ("i [%]", "坡度 [%]", "Neigung", "road_angle", "phi (deg)", "Stg [‰]")
        ),
        ("<s>,<v>\n0,36\n1,36\n", "km/h", "'<s>' may be seconds or a distance"),
        ("s;v [km/h]\n0;36\n1;36\n", None, "'s' may be seconds or a distance"),
        ("elapsed [m],v_kmh\n0,36\n1,36\n", None, "looks like a distance"),
        ("t,Battery (V)\n0,12\n1,12\n", "km/h", "none of .* is the speed"),
        ("t_s,v_kmh\n0,0\n200000,1\n", None, "48 h"),
        pytest.param("\n" * 4_000_001, None, "the limit is 4,000,000", id="too long"),
    ],
)
def test_refusals(read, text, unit, message):
    with pytest.raises(XilrlError, match=message):
        read(text, unit)


def test_a_japanese_heading_is_not_taken_for_a_grade_in_per_mille(tmp_path):
    (path := tmp_path / "mine.csv").write_bytes("t,v_kmh,回転数\n0,0,800\n1,1,900\n".encode("shift_jis"))
    assert load_cycle(path).speed_kmh.tolist() == [0, 1]


def test_unknown_names_and_files():
    with pytest.raises(XilrlError, match="did you mean 'wltc3b'"):
        load_cycle("WLTC")
    with pytest.raises(XilrlError, match="no drive cycle file"):
        load_cycle("missing.csv")


def test_workbook_with_a_cover_durations_and_percent_format(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("cycle")
    for row in (["Time", "Speed (km/h)", "Grade (%)"], [timedelta(0), 0, 0], [timedelta(seconds=1.5), 1.234, 0.025]):
        sheet.append(row)
    sheet["C3"].number_format = "0.0%"
    book.save(tmp_path / "mine.xlsx")
    drive = load_cycle(tmp_path / "mine.xlsx")
    assert (drive.duration_s, drive.speed_kmh[1], drive.grade_percent[1]) == (1.5, 1.234, 2.5)


@QUICK
@given(
    st.lists(st.tuples(st.floats(1e-6, 100), st.floats(0, 400), st.floats(-60, 60)), min_size=2, max_size=20),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (" ", "."), ("|", ".")]),
)
def test_a_written_cycle_reads_back_bit_for_bit(read, samples, marks):
    steps, speed_kmh, grade_percent = np.array(samples).T
    drive = Drive(name="a", time_s=steps.cumsum() - steps[0], speed_kmh=speed_kmh, grade_percent=grade_percent)
    again = read(cycle_as_csv(drive).decode().translate(str.maketrans(",.", "".join(marks))))
    assert cycle_as_csv(again) == cycle_as_csv(drive)


@QUICK
@given(st.text('0123456789,;.:-e%" \t\n#x\0', max_size=30))
def test_any_text_gives_a_cycle_or_a_message(read, text):
    try:
        assert read(f"t,v_kmh\n0,0\n1,1\n{text}").duration_s >= 0.001
    except XilrlError as error:
        assert "mine.csv" in str(error)  # noqa: PT017  # Either outcome is right.
