"""The model access port of ASAM XIL 2.1, through pythonnet. It has run only against a stand-in, not a vendor's tool."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from xilrl.errors import XilrlError
from xilrl.minion.rigs.rig import LinkError, Reading, Rig, Variable
from xilrl.protocol.record import Floats, Settings

_ASSEMBLIES = [
    "ASAM.XIL.Implementation.TestbenchFactory, Version=2.1.0.0, Culture=neutral, PublicKeyToken=fc9d65855b27d387",
    "ASAM.XIL.Interfaces, Version=2.1.0.0, Culture=neutral, PublicKeyToken=bf471dff114ae984",
]
_MOST_SINGLE_READS = 500


class _Kind(NamedTuple):
    factory_word: str
    element: str
    convert: type
    low: float
    high: float


# XIL's integers have 64 bits whatever the model's have. Most are 32 bits wide, so values saturate there.
_KINDS = {
    "eFLOAT": _Kind("Float", "Double", float, -np.inf, np.inf),
    "eINT": _Kind("Int", "Int64", int, -(2**31), 2**31 - 1),
    "eUINT": _Kind("Uint", "UInt64", int, 0, 2**32 - 1),
    "eBOOLEAN": _Kind("Boolean", "Boolean", bool, 0, 1),
}


class XilOptions(Settings):
    vendor: str
    product: str
    version: str
    port_config: str
    assemblies: list[str] = Field(default=_ASSEMBLIES)


class XilRig(Rig):
    """A variable is called by its path in the model. The simulation is neither started nor stopped."""

    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        settings = XilOptions.parse(options, "the rig file", within="connection")
        self._port: Any = None
        self._look_up = cache(self._look_up)  # type: ignore[method-assign]
        try:
            clr = import_module("clr")
            for assembly in settings.assemblies:
                clr.AddReference(assembly)
            self._system = import_module("System")
            factory = import_module("ASAM.XIL.Implementation.TestbenchFactory.Testbench").TestbenchFactory()
        except Exception as error:
            raise XilrlError(
                f"ASAM XIL cannot be loaded ({error!s:.200}): pip install 'xilrl[xil]' on the PC that has the "
                "vendor's XIL server, and check connection.assemblies"
            ) from None
        try:
            with self._link():
                bench = factory.CreateVendorSpecificTestbench(settings.vendor, settings.product, settings.version)
                self._values, self._port = bench.ValueFactory, bench.MAPortFactory.CreateMAPort("xilrl")
                # False: an application that already runs is not loaded anew.
                self._port.Configure(self._port.LoadConfiguration(str(folder / settings.port_config)), False)
                self._names = set(self._port.VariableNames)
        except LinkError:
            self.close()
            raise

    def describe(self, name: str) -> Variable:
        return self._look_up(name)[0]

    def read(self, names: Sequence[str]) -> Reading:
        with self._link():
            return Reading(np.array([self._read(name).Value for name in names], np.float64))

    def write(self, values: Mapping[str, float]) -> None:
        for name, value in {name: self.describe(name).saturate(value) for name, value in values.items()}.items():
            kind = self._look_up(name)[1]
            with self._link():
                self._port.Write(name, getattr(self._values, f"Create{kind.factory_word}Value")(_typed(kind, value)))

    def read_array(self, name: str, first: int, count: int) -> Floats:
        shape = self._look_up(name)[2]
        with self._link():
            if count > _MOST_SINGLE_READS:  # XIL reads one element or all of them.
                return _array(self._read(name).Value).ravel()[first : first + count]
        places = zip(*np.unravel_index(np.arange(first, first + count), shape), strict=True)
        return self.read([name + "".join(f"[{index}]" for index in place) for place in places]).values

    def write_array(self, name: str, values: Floats) -> None:
        variable, kind, _ = self._look_up(name)
        elements = [_typed(kind, variable.saturate(value)) for value in values.tolist()]
        with self._link():
            array = self._system.Array[getattr(self._system, kind.element)](elements)
            self._port.Write(name, getattr(self._values, f"Create{kind.factory_word}VectorValue")(array))

    def close(self) -> None:
        port, self._port = self._port, None
        if port:
            with suppress(Exception):
                port.Dispose()

    def _look_up(self, name: str) -> tuple[Variable, _Kind, tuple[int, ...]]:
        if name not in self._names:
            raise XilrlError(f"the model has no variable '{name}': copy its path from the vendor's tool")
        with self._link():
            datatype, writable = str(self._port.GetDataType(name)), bool(self._port.IsWritable(name))
            shape = _array(self._read(name).Value).shape
        if not (kind := _KINDS.get(datatype.split("_")[0])):
            raise XilrlError(f"'{name}' is of type {datatype}: name a number, or a vector or matrix of numbers")
        resolution = 0.0 if kind.convert is float else 1.0
        return Variable(writable, kind.low, kind.high, None, int(np.prod(shape)), resolution), kind, shape

    def _read(self, name: str) -> Any:
        """pythonnet shows a result as the declared IBaseValue, which has no `Value`."""
        value = self._port.Read(name)
        return getattr(value, "__implementation__", value)

    @contextmanager
    def _link(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A TestbenchPortException, or whatever else .NET raises.
            reason = getattr(error, "VendorCodeDescription", None) or error
            raise LinkError(f"the XIL model access port failed: {reason!s:.300}") from None


def _typed(kind: _Kind, value: float) -> Any:
    return kind.convert(value if kind.convert is float else round(value))


def _array(value: Any) -> Floats:
    """.NET lists, and lists of them, can only be iterated."""
    if not hasattr(value, "__iter__"):
        return np.array(value, np.float64)
    return np.array([list(row) if hasattr(row, "__iter__") else row for row in value], np.float64)
