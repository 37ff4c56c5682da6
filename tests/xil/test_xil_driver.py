"""The XIL driver through real pythonnet, against the stand-in in C#."""

import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from tests.xil.stand_in import register
from xilrl import LinkError, XilrlError
from xilrl.minion.rigs.drivers.xil import XilRig
from xilrl.minion.rigs.drivers.xil_servers import find_server


class Table:
    """Parameters of every type, and 30 signals that all count the steps."""

    step_s = 0.01

    def __init__(self):
        self.values = {"gain": np.array(0.5), "gear": np.array(-1), "on": np.array(False), "name": np.array("text")}
        self.values |= {"words": np.arange(4, dtype=np.uint32), "map": np.arange(12.0).reshape(4, 3)}
        self.signals, self.steps = [f"Model Root/s{n}/Out1" for n in range(30)], 0
        self.paths = dict.fromkeys(self.values, True) | dict.fromkeys(self.signals, False)

    def read(self, path):
        return self.values.get(path, np.uint32(self.steps))

    def write(self, path, values):
        self.values[path][...] = values.reshape(self.values[path].shape)

    def step(self):
        self.steps += 1


@pytest.fixture
def table():
    return Table()


@pytest.fixture
def connection(xil, table):
    return xil.serve(table)


@pytest.fixture
def rig(connection, tmp_path):
    with closing(XilRig(connection, tmp_path)) as rig:
        yield rig


def test_each_type_arrives_rounded_and_saturated(rig, table):
    rig.write({"gain": 0.1, "gear": -2.6, "on": 7})
    assert [rig.read([name]).values[0] for name in ("gain", "gear", "on")] == [0.1, -3, 1]
    rig.write_array("words", np.array([-1, 2**32 - 1, 2**33], float))
    assert rig.read_array("words", 0, 4).tolist() == table.values["words"].tolist() == [0, 2**32 - 1, 2**32 - 1, 3]
    assert rig.read_array("map", 4, 6).tolist() == list(range(4, 10))
    rig.write_array("map", -np.arange(12.0))
    assert table.values["map"][1].tolist() == [-3, -4, -5]


def test_a_variable_that_cannot_be_used_is_named(rig):
    with pytest.raises(XilrlError, match="no variable 'Model Root/s7/Out': did you mean 'Model Root/s7/Out1'"):
        rig.describe("Model Root/s7/Out")
    with pytest.raises(XilrlError, match="'name' is of type eSTRING"):
        rig.describe("name")
    with pytest.raises(LinkError, match="cannot be written to Model Root/s0"):
        rig.write({"Model Root/s0/Out1": 1})


def test_one_call_reads_all_signals_from_one_step_and_a_recording_misses_none(rig, xil, table):
    rig.read(table.signals)
    with rig.recording(table.signals[:2]) as recorded:
        xil.target.calls.clear()
        readings = [rig.read(table.signals).values for _ in range(10)]
        samples = recorded()
    assert xil.target.calls == {"fetch": 10}
    assert all(len(set(values)) == 1 for values in readings)
    assert set(np.diff(samples[:, 1])) == {1}
    assert samples[-1, 0] == readings[-1][0]


def test_a_simulation_that_stops_is_a_broken_link(rig, xil, table, connection, tmp_path):
    rig.read(table.signals[:1])
    xil.target.running = False
    with pytest.raises(LinkError, match="delivers no samples"):
        all(rig.read(table.signals[:1]).age_s < 10 for _ in range(1000))
    with pytest.raises(LinkError, match="the simulation does not run"):
        XilRig(connection, tmp_path)


def test_one_of_several_tasks_must_be_named(xil, connection, tmp_path):
    xil.target.tasks = ["HostService", "Periodic Task 1"]
    with pytest.raises(XilrlError, match=r"connection\.task .* HostService, Periodic Task 1"):
        XilRig(connection, tmp_path)
    XilRig(connection | {"task": "Periodic Task 1"}, tmp_path).close()


def test_no_application_is_downloaded_without_consent(xil, connection, tmp_path, monkeypatch):
    xil.target.loaded = False
    register("dSPACE GmbH", "XIL API", "2024-B")
    options = {"port_config": connection["port_config"], "vendor": "dSPACE GmbH"}
    with pytest.raises(XilrlError, match=r"cannot ask xilrl's tools.*may_download"):
        XilRig(options | {"vendor": "xilrl"}, tmp_path)
    with pytest.raises(XilrlError, match=r"platform management cannot be asked.*may_download"):
        XilRig(options, tmp_path)

    platform = SimpleNamespace(UniqueName="Scalexio", RealTimeApplication=None)
    platforms = SimpleNamespace(Count=1, Item=[platform].__getitem__)
    management = SimpleNamespace(RefreshPlatformConfiguration=lambda: None, Platforms=platforms)
    monkeypatch.setitem(sys.modules, "pythoncom", SimpleNamespace(CoInitialize=lambda: None))
    monkeypatch.setitem(sys.modules, "win32com.client", SimpleNamespace(Dispatch=lambda name: management))
    with pytest.raises(LinkError, match="'SCALEXIO' has no application"):
        XilRig(options, tmp_path)
    assert not xil.target.calls
    xil.target.loaded, platform.RealTimeApplication = True, object()
    XilRig(options, tmp_path).close()
    assert xil.target.calls == {"configure": 1}


def test_the_installed_servers_are_found_with_their_version_of_xil(tmp_path, monkeypatch):
    monkeypatch.setenv("PROGRAMDATA", str(tmp_path))
    with pytest.raises(XilrlError, match="no ASAM XIL server is installed"):
        find_server(None, None, None)
    register("dSPACE GmbH", "XIL API", "2021-A", "2.1")
    (tmp_path / "ASAM/XIL/Implementation/broken.imf").write_text("<")
    assert "Version=2.1.0.0, Culture=neutral, PublicKeyToken=fc9d" in find_server(None, None, None).assemblies[0]
    register("dSPACE GmbH", "XIL API", "2024-B")
    assert "Version=2.2.0.0, Culture=neutral, PublicKeyToken=bf47" in find_server(None, None, "2024-B").assemblies[0]
    for version, problem in ((None, "several"), ("2020-B", "no installed")):
        with pytest.raises(XilrlError, match=rf'(?s){problem}.*version = "2021-A".*version = "2024-B"'):
            find_server("dSPACE GmbH", None, version)
