"""An ASAM XIL server for tests: C# under Mono, which the driver loads through real pythonnet.

Tests get it as the fixture `xil`. Mono cannot be unloaded, so `make test-xil` runs them in a process of their own.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.xil.target import Target

MONO = Path(sys.prefix, "mono")
_HERE = Path(__file__).parent


def missing():
    return None if (MONO / "bin" / "mcs").exists() else "needs the Mono that `make test-xil` installs"


def build(folder):
    """Returns the environment in which pythonnet finds Mono and the assemblies."""
    compiler = [MONO / "bin" / "mono", MONO / "lib/mono/4.5/mcs.exe", "-target:library"]
    interfaces, factory = (
        folder / f"ASAM.XIL.{name}.dll" for name in ("Interfaces", "Implementation.TestbenchFactory")
    )
    subprocess.run([*compiler, f"-out:{interfaces}", _HERE / "Interfaces.cs"], check=True)
    subprocess.run([*compiler, f"-out:{factory}", f"-reference:{interfaces}", _HERE / "Server.cs"], check=True)
    return {
        "PYTHONNET_RUNTIME": "mono",
        "PYTHONNET_MONO_LIBMONO": str(MONO / "lib" / "libmonosgen-2.0.so"),
        "PYTHONNET_MONO_ASSEMBLY_DIR": str(MONO / "lib"),
        "PYTHONNET_MONO_CONFIG_DIR": str(MONO / "etc"),
        "MONO_PATH": str(folder),  # There Mono takes an assembly by its name, without ASAM's signature.
    }


def register(vendor, product, version, xil_version="2.2.0"):
    """As a vendor's installer does."""
    folder = Path(os.environ["PROGRAMDATA"], "ASAM", "XIL", "Implementation")
    folder.mkdir(parents=True, exist_ok=True)
    names = f'VendorName="{vendor}" ProductName="{product}" ProductVersion="{version}" XilVersion="{xil_version}"'
    manifest = f'<Manifest xmlns="urn:stand-in"><List><NetTestbenchImplementation {names}/></List></Manifest>'
    (folder / f"{vendor} {version} {xil_version}.imf").write_text(manifest)


class StandIn:
    target = None

    def __init__(self, folder):
        self._folder = folder
        register("xilrl", "stand-in", "1")

    def serve(self, model):
        """Run a `target.Model` until the test ends. Returns the `[connection]` of a rig file."""
        self.close()
        self.target, config = Target(model), self._folder / "MAPortConfig.xml"
        content = f"<PlatformName>SCALEXIO</PlatformName><Port>{self.target.server_address[1]}</Port>"
        config.write_text(f"<PortConfigurations><MAPortConfig>{content}</MAPortConfig></PortConfigurations>")
        return {"port_config": str(config), "may_download": True}

    def close(self):
        if self.target:
            self.target.close()
