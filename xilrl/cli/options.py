"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from xilrl.errors import XilrlError

ConfigArgument = Annotated[str, Argument(metavar="CONFIG", help="A TOML file, a preset's name or gym:ID.")]
RunArgument = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
CheckpointArgument = Annotated[str, Argument(metavar="RUN", help="RUN (its best), RUN@best, RUN@last or RUN@N.")]
TicketArgument = Annotated[Path, Argument(metavar="TICKET", help="The file from `xilrl invite`.")]

Out = Annotated[Path, Option(metavar="RUN", help="The new run's folder.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a config key. May be repeated.")]
Parent = Annotated[str | None, Option("--from", metavar="RUN", help="Start from this checkpoint's networks.")]
Minions = Annotated[
    int | None,
    Option(metavar="N", help="Minions to start. Default: one per core, up to 8, or one per CPU of the --ray cluster."),
]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Use this Ray cluster: its head's HOST:PORT, or auto.")]
Parallel = Annotated[int | None, Option(metavar="N", help="A sweep's trials at a time. Default: as CPUs allow.")]
Keys = Annotated[Path | None, Option(metavar="DIR", help="The master's keys. Default: in your config folder.")]
Rig = Annotated[Path | None, Option("--rig", metavar="RIG.toml", help="A HiL rig on this PC: its file, or its class.")]
Gap = Annotated[Path | None, Option("--gap", metavar="FILE", help="A gap file: how a rig differs from the model.")]
Cycle = Annotated[str | None, Option(metavar="NAME_OR_FILE", help="Drive this cycle instead of the validation's.")]
SpeedUnit = Annotated[str | None, Option(metavar="UNIT", help="km/h, m/s or mph, where the file does not say.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
OwnPlant = Annotated[
    str | None,
    Option("--plant", metavar="PLANT", help="FILE.py, an FMU's FILE.toml, gym:ID or an installed plant's name."),
]


def overrides(assignments: list[str] | None, gap: Path | None = None) -> dict[str, Any]:
    from xilrl.config.loading import parse_override

    return ({"plant.gap": gap} if gap else {}) | dict(map(parse_override, assignments or []))


def variations(assignments: list[str] | None) -> dict[str, str]:
    """What each `--vary` says after its key."""
    found: dict[str, str] = {}
    for text in assignments or []:
        key, _, values = map(str.strip, text.partition("="))
        if not (key and values):
            raise XilrlError(f"--vary {text}: write KEY=A,B, such as reward.nox=0.1,0.2")
        if key in found:
            raise XilrlError(f"--vary {key} is given twice: list all its values in one")
        found[key] = values
    return found


def fallbacks(assignments: list[str] | None) -> dict[str, float]:
    found = {}
    for text in assignments or []:
        try:
            action, value = text.rsplit("=", 1)
            found[action.strip()] = float(value)
        except ValueError:
            raise XilrlError(f"--fallback {text}: write ACTION=VALUE, such as valve=20") from None
    return found
