"""What a rig file needs of the rig's variables."""

from collections.abc import Iterator
from typing import NamedTuple

from xilrl.deploy.watchdog import Enable
from xilrl.errors import XilrlError
from xilrl.measurements.units import same_unit
from xilrl.minion.rigs.rig import LinkError, Rig
from xilrl.minion.rigs.rig_file import Channel, RigFile
from xilrl.protocol.job import MAX_EPISODE_STEPS

COUNTER_MODULUS = 2**16
BYTE = 256
_LONGEST_HOLD = 2  # Periods. Enough for what another node sends once in each.


class _Need(NamedTuple):
    key: str
    variable: str | None
    written: bool = False
    span: tuple[float, float] | None = None
    """The values that it has to carry."""
    channel: Channel | None = None


def require_variables(file: RigFile, rig: Rig) -> None:
    """Raises an error that lists all that the rig lacks."""
    if (virtual := file.settings.handshake.virtual) and any(_unmet(rig, _Need("", virtual))):
        raise XilrlError(f"{file.path} is a virtual rig's file, and this rig is none: begin with `xilrl rig init`")
    if problems := [problem for need in _needs(file) for problem in _unmet(rig, need)] or [*_too_slow(file, rig)]:
        raise XilrlError("\n  ".join([f"{file.path} does not suit the rig:", *problems]))


def _needs(file: RigFile) -> Iterator[_Need]:
    settings, handshake = file.settings, file.settings.handshake
    references = [actuator.reference_sensor for actuator in file.actuators if actuator.reference]
    sensors = (pair for pair in file.sensors.items() if pair[1] not in references)
    yield from (_Need(label, sensor.variable, channel=sensor) for label, sensor in sensors)
    actions = zip(file.signature.actions, file.actuators, file.limits.fallback.tolist(), strict=True)
    for action, actuator, fallback in actions:
        low, *_, high = sorted(map(actuator.to_rig, (action.low, action.high, fallback)))
        yield _Need(f"actions.{action.name}", actuator.variable, settings.policy_on == "pc", (low, high), actuator)
        yield _Need(f"actions.{action.name}.readback", actuator.readback, channel=actuator)
        reference = actuator.reference.variable if actuator.reference else None
        yield _Need(f"actions.{action.name}.reference", reference, channel=actuator)
    yield from (_Need(f"metrics.{name}", variable) for name, variable in settings.metrics.items())
    yield _Need("handshake.counter", handshake.counter, False, (0, COUNTER_MODULUS - 1))
    yield _Need("handshake.control", handshake.control)
    yield _Need("handshake.enable", handshake.enable, True, (0, max(Enable)))
    yield _Need("handshake.alive", handshake.alive, True, (0, BYTE - 1))
    if scenario := settings.scenario:
        yield _Need("scenario.request", scenario.request, True, (0, BYTE - 1))
        yield _Need("scenario.ready", scenario.ready, False, (0, BYTE - 1))
        yield _Need("scenario.done", scenario.done)
        yield _Need("scenario.seed", scenario.seed, True, (0, 2**32 - 1))
        yield _Need("scenario.steps", scenario.steps, True, (0, MAX_EPISODE_STEPS))
        yield _Need("scenario.cycle", scenario.cycle, True, (0, max(scenario.cycles.values(), default=0)))
        yield from (_Need(f"scenario.{key}", getattr(scenario, key), True) for key in ("start", "start_s"))
    if codes := settings.trouble_codes:
        yield _Need("trouble_codes.code", codes.code)
        yield _Need("trouble_codes.clear", codes.clear, True)


def _unmet(rig: Rig, need: _Need) -> Iterator[str]:
    if need.variable is None:
        return
    try:
        found = rig.describe(need.variable)
    except LinkError:
        raise
    except XilrlError as error:
        yield f"{need.key}: {error}"
        return
    where = f"{need.key}: {need.variable}"
    if found.size != 1:
        yield f"{where} is an array: name a single value"
    if need.written and not found.writable:
        yield f"{where} cannot be written: {rig.why_read_only(need.variable)}"
    if need.span and not (found.low <= need.span[0] and need.span[1] <= found.high):
        wanted = f"{need.span[0]:g} to {need.span[1]:g}"
        yield f"{where} carries {found.low:g} to {found.high:g}, and {wanted} does not fit: widen it"
    if need.channel and found.unit and not same_unit(found.unit, need.channel.unit):
        yield f"{where} is in '{found.unit}' on the rig, not '{need.channel.unit}': correct unit and factor"


def _too_slow(file: RigFile, rig: Rig) -> Iterator[str]:
    """A held state would vouch for steps that were not ours, and a held readback would make the hand-over jump."""
    handshake = file.settings.handshake
    prompt = {"handshake.control": handshake.control}
    for action, actuator in zip(file.signature.actions, file.actuators, strict=True):
        if (action.rate_limit or actuator.rate_limit) and actuator.readback:
            prompt[f"actions.{action.name}.readback"] = actuator.readback
    for key, variable in prompt.items():
        if (hold_s := rig.longest_hold_s([handshake.counter, variable])) > _LONGEST_HOLD * file.period_s:
            yield f"{key}: {variable} may be {hold_s:.3g} s old: have the rig send it in every sample time"
