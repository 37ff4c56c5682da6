"""One message from its statements in a DBC file. Nothing is raised: a flaw is noted with what it spoils."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations

from xilrl.minion.rigs.drivers.can_message import CLASSIC_BYTES, FD_BYTES, Bits, Message, Signal
from xilrl.minion.rigs.drivers.dbc_syntax import Statement

_EXTENDED = 2**31
_NOBODY = "Vector__XXX"
_LONGEST_J1939 = 1785
_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_MESSAGE = re.compile(r"BO_\s+(\d{1,10})\s+(\w+)\s*:\s*(\d{1,4})(?:\s+(\w+))?\s*;?\s*(?://.*)?")
_SIGNAL = re.compile(
    rf"SG_\s+\w+\s*(?:\s(?:m(\d{{1,20}}))?(M?))?\s*:\s*(\d{{1,5}})\s*\|\s*(\d{{1,5}})\s*@\s*([01])\s*([-+])\s*"
    rf'\({_NUMBER},{_NUMBER}\)\s*\[{_NUMBER}\|{_NUMBER}\]\s*"((?:\\"|[^"])*)"[\w\s,;]*(?://.*)?'
)
_FRAME_FORMATS = {
    "0": "StandardCAN",
    "1": "ExtendedCAN",
    "3": "J1939PG",
    "14": "StandardCAN_FD",
    "15": "ExtendedCAN_FD",
}
_PROTECTION = re.compile(r"E2E\w*|GenSigDataID|SC_Message", re.IGNORECASE)
_IN_USE = re.compile(r"VFrameFormat|CANFD_BRS|GenMsgCycleTime|GenSigStartValue|System\w+LongSymbol")


class Network:
    """What a DBC file says about all of its messages."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.defaults: dict[str, str] = {}
        self.enumerations: dict[str, dict[str, str]] = {}
        self.long_names: dict[str, str] = {}
        self.nodes: list[str] = []
        own: dict[str, str] = {}
        for statement in statements:
            match statement.words:
                case ["BU_", *nodes]:
                    self.nodes += nodes
                case ["BA_DEF_", "BO_" | "SG_", name, "ENUM", *labels]:
                    self.enumerations[name] = {str(number): label for number, label in enumerate(labels)}
                case ["BA_DEF_DEF_", name, *value]:
                    self.defaults[name] = " ".join(value)
                case ["BA_", "SystemNodeLongSymbol", "BU_", node, name]:
                    self.long_names[node] = name
                case ["BA_", name, setting]:
                    own[name] = setting
        self.defaults |= own
        self.nodes = [self.long_names.get(node, node) for node in self.nodes]


def read_message(lines: Sequence[Statement], about: Mapping[int, Sequence[Statement]], network: Network) -> Message:
    head, *rest = lines
    found = _MESSAGE.fullmatch(head.text)
    message = Message(found[2] if found else _word(head, 2), signals=[_signal(line) for line in rest])
    if not found:
        message.flaw = head.complaint
        return message
    number, message.length, message.senders = int(found[1]), int(found[3]), [found[4] or _NOBODY]
    message.identifier, message.is_extended = number & ~_EXTENDED, number >= _EXTENDED
    details = _Details(message, network)
    for statement in about.get(number, ()):
        details.heed(statement)
    details.apply()
    message.flaw = message.flaw or _frame_flaw(message)
    if not message.flaw:
        _link_pages(message)
        _judge_signals(message)
    return message


def _word(statement: Statement, index: int) -> str:
    return next(iter(statement.words[index:]), f"line_{statement.line}")


def _signal(line: Statement) -> Signal:
    if not (found := _SIGNAL.fullmatch(line.text)):
        return Signal(_word(line, 1), Bits(0, 0), flaw=line.complaint)
    page, selects, start, length, order, sign, *numbers, unit = found.groups()
    factor, offset, low, high = map(float, numbers)
    bits = Bits(int(start), int(length), "little" if order == "1" else "big")
    signal = Signal(_word(line, 1), bits, "u" if sign == "+" else "i", factor, offset, (low, high), unit.strip())
    signal.is_multiplexer, signal.pages = bool(selects), [range(int(page), int(page) + 1)] if page else []
    return signal


class _Details:
    """What the statements after the messages add to one of them."""

    def __init__(self, message: Message, network: Network) -> None:
        self._message, self._network = message, network
        self._signals = {signal.name: signal for signal in message.signals}
        self._attributes: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
        """By signal. The message's own are under None."""

    def heed(self, statement: Statement) -> None:
        words = statement.words
        try:
            self._follow(words)
        except (ValueError, KeyError):
            name = "".join(words[4:5] if words[0] == "BA_" and words[2] == "SG_" else words[2:3])
            spoilt: Signal | Message = self._signals.get(name, self._message)
            spoilt.flaw = spoilt.flaw or statement.complaint

    def _follow(self, words: list[str]) -> None:
        match words:
            case ["BO_TX_BU_", _, *senders]:
                self._message.senders += senders
            case ["VAL_", _, name, *pairs]:
                if name in self._signals:
                    self._signals[name].codes = dict(zip(map(float, pairs[::2]), pairs[1::2], strict=True))
            case ["SIG_VALTYPE_", _, name, "0" | "1" | "2" as kind]:
                signal = self._signals[name]
                if kind != "0":
                    signal.kind = "f"
                    if signal.bits.length != (length := 32 * int(kind)):
                        signal.flaw = signal.flaw or f"it is a float of {length} bits in {signal.bits.length}"
            case ["SG_MUL_VAL_", _, name, multiplexer, *spans] if spans:
                signal, ends = self._signals[name], [int(end) for end in re.split("[- ]+", " ".join(spans))]
                pages = [range(first, last + 1) for first, last in zip(ends[::2], ends[1::2], strict=True)]
                if signal.multiplexer not in (None, self._signals[multiplexer]):
                    raise ValueError
                signal.pages = signal.pages * bool(signal.multiplexer) + pages
                signal.multiplexer = self._signals[multiplexer]
            case ["BA_", attribute, "BO_", _, value]:
                self._set(None, attribute, value)
            case ["BA_", attribute, "SG_", _, name, value]:
                self._set(name, attribute, value)
            case ["BA_", attribute, *_] if not _IN_USE.fullmatch(attribute):
                pass
            case _:
                raise ValueError

    def _set(self, signal: str | None, attribute: str, value: str) -> None:
        value = self._network.enumerations.get(attribute, {}).get(value, value)
        self._attributes[signal][attribute] = value
        if _PROTECTION.fullmatch(attribute) and value.lower() not in ("", "0", "no", "none", "false"):
            self._message.protected_by = self._message.protected_by or attribute

    def apply(self) -> None:
        message, defaults = self._message, self._network.defaults
        own = self._attributes[None]
        attributes = defaults | own
        message.name = own.get("SystemMessageLongSymbol") or message.name
        message.senders = [self._network.long_names.get(s, s) for s in dict.fromkeys(message.senders) if s != _NOBODY]
        form = attributes.get("VFrameFormat") or "StandardCAN"
        form = self._network.enumerations.get("VFrameFormat", _FRAME_FORMATS).get(form, form)
        if form not in (*_FRAME_FORMATS.values(), "J1939PG_FD") and "VFrameFormat" in own:
            message.flaw = message.flaw or f"its VFrameFormat is '{form}'"
        on_j1939 = defaults.get("ProtocolType", "").upper() == "J1939" and "VFrameFormat" not in own
        message.is_j1939 = message.is_extended and (form.startswith("J1939") or on_j1939)
        message.is_fd = form.endswith("_FD") or (message.length > CLASSIC_BYTES and not message.is_j1939)
        message.bitrate_switch = attributes.get("CANFD_BRS", "").lower() in ("1", "yes", "true")
        message.cycle_s = max(_number(message, attributes, "GenMsgCycleTime") or 0, 0) / 1000
        for signal in message.signals:
            own = self._attributes[signal.name]
            signal.name = own.get("SystemSignalLongSymbol") or signal.name
            start = _number(signal, defaults | own, "GenSigStartValue")
            # A default of 0 is what editors fill in unasked.
            signal.start_value = start if start or "GenSigStartValue" in own else None


def _number(owner: Message | Signal, attributes: Mapping[str, str], name: str) -> float | None:
    if not (text := attributes.get(name)):
        return None
    with suppress(ValueError):
        return int(text)  # A float would round 64 bits.
    if re.fullmatch(_NUMBER, text):
        return float(text)
    owner.flaw = owner.flaw or f"its {name} is '{text:.40}', which is no number"
    return None


def _frame_flaw(message: Message) -> str:
    if message.name == "VECTOR__INDEPENDENT_SIG_MSG":
        return "it belongs to no message"
    if message.identifier >> 29:
        return f"the identifier {message.identifier:#x} has more than 29 bits"
    if message.identifier >> 11 and not message.is_extended:
        extended = message.identifier + _EXTENDED
        return (
            f"the identifier {message.identifier:#x} has more than 11 bits, and an extended one is written {extended}"
        )
    if message.length > (FD_BYTES if message.is_fd else _LONGEST_J1939):
        return f"its message has {message.length} bytes, which no frame holds"
    return ""


def _link_pages(message: Message) -> None:
    tops = [signal for signal in message.signals if signal.is_multiplexer and not signal.pages]
    for signal in (signal for signal in message.signals if signal.pages and not signal.multiplexer):
        if len(tops) == 1 and sum(other.is_multiplexer for other in message.signals) == 1:
            signal.multiplexer = tops[0]
        else:
            signal.flaw = signal.flaw or "it is multiplexed, and the DBC does not say by which signal"
    for signal in message.signals:
        chain = [signal]
        while (above := chain[-1].multiplexer) and above not in chain:
            above.is_multiplexer = True
            chain.append(above)
        if above:
            signal.multiplexer, signal.flaw = None, "its multiplexers select each other"


def _judge_signals(message: Message) -> None:
    names = Counter(signal.name for signal in message.signals)
    for signal in message.signals:
        signal.flaw = signal.flaw or _signal_flaw(signal, message.length)
        if names[signal.name] > 1:
            signal.flaw = "the DBC has more than one signal of this name"
    masks = {signal: signal.bits.mask(message.length) for signal in message.signals if not signal.flaw}
    for one, other in combinations(masks, 2):
        if masks[one] & masks[other] and not one.excludes(other):
            one.flaw = other.flaw = f"the signals {one.name} and {other.name} are overlapping"
    for signal in message.signals:
        if flawed := next((above for above, _ in signal.path() if above.flaw), None):
            signal.flaw = signal.flaw or f"its multiplexer {flawed.name} is flawed: {flawed.flaw}"


def _signal_flaw(signal: Signal, size: int) -> str:
    if not signal.bits.fits(size):
        return f"it does not fit in its message of {size} bytes"
    if signal.bits.length > 64:
        return f"it has {signal.bits.length} bits, and is no number"
    if (above := signal.multiplexer) and not above.flaw and min(p.start for p in signal.pages) >> above.bits.length:
        return "its multiplexer cannot hold its page"
    try:
        _ = signal.scaling
    except ValueError as error:
        return str(error)
    return ""
