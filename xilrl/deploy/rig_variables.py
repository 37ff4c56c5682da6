"""What a rig's variables are called, in a drafted rig file and on a wrapped RL block."""

from collections.abc import Sequence
from typing import NamedTuple

from xilrl.deploy.text import Signal, distinct, identifiers
from xilrl.protocol.signals import RewardTerm
from xilrl.protocol.signature import Signature

BLOCK = "block"
"""The wrapper's member that holds the block. An FMU shows the block's members as `block.<member>`."""
RIG = "rig"
"""The A2L of a Simulink block shows the variables of this module as `<name>.rig.<variable>`."""


class RigVariable(NamedTuple):
    name: str
    written: bool
    """Whether xilrl writes it. Otherwise it only reads it."""
    meaning: str
    unit: str = ""


HANDSHAKE = {
    "counter": RigVariable("sample_counter", False, "Counts the samples, with 16 bits or more"),
    "control": RigVariable("watchdog_state", False, "What xilrl_watchdog_step returns"),
    "enable": RigVariable("watchdog_enable", True, "For xilrl_watchdog_step: 0, 1 or 2"),
    "alive": RigVariable("watchdog_alive", True, "For xilrl_watchdog_step, with 8 bits or more"),
}
SCENARIO = {
    "request": RigVariable("reset_request", True, "When this changes, go to the start of an episode (8 bits)"),
    "ready": RigVariable("reset_ready", False, "A copy of reset_request, once the rig is there"),
    "seed": RigVariable("reset_seed", True, "Chooses that start, such as its set point (32 bits)"),
}
"""These are by their keys in a rig file. Every rig needs the two tables above, and a wrapped block has all."""
MORE_SCENARIO = {
    "steps": RigVariable("reset_steps", True, "How many sample times the episode will last"),
    "start_s": RigVariable("reset_start_s", True, "Where in the drive cycle it starts", "s"),
    "cycle": RigVariable("reset_cycle", True, "The rig's number of that drive cycle"),
    "done": RigVariable("task_done", False, "1 once the task has reached its end, 2 once its time is up"),
}
TROUBLE_CODES = {
    "code": RigVariable("trouble_code", False, "Not 0 while the rig has a reason of its own to keep control"),
    "clear": RigVariable("trouble_clear", True, "The trouble code that is to be cleared"),
}
FIXED = HANDSHAKE | SCENARIO | MORE_SCENARIO | TROUBLE_CODES


class SignalVariables(NamedTuple):
    """Each in the order of the plant's signature."""

    measured: list[RigVariable]
    terms: list[RigVariable]
    commands: list[RigVariable]
    present: list[RigVariable]
    references: list[RigVariable]


def signal_variables(signature: Signature) -> SignalVariables:
    groups: list[tuple[Sequence[Signal | RewardTerm], str, str]] = [
        ([signal for signal in signature.measured if not signal.added], "", "The observation {}"),
        (signature.plant_rewards, "_term", "The reward term {}, as its mean over the last sample time"),
        (signature.actions, "_command", "The action {}. Apply it only while the watchdog is engaged"),
        (signature.actions, "_present", "The {} that is applied now, whoever commands it"),
        (signature.actions, "_reference", "What the rig's own controller asks of {}, also while xilrl is in charge"),
    ]
    wanted = [word + end for signals, end, _ in groups for word in identifiers((s.name for s in signals), alone=True)]
    names = iter(distinct([*(variable.name for variable in FIXED.values()), *wanted])[len(FIXED) :])
    return SignalVariables(
        *(
            [RigVariable(next(names), end == "_command", meaning.format(s.name), s.unit) for s in signals]
            for signals, end, meaning in groups
        )
    )
