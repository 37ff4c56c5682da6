"""The closed loop. It is written once, and runs compiled or interpreted as the plant allows."""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core.sigutils import normalize_signature
from numpy.typing import NDArray

from xilrl.jit import entry_point
from xilrl.plants.compiled import KERNEL_SIGNATURE, RUNNING, TRUNCATED, Kernel
from xilrl.policies.controller import Controller, Decisions, act, plan_controller, plan_decisions
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import Action, Observation, RewardTerm
from xilrl.protocol.signature import Signature


def closed_loop(
    advance: Kernel,
    memory: NDArray[np.uint8],
    course: Floats,
    readings: Floats,
    reference_column: int,
    controller: Controller,
    decisions: Decisions,
) -> tuple[int, int]:
    """Fill `readings` and `decisions` until the episode ends. Returns the steps taken and the ending."""
    follow_reference = len(controller.network.widths) == 0
    for step in range(len(decisions.applied)):
        if follow_reference:
            for index in range(len(controller.action)):
                decisions.wanted[step, index] = readings[step, reference_column + index]
        act(controller, readings[step], decisions, step)
        status = advance(memory, course, decisions.applied[step], readings[step + 1])
        if status != RUNNING:
            return step + 1, status
    return len(decisions.applied), TRUNCATED


@cache
def compiled_loop() -> Any:
    """`closed_loop` with the plant's kernel as a function pointer, so that one build serves every plant."""
    smallest = Signature(
        sample_time_s=1,
        observations=(Observation(name="x", unit=""),),
        actions=(Action(name="u", unit="", low=0, high=1),),
        rewards=(RewardTerm(name="r", unit=""),),
    )
    (memory, table, *others), returned = normalize_signature(KERNEL_SIGNATURE)
    arguments = (
        numba.types.FunctionType(returned(memory, table, *others)),
        *(memory, table, table, numba.int64),
        numba.typeof(plan_controller(smallest, None)),
        numba.typeof(plan_decisions(None, np.zeros((1, 1)))),
    )
    return entry_point("policies/*.py", "plants/compiled.py", signature=arguments)(closed_loop)
