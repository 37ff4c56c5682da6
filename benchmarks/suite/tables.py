"""One table for each claim about xilrl's defaults."""

from collections.abc import Sequence
from statistics import fmean, median

from benchmarks.study import print_table, spread
from benchmarks.suite.agents import PlantResult
from benchmarks.suite.catalogue import UNSEEN
from benchmarks.suite.peer_results import ALGORITHMS, PEER_STEPS

SUITE_GAIN_PERCENT, WORST_SEED_PERCENT, TRAVEL_RATIO = 10, -2, 1.25


def label(result: PlantResult) -> str:
    return f"`{result.name}`" + (" (unseen)" if result.name in UNSEEN else "")


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def print_returns(results: Sequence[PlantResult]) -> None:
    header = ["Return", "Tuned controller", "Agent", "Gain in %", "Failed episodes", "Median ahead"]
    rows = [
        [
            label(result),
            f"{result.reference.mean_return:.2f}",
            spread(agent.mean_return for agent in result.agents),
            spread(result.gains_percent, "+.1f"),
            spread((agent.failures for agent in result.agents), "g"),
            verdict(median(result.gains_percent) > 0),
            verdict(min(result.gains_percent) >= WORST_SEED_PERCENT),
        ]
        for result in results
    ]
    print_table([*header, f"No seed below {WORST_SEED_PERCENT} %"], rows)
    gain = fmean(median(result.gains_percent) for result in results)
    print(f"The plants' median gains average {gain:+.1f} %.", end=" ")
    print(f"That is {SUITE_GAIN_PERCENT} % or more: {verdict(gain >= SUITE_GAIN_PERCENT)}.\n")


def print_offsets(results: Sequence[PlantResult]) -> None:
    rows = [
        [
            f"{label(result)}, {result.error_unit}",
            f"{result.reference.offset:.2g}",
            f"{result.noise:g}",
            spread(offsets := [agent.offset for agent in result.agents], ".2g"),
            verdict(median(offsets) <= result.reference.offset + result.noise),
        ]
        for result in results
    ]
    print_table(["Steady-state offset", "Tuned controller", "Sensor noise", "Agent", "Median within their sum"], rows)


def print_travel(results: Sequence[PlantResult]) -> None:
    rows = [
        [
            label(result),
            f"{result.reference.travel:.1f}",
            spread(ratios := [agent.travel / result.reference.travel for agent in result.agents]),
            verdict(median(ratios) <= TRAVEL_RATIO),
        ]
        for result in results
    ]
    print_table(["Travel", "Tuned controller, in ranges", "Agent, times that", f"Median at most {TRAVEL_RATIO}"], rows)


def print_peers(results: Sequence[PlantResult]) -> None:
    def returns(values: Sequence[float]) -> str:
        return f"{spread(values)}, n = {len(values)}" if values else "not run"

    def race(steps: Sequence[float]) -> list[str]:
        return [spread(steps, ",.0f"), verdict(median(steps) <= PEER_STEPS / 2)] if steps else ["", ""]

    header = [f"Stable-Baselines3 after {PEER_STEPS:,} steps", *ALGORITHMS, "Our steps to the better median"]
    rows = [
        [
            label(result),
            *(returns(result.peer_returns.get(name, [])) for name in ALGORITHMS),
            *race(result.steps_to_peer),
        ]
        for result in results
    ]
    print_table([*header, "Median within half"], rows)
