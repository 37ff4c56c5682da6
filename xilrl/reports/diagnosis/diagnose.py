"""From a run to its diagnosis."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from xilrl.errors import XilrlError
from xilrl.reports.diagnosis import steps
from xilrl.reports.diagnosis.failures import failure_findings
from xilrl.reports.diagnosis.findings import Diagnosis, Finding, Step, rounded
from xilrl.reports.diagnosis.loss import Loss
from xilrl.reports.diagnosis.progress import still_improving
from xilrl.reports.subject import Subject

_MOST_OF_A_KIND = 2
_RESIDUAL = 0.25


def diagnosis_of(run: Subject) -> Diagnosis | None:
    """None unless the run has ended, and its agent is behind the reference, is the reference or never finished."""
    if run.status.state not in ("finished", "stopped") or run.last is None or run.last.algorithm == "clone":
        return None
    if loss := Loss.of(run):
        return Diagnosis(loss.told(run), _concluded(run, _findings(run, loss)))
    if (
        run.last.progress.best_cycle == 0 < run.last.progress.cycle
        and run.signature.is_residual
        and not run.info.parent
    ):
        told = "Training found no correction that does better than none, so the best agent is the reference itself."
        seen = "The reference may be near the best that this reward allows, or any noise may cost it much."
        return Diagnosis(told, [Finding("unknown", seen, steps.from_scratch(run, "Try less noise", _quieter(run)))])
    if not run.agent and (problem := run.last.validation and run.last.validation.problem):
        told = f"No validation ended without failure. The last one: {problem.rstrip('.')}."
        return Diagnosis(told, _concluded(run, failure_findings(run, problem)))
    return None


def _findings(run: Subject, loss: Loss) -> Iterator[Finding]:
    from xilrl.reports.diagnosis import actuators, offsets  # Only a losing run needs numba for its status.
    from xilrl.reports.diagnosis.evidence import Evidence

    found = [still_improving(run, loss)]
    try:
        evidence = Evidence.of(run)
    except XilrlError:
        evidence = None
    if evidence:
        restless, stuck = actuators.chatter(run, loss, evidence), actuators.stuck(run, evidence)
        saturated = list(actuators.saturation(run, evidence))
        explained = np.any([np.full(evidence.steps, bool(stuck)), *(there for _, there in saturated)], axis=0)
        found += [stuck, *(finding for finding, _ in saturated[:_MOST_OF_A_KIND])]
        if standing := list(islice(offsets.offsets(run, evidence, explained), _MOST_OF_A_KIND)):
            found += [*standing, restless]
        elif restless:
            found += [restless, offsets.gain_for_integral(run, evidence)]
        else:
            found.append(offsets.settled_cost(run, loss, evidence, explained))
    yield from filter(None, found)
    if any(found):
        return
    if not evidence:
        seen = "The validation return shows no rise, and the run has no readable drives of agent and reference."
    else:
        seen = (
            "xilrl recognises no cause: no offset, chatter or saturation, and no clear rise of the validation return."
        )
        if not evidence.agent_is_behind:
            seen += " It has only the first validation episode to look at, and the agent loses in the others."
        if not evidence.knows_reference:
            seen += " The rig does not tell its own controller's actions, so the agent's could not be compared."
    yield Finding("unknown", seen, Step("Compare the signals of both controllers:", steps.traces(run)))


def _quieter(run: Subject) -> dict[str, float]:
    algorithm = run.config.algorithm
    key = "initial_std" if algorithm.name == "ppo" else "noise_std"
    return {f"algorithm.{key}": rounded(getattr(algorithm, key) / 5)}


def _concluded(run: Subject, findings: Iterable[Finding]) -> list[Finding]:
    """With the step that helps whatever the cause, and with each command only once."""
    found: list[Finding] = []
    for finding in findings:
        advice, code = finding.step
        repeated = code and any(code == earlier.step.code for earlier in found)
        found.append(finding._replace(step=Step(f"{advice[:-1]}, with the command above.")) if repeated else finding)
    if run.reference and not any(action.base or action.discrete for action in run.signature.actions):
        seen = "The agent stands alone, so it can be worse than the reference."
        advice = "Train it as a correction, which starts as exactly the reference and adds to its output"
        found.append(Finding("correction", seen, steps.from_scratch(run, advice, {"algorithm.residual": _RESIDUAL})))
    return found
