"""Making sure that connecting through ASAM XIL downloads no application to the rig.

Even without `forceConfig`, configuring a port downloads one to a platform that has none, and XIL cannot ask beforehand.
"""

from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.xil_servers import Server
from xilrl.minion.rigs.rig import LinkError


def require_application(server: Server, port_config: Path) -> None:
    risk = "connecting through XIL downloads an application to a platform that has none"
    remedy = "Load it with the vendor's tool before each start of xilrl, and set connection.may_download = true"
    if not server.vendor.startswith("dSPACE"):
        raise XilrlError(f"{risk}, and xilrl cannot ask {server.vendor}'s tools whether it has one. {remedy}")
    try:
        platform = ElementTree.parse(port_config).findtext(".//{*}PlatformName", "").strip()
        loaded = _dspace_platforms()
    except Exception as error:
        raise XilrlError(f"{risk}, and dSPACE's platform management cannot be asked ({error}). {remedy}") from None
    if platform.lower() not in loaded:
        raise LinkError(
            f"{port_config} names the platform '{platform}', and the registered ones are: {', '.join(loaded) or 'none'}"
        )
    if not loaded[platform.lower()]:
        raise LinkError(f"the platform '{platform}' has no application, and xilrl downloads none: load and start it")


def _dspace_platforms() -> dict[str, bool]:
    """Whether each has an application."""
    import_module("pythoncom").CoInitialize()
    management = import_module("win32com.client").Dispatch("DSPlatformManagementAPI2")
    management.RefreshPlatformConfiguration()
    platforms = map(management.Platforms.Item, range(management.Platforms.Count))
    return {platform.UniqueName.lower(): platform.RealTimeApplication is not None for platform in platforms}
