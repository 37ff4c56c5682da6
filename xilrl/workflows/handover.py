"""What an export takes from its run besides the policy: limits, evidence, and what its user should be told."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from xilrl.deploy.origin import Origin
from xilrl.deploy.package import Package
from xilrl.errors import XilrlError, suggest
from xilrl.protocol.policy import Policy
from xilrl.protocol.signals import Action
from xilrl.protocol.timing import ActuatorLimits
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run
from xilrl.runs.trade_off import misses_of


def with_limits(policy: Policy, checkpoint: Checkpoint, fallbacks: Mapping[str, float]) -> Policy:
    """With those of the rig that validated it, and then with the user's `fallbacks`."""
    signature = policy.signature.within(_rig_limits(checkpoint))
    actions = {action.name: action for action in signature.actions}
    for name, value in fallbacks.items():
        if name not in actions:
            raise XilrlError(f"--fallback: there is no action '{name}': {suggest(name, actions)}")
        actions[name] = _with_fallback(actions[name], value)
    return policy.replace(signature=signature.replace(actions=list(actions.values())))


def origin_of(run: Run, checkpoint: Checkpoint) -> Origin:
    found: dict[str, Any] = {}
    if score := checkpoint.validation:
        if score.rig:
            found = {"validated_on": "virtual rig" if score.rig.virtual else "hardware"}
            found["rig"] = " ".join(filter(None, (score.rig.name, score.rig.serial)))
        else:
            found = {"validated_on": "model" if run.config().stage == "mil" else "unnamed rig"}
        missed = tuple(str(miss.requirement) for miss in misses_of(run, checkpoint))
        found |= {"validation_problem": score.problem, "missed_requirements": missed or None}
    return Origin(
        run=run.folder.resolve().name,
        run_id=run.info().id,
        cycle=checkpoint.progress.cycle,
        checkpoint_policy=checkpoint.policy.hash,
        verify=_verdict(run, checkpoint.policy),
        **found,
    )


def cautions(label: str, package: Package, checkpoint: Checkpoint, fallbacks: Mapping[str, float]) -> Iterator[str]:
    origin = package.origin
    if origin.validated_on is None:
        yield f"{label} was never validated: try it with `xilrl evaluate` before you use it"
    if origin.verify == "failed":
        yield f"{label} has failed `xilrl verify`, and the export says so"
    if origin.missed_requirements:
        yield f"{label} misses {' and '.join(origin.missed_requirements)}, and the export says so"
    if not checkpoint.coverage.met:
        yield f"{label} has no record of the inputs that it was trained on, so their declared ranges stand in"
    if package.trainable:
        return
    for action, start in zip(package.signature.actions, package.usual_start, strict=True):
        if action.fallback is None and action.name not in fallbacks and not _rig_limits(checkpoint):
            yield (
                f"nothing states the safe value of '{action.name}', so after a fault it is {action.rest:g}, the one "
                f"nearest zero. Confirm or change that with --fallback {action.name}=VALUE"
            )
        if (steps := _steps_to(action, start, package.signature.sample_time_s)) > 1:
            yield (
                f"'{action.name}' began at about {start:.4g} in training, which is {steps:.0f} steps from its fallback "
                "at its rate limit. Tell the controller where the actuator stands before its first step (a take-over)"
            )


def _rig_limits(checkpoint: Checkpoint) -> tuple[ActuatorLimits, ...]:
    score = checkpoint.validation or checkpoint.progress.reference
    return score.limits if score else ()


def _with_fallback(action: Action, value: float) -> Action:
    if not action.low <= value <= action.high or (action.discrete and value % 1):
        kind = "a whole number " * action.discrete
        raise XilrlError(
            f"--fallback: '{action.name}' takes {kind}from {action.low:g} to {action.high:g}, not {value:g}"
        )
    return action if value == action.rest else action.replace(fallback=value)


def _steps_to(action: Action, value: float, sample_time_s: float) -> float:
    return abs(value - action.rest) / (action.rate_limit * sample_time_s) if action.rate_limit else 0.0


def _verdict(run: Run, policy: Policy) -> Literal["passed", "failed", "not verified"]:
    """Only a result for these very weights counts."""
    try:
        result = json.loads((run.folder / "verify.json").read_bytes())
        verified = result["policy"] == policy.hash and isinstance(result["passed"], bool)
    except (OSError, ValueError, KeyError, TypeError):
        verified = False
    return ("passed" if result["passed"] else "failed") if verified else "not verified"
