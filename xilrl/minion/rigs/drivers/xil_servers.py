"""The ASAM XIL servers that are installed on this PC, and loading one into this process."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from xilrl.errors import XilrlError

log = logging.getLogger(__name__)

_KEY, _OLD_FACTORY_KEY = "bf471dff114ae984", "fc9d65855b27d387"  # ASAM's. Before XIL 2.2 the factory had its own.


class Server(NamedTuple):
    vendor: str
    product: str
    version: str
    xil_version: tuple[int, ...]

    def __str__(self) -> str:
        return f'vendor = "{self.vendor}", product = "{self.product}", version = "{self.version}"'

    @property
    def assemblies(self) -> list[str]:
        """Their full names, by which .NET finds them in its global cache."""
        number = ".".join(map(str, (*self.xil_version, 0, 0, 0)[:4]))
        factory_key = _OLD_FACTORY_KEY if self.xil_version < (2, 2) else _KEY
        return [
            f"ASAM.XIL.{name}, Version={number}, Culture=neutral, PublicKeyToken={key}"
            for name, key in (("Implementation.TestbenchFactory", factory_key), ("Interfaces", _KEY))
        ]


def find_server(vendor: str | None, product: str | None, version: str | None) -> Server:
    """The only installed one that matches all that is given."""
    folder = Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "ASAM", "XIL", "Implementation")
    if not (installed := sorted(set(_installed(folder)))):
        raise XilrlError(
            f"no ASAM XIL server is installed, since {folder} holds no manifest of one: "
            "install the vendor's XIL API on this PC"
        )
    wanted = vendor, product, version
    matches = [s for s in installed if all(ours in (None, theirs) for ours, theirs in zip(wanted, s, strict=False))]
    if len({server[:3] for server in matches}) == 1:
        return matches[-1]  # One product may serve several versions of XIL.
    problem = "several installed XIL servers match" if matches else "no installed XIL server matches"
    choices = dict.fromkeys(map(str, matches or installed))
    raise XilrlError("\n  ".join([f"{problem} the rig file's [connection]. Give it one of:", *choices]))


def _installed(folder: Path) -> Iterator[Server]:
    for manifest in folder.glob("*.imf"):
        try:
            for entry in ElementTree.parse(manifest).iterfind(".//{*}NetTestbenchImplementation"):
                vendor, product, version = (entry.attrib[k] for k in ("VendorName", "ProductName", "ProductVersion"))
                yield Server(vendor, product, version, tuple(map(int, entry.attrib["XilVersion"].split("."))))
        except (OSError, ElementTree.ParseError, KeyError, ValueError) as error:
            log.warning("The XIL manifest %s cannot be read: %r", manifest, error)


def open_testbench(server: Server, assemblies: Sequence[str]) -> Any:
    """An `ITestbench`. `assemblies` replace the server's own."""
    try:
        if "clr" not in sys.modules:
            with suppress(ImportError, AttributeError):  # dSPACE's releases that need .NET 8 bring this module.
                import_module("dspace.clr").LoadRuntime(base_version="8.0.0")
        clr = import_module("clr")
    except Exception as error:
        raise XilrlError(f".NET cannot be loaded ({error!s:.200}): pip install 'xilrl[xil]'") from None
    try:
        for assembly in ("System.Collections", *(assemblies or server.assemblies)):
            clr.AddReference(assembly)
        factory = import_module("ASAM.XIL.Implementation.TestbenchFactory.Testbench").TestbenchFactory()
        return factory.CreateVendorSpecificTestbench(server.vendor, server.product, server.version)
    except Exception as error:
        raise XilrlError(
            f"the XIL server with {server} cannot be loaded ({describe_failure(error)}): check its installation "
            "and licence, or give the paths of ASAM's assemblies as connection.assemblies"
        ) from None


def describe_failure(error: Exception) -> str:
    """Without the stack trace that .NET adds. A `TestbenchPortException` has the vendor's words apart."""
    return f"{getattr(error, 'VendorCodeDescription', None) or getattr(error, 'Message', None) or error!s:.300}"
