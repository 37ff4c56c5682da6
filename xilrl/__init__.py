"""Reinforcement-learning controllers, trained across X-in-the-loop stages.

Whatever a command does, one of these functions does. They are imported on first use, which keeps `--help` fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xilrl.errors import RunStoppedError as RunStoppedError
    from xilrl.errors import XilrlError as XilrlError
    from xilrl.minion.rigs.rig import LinkError as LinkError
    from xilrl.minion.rigs.rig import Reading as Reading
    from xilrl.minion.rigs.rig import Rig as Rig
    from xilrl.minion.rigs.rig import Variable as Variable
    from xilrl.plants.check import check_plant as check_plant
    from xilrl.plants.plant import Plant as Plant
    from xilrl.plants.plant import Step as Step
    from xilrl.protocol.job import Scenario as Scenario
    from xilrl.protocol.signature import Action as Action
    from xilrl.protocol.signature import Bound as Bound
    from xilrl.protocol.signature import Condition as Condition
    from xilrl.protocol.signature import Derivation as Derivation
    from xilrl.protocol.signature import Observation as Observation
    from xilrl.protocol.signature import RewardTerm as RewardTerm
    from xilrl.protocol.signature import Signature as Signature
    from xilrl.workflows.deployment import export as export
    from xilrl.workflows.deployment import write_service as write_service
    from xilrl.workflows.evaluation import check as check
    from xilrl.workflows.evaluation import evaluate as evaluate
    from xilrl.workflows.evaluation import evaluate_matrix as evaluate_matrix
    from xilrl.workflows.evaluation import make_env as make_env
    from xilrl.workflows.evaluation import simulate as simulate
    from xilrl.workflows.fleet import invite as invite
    from xilrl.workflows.fleet import pause as pause
    from xilrl.workflows.fleet import revoke as revoke
    from xilrl.workflows.fleet import run_minion as run_minion
    from xilrl.workflows.fleet import status as status
    from xilrl.workflows.pretraining import pretrain as pretrain
    from xilrl.workflows.reporting import report as report
    from xilrl.workflows.rigs import check_rig as check_rig
    from xilrl.workflows.rigs import release_rig as release_rig
    from xilrl.workflows.rigs import run_virtual_rig as run_virtual_rig
    from xilrl.workflows.rigs import virtual_rig as virtual_rig
    from xilrl.workflows.sweeping.commands import resume_sweep as resume_sweep
    from xilrl.workflows.sweeping.commands import sweep as sweep
    from xilrl.workflows.sweeping.commands import sweep_status as sweep_status
    from xilrl.workflows.templates import init as init
    from xilrl.workflows.training import resume as resume
    from xilrl.workflows.training import run_master as run_master
    from xilrl.workflows.training import train as train

_MODULES = {
    "errors": ("RunStoppedError", "XilrlError"),
    "minion.rigs.rig": ("LinkError", "Reading", "Rig", "Variable"),
    "plants.check": ("check_plant",),
    "plants.plant": ("Plant", "Step"),
    "protocol.job": ("Scenario",),
    "protocol.signature": (
        "Action",
        "Bound",
        "Condition",
        "Derivation",
        "Observation",
        "RewardTerm",
        "Signature",
    ),
    "workflows.deployment": ("export", "write_service"),
    "workflows.evaluation": ("check", "evaluate", "evaluate_matrix", "make_env", "simulate"),
    "workflows.fleet": ("invite", "pause", "revoke", "run_minion", "status"),
    "workflows.pretraining": ("pretrain",),
    "workflows.reporting": ("report",),
    "workflows.rigs": ("check_rig", "release_rig", "run_virtual_rig", "virtual_rig"),
    "workflows.sweeping.commands": ("resume_sweep", "sweep", "sweep_status"),
    "workflows.templates": ("init",),
    "workflows.training": ("resume", "run_master", "train"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'xilrl' has no attribute {name!r}")
    return getattr(import_module(f"xilrl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
