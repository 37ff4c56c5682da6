"""The `[connection]` of the XCP driver."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, model_validator

from xilrl.protocol.record import Settings

_CanId = Annotated[int, Field(ge=0)]
_ETHERNET, _CAN = {"host", "port"}, {"bus", "master_id", "server_id"}


class XcpOptions(Settings):
    a2l: Annotated[list[str], Field(min_length=1)]
    protocol: Literal["tcp", "udp", "can"] = "tcp"
    host: str = ""
    port: Annotated[int, Field(gt=0, lt=2**16)] | None = None
    bus: dict[str, JsonValue] = Field(default_factory=dict)
    """The arguments of `can.Bus`."""
    master_id: _CanId | None = None
    server_id: _CanId | None = None
    timeout_s: PositiveFloat = 1.0
    repeat_s: PositiveFloat = 0.01
    """On UDP, a request that has no answer by then counts as lost."""
    event: Annotated[int, Field(ge=0, lt=2**16)] | str | None = None
    seed_and_key: str | None = None
    page: Annotated[int, Field(ge=0, lt=2**8)] | None = None
    shared: bool = False
    """Whether the server keeps a session for each client."""

    @model_validator(mode="after")
    def _suit_the_protocol(self) -> Self:
        needed, foreign = ({"bus"}, _ETHERNET) if self.protocol == "can" else (_ETHERNET, _CAN)
        foreign = foreign | ({"repeat_s"} if self.protocol != "udp" else set())
        if surplus := sorted(foreign & self.model_fields_set):
            raise ValueError(f'protocol = "{self.protocol}" takes no {" and no ".join(surplus)}')
        if missing := sorted(key for key in needed if not getattr(self, key)):
            raise ValueError(f'protocol = "{self.protocol}" needs {" and ".join(missing)}')
        return self

    @property
    def where(self) -> str:
        if self.protocol != "can":
            return f"{self.host}:{self.port}"
        return " ".join(str(self.bus[key]) for key in ("interface", "host", "port", "channel") if key in self.bus)
