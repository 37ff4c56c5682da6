"""The model access port of ASAM XIL, through pythonnet. It has run only against a stand-in, not a vendor's server."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.xil_application import require_application
from xilrl.minion.rigs.drivers.xil_capture import Capture
from xilrl.minion.rigs.drivers.xil_servers import describe_failure, find_server, open_testbench
from xilrl.minion.rigs.drivers.xil_values import NUMERIC_TYPES, Kind, matrix_shape, pack, unpack
from xilrl.minion.rigs.rig import CapturingRig, LinkError, Reading, Variable
from xilrl.protocol.record import Floats, Settings

_MOST_DIRECT_READS = 2


class XilOptions(Settings):
    vendor: str | None = None
    product: str | None = None
    version: str | None = None
    port_config: str
    task: str | None = None
    may_download: bool = False
    assemblies: list[str] = Field(default_factory=list)


class _Entry(NamedTuple):
    variable: Variable
    kind: Kind
    shape: tuple[int, ...]


class XilRig(CapturingRig):
    """A variable is called by its path in the model. The simulation is neither started nor stopped."""

    takes_two_threads = True

    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        settings = XilOptions.parse(options, "the rig file", within="connection")
        server = find_server(settings.vendor, settings.product, settings.version)
        if not (port_config := folder / settings.port_config).is_file():
            raise XilrlError(f"connection.port_config names {port_config}, which does not exist")
        if not settings.may_download:
            require_application(server, port_config)
        bench = open_testbench(server, settings.assemblies)
        self._look_up = cache(self._look_up)  # type: ignore[method-assign]
        self._names = cache(lambda: list(self._port.VariableNames))
        with ExitStack() as stack, _link():
            self._values, self._port = bench.ValueFactory, bench.MAPortFactory.CreateMAPort("xilrl")
            stack.callback(self._dispose)
            # False: an application that is there is not replaced, and another one is an error.
            self._port.Configure(self._port.LoadConfiguration(str(port_config)), False)
            if (state := str(self._port.State)) != "eSIMULATION_RUNNING":
                raise LinkError(f"the simulation does not run ({state}): start it with the vendor's tool")
            self._capture = Capture(bench, self._port, settings.task)
            stack.callback(self._capture.close)
            self._opened = stack.pop_all()

    def describe(self, name: str) -> Variable:
        variable, _, shape = self._look_up(name)
        if not (variable.writable or shape):  # It will be read, and each new variable means a new capture.
            self._capture.add([name])
        return variable

    def read(self, names: Sequence[str]) -> Reading:
        """Parameters are asked for, so that they show what was just written. Some servers can write to any signal."""
        few = len(names) <= _MOST_DIRECT_READS
        direct = [name for name in names if (self.describe(name).writable and few) or not self._capture.offers(name)]
        captured = [name for name in names if name not in direct]
        with _link():
            values, age_s = self._capture.newest(captured) if captured else Reading(np.empty(0))
            found = dict(zip(captured, values, strict=True)) | {n: unpack(self._port.Read(n))[0] for n in direct}
        return Reading(np.array([found[name] for name in names], np.float64), age_s)

    def write(self, values: Mapping[str, float]) -> None:
        for name, value in {name: self.describe(name).saturate(value) for name, value in values.items()}.items():
            self._write(name, np.array(value, np.float64))

    def read_array(self, name: str, first: int, count: int) -> Floats:
        with _link():
            return unpack(self._port.Read(name), first, count)

    def write_array(self, name: str, values: Floats) -> None:
        variable = self.describe(name)
        if len(values) > variable.size:
            raise XilrlError(f"'{name}' has {variable.size} elements, and {len(values)} do not fit")
        elements = [variable.saturate(value) for value in values.tolist()]
        if rest := variable.size - len(values):  # XIL writes an array only as a whole.
            elements += self.read_array(name, len(values), rest).tolist()
        self._write(name, np.array(elements, np.float64))

    @contextmanager
    def recording(self, names: Sequence[str]) -> Iterator[Callable[[], Floats]]:
        places = ((name, index) for name in names for index in np.ndindex(self._look_up(name).shape))
        paths = [name + "".join(f"[{position}]" for position in index) for name, index in places]
        self._capture.add(paths)
        with _link():
            self._capture.start()
        with self._capture.keeping():
            yield lambda: self._capture.kept(paths)

    def close(self) -> None:
        self._opened.close()

    def _dispose(self) -> None:
        with suppress(Exception):
            self._port.Dispose()

    def _write(self, name: str, values: Floats) -> None:
        _, kind, shape = self._look_up(name)
        with _link():
            self._port.Write(name, pack(self._values, kind, values.reshape(shape)))

    def _look_up(self, name: str) -> _Entry:
        with _link():
            info = self._info(name)
            if (datatype := str(info.DataType)) not in NUMERIC_TYPES:
                raise XilrlError(f"'{name}' is of type {datatype}: name a number, or a vector or matrix of numbers")
            kind, rank = NUMERIC_TYPES[datatype]
            shape: tuple[int, ...] = (max(info.XSize, info.YSize),) if rank else ()
            if rank == 2:  # No public source says which of the two sizes counts the rows.
                shape = matrix_shape(self._port.Read(name))
            resolution = 0.0 if kind.convert is float else 1.0
            variable = Variable(bool(info.Writeable), kind.low, kind.high, None, math.prod(shape), resolution)
        return _Entry(variable, kind, shape)

    def _info(self, name: str) -> Any:
        """A model may list 100,000 names, and take other spellings too. So the list only explains a failure."""
        try:
            if (info := self._port.GetVariableInfo(name)) is not None:
                return info
        except Exception:
            if name in self._names():
                raise
        close = get_close_matches(name, self._names(), n=1)
        remedy = f"did you mean '{close[0]}'?" if close else "copy its path from the vendor's tool"
        raise XilrlError(f"the model has no variable '{name}': {remedy}")


@contextmanager
def _link() -> Iterator[None]:
    try:
        yield
    except XilrlError:
        raise
    except Exception as error:
        raise LinkError(f"the XIL model access port failed: {describe_failure(error)}") from None
