"""`xilrl rig init`: a first rig file, which is refused until its owner has filled in what only they know."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import tomli_w

from xilrl.deploy.text import ascii_text, distinct, identifiers
from xilrl.policies.exploration import RIG_SHARE
from xilrl.protocol.signals import Action, Observation
from xilrl.protocol.signature import Signature

_ENVELOPE, _PLAUSIBLE = 0.25, 1.0  # How far beyond a signal's usual range, in widths of that range.
_ANY = 1e12


class _Variable(NamedTuple):
    name: str
    access: str
    unit: str
    meaning: str


_HANDSHAKE = {
    "counter": _Variable("sample_counter", "read", "", "Counts the samples, with 16 bits or more"),
    "control": _Variable("watchdog_state", "read", "", "What xilrl_watchdog_step returns"),
    "enable": _Variable("watchdog_enable", "write", "", "For xilrl_watchdog_step: 0, 1 or 2"),
    "alive": _Variable("watchdog_alive", "write", "", "For xilrl_watchdog_step, with 8 bits or more"),
}
_SCENARIO = {
    "request": _Variable("reset_request", "write", "", "When this changes, go to the start of an episode (8 bits)"),
    "ready": _Variable("reset_ready", "read", "", "A copy of reset_request, once the rig is there"),
    "seed": _Variable("reset_seed", "write", "", "Chooses that start, such as its set point (32 bits)"),
}
_HEAD = """\
# A rig file for hardware. Fill in each line marked TODO, and go through the limits: they come from the plant's
# signature, and only you know what the rig tolerates. docs/rigs.md explains every key.

name = "{name}"   # Names the rig's logbook on this PC.
policy_on = "pc"   # Or "target", with a [block]
driver = "xcp"   # Or "can" or "xil", with their own [connection]

[connection]
# TODO host = ""
# TODO port = 5555
# TODO a2l = ["rig.a2l"]

[safety]
allow_untrained = false
most_trips = 3   # Episodes in a row that may end badly before the rig is locked
"""


def draft_files(name: str, signature: Signature) -> dict[str, str]:
    """`signature` may be a run's. The file has the plant's, and names the variables that the run needs too."""
    corrects, signature = signature.is_residual, signature.of_plant
    variables = [*_HANDSHAKE.values(), *_SCENARIO.values()]
    wanted = [*identifiers(signal.name for signal in signature.measured)]
    wanted += [f"{word}_term" for word in identifiers(term.name for term in signature.plant_rewards)]
    ends = "command", "present", "reference"
    wanted += [f"{word}_{end}" for word in identifiers(action.name for action in signature.actions) for end in ends]
    names = iter(distinct([*(variable.name for variable in variables), *wanted])[len(variables) :])

    def variable(access: str, unit: str, meaning: str) -> str:
        variables.append(_Variable(next(names), access, unit, meaning))
        return variables[-1].name

    parts = [_HEAD.format(name=re.sub(r"[^a-z0-9]+", "-", f"{name[:70]} rig".lower()).strip("-"))]
    for table, entries in (("handshake", _HANDSHAKE), ("scenario", _SCENARIO)):
        parts.append(tomli_w.dumps({table: {key: entry.name for key, entry in entries.items()}}))
    for signal in signature.measured:
        channel = {"variable": variable("read", signal.unit, f"The observation {signal.name}"), "unit": signal.unit}
        parts.append(tomli_w.dumps({"observations": {signal.name: channel}}) + "".join(_sensor_limits(signal)))
    for term in signature.plant_rewards:
        source = variable("read", term.unit, f"The reward term {term.name}, as its mean over the last sample time")
        channel_and_range = {"variable": source, "unit": term.unit, "low": -_ANY, "high": _ANY}
        parts.append(tomli_w.dumps({"rewards": {term.name: channel_and_range}}))
    for action in signature.actions:
        command = variable(
            "write", action.unit, f"The action {action.name}. Apply it only while the watchdog is engaged"
        )
        readback = variable("read", action.unit, f"The {action.name} that is applied now, whoever commands it")
        channel = {"variable": command, "readback": readback, "unit": action.unit}
        meaning = f"What the rig's own controller asks of {action.name}, also while xilrl is in charge"
        reference = f'reference = "{variable("read", action.unit, meaning) if corrects else next(names)}"'
        reference = f"{'# ' * (not corrects)}{reference}   # The output of the rig's own controller, for a correction\n"
        parts.append(tomli_w.dumps({"actions": {action.name: channel}}) + reference + "".join(_actuator_limits(action)))
    parts.append("# The plant's signature, so that the rig's PC needs no copy of the plant.")
    parts.append(tomli_w.dumps({"signature": signature.model_dump(mode="json", exclude_defaults=True)}))
    return {"rig.toml": "\n".join(parts), "rig-variables.txt": _listing(variables, signature.sample_time_s)}


def _sensor_limits(signal: Observation) -> Iterator[str]:
    if signal.low is None or signal.high is None:
        yield "# TODO low =    # Beyond low and high a value cannot be true.\n# TODO high =\n"
        return
    low, high, width = signal.low, signal.high, signal.high - signal.low
    yield f"low = {low - _PLAUSIBLE * width:.9g}   # Beyond low and high a value cannot be true.\n"
    yield f"high = {high + _PLAUSIBLE * width:.9g}\n"
    yield f"trip_below = {low - _ENVELOPE * width:.9g}   # Beyond these the rig's own controller takes over.\n"
    yield f"trip_above = {high + _ENVELOPE * width:.9g}\n"


def _actuator_limits(action: Action) -> Iterator[str]:
    yield f"low = {action.low!r}\nhigh = {action.high!r}\n"
    if action.rate_limit:
        yield f"rate_limit = {action.rate_limit!r}   # Per second\n"
    stated = "# TODO fallback =" if action.fallback is None else f"fallback = {action.fallback!r}"
    yield f"{stated}   # The value at which this actuator is safe\n"
    small = f"{RIG_SHARE * (action.high - action.low):.3g}"
    yield f"explore = {small}   # The most that exploration may add, as a standard deviation\n"
    if action.discrete:
        yield "# It is discrete. With explore = 0.5 up to 5 % of the steps try another value, and with 1 up to 32 %.\n"
        yield "# TODO probe = 1   # The same for `xilrl rig check --actuate`, which has to change it at random\n"
    else:
        yield f"probe = {small}   # The same for `xilrl rig check --actuate`\n"
    yield '# TODO response = ""   # The observation that shows this action first\n'
    yield "response_sign = 1   # -1 if more of the action lowers it\n"


def _listing(variables: list[_Variable], sample_time_s: float) -> str:
    rows = [_Variable("Variable", "xilrl", "Unit", "Meaning"), *variables]
    cells = [(row.name, row.access, _plain(row.unit), _plain(row.meaning)) for row in rows]
    widths = [max(len(row[column]) for row in cells) for column in range(3)]
    lines = ["  ".join([*map(str.ljust, row, widths), row[3]]) for row in cells]
    return "\n".join(
        [f"The rig must provide these variables, with a new sample every {sample_time_s:g} s.\n", *lines, ""]
    )


def _plain(text: str) -> str:
    return text if text.isprintable() else ascii_text(text)
