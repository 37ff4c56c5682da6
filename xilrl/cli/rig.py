"""The commands under `xilrl rig`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import xilrl
from xilrl.cli import options as o
from xilrl.cli.console import printable
from xilrl.errors import XilrlError

app = typer.Typer(
    help="Describe, check or release a HiL rig, or run the virtual one.", no_args_is_help=True, rich_markup_mode=None
)

RigArgument = Annotated[Path, Argument(metavar="RIG.toml", help="A rig file.")]
Node = Annotated[str | None, Option(metavar="NAME", help="Our name in a DBC file, which decides what we can write.")]


@app.command()
def variables(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="A2L or DBC files.")],
    node: Node = None,
    as_json: o.Json = False,
) -> None:
    """List the variables that A2L or DBC files offer, and why any cannot be used."""
    offers = xilrl.rig_variables(*files, node=node)
    if as_json:
        print(json.dumps(offers))
        return
    usable = [_row(name, offer) for name, offer in offers.items() if "problem" not in offer]
    rows = [("Variable", "xilrl may", "Unit", "Factor", "Offset", "Address"), *usable] if usable else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += [
        f"{name} cannot be used, since {offer['problem']}" for name, offer in offers.items() if "problem" in offer
    ]
    if not node and any(offer.get("writable") and "address" not in offer for offer in offers.values()):
        lines.append("Without --node, the messages of every node count as ours to write.")
    print(printable("\n".join([*lines, f"{len(usable)} of {len(offers)} variables can be used."])))


def _row(name: str, offer: dict[str, Any]) -> tuple[str, ...]:
    address = f"{offer['address']:#x}" if "address" in offer else ""
    return (
        f"{name}[0..{offer['size'] - 1}]" if "size" in offer else name,
        "write" if offer["writable"] else "read",
        offer["unit"],
        f"{offer['factor']:.9g}",
        f"{offer['offset']:.9g}",
        f"{address}, extension {offer['extension']}" if "extension" in offer else address,
    )


@app.command()
def init(
    plant: Annotated[str, Argument(metavar="PLANT", help="The plant or config whose signals the rig serves.")],
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path(),
    files: Annotated[
        list[Path] | None, Option("--from", metavar="FILE", help="Draft the mapping from each such A2L, or one DBC.")
    ] = None,
    node: Node = None,
) -> None:
    """Write a rig file for hardware, and the list of variables that the rig must provide."""
    rig, listing = xilrl.init_rig(plant, folder, files=files or (), node=node)
    print(listing.read_text(encoding="utf-8"))
    print(f"Wrote {rig} and {listing}. Fill in the lines marked TODO, then: xilrl rig check {rig}")


@app.command()
def check(
    rig: RigArgument,
    actuate: Annotated[bool, Option("--actuate", help="Also MOVE THE ACTUATORS: takeover, signs and delays.")] = False,
) -> None:
    """Try a rig before it is used. Without --actuate, nothing is written to it."""
    findings = xilrl.check_rig(rig, actuate=actuate)
    for finding in findings:
        print(printable(f"{'ok' if finding.passed else 'FAILED':<7}{finding.subject}: {finding.text}"))
    if not all(finding.passed for finding in findings):
        raise XilrlError("the rig failed its check: put right what is marked FAILED, and check again")
    print(f"Minions may now use {rig}." if actuate else f"Before a minion may use it: xilrl rig check {rig} --actuate")


@app.command()
def release(rig: Annotated[str, Argument(metavar="RIG", help="A rig file, or a plant class.")]) -> None:
    """Let a rig that was stopped run again, once you have inspected it."""
    reason = xilrl.release_rig(rig)
    print(printable(f"Released. It was stopped because {reason}.") if reason else "The rig was not stopped.")


@app.command()
def virtual(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write its rig files.")] = Path("virtual-rig"),
    plant: Annotated[
        str | None, Option(metavar="PLANT_OR_CONFIG", help="What stands on the rig. Default: the built-in diesel.")
    ] = None,
    gap: o.Gap = None,
    unpaced: Annotated[bool, Option("--unpaced", help="Run episodes on the target as fast as possible.")] = False,
    speed: Annotated[float | None, Option(help="Rig seconds in one of ours. Default: 1.")] = None,
    hidden: Annotated[
        list[int] | None, Option(metavar="WIDTH", help="Once for each layer of the RL block. Default: the config's.")
    ] = None,
    xcp_port: Annotated[int, Option(metavar="PORT", help="0 is any free one.")] = 0,
    can_port: Annotated[int, Option(metavar="PORT", help="0 is any free one.")] = 0,
) -> None:
    """Run a plant as a virtual rig on 127.0.0.1 until stopped."""

    def ready(files: list[Path]) -> None:
        print(f"The virtual rig runs. Its rig files: {', '.join(map(str, files))}")
        print(f"Next: xilrl rig check {files[0]} --actuate", flush=True)

    xilrl.run_virtual_rig(
        folder,
        plant=plant,
        gap=gap,
        paced=not unpaced,
        speed=speed,
        hidden=hidden,
        ports=(xcp_port, can_port),
        ready=ready,
        report=lambda event: print(event, flush=True),
    )
