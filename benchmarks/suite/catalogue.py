"""The suite's plants by name."""

import argparse
from pathlib import Path

from xilrl import Plant
from xilrl.plants.catalogue import find_plant

SEEN = ("cstr", "four_tank", "pmsm", "mass_damper", "heat_exchanger", "gas_header")
UNSEEN = ("extraction", "dc_motor")
"""Chosen before any training. xilrl is trained on them only once its defaults are final."""
PLANTS = SEEN + UNSEEN


def config_of(name: str) -> Path:
    return Path(__file__).parent / "plants" / f"{name}.toml"


def open_plant(name: str, **gains: float) -> Plant:
    return find_plant(str(config_of(name).with_suffix(".py")))(gains)


def add_plants_option(parser: argparse.ArgumentParser, default: tuple[str, ...] | None = PLANTS) -> None:
    parser.add_argument("--plants", nargs="+", choices=PLANTS, default=default, metavar="PLANT", help=", ".join(PLANTS))
