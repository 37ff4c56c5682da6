"""The derived signals that give a controller its memory: what a PID and a Smith predictor have."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xilrl.autotune.errors import ControlError
from xilrl.autotune.experiments import Trial
from xilrl.autotune.probing import Findings
from xilrl.measurements.units import product
from xilrl.policies.inputs import all_observations
from xilrl.protocol.record import HUGE
from xilrl.protocol.signals import Action, Derivation, Observation, Operation
from xilrl.protocol.signature import Signature

_MOST_LOOPS = 16
_ROOM_IF_HELD, _ROOM_IF_FREE = 10.0, 2.0
"""An integral's limit, in times the most that it has been seen to reach."""


class Memory(NamedTuple):
    signature: Signature
    """With the new signals, which have no ranges yet. What the plant declares is used, and not added again."""
    errors: dict[str, ControlError]
    """By the observation that holds each."""


def with_memory(signature: Signature, findings: Findings) -> Memory:
    builder, errors = _Builder(signature), {}
    step_s, slow_s = signature.sample_time_s, findings.response_steps * signature.sample_time_s
    filters = {"filtered": max(slow_s / 4, step_s)} | ({"denoised": slow_s / 14} if slow_s >= 20 * step_s else {})
    for error in findings.errors[:_MOST_LOOPS]:
        holder, reverse = _loop_of(error, signature, findings.trials) if findings.reference else (None, False)
        signal = signature.observations[error.signal]
        target = signature.observations[error.target].name if isinstance(error.target, int) else error.target
        if target != 0 or (holder and not reverse):
            sides = (signal.name, target) if reverse else (target, signal.name)
            signal = builder.derive(signal, "error" if target != 0 else "negated", "difference", of=sides)
        errors[signal.name] = error
        builder.derive(signal, "change", "change")
        builder.filter(signal, filters)
        if not builder.has_integral(error):
            of = (signal.name, holder.name) if holder else (signal.name,)
            builder.derive(signal, "integral", "integral", of=of, unit=product(signal.unit, "s"), limit=HUGE)
    # A task without a set point, a reference or a rate limit usually shows all of its state.
    if errors or findings.reference or any(action.rate_limit for action in signature.actions):
        for action in signature.actions[:_MOST_LOOPS]:
            builder.filter(builder.derive(action, "last", "previous"), filters | {"averaged": max(slow_s, 4 * step_s)})
    return Memory(
        _with_integrals_limited(signature.replace(observations=builder.observations), findings.trials), errors
    )


class _Builder:
    def __init__(self, signature: Signature) -> None:
        self._signature, self.observations = signature, list(signature.observations)

    def derive(
        self, source: Observation | Action, suffix: str, operation: Operation, unit: str | None = None, **keys: Any
    ) -> Observation:
        derivation = Derivation(operation=operation, **{"of": (source.name,)} | keys)
        if declared := next((signal for signal in self.observations if signal.derived == derivation), None):
            return declared
        name = self._signature.replace(observations=self.observations).free_name(f"{source.name[:150]}_{suffix}")
        unit = source.unit if unit is None else unit
        self.observations.append(Observation(name=name, unit=unit, derived=derivation, added=True))
        return self.observations[-1]

    def filter(self, source: Observation, time_constants_s: Mapping[str, float]) -> None:
        for suffix, seconds in time_constants_s.items():
            self.derive(source, suffix, "low_pass", time_constant_s=float(f"{seconds:.3g}"))

    def has_integral(self, error: ControlError) -> bool:
        name = self._signature.observations[error.signal].name
        rules = (signal.derived for signal in self._signature.observations)
        return any(rule and rule.operation == "integral" and rule.of[0] == name for rule in rules)


def _loop_of(error: ControlError, signature: Signature, trials: Sequence[Trial]) -> tuple[Action | None, bool]:
    """The continuous action with which the reference answers an error, and whether that falls as the error rises."""
    values = [error.values(all_observations(signature, trial.episode))[:-1] for trial in trials]
    moves = np.concatenate([np.diff(trial.advice, axis=0) for trial in trials])
    moves = (moves - moves.mean(axis=0)) / np.maximum(moves.std(axis=0), 1e-300)
    # A move follows the error's change in a proportional controller, and the error itself in an integral one.
    causes = np.concatenate([np.diff(rows) for rows in values]), np.concatenate([rows[1:] for rows in values])
    correlations = sum(cause @ moves / (len(cause) * cause.std() or 1.0) for cause in causes)
    correlations = np.where([action.discrete for action in signature.actions], 0.0, correlations)
    strongest = int(np.abs(correlations).argmax())
    if abs(correlations[strongest]) < 0.1:
        return None, False
    return signature.actions[strongest], bool(correlations[strongest] < 0)


def _with_integrals_limited(signature: Signature, trials: Sequence[Trial]) -> Signature:
    """At its limit an integral leaves an offset, so one that an action's end holds has room for loads never seen.

    Nothing else stops a free one, which in hours of service must not go far beyond what the network was trained with.
    """
    peaks = np.abs(np.concatenate([all_observations(signature, trial.episode) for trial in trials])).max(axis=0)
    observations = list(signature.observations)
    for index, signal in enumerate(observations):
        if signal.added and (rule := signal.derived) and rule.limit:
            limit = (_ROOM_IF_HELD if len(rule.of) == 2 else _ROOM_IF_FREE) * peaks[index] or 1.0
            observations[index] = signal.replace(derived=rule.replace(limit=float(f"{limit:.2g}")))
    return signature.replace(observations=observations)
