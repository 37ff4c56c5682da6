"""Which column of a table holds a channel's times."""

import re
from collections.abc import Sequence

from xilrl.errors import XilrlError
from xilrl.measurements.recordings.channels import Offer, plain_name
from xilrl.measurements.units import conversion

_TIME_NAME = re.compile(r"(?:time|t|time_?stamps?|date_?time|elapsed|zeit)(?:_(s|ms|us|ns|min))?")


def default_time_name(offers: Sequence[Offer]) -> str:
    names = [offer.name for offer in offers if _time_name(offer.name)]
    names += [o.name for o, stem in zip(offers, _stems(offers), strict=True) if _time_name(stem) and _may_be_time(o)]
    return names[0] if names else "time"


def with_unit_from_name(offer: Offer) -> Offer:
    name = _time_name(_unnumbered(offer.name))
    return offer._replace(unit=name[1]) if name and name[1] and not offer.unit else offer


def own_times(source: str, first: Offer, channels: Sequence[Offer], offers: Sequence[Offer]) -> list[Offer]:
    """The time column of each channel. Loggers with several rates repeat `first` beside each group of channels."""
    stems = _stems(offers)

    def repeats(offer: Offer, stem: str) -> bool:
        if stem == stems[first.number]:
            return first.name in (offer.name, stem) or re.search("(?i)time|zeit|^t$", stem) is not None
        # Beside a t, T1 is a temperature unless its unit says otherwise.
        return stem != offer.name and offer.unit != "" and _time_name(stem) is not None

    # Right beside the first, another is the same time in another form.
    others = (offer for offer in offers if offer not in channels and abs(offer.number - first.number) != 1)
    times = [o for o in others if o == first or (repeats(o, stems[o.number]) and _may_be_time(o))]
    if len(times) < 2:
        return [first] * len(channels)
    if times[0].number > 0 and not any(offer.name for offer in offers[times[-1].number + 1 :]):
        return [next(time for time in times if time.number > channel.number) for channel in channels]
    if early := [channel for channel in channels if channel.number < times[0].number]:
        raise XilrlError(
            f"{source}: '{early[0].label}' stands before all {len(times)} time columns; put it after its own"
        )
    return [next(time for time in reversed(times) if time.number < channel.number) for channel in channels]


def _time_name(name: str) -> re.Match[str] | None:
    return _TIME_NAME.fullmatch(plain_name(name))


def _may_be_time(offer: Offer) -> bool:
    return not offer.unit or conversion(offer.unit, "s") is not None


def _stems(offers: Sequence[Offer]) -> list[str]:
    """'time' for time_1, and for pedal_time or time_pedal beside pedal."""
    names = [offer.name for offer in offers]
    # In a table with a plain time, injection_time after injection is a duration.
    before = [""] * len(names) if any(map(_time_name, names)) else ["", *names[:-1]]
    stems = []
    for name, *neighbours in zip(names, before, [*names[1:], ""], strict=True):
        beside = "|".join(map(re.escape, neighbours))
        stems.append(_unnumbered(re.sub(rf"^(?:{beside})[\W_]+|[\W_]+(?:{beside})$", "", name)))
    return stems


def _unnumbered(name: str) -> str:
    return name.rstrip("0123456789_.#() ") or name
