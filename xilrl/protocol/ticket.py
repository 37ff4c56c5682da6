"""Keys, addresses and the ticket that lets one minion in."""

from pathlib import Path
from typing import Annotated, Literal, Self

import tomli_w
import zmq
from pydantic import AfterValidator, Field

from xilrl.disk import read_toml, write_atomically
from xilrl.errors import XilrlError
from xilrl.protocol.record import Record

Key = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]
"""A CURVE key in ZeroMQ's Z85 encoding."""

MinionName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]

TICKET_HEADING = "# An xilrl ticket. It holds a secret key: copy it to its minion's PC and nowhere else.\n"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or any(mark in host for mark in "/; "):
        raise XilrlError(f"'{address}' is not an address: write HOST:PORT, such as 192.168.0.10:5555")
    return host, int(port)


def _reachable(address: str) -> str:
    host, port = split_address(address)
    if host in ("0.0.0.0", "*", "[::]") or port == 0:
        raise ValueError("a minion cannot dial this: give the master's own host name or IP address, and its port")
    return address


class KeyPair(Record):
    public: Key
    secret: Key = Field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        public, secret = zmq.curve_keypair()
        return cls(public=public.decode(), secret=secret.decode())


class Ticket(Record):
    version: Literal[1] = 1
    name: MinionName
    address: Annotated[str, AfterValidator(_reachable)]
    master_key: Key
    keys: KeyPair

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_toml(path), f"{path} is not a ticket from `xilrl invite`")

    def write(self, path: Path) -> None:
        write_atomically(path, (TICKET_HEADING + tomli_w.dumps(self.model_dump())).encode(), private=True)
