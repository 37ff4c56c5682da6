"""The dead time and the gain error that the agents in a folder of runs survive, beside their references.

python -m benchmarks.suite.margins FOLDER [--plants PLANT ...]
"""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.suite.agents import final_choice
from benchmarks.suite.catalogue import add_plants_option
from xilrl.launch.evaluator import drive
from xilrl.launch.plant import opened_plant
from xilrl.launch.spec import RunSpec
from xilrl.master.schedule import VERIFICATION_SEED
from xilrl.protocol.policy import Policy
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.verification.margins import Loop, Margin

SCENARIOS = 6


def margins_of(run: Run, policy: Policy | None) -> str:
    config, signature, schedule, _ = RunSpec.of_run(run)
    jobs = [schedule.drawn_job(None, VERIFICATION_SEED + number) for number in range(SCENARIOS)]
    with opened_plant(config) as plant:
        factors = signature.reward_factors(config.reward)
        loop = Loop(plant, jobs, partial(drive, signature=signature), policy, signature, factors)
        return " | ".join(map(_cell, [loop.delay_margin(), *(loop.gain_margins() or ())]))


def _cell(margin: Margin) -> str:
    return f"{margin.survived:g}, then {margin.lost.loss}" if margin.lost else f"{margin.survived:g} or beyond"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with runs named PLANT-..., as `python -m benchmarks.suite` leaves")
    add_plants_option(parser)
    arguments = parser.parse_args()
    print("| Controller | Dead time in steps | Lowest gain | Highest gain |\n|---|---|---|---|")
    for name in arguments.plants:
        runs = [Run.open(file.parent) for file in sorted(arguments.folder.glob(f"{name}-*/run.json"))]
        for run in runs[:1]:
            print(f"| {name}, reference | {margins_of(run, None)} |", flush=True)
        for run in runs:
            print(f"| {run.folder.name} | {margins_of(run, final_choice(History(run)).policy)} |", flush=True)


if __name__ == "__main__":
    main()
