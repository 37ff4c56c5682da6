"""The rig file that comes with a trainable FMU or Simulink block. Its owner fills it in like any other draft."""

import tomli_w

from xilrl.deploy.package import Package
from xilrl.deploy.rig_variables import BLOCK, HANDSHAKE, MORE_SCENARIO, RIG, SCENARIO, TROUBLE_CODES
from xilrl.minion.rigs.draft import rig_file_text

_XCP = """\
driver = "xcp"

[connection]
# TODO host = ""
# TODO port = 5555
# TODO a2l = ["{}"]   # Once it has the addresses of your build
"""
_XIL = """\
driver = "xil"

[connection]
# TODO port_config = "MAPortConfig.xml"
# TODO may_download = false   # docs/rig-drivers.md says which servers need true, and what that risks
# Throughout this file, replace "{}" with the FMU's place in your tool.
"""


def draft_for_wrapped_block(package: Package, *, as_fmu: bool) -> str:
    if as_fmu:
        prefix = f"Model Root/{package.model}/"
        connection, block = _XIL.format(prefix), f"{prefix}{BLOCK}."
    else:
        prefix = f"{package.prefix}.{RIG}."
        connection, block = _XCP.format(package.renamed("xilrl_block.a2l")), f"{package.prefix}."
    hidden = [len(layer.bias) for layer in package.policy.layers[:-1]]
    link = f'policy_on = "target"\n{connection}\n' + tomli_w.dumps({"block": {"hidden": hidden, "prefix": block}})
    scenario = SCENARIO | MORE_SCENARIO
    cycle = f'# cycle = "{prefix}{scenario.pop("cycle").name}"   # For drive cycles, with `cycles` and check.cycle\n'
    tables = {"handshake": HANDSHAKE, "trouble_codes": TROUBLE_CODES, "scenario": scenario}
    text = rig_file_text(package.prefix, package.signature, link, tables, prefix=prefix)
    return text.replace("[scenario]\n", f"[scenario]\n{cycle}", 1)
