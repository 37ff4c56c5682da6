"""The study's questions, each with its table."""

from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.study import percent, print_table, spread
from benchmarks.transfer.arms import (
    EXPLORING_ANEW,
    LARGE_BATCHES,
    OPEN_END,
    RIG_REWARD,
    SMALL_BATCHES,
    Study,
    opening_return,
)
from benchmarks.transfer.fitted import fitted_parameters
from benchmarks.transfer.picture import draw
from benchmarks.transfer.trial import Outcome

HERE = Path(__file__).parent
GAPS = ("sluggish", "worn", "mountain")
MAIN_GAP = "worn"
METRICS = {"NOx": "nox_g", "Soot": "soot_g", "Boost error": "boost_error_kpa", "Speed error": "speed_error_kmh"}
MATURITIES = {"A": 25, "B": 120, "C": 150, "D": 180}
NOX_WEIGHTS = (0.14, 0.215, 0.3, 0.38)
BALANCING_WEIGHTS = {"sluggish": 0.5, "worn": 0.3, "mountain": 0.55}


def hours(outcomes: list[Outcome], target: float) -> list[float]:
    return [outcome.hours_to(target) for outcome in outcomes]


def against_the_ecu(outcomes: list[Outcome], metric: str) -> str:
    return spread((percent(o.best.metrics[metric], o.reference.metrics[metric]) for o in outcomes if o.best), "+.1f")


def best_returns(outcomes: list[Outcome]) -> str:
    return spread(outcome.best.mean_return if outcome.best else -np.inf for outcome in outcomes)


def defaults(study: Study) -> None:
    """Our default against the target, and against the series ECU."""
    columns = []
    for gap in GAPS:
        long, default, target = study.long_training(gap), study.default(gap), study.target(gap)
        assert [o.opening for o in long] == [o.opening for o in default], "the two ways to the rig differ"
        columns.append(
            {
                "Series ECU": f"{default[0].reference.mean_return:.2f}",
                "MiL agent, untouched": spread(map(opening_return, long)),
                "Long training": best_returns(long),
                "Target": f"{target:.2f}",
                "Default, after 3 h": spread(o.validations[0]["return"] for o in default),
                "Its rig hours to the target": spread(hours(default, target)),
                **{f"{name} against the ECU, %": against_the_ecu(default, key) for name, key in METRICS.items()},
                "Trouble codes in validation": str(sum(o.failed_validations for o in default)),
                "Trouble codes in training": str(sum(o.failed_episodes for o in default)),
            }
        )
    print_table(["", *GAPS], ([row, *(column[row] for column in columns)] for row in columns[0]))


def baselines(study: Study) -> None:
    """Rig hours to the target without a twin."""
    rows: dict[str, list[str]] = {}
    for gap in GAPS:
        for name, outcomes in _plain_arms(study, gap).items():
            rows.setdefault(name, []).append(_with_factor(study, gap, outcomes))
    print_table(["Rig hours, and times the default's", *GAPS], ([name, *cells] for name, cells in rows.items()))


def _plain_arms(study: Study, gap: str) -> dict[str, list[Outcome]]:
    how = {"gap": gap, "target": study.target(gap)}
    small = SMALL_BATCHES | EXPLORING_ANEW
    return {
        "Plain copy, large batches": study.long_training(gap),
        "Plain copy, small batches": study.arm(f"{gap}/copy-small", "egr-hil", small, study.agents(), **how),
        "From scratch": study.arm(f"{gap}/scratch", "egr-hil", LARGE_BATCHES, **how),
    }


def twin_from_scratch(study: Study) -> None:
    how = {"gap": MAIN_GAP, "target": study.target(MAIN_GAP)}
    outcomes = study.arm(f"{MAIN_GAP}/scratch-twin", "egr-hil", OPEN_END | {"stop.plant_hours": 8.0}, **how)
    cells = [_with_factor(study, MAIN_GAP, outcomes), spread((o.failed_episodes for o in outcomes), ".0f")]
    print_table(["", "Rig hours", "Trouble codes in training"], [["From scratch with the twin", *cells]])


def _with_factor(study: Study, gap: str, outcomes: list[Outcome]) -> str:
    theirs, ours = (hours(arm, study.target(gap)) for arm in (outcomes, study.default(gap)))
    return f"{spread(theirs, '.1f')}, {median(theirs) / median(ours):.1f} times"


def ingredients(study: Study) -> None:
    """Each with three rig hours, on the gap whose target is the hardest."""
    gap, agents = "sluggish", study.agents()
    study.arm("mil-own-reward", "egr", {})
    study.arm("mil-randomised", "egr", RIG_REWARD | {"plant.name": f"{HERE / 'randomised.py'}:RandomisedDiesel"})
    plain = SMALL_BATCHES | {"stop.plant_hours": 3.0}
    variants = {
        "No twin, large batches": (LARGE_BATCHES | {"stop.plant_hours": 3.0}, agents),
        "No twin, small batches": (plain, agents),
        "No twin, small batches, critic first": (plain | {"algorithm.critic_first_cycles": 1}, agents),
        "No twin, small batches, exploration restored": (plain | EXPLORING_ANEW, agents),
        "Without caution": ({"twin.caution": 0.0}, agents),
        "Only the newest cycle's episodes": ({"twin.memory_steps": 6000}, agents),
        "From a MiL agent with another reward": ({}, study.runs("mil-own-reward")),
        "From MiL cycle 20": ({}, study.runs("mil", 20)),
        "From a randomised MiL": ({}, study.runs("mil-randomised")),
    }
    default = study.default(gap)
    rows = [["The default", spread(map(opening_return, default)), spread(o.validations[0]["return"] for o in default)]]
    for name, (overrides, parents) in variants.items():
        outcomes = study.arm(f"{gap}/{_slug(name)}", "egr-hil", overrides, parents, gap=gap)
        ends = (outcome.validations[-1]["return"] if outcome.validations else -np.inf for outcome in outcomes)
        rows.append([name, spread(map(opening_return, outcomes)), spread(ends)])
    print_table(["", "Return at the start", "Return after three hours"], rows)


def caution(study: Study) -> None:
    """On a gap with little to gain: the first policy out of the twin, which knows least and is not validated."""
    rows = []
    for name, overrides in {"The default": {}, "Without caution": {"twin.caution": 0.0}}.items():
        arm = study.arm(f"mild/{_slug(name)}", "egr-hil", overrides | {"stop.cycles": 1}, study.agents(), gap="mild")
        rows.append([name, spread(map(opening_return, arm)), spread(o.validations[-1]["return"] for o in arm)])
    print_table(["", "Return at the start", "Return after one cycle"], rows)


def fitting(study: Study) -> None:
    """The simulated diesel, fitted to the opening validation, and an agent that goes on in it."""
    rows = []
    for gap in GAPS[:2]:
        study.default(gap)
        further = RIG_REWARD | EXPLORING_ANEW | {"stop.cycles": 80}
        overrides = [further | fitted_parameters(run) for run in study.runs(f"{gap}/default")]
        study.arm(f"{gap}/fitted-mil", "egr", overrides, study.agents())
        once = SMALL_BATCHES | {"stop.cycles": 1}
        outcomes = study.arm(f"{gap}/fitted", "egr-hil", once, study.runs(f"{gap}/fitted-mil"), gap=gap)
        rows.append([gap, spread(map(opening_return, outcomes)), f"{study.target(gap):.2f}"])
    print_table(["Fitted MiL", "Return on the rig", "Target"], rows)


def weights(study: Study) -> None:
    """The paper's Fig. 4. Each weight is a short stage of its own, from the default's agent and with its episodes."""
    default, parents, short = study.default(MAIN_GAP), study.runs(f"{MAIN_GAP}/default"), {"stop.cycles": 1}
    arms = {RIG_REWARD["reward.nox"]: default}
    for weight in NOX_WEIGHTS:
        overrides = short | {"reward.nox": weight}
        arms[weight] = study.arm(f"{MAIN_GAP}/nox-{weight}", "egr-hil", overrides, parents, gap=MAIN_GAP)
    rows = [
        [f"{weight:g}", against_the_ecu(arm, "nox_g"), against_the_ecu(arm, "soot_g"), best_returns(arm)]
        for weight, arm in sorted(arms.items())
    ]
    overrides = short | {"reward.nox": NOX_WEIGHTS[0], "twin.inherit": False}
    alone = study.arm(f"{MAIN_GAP}/nox-alone", "egr-hil", overrides, parents, gap=MAIN_GAP)
    cells = [against_the_ecu(alone, "nox_g"), against_the_ecu(alone, "soot_g"), best_returns(alone)]
    rows.append([f"{NOX_WEIGHTS[0]:g}, without the parent's episodes", *cells])
    print_table(["NOx weight", "NOx against the ECU, %", "Soot, %", "Return"], rows)
    compared = {"Default": default, **_plain_arms(study, MAIN_GAP)}
    draw(study.folder / "transfer.png", MAIN_GAP, study.target(MAIN_GAP), compared, arms)


def balance(study: Study) -> None:
    """A further stage with the NOx weight that suits each gap's series ECU."""
    rows = []
    for gap, weight in BALANCING_WEIGHTS.items():
        study.default(gap)
        overrides, parents = {"stop.cycles": 2, "reward.nox": weight}, study.runs(f"{gap}/default")
        arm = study.arm(f"{gap}/balanced", "egr-hil", overrides, parents, gap=gap)
        below = sum(all(o.best.metrics[key] < o.reference.metrics[key] for key in ("nox_g", "soot_g")) for o in arm)
        codes = sum(outcome.failed_validations for outcome in arm)
        rows.append(
            [gap, f"{weight:g}", *(against_the_ecu(arm, key) for key in ("nox_g", "soot_g")), f"{below}", f"{codes}"]
        )
    print_table(["", "NOx weight", "NOx against the ECU, %", "Soot, %", "Seeds below in both", "Trouble codes"], rows)


def pendulum(study: Study) -> None:
    study.arm("pendulum/mil", "pendulum", {})
    agents, rig = study.runs("pendulum/mil"), {"hardware": f"{HERE / 'pendulum_rig.py'}:PendulumRig"}
    plain = {"stage": "hil", "twin.enabled": False, "validation.fall_back": False, "stop.cycles": 100}
    copies = {
        "Plain copy": study.arm("pendulum/copy", "pendulum", plain, agents, **rig),
        "Plain copy, exploration restored": study.arm(
            "pendulum/copy-anew", "pendulum", plain | {"algorithm.initial_std": 1.0}, agents, **rig
        ),
    }
    start = median(map(opening_return, copies["Plain copy"]))
    target = start + 0.9 * (max(median(o.best.mean_return for o in arm) for arm in copies.values()) - start)
    default = study.arm(
        "pendulum/default", "pendulum", {"stage": "hil", "stop.cycles": 20}, agents, target=target, **rig
    )
    print(f"Pendulum: untouched {spread(map(opening_return, default), '.0f')}, target {target:.0f}\n")
    rows = (
        [
            name,
            spread([60 * h for h in hours(arm, target)], ".0f"),
            spread((o.validations[0]["return"] for o in arm), ".0f"),
        ]
        for name, arm in (copies | {"Default": default}).items()
    )
    print_table(["", "Rig minutes to the target", "Return after five cycles"], rows)


def paper(study: Study) -> None:
    """The paper's Table IV: its settings, from scratch and from four maturities of a MiL agent."""
    study.arm("mil-paper", "egr-paper-ppo", {"checkpoints.every": 5, "stop.cycles": 180})
    on_rig = RIG_REWARD | {"stage": "hil", "twin.enabled": False, "validation.fall_back": False}
    on_rig |= {"algorithm.compile": True, "stop.cycles": 100}
    rows = []
    for name, cycle in (MATURITIES | {"Pure HiL": 0}).items():
        parents = study.runs("mil-paper", cycle) if cycle else None
        outcomes = study.arm(f"{MAIN_GAP}/paper-{_slug(name)}", "egr-paper-ppo", on_rig, parents, gap=MAIN_GAP)
        bests = [max(o.validations, key=lambda row: row["return"]) for o in outcomes if o.validations]
        rows.append(
            [
                *(name, str(cycle), spread((row["hours"] for row in bests), ".0f"), best_returns(outcomes)),
                *(against_the_ecu(outcomes, key) for key in METRICS.values()),
                spread(hours(outcomes, study.target(MAIN_GAP)), ".0f"),
            ]
        )
    header = ["Agent", "MiL cycles", "Rig hours to its best", "Best return", *METRICS, "Rig hours to the target"]
    print_table(header, rows)


def _slug(name: str) -> str:
    return "".join(char if char.isalnum() else "-" for char in name.lower().replace(",", ""))


PARTS = {
    part.__name__: part
    for part in (
        defaults,
        baselines,
        pendulum,
        weights,
        balance,
        paper,
        ingredients,
        caution,
        fitting,
        twin_from_scratch,
    )
}
