from hypothesis import example, given, settings
from hypothesis import strategies as st

from xilrl.measurements.text import decode

QUICK = settings(derandomize=True, max_examples=200, deadline=None, database=None)
WESTERN = ["°C", "µs", "m/s²", "‰", "Gefälle", "N·m", "€", "1\xa0234", ";", "\r\n", "0,5", "x"]
OTHERS = ["Δp", "\u22125", "℃", "坡度", "Скорость", "Ω"]


def texts(words):
    return st.lists(st.sampled_from(words)).map(" ".join)


@QUICK
@given(texts(WESTERN + OTHERS), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@example("time [s];oil [°C];x [\u22125];y [°]\n0;0;3\n", "utf-8")
@example("# encoding: latin-1\noil [°C]", "utf-8")
def test_unicode_reads_back(text, encoding):
    assert decode(text.encode(encoding)) == text


@QUICK
@given(texts(WESTERN))
def test_what_windows_saves_reads_back(text):
    assert decode(text.encode("cp1252")) == text


@QUICK
@given(st.binary(max_size=20))
def test_no_stray_bytes_hide_the_rest(stray):
    assert decode(b"title " + stray + b"\ntime,speed").endswith("\ntime,speed")
