"""The virtual rig's variables, and where they lie in its memory."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from xilrl.deploy.block import Variable
from xilrl.deploy.text import distinct, identifiers
from xilrl.errors import XilrlError
from xilrl.protocol.signals import Action
from xilrl.protocol.signature import Signature

RIG_ADDRESS, REBUILD_ADDRESS, BLOCK_ADDRESS = 0x1000, 0x4000, 0x10000
REBUILD = Variable("rebuild", "u4", (10_000,), "A count of words, then the additions of a new RL block", writable=True)
MOST_VARIABLES = 500
TICKS = 10
"""In each sample time. The watchdog runs in every one."""

_STATUS = [
    Variable("counter", "u4", (), "Counts the samples"),
    Variable("control", "u4", (), "The watchdog's state"),
    Variable("code", "u4", (), "The trouble code, or 0"),
    Variable("ready", "u4", (), "The last reset request that was carried out"),
    Variable("done", "u4", (), "1 once the task has reached its end, 2 once its time is up"),
    Variable("gap", "u4", (), "A checksum of the plant and its gap, which tells virtual rigs apart"),
]
_REQUESTS = [
    Variable("enable", "u4", (), "0 release, 1 from the rig PC, 2 from the RL block", writable=True),
    Variable("alive", "u4", (), "Changes with every command", writable=True),
    Variable("start", "u4", (), "1 starts the drive", writable=True),
    Variable("seed", "u4", (), "Seeds the next drive", writable=True),
    Variable("cycle", "u4", (), "The next drive's cycle", writable=True),
    Variable("start_s", "f4", (), "Where in that cycle it starts", writable=True),
    Variable("steps", "u4", (), "How many sample times it lasts. 0 is without end", writable=True),
    Variable("request", "u4", (), "Change this to reset the rig", writable=True),
    Variable("clear", "u4", (), "Write a trouble code to clear it", writable=True),
]
_COMMAND_COUNTS = 50_000  # Over an action's range, in 16 bits on CAN.


class Layout:
    """Each of its dictionaries gives the variable for a name of the plant's."""

    def __init__(self, signature: Signature, metrics: Sequence[str], *, has_reference: bool) -> None:
        self.signature, actions = signature, [action.name for action in signature.actions]
        groups = (
            ([signal.name for signal in signature.measured], ""),
            ([term.name for term in signature.plant_rewards], "_term"),
            (actions, "_present"),
            (actions * has_reference, "_reference"),
            (metrics, ""),
            (actions, ""),
        )
        fixed = [variable.name for variable in (*_STATUS, *_REQUESTS)]
        wanted = [f"{'_' * word[0].isdigit()}{word}{end}" for names, end in groups for word in identifiers(names)]
        if len(wanted) > MOST_VARIABLES:
            raise XilrlError(
                f"the virtual rig takes up to {MOST_VARIABLES} variables, and the plant needs {len(wanted)}"
            )
        free = islice(distinct([*fixed, *wanted]), len(fixed), None)
        self._tables = [{name: next(free) for name in names} for names, _ in groups]
        self.measured, self.rewards, self.present, self.references, self.metrics, self.commands = self._tables
        self.units = {self.measured[signal.name]: signal.unit for signal in signature.measured}
        self.units |= {self.rewards[term.name]: term.unit for term in signature.plant_rewards}
        for table in filter(None, (self.present, self.references, self.commands)):
            self.units |= {table[action.name]: action.unit for action in signature.actions}
        self.values = [name for table in self._tables[:-1] for name in table.values()]
        self.variables = [
            *_STATUS,
            *(Variable(name, "f4", (), "From the plant") for name in self.values),
            *(Variable(name, "f4", (), "An action from the rig PC", writable=True) for name in self.commands.values()),
            *_REQUESTS,
        ]
        self.memory = np.dtype([(variable.name, f"<{variable.dtype}") for variable in self.variables])
        self.scaling = {"start_s": (0.01, 0.0)} | {
            self.commands[action.name]: scaling for action in signature.actions if (scaling := self._scaling(action))
        }
        """The factor and offset of each integer on CAN that has any."""

    def floats(self, memory: np.ndarray[Any, Any]) -> list[np.ndarray[Any, Any]]:
        """Live views of the observations, reward terms, present values, references, metrics and commands."""
        lengths = [len(table) for table in self._tables]
        return np.split(memory.view("<f4")[len(_STATUS) :], np.cumsum(lengths))[:-1]

    def _scaling(self, action: Action) -> tuple[float, float] | None:
        """None where 16 bits are too coarse for the action's rate limit."""
        if action.discrete:
            return (1.0, action.low) if action.high - action.low < 2**15 else None
        factor = (action.high - action.low) / _COMMAND_COUNTS
        coarse = action.rate_limit and 100 * factor > action.rate_limit * self.signature.sample_time_s
        return None if coarse else (factor, (action.high + action.low) / 2)
