"""What can be said of a run in which no validation has ended without failure."""

from collections.abc import Iterator

from xilrl.reports.blocks import counted, share
from xilrl.reports.diagnosis import steps
from xilrl.reports.diagnosis.findings import Finding, Step
from xilrl.reports.subject import Subject, column

_FEWER = 0.75
"""Failures count as falling where their share is less than this of what it was."""


def failure_findings(run: Subject, problem: str) -> Iterator[Finding]:
    """`problem` is that of the last validation."""
    config = run.run.folder / "config.toml"
    if not problem.startswith("failed"):
        seen = "That is a fault of the plant or the rig, and says nothing of the agent."
        if run.config.stage == "mil" and run.config.plant.name:
            yield Finding("failure", seen, Step("Try the plant alone:", steps.command("check", config)))
        else:
            yield Finding(
                "failure", seen, Step("The status lists the faults:", steps.command("status", run.run.folder))
            )
        return
    if (reference := run.progress.reference) and reference.problem:
        seen = f"The reference did not finish either ({reference.problem})."
        advice = "Check first that the plant's starts and limits leave a controller a way through:"
        yield Finding("failure", seen, Step(advice, steps.command("simulate", config)))
    yield _in_training(run)


def _in_training(run: Subject) -> Finding:
    failures, episodes = (column(run.legs[-1], name) for name in ("failures", "episodes"))
    if not (third := len(failures) // 3):
        seen = f"The run has had only {counted(run.progress.cycle, 'cycle')}, which is too few to show a trend."
        return Finding("short", seen, steps.longer(run))
    thirds = slice(-2 * third, -third), slice(-third, None)
    before, late = (failures[part].sum() / episodes[part].sum() for part in thirds)
    seen = f"{share(late)} of the training episodes failed in the last third of the run"
    look = Step("Look at the signals that lead up to the failure:", steps.traces(run))
    if late < _FEWER * before:
        seen = f"It was still improving: {seen}, and {share(before)} in the third before."
        return Finding("improving", seen, steps.longer(run))
    if late == 0:
        seen = (
            "No training episode failed in the last third of the run. So the validation meets something that "
            "training does not: a longer episode, another start, or the agent without its exploration noise."
        )
        return Finding("failure", seen, look)
    return Finding("unknown", f"{seen}, and {share(before)} in the third before. xilrl recognises no cause.", look)
