"""The master's libraries are an extra, which a rig's PC goes without."""

from importlib.util import find_spec

from xilrl.errors import XilrlError


def require_master_extra() -> None:
    if not (find_spec("ray") and find_spec("torch")):
        raise XilrlError("training needs RLlib and torch: install xilrl with its extra, as `xilrl[master]`")
