"""How the virtual rig's variables lie in CAN messages, and the DBC file that says so."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from xilrl.plants.gap import CanGap
from xilrl.virtual.layout import Layout

NODE = "Minion"
SLOW_SAMPLES = 3
_HEADERS = {None: {}, 1: {"e2e_crc": "u1", "e2e_counter": "u1"}, 5: {"e2e_crc": "u2", "e2e_counter": "u1"}}
_LENGTHS = (*range(9), 12, 16, 20, 24, 32, 48, 64)
_PAGES = 8
_ANY_SOURCE, _MINION_SOURCE = 0xFE, 0x27

_Signals = dict[str, str]
"""With numpy's name of each type."""


class Message(NamedTuple):
    name: str
    identifier: int
    from_rig: bool
    pages: list[np.dtype[Any]]
    """One, unless it is multiplexed."""
    every: int = 1
    """In samples."""

    @property
    def length(self) -> int:
        return next(length for length in _LENGTHS if length >= max(page.itemsize for page in self.pages))

    @property
    def data_id(self) -> int:
        return (self.identifier >> 8 if self.identifier >> 11 else self.identifier) & 0xFFFF


class Bus:
    """Each message is laid out as its E2E header, its page's number, and then the signals."""

    def __init__(self, layout: Layout, kind: CanGap) -> None:
        self.kind, self._layout = kind, layout
        self.header_bytes = sum(np.dtype(form).itemsize for form in _HEADERS[kind.e2e].values())
        self.messages = list(self._messages())
        if kind.j1939:  # Parameter groups from the top of the proprietary ones.
            sources = {True: _ANY_SOURCE, False: _MINION_SOURCE}
            self.messages = [
                message._replace(identifier=0x18FFFF00 - 256 * number | sources[message.from_rig])
                for number, message in enumerate(self.messages)
            ]
        self.names = {v: f"{m.name}.{v}" for m in self.messages for page in m.pages for v in page.names or ()}

    def options(self) -> dict[str, Any]:
        """For a rig file's `[connection]`."""
        protection = {"profile": self.kind.e2e, "crc": "e2e_crc"}
        messages = {m.name: {"e2e": protection | {"data_id": m.data_id}} for m in self.messages}
        return {"node": NODE} | ({"messages": messages} if self.kind.e2e else {})

    def dbc(self, period_s: float, unit: Callable[[str], str]) -> Iterator[str]:
        yield f'VERSION ""\n\nNS_ :\n\nBS_:\n\nBU_: Rig {NODE}\n'
        floats, cycles = [], []
        for message in self.messages:
            sender, receiver = ("Rig", NODE) if message.from_rig else (NODE, "Rig")
            number = message.identifier + 2**31 * self.kind.j1939
            yield f"BO_ {number} {message.name}: {message.length} {sender}"
            for name, role, form, start in self._signals(message):
                bits = 4 if (name, self.kind.e2e) == ("e2e_counter", 1) else 8 * form.itemsize
                place = f"{8 * start}|{bits}@1{'+' if form.kind == 'u' else '-'}"
                factor, offset = self._layout.scaling.get(name, (1, 0))
                spelt = unit(self._layout.units.get(name, ""))
                yield f' SG_ {name}{role} : {place} ({factor!r},{offset or 0!r}) [0|0] "{spelt}" {receiver}'
                floats += [f"SIG_VALTYPE_ {number} {name} : 1;"] * (form.kind == "f")
            cycle_ms = 1000 * message.every * period_s
            cycles += [f'BA_ "GenMsgCycleTime" BO_ {number} {cycle_ms:g};'] * (message.every > 1)
            yield ""
        defaults = {"GenMsgCycleTime": ("FLOAT 0 0", "0")} if cycles else {}
        if self.kind.fd or self.kind.j1939:
            form_name = '"StandardCAN_FD"' if self.kind.fd else '"J1939PG"'
            defaults |= {"VFrameFormat": (f"ENUM {form_name}", form_name)}
            defaults |= {"CANFD_BRS": ('ENUM "0","1"', '"1"')} if self.kind.fd else {}
        yield from (f'BA_DEF_ BO_ "{name}" {values};' for name, (values, _) in defaults.items())
        yield from (f'BA_DEF_DEF_ "{name}" {default};' for name, (_, default) in defaults.items())
        yield from (*cycles, *floats, "")

    def _signals(self, message: Message) -> Iterator[tuple[str, str, np.dtype[Any], int]]:
        """Each with its part in the multiplexing, and its first byte."""
        paged = len(message.pages) > 1
        for name, (form, start, *_) in (_packed(self._head(paged), 0).fields or {}).items():
            yield name, " M" * (name == "can_page"), form, start
        for number, page in enumerate(message.pages):
            for name, (form, start, *_) in (page.fields or {}).items():
                yield name, f" m{number}" * paged, form, start

    def _messages(self) -> Iterator[Message]:
        layout, paged = self._layout, self.kind.multiplexed
        slow = [layout.measured[name] for name in self.kind.slow]
        values = {name: "f4" for name in layout.values if name not in slow}
        yield from self._series("Values", 0x400, True, self._cut(values, paged), paged, numbered=True)
        slower = self._series("Slow", 0x080, True, self._cut(dict.fromkeys(slow, "f4")))
        yield from (message._replace(every=SLOW_SAMPLES) for message in slower)
        status = self._cut({"counter": "u2", "code": "u2", "control": "u1", "ready": "u1", "done": "u1"})
        yield from self._series("Identity", 0x6FE, True, [{"gap": "u4"}])
        # The counter goes last, so that a new one means that the whole sample has come.
        yield from self._series("Status", 0x6FF, True, status[::-1])
        *others, last = ((name, "i2" if name in layout.scaling else "f4") for name in layout.commands.values())
        yield from self._series("Actions", 0x200, False, self._cut(dict(others), paged), paged, numbered=True)
        yield from self._series("Command", 0x100, False, self._cut(dict([last], enable="u1", alive="u1")))
        requests = {
            "Drive": {"seed": "u4", "start_s": "u4"},
            "Scenario": {"cycle": "u1", "start": "u1", "request": "u1", "steps": "u4"},
            "Diagnosis": {"clear": "u2"},
        }
        parts = {name: self._cut(signals, paged) for name, signals in requests.items()}
        identifier = 0x110
        for name, pages in ({"Request": [p for some in parts.values() for p in some]} if paged else parts).items():
            yield from self._series(name, identifier, False, pages, paged)
            identifier += len(pages)

    def _head(self, paged: bool) -> _Signals:
        return _HEADERS[self.kind.e2e] | ({"can_page": "u1"} if paged else {})

    def _cut(self, signals: _Signals, paged: bool = False) -> list[_Signals]:
        """Into parts that a frame has room for."""
        parts: list[_Signals] = []
        for name, form in signals.items():
            grown = _packed(parts[-1] | {name: form}, self.header_bytes + paged) if parts else None
            if grown is None or grown.itemsize > (64 if self.kind.fd else 8):
                parts.append({})
            parts[-1][name] = form
        return parts

    def _series(
        self, name: str, first: int, from_rig: bool, parts: list[_Signals], paged: bool = False, numbered: bool = False
    ) -> Iterator[Message]:
        size = _PAGES if paged else 1
        groups = [parts[start : start + size] for start in range(0, len(parts), size)]
        for number, group in enumerate(groups):
            pages = [_packed(part, self.header_bytes + (len(group) > 1)) for part in group]
            yield Message(name + str(number + 1) * (numbered or len(groups) > 1), first + number, from_rig, pages)


def _packed(signals: _Signals, start: int) -> np.dtype[Any]:
    forms = [np.dtype(f"<{form}") for form in signals.values()]
    *offsets, size = np.cumsum([start, *(form.itemsize for form in forms)]).tolist()
    return np.dtype({"names": list(signals), "formats": forms, "offsets": offsets, "itemsize": size})
