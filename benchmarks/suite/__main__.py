"""Train xilrl with its defaults on the suite. Started again, this goes on with the runs that it finds in FOLDER.

python -m benchmarks.suite FOLDER [--plants ...] [--steps N] [--seeds ...] [--unseen] [--peers FILE]
"""

import argparse
from pathlib import Path

from benchmarks.study import SEEDS
from benchmarks.suite import tables
from benchmarks.suite.agents import study_plant
from benchmarks.suite.catalogue import PLANTS, SEEN, add_plants_option
from benchmarks.suite.peer_results import PEER_RESULTS, PEER_STEPS, read_results


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare xilrl's defaults with tuned controllers and with the peers.")
    parser.add_argument("folder", type=Path)
    add_plants_option(parser, default=None)
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--unseen", action="store_true", help="include the plants that are kept for final defaults")
    parser.add_argument("--peers", type=Path, help="another table than benchmarks/suite/peers.csv")
    arguments = parser.parse_args()
    allowed = PLANTS if arguments.unseen else SEEN
    plants = arguments.plants or allowed
    if kept := [name for name in plants if name not in allowed]:
        parser.error(f"{' and '.join(kept)} must stay unseen until the defaults are final. Then add --unseen")
    if arguments.peers and not arguments.peers.is_file():
        parser.error(f"there is no file {arguments.peers}")
    peers = read_results(arguments.peers or PEER_RESULTS, PEER_STEPS)
    results = [study_plant(name, arguments.folder, arguments.steps, arguments.seeds, peers) for name in plants]
    tables.print_returns(results)
    tables.print_offsets(results)
    tables.print_travel(results)
    tables.print_peers(results)


if __name__ == "__main__":
    main()
