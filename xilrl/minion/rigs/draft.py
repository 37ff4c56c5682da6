"""`xilrl rig init`: a first rig file, which is refused until its owner has filled in what only they know."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import tomli_w

from xilrl.deploy.rig_variables import HANDSHAKE, SCENARIO, RigVariable, signal_variables
from xilrl.deploy.text import ascii_text
from xilrl.measurements.units import conversion, same_unit
from xilrl.minion.rigs.draft_connection import draft_connection, quoted
from xilrl.minion.rigs.offers import Offers
from xilrl.policies.exploration import RIG_SHARE
from xilrl.protocol.signals import Action, Observation
from xilrl.protocol.signature import Signature

_ENVELOPE, _PLAUSIBLE = 0.25, 1.0  # How far beyond a signal's usual range, in widths of that range.
_ANY = 1e12


class _Mapping(NamedTuple):
    line: str
    unit: str
    """The variable's."""


_HEAD = """\
# A rig file for hardware. Fill in each line marked TODO, and go through the limits: they come from the plant's
# signature, and only you know what the rig tolerates. docs/rigs.md explains every key.

name = "{name}"   # Names the rig's logbook on this PC.
{link}
[safety]
allow_untrained = false
most_trips = 3   # Episodes in a row that may end badly before the rig is locked
"""


def draft_files(name: str, signature: Signature, offers: Offers | None = None, folder: Path = Path()) -> dict[str, str]:
    """`signature` may be a run's. The file has the plant's, and names the variables that the run needs too.

    With `offers` it names only variables that those have. `folder` is where it will lie.
    """
    named = signal_variables(signature)
    variables = [*HANDSHAKE.values(), *SCENARIO.values(), *named.measured, *named.terms]
    for command, present, reference in zip(named.commands, named.present, named.references, strict=True):
        variables += [command, present, *[reference] * signature.is_residual]
    link = 'policy_on = "pc"   # Or "target", with a [block]\n' + draft_connection(offers, folder)
    text = rig_file_text(name, signature, link, {"handshake": HANDSHAKE, "scenario": SCENARIO}, offers)
    return {"rig.toml": text, "rig-variables.txt": _listing(variables, signature.sample_time_s)}


def rig_file_text(
    name: str,
    signature: Signature,
    link: str,
    tables: dict[str, dict[str, RigVariable]],
    offers: Offers | None = None,
    prefix: str = "",
) -> str:
    """`link` says where the policy runs and how the rig is reached. `prefix` begins each variable's name."""
    corrects, named, signature = signature.is_residual, signal_variables(signature), signature.of_plant

    def mapping(key: str, variable: RigVariable, *aliases: str, scale: str | None = None) -> _Mapping:
        return _mapping(key, variable._replace(name=prefix + variable.name), offers, aliases, scale)

    parts = [_HEAD.format(name=re.sub(r"[^a-z0-9]+", "-", f"{name[:70]} rig".lower()).strip("-"), link=link)]
    for table, entries in tables.items():
        parts.append(f"[{table}]\n" + "".join(mapping(*entry).line for entry in entries.items()))
    for signal, variable in zip(signature.measured, named.measured, strict=True):
        source = mapping("variable", variable)
        parts.append(_channel("observations", signal.name, signal.unit, source) + "".join(_sensor_limits(signal)))
    for term, variable in zip(signature.plant_rewards, named.terms, strict=True):
        source = mapping("variable", variable, term.name)
        parts.append(_channel("rewards", term.name, term.unit, source) + tomli_w.dumps({"low": -_ANY, "high": _ANY}))
    for index, action in enumerate(signature.actions):
        command = mapping("variable", named.commands[index], action.name)
        lines = [mapping("readback", named.present[index], scale=command.unit).line]
        reference = mapping("reference", named.references[index], scale=command.unit).line.rstrip()
        if not corrects:  # The rig need not provide it.
            reference = f"# {reference.removeprefix('# TODO ')}"
        lines += [f"{reference}   # The output of the rig's own controller, for a correction\n"]
        parts.append(
            "".join([_channel("actions", action.name, action.unit, command), *lines, *_actuator_limits(action)])
        )
    parts.append("# The plant's signature, so that the rig's PC needs no copy of the plant.")
    parts.append(tomli_w.dumps({"signature": signature.model_dump(mode="json", exclude_defaults=True)}))
    return "\n".join(parts)


def _mapping(
    key: str, wanted: RigVariable, offers: Offers | None, aliases: Sequence[str] = (), scale: str | None = None
) -> _Mapping:
    """A variable that is called as the list asks, or by an alias, is taken. Any other is only a guess for its owner.

    `scale` is the very unit that it must have.
    """
    if offers is None:
        return _Mapping(f"{key} = {quoted(wanted.name)}\n", wanted.unit)
    names, written = [wanted.name, *aliases], wanted.written
    if found := offers.match(names, wanted.unit, written=written):
        unit = offers.variables[found]["unit"] or (wanted.unit if scale is None else scale)
        if scale is None or same_unit(unit, scale):
            return _Mapping(f"{key} = {quoted(found)}\n", unit)
    # A stranger's variable that is merely called `enable` must not be written unasked.
    is_status = key in (*HANDSHAKE, *SCENARIO)
    first, *others = offers.guesses([*names, *[key] * is_status], wanted.unit, written=written) or [""]
    more = f" Or {', '.join(map(quoted, others))}?" * bool(others)
    return _Mapping(f"# TODO {key} = {quoted(first)}   # For {wanted.name}.{more}\n", wanted.unit)


def _channel(table: str, name: str, unit: str, source: _Mapping) -> str:
    way = conversion(source.unit, unit)
    scaling = {} if same_unit(source.unit, unit) or not way else way._asdict()
    lines = tomli_w.dumps(scaling)
    # Units do not tell a temperature from a difference of two. Only an observation has a range that would show it.
    if scaling.get("offset") and table != "observations":
        factor, offset = lines.splitlines()
        lines = f"# TODO {factor}\n# TODO {offset}   # 0 if this is a difference of temperatures\n"
    return tomli_w.dumps({table: {name: {}}}) + source.line + tomli_w.dumps({"unit": source.unit}) + lines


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


def _listing(variables: list[RigVariable], sample_time_s: float) -> str:
    cells = [("Variable", "xilrl", "Unit", "Meaning")]
    cells += [(v.name, "write" if v.written else "read", _plain(v.unit), _plain(v.meaning)) for v in variables]
    widths = [max(len(row[column]) for row in cells) for column in range(3)]
    lines = ["  ".join([*map(str.ljust, row, widths), row[3]]) for row in cells]
    return "\n".join(
        [f"The rig must provide these variables, with a new sample every {sample_time_s:g} s.\n", *lines, ""]
    )


def _plain(text: str) -> str:
    return text if text.isprintable() else ascii_text(text)
