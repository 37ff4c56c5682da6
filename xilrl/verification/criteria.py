"""What an agent has to show to pass."""

from collections.abc import Iterator, Sequence

from xilrl.protocol.record import Record
from xilrl.verification.estimates import Estimate, Failures
from xilrl.verification.limit_cycles import LimitCycle
from xilrl.verification.margins import Margin

DELAY_SHARE = 0.5
LOW_GAIN, HIGH_GAIN = 0.8, 1.2


class Robustness(Record):
    """Of one controller."""

    failures: Failures
    delay: Margin
    gains: tuple[Margin, Margin] | None
    """The lowest and the highest."""
    limit_cycles: tuple[LimitCycle, ...] | None
    """Both are None where all actions are discrete."""


class Check(Record):
    name: str
    needs: str
    agent: str
    reference: str
    passed: bool | None
    """None where it cannot be judged."""


def checks(
    requirements: Sequence[Estimate],
    mean_return: Estimate,
    agent: Robustness,
    reference: Robustness | None,
    scenarios: int,
) -> Iterator[Check]:
    yield from map(_requirement, requirements)
    if not requirements:  # They may well cost return. Without any, an agent that does nothing would pass.
        yield _return(mean_return)
    yield _failures(agent, reference, scenarios)
    yield _limit_cycles(agent, reference)
    yield _delay(agent, reference)
    yield _gain(agent, reference)


def _requirement(one: Estimate) -> Check:
    def figure(value: float | None) -> str:
        return "no figure" if value is None else f"{value:.4g}"

    return Check(
        name=one.requirement,
        needs="both figures" if one.limit is None else f"bound {one.stated.side} {figure(one.limit)}",
        agent=figure(one.agent) + f", bound {figure(one.bound)}" * (one.bound is not None),
        reference="" if one.reference is None else figure(one.reference),
        passed=one.holds,
    )


def _return(one: Estimate) -> Check:
    return Check(
        name="Return",
        needs="" if one.reference is None else "at least the reference's",
        agent="" if one.agent is None else f"{one.agent:.4g}",
        reference="" if one.reference is None else f"{one.reference:.4g}",
        passed=None if one.agent is None or one.reference is None else one.agent >= one.reference,
    )


def _failures(agent: Robustness, reference: Robustness | None, scenarios: int) -> Check:
    """An agent that never finishes has shown nothing, however the reference does."""
    ours, theirs = len(agent.failures.scenarios), len(reference.failures.scenarios) if reference else 0
    allowed = min(theirs, scenarios - 1)
    return Check(
        name="Failures",
        needs=f"at most {allowed}" if allowed else "none",
        agent=f"{ours} of {scenarios}",
        reference=f"{theirs} of {scenarios}" if reference else "",
        passed=ours <= allowed,
    )


def _limit_cycles(agent: Robustness, reference: Robustness | None) -> Check:
    def told(one: Robustness | None) -> str:
        if one is None or one.limit_cycles is None:
            return ""
        return f"period {one.limit_cycles[0].period_s:.3g} s" if one.limit_cycles else "none"

    judged = agent.limit_cycles is not None
    needs, passed = ("none", not agent.limit_cycles) if judged else ("", None)
    return Check(name="Limit cycle", needs=needs, agent=told(agent), reference=told(reference), passed=passed)


def _delay(agent: Robustness, reference: Robustness | None) -> Check:
    def told(one: Robustness | None) -> str:
        return f"{one.delay.survived:g}{' or more' * (not one.delay.lost)}" if one else ""

    least = DELAY_SHARE * reference.delay.survived if reference else None
    return Check(
        name="Extra dead time [steps]",
        needs="" if least is None else f"at least {least:g}",
        agent=told(agent),
        reference=told(reference),
        passed=None if least is None else agent.delay.survived >= least or not agent.delay.lost,
    )


def _gain(agent: Robustness, reference: Robustness | None) -> Check:
    def told(one: Robustness | None) -> str:
        return f"{one.gains[0].survived:g} to {one.gains[1].survived:g}" if one and one.gains else ""

    low, high = LOW_GAIN, HIGH_GAIN
    if reference and reference.gains:
        low, high = max(low, reference.gains[0].survived), min(high, reference.gains[1].survived)
    return Check(
        name="Actuator gain",
        needs=f"{low:g} to {high:g}" if agent.gains else "",
        agent=told(agent),
        reference=told(reference),
        passed=agent.gains[0].survived <= low and agent.gains[1].survived >= high if agent.gains else None,
    )
