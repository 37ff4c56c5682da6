"""The messages and signals of a DBC file. Only those in use are judged."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from xilrl.errors import XilrlError, suggest
from xilrl.measurements.text import read_text
from xilrl.minion.rigs.drivers.can_message import Message, Signal
from xilrl.minion.rigs.drivers.dbc_message import Network, read_message
from xilrl.minion.rigs.drivers.dbc_syntax import Outline


class Dbc:
    def __init__(self, path: Path) -> None:
        outline = Outline(read_text(path, "DBC"))
        network = Network(outline.general)
        self.messages = [read_message(lines, outline.about, network) for lines in outline.messages]
        if not any(lines[0].text.startswith("BO_") for lines in outline.messages):
            raise XilrlError(f"cannot read the DBC file {path}: it has no message, which would begin with BO_")
        self.nodes = list(dict.fromkeys([*network.nodes, *(node for m in self.messages for node in m.senders)]))
        self._entries: defaultdict[str, list[tuple[Message, Signal]]] = defaultdict(list)
        first: dict[tuple[int, bool], Message] = {}
        for message in self.messages:
            if not message.flaw:
                other = first.setdefault((message.identifier, message.is_extended), message)
                if other is not message:
                    message.flaw = other.flaw = f"the messages {other.name} and {message.name} have one identifier"
            for signal in message.signals:
                self._entries[f"{message.name}.{signal.name}"].append((message, signal))

    def signal(self, name: str) -> tuple[Message, Signal]:
        if name not in self._entries:
            raise XilrlError(f"the DBC has no signal '{name}': {suggest(name, self._entries):.300}")
        if problem := self._problem(name):
            raise XilrlError(f"'{name}' cannot be used, since {problem}: correct the DBC")
        return self._entries[name][0]

    def variables(self, node: str | None = None) -> dict[str, dict[str, Any]]:
        """Each `Message.Signal` with its `unit`, `factor`, `offset` and `writable`, or with its `problem`.

        A signal is writable if `node` can send it. Without a node, it is if the one that the DBC names can.
        """
        sendable = {m for m in self.messages if (node in m.senders if node else m.senders) and _can_be_sent(m)}
        listed: dict[str, dict[str, Any]] = {}
        for name, ((message, signal), *_) in self._entries.items():
            writable = message in sendable and not signal.is_multiplexer
            sound = {"unit": signal.unit, "factor": signal.factor, "offset": signal.offset, "writable": writable}
            listed[name] = {"problem": problem} if (problem := self._problem(name)) else sound
        return listed

    def _problem(self, name: str) -> str:
        (message, signal), *others = self._entries[name]
        return "the DBC has more than one signal of this name" if others else message.flaw or signal.flaw


def _can_be_sent(message: Message) -> bool:
    try:
        return not message.flaw and bool(message.start_values())
    except ValueError:
        return False
