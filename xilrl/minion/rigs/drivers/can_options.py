"""The CAN driver's `[connection]`, and what it adds to the DBC's messages."""

from typing import Annotated

from pydantic import BeforeValidator, Field, JsonValue, NonNegativeFloat

from xilrl.errors import XilrlError, suggest
from xilrl.minion.rigs.drivers.can_e2e import E2eOptions, Protection
from xilrl.minion.rigs.drivers.can_message import Message
from xilrl.minion.rigs.drivers.dbc import Dbc
from xilrl.protocol.record import Settings


class MessageOptions(Settings):
    """What is unset stays as the DBC has it."""

    e2e: Annotated[E2eOptions | None, BeforeValidator(lambda value: {} if value is False else value)] = None
    cycle_s: NonNegativeFloat | None = None
    id: Annotated[int, Field(ge=0, lt=2**29)] | None = None
    bitrate_switch: bool | None = None


class CanOptions(Settings):
    dbc: str
    node: str
    """Our name in the DBC. Only messages that this node sends are ever written."""
    bus: dict[str, JsonValue] = Field(min_length=1)
    """The arguments of `can.Bus`."""
    messages: dict[str, MessageOptions] = Field(default_factory=dict)

    def amend(self, dbc: Dbc) -> dict[Message, Protection]:
        """Changes the DBC's messages, and gives the protection of those that have one."""
        if self.node not in dbc.nodes:
            raise XilrlError(
                f"connection.node '{self.node}' is no node of the DBC: {suggest(self.node, dbc.nodes):.300}"
            )
        known = [message.name for message in dbc.messages]
        if unknown := next((name for name in self.messages if name not in known), None):
            raise XilrlError(f"connection.messages.{unknown} is no message of the DBC: {suggest(unknown, known):.300}")
        protections: dict[Message, Protection] = {}
        for message in dbc.messages:
            if (options := self.messages.get(message.name)) and not message.flaw:
                _amend(message, options)
                try:
                    if options.e2e and options.e2e.model_fields_set:
                        protections[message] = Protection(message, options.e2e)
                except ValueError as error:
                    raise XilrlError(f"connection.messages.{message.name}.e2e cannot be used: {error}") from None
        return protections


def _amend(message: Message, options: MessageOptions) -> None:
    if options.id is not None:
        if options.id >> 11 and not message.is_extended:
            raise XilrlError(f"connection.messages.{message.name}.id has more than the message's 11 bits")
        message.identifier = options.id
    if options.bitrate_switch is not None:
        if options.bitrate_switch and not message.is_fd:
            raise XilrlError(f"connection.messages.{message.name}.bitrate_switch needs a CAN FD message in the DBC")
        message.bitrate_switch = options.bitrate_switch
    if options.cycle_s is not None:
        message.cycle_s = options.cycle_s
    if options.e2e is not None:
        message.protected_by = ""
