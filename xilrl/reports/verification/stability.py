"""The margins and the limit cycles, with the actions that show them."""

from collections.abc import Mapping

import numpy as np

from xilrl.protocol.episode import Episode
from xilrl.protocol.signature import Signature
from xilrl.reports import plots
from xilrl.reports.blocks import Cell, Figure, Section, Table, counted, numeric, share
from xilrl.verification import oscillation
from xilrl.verification.limit_cycles import LARGE_SWING, LEAST_PERIODS, LEAST_STEPS, LONG_SHARE
from xilrl.verification.margins import OSCILLATING_SHARE, Margin
from xilrl.verification.procedure import Exhibits
from xilrl.verification.result import Verification

_COLOURS = {"agent": plots.AGENT, "reference": plots.REFERENCE}
_MOST_ACTIONS, _MOST_STEPS, _MOST_CYCLES = 4, 20_000, 5
_SURVIVES = (
    f"The loop survives unless it fails in more scenarios than before, oscillates for {share(OSCILLATING_SHARE)} of "
    "the time, or loses half of what its return gains over idle actuators. An action oscillates where "
    f"it keeps {share(oscillation.KEPT)} of its amplitude for {oscillation.PERIODS} periods and "
    f"{oscillation.LEAST_STEPS} steps, with a swing of at least {share(oscillation.LEAST_SWING)} of its range and "
    f"{oscillation.AMPLIFIED:g} times what the unchanged loop has at that period and time. "
    "So a margin lies inside the limit of stability."
)
_NOTES = (
    "Dead time and gain act on all actuators at once, and the gain scales each action's movement around its median. "
    "A part of a step mixes two successive actions. The plant has the config's own parameters. A reference that reads "
    "its actuator's state from the plant sees the change there, which can cost it margin."
)


def margins_section(result: Verification, exhibits: Exhibits, signature: Signature) -> Section:
    controllers = result.controllers
    kinds = {"Extra dead time [steps]": {who: [one.delay] for who, one in controllers.items()}}
    if result.agent.gains:
        kinds["Actuator gain"] = {who: list(one.gains or ()) for who, one in controllers.items()}
    rows = [[Cell("Extra dead time [steps]"), *(_cell(one.delay) for one in controllers.values())]]
    for side, title in enumerate(("Lowest gain", "Highest gain") if result.agent.gains else ()):
        rows.append([Cell(title), *(_cell(one.gains[side]) for one in controllers.values() if one.gains)])
    figures = {"Return": plots.grid([_returns(*kind) for kind in kinds.items()], 2, 220, linked=False)}
    for who, episodes in exhibits.delayed.items():
        titled = {f"With {steps:g} steps of extra dead time": (who, episode) for steps, episode in episodes.items()}
        figures |= {f"The {who} with dead time": _actions(signature, titled)} if titled else {}
    caption = f"On {counted(result.margin_scenarios, 'scenario')}."
    table = Table(["Survives", *map(str.capitalize, controllers)], rows, caption)
    return Section("Dead time and gain", _SURVIVES, figures, [table], [_NOTES])


def _cell(margin: Margin) -> Cell:
    note = f"at {margin.lost.value:g} it {margin.lost.loss}" if margin.lost else "the furthest that was tried"
    return Cell(f"{margin.survived:g}", note, value=margin.survived)


def _returns(title: str, margins: Mapping[str, list[Margin]]) -> plots.Panel:
    """What lies beyond the first loss would dwarf the rest."""
    traces = []
    for who, own in margins.items():
        probes = [one for margin in own for one in margin.probes if not one.loss or one == margin.lost]
        probes = sorted((one for one in probes if one.mean_return is not None), key=lambda one: one.value)
        line = plots.line(
            who.capitalize(), [p.value for p in probes], np.array([p.mean_return for p in probes]), _COLOURS[who]
        )
        marker = {
            "size": [11 if p.loss else 5 for p in probes],
            "symbol": ["x" if p.loss else "circle" for p in probes],
        }
        traces.append(line | {"mode": "lines+markers", "marker": marker, "text": [p.loss or "" for p in probes]})
    return plots.Panel("Return", traces, plots.titled(title), remark="A cross is not survived.")


def limit_cycles_section(result: Verification, exhibits: Exhibits, signature: Signature) -> Section:
    if result.agent.limit_cycles is None:
        return Section("Limit cycles", "Discrete actions work by switching, so none was looked for.")
    text = (
        f"An action that oscillates without a break for {LEAST_PERIODS} periods and {LEAST_STEPS} steps, or for "
        f"{share(LONG_SHARE)} of a scenario with a swing of {share(LARGE_SWING)} of its range, is tested in manual "
        "mode: the plant gets the same actions without the oscillation. If the controller then stops asking for it, "
        "the loop itself has kept it up. Otherwise a set point or a disturbance forces it."
    )
    cycles = {who: one.limit_cycles for who, one in result.controllers.items() if one.limit_cycles}
    found = [(who, one) for who, own in cycles.items() for one in own[:_MOST_CYCLES]]
    rows = [
        [
            *(Cell(who.capitalize()), Cell(str(one.scenario), value=one.scenario), Cell(one.action)),
            Cell(share(one.swing), value=one.swing),
            *(numeric(time_s, 3) for time_s in (one.period_s, one.start_s, one.duration_s)),
        ]
        for who, one in found
    ]
    table = Table(["", "Scenario", "Action", "Swing, of the range", "Period [s]", "From [s]", "For [s]"], rows)
    shown = {
        f"The {who} in scenario {cycles[who][0].scenario}": (who, one) for who, one in exhibits.limit_cycles.items()
    }
    text += f" None was found in {result.scenarios} scenarios." * (not found)
    text += "".join(f" The {who} has one in at least {counted(len(own), 'scenario')}." for who, own in cycles.items())
    return Section("Limit cycles", text, {"": _actions(signature, shown)} if shown else {}, [table])


def _actions(signature: Signature, episodes: Mapping[str, tuple[str, Episode]]) -> Figure:
    """A row for each episode, which comes with who drove it, and a column for each action."""
    actions, panels = signature.actions[:_MOST_ACTIONS], []
    for title, (who, episode) in episodes.items():
        for action, values in zip(actions, episode.applied[:_MOST_STEPS].T, strict=False):
            time_s = np.arange(len(values)) * signature.sample_time_s
            trace = plots.line(who.capitalize(), time_s, values, _COLOURS[who], width=1.1, shape="hv")
            axis = plots.titled(f"{action.name} [{action.unit}]" if action.unit else action.name)
            panels.append(plots.Panel(title, [trace], plots.SECONDS, axis))
    return plots.grid(panels, len(actions), 130, linked=True)
