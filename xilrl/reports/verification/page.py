"""The verdict, and the order of the evidence."""

from xilrl.protocol.signature import Signature
from xilrl.reports.blocks import Card, Cell, Summary, Table, Tone, counted, number, percent, share
from xilrl.reports.document import Document
from xilrl.reports.verification.faults import flag_section, sensors_section
from xilrl.reports.verification.scenarios import scenarios_section, worst_section
from xilrl.reports.verification.stability import limit_cycles_section, margins_section
from xilrl.reports.view import view_of
from xilrl.runs.folder import Run
from xilrl.runs.score import relative_change
from xilrl.verification.confidence import CONFIDENCE
from xilrl.verification.criteria import DELAY_SHARE, HIGH_GAIN, LOW_GAIN
from xilrl.verification.procedure import Exhibits
from xilrl.verification.result import PAGE_NAME, Verification

_OUTCOMES = {True: Cell("passed", tone="good"), False: Cell("failed", tone="bad"), None: Cell("not judged")}
_CRITERIA = (
    f"To pass, each requirement must hold at {share(CONFIDENCE)} confidence. The agent may fail no more often than the "
    f"reference, and have no limit cycle. It must survive {share(DELAY_SHARE)} of the extra dead time that the "
    f"reference does, and actuator gains from {LOW_GAIN} to {HIGH_GAIN}, or as much of that as the reference does. "
    "The worst scenario, the sensor faults and the range flag are shown and not judged."
)


def write_verification(run: Run, signature: Signature, result: Verification, exhibits: Exhibits) -> None:
    sections = [
        scenarios_section(result),
        worst_section(result, exhibits, signature, view_of(run)),
        margins_section(result, exhibits, signature),
        limit_cycles_section(result, exhibits, signature),
        sensors_section(result, signature),
        flag_section(result),
    ]
    title = f"Verification of {run.folder.resolve().name}"
    Document(title, result.plant, _summary(run, result, signature), sections).write(run.folder / PAGE_NAME)


def _summary(run: Run, result: Verification, signature: Signature) -> Summary:
    basis = (
        f"The agent of cycle {result.cycle}, with the policy hash {result.policy}, from the run {run.info().id}. "
        f"It drove in simulation, on {result.scenarios} scenarios that neither training nor the choice of the "
        "checkpoint has seen."
    )
    rows = [
        [Cell(check.name), Cell(check.agent), Cell(check.reference), Cell(check.needs), _OUTCOMES[check.passed]]
        for check in result.checks
    ]
    table = Table(["Criterion", "Agent", "Reference", "Needs", ""], rows, _CRITERIA)
    tone: Tone = "bad" if not result.passed else "" if result.is_behind else "good"
    return Summary(result.verdict, tone, basis, _cards(result, signature), [table], result.caveats)


def _cards(result: Verification, signature: Signature) -> list[Card]:
    mean, worst, delay, flag = result.mean_return, result.worst, result.agent.delay, result.range_flag
    seconds = f"{number(delay.survived * signature.sample_time_s, 3)} s" * (not signature.counts_steps)
    against = f"vs {result.reference.delay.survived:g} of the reference" if result.reference else ""
    failing = sum(bool(fault.failures) for fault in result.sensor_faults)
    return [
        _return_card("Return", mean.agent, mean.reference),
        _return_card("Return in the worst scenario", worst.agent.get("return"), worst.reference.get("return")),
        Card("Extra dead time", f"{delay.survived:g} step{'s' * (delay.survived != 1)}", against, seconds),
        Card("Sensor faults", f"{failing} of {len(result.sensor_faults)}", "end in a failure"),
        Card("Range flag", share(flag.share), f"of the steps, in {counted(flag.scenarios, 'scenario')}"),
    ]


def _return_card(title: str, agent: float | None, reference: float | None) -> Card:
    if agent is None:
        return Card(title, "fails", "", tone="bad")
    if reference is None or (change := relative_change(agent, reference)) is None:
        return Card(title, number(agent), "")
    return Card(title, percent(change), f"{number(agent)} vs {number(reference)}", tone="bad" if change < 0 else "good")
