"""Stands in for pythonnet and a vendor's XIL server: the part of the published API that the driver uses.

Its port configuration is a rig file of the virtual rig, which it reaches over XCP. Like .NET it is strict about types.
"""

# ruff: noqa: N802
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from xilrl.minion.rigs.catalogue import connect
from xilrl.minion.rigs.rig_file import RigFile


class Array(tuple):
    def __class_getitem__(cls, element):
        def build(values):
            assert all(type(value) is element for value in values)
            return cls(values)

        return build


def _creator(datatype, accepted):
    def create(value):
        assert type(value) is accepted
        return SimpleNamespace(Type=datatype, Value=value)

    return create


class Port:
    def LoadConfiguration(self, path):
        return RigFile.read(path)

    def Configure(self, config, force):
        assert force is False
        self._rig, self._row = connect(config), 18
        text = Path(config.path.parent, "rig.a2l").read_text()
        self.VariableNames = re.findall(r"/begin (?:MEASUREMENT|CHARACTERISTIC) (\S+)", text)

    def GetDataType(self, name):
        variable = self._rig.describe(name)
        shape = "_MATRIX" if name.endswith("experience") else "_VECTOR" if variable.size > 1 else ""
        return ("eFLOAT" if variable.low < 0 else "eUINT") + shape

    def IsWritable(self, name):
        return self._rig.describe(name).writable

    def Read(self, path):
        name, *indices = path.replace("]", "").split("[")
        datatype = self.GetDataType(name)
        kind = float if "FLOAT" in datatype else int
        if indices:
            assert len(indices) == (2 if "MATRIX" in datatype else 1)
            index = int(indices[-1]) + (int(indices[0]) * self._row if len(indices) == 2 else 0)
            value = kind(self._rig.read_array(name, index, 1)[0])
        else:
            shape = (-1, self._row) if "MATRIX" in datatype else (-1,) if "VECTOR" in datatype else ()
            value = self._rig.read_array(name, 0, self._rig.describe(name).size).astype(kind).reshape(shape).tolist()
        return SimpleNamespace(__implementation__=SimpleNamespace(Type=datatype, Value=value))

    def Write(self, name, value):
        assert value.Type == self.GetDataType(name)
        self._rig.write_array(name, np.array(value.Value, float).ravel())

    def Dispose(self):
        self._rig.close()


def AddReference(assembly):
    assert assembly.startswith("ASAM.XIL.")
    values = SimpleNamespace(
        CreateFloatValue=_creator("eFLOAT", float),
        CreateUintValue=_creator("eUINT", int),
        CreateUintVectorValue=_creator("eUINT_VECTOR", Array),
    )
    bench = SimpleNamespace(ValueFactory=values, MAPortFactory=SimpleNamespace(CreateMAPort=lambda name: Port()))
    factory = SimpleNamespace(CreateVendorSpecificTestbench=lambda vendor, product, version: bench)
    module = SimpleNamespace(TestbenchFactory=lambda: factory)
    sys.modules["ASAM.XIL.Implementation.TestbenchFactory.Testbench"] = module
    sys.modules["System"] = SimpleNamespace(Array=Array, Double=float, UInt64=int)
