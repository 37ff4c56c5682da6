"""The messages of the link and their msgpack encoding. docs/protocol.md specifies both."""

from typing import Any

import msgpack
from pydantic import Field, NonNegativeFloat, ValidationError

from xilrl.errors import XilrlError
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Id, Job, Stage, Task
from xilrl.protocol.record import Record, describe, pack_array
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import RigIdentity, RigTime

VERSION = 1
MAX_MESSAGE_BYTES = 256 * 2**20
MAX_CONTAINER_ITEMS = 10_000
MAX_TEXT = 20_000
HEARTBEAT_S = 1.0


class Obstacle(Record):
    """Why a minion cannot take a job."""

    reason: str = Field(max_length=MAX_TEXT)
    lasting: bool = False
    """Whether it stays until a person steps in, as a safety lock-out does."""


class Tally(Record):
    """The rig time that one run of a job has taken."""

    id: Id
    """That of its result, if there will be one."""
    job: Id
    spent: RigTime


class Hello(Record):
    """A minion's whole state, sent every second. It is the greeting and the heartbeat."""

    instance: Id
    """New with every start of the minion."""
    stage: Stage
    run: Id | None = None
    """The run whose plant is ready, and `signature` is that plant's."""
    signature: Signature | None = None
    has_reference: bool = False
    working: tuple[Id, ...] = ()
    """The jobs that were received and not answered yet."""
    spooled: dict[Id, Id] = Field(default_factory=dict)
    """The job of each result that waits for its receipt."""
    fingerprint: Id | None = None
    """Equal for two minions only if their plants are."""
    rig: RigIdentity | None = None
    obstacle: Obstacle | None = None
    running: Tally | None = None
    lost: tuple[Tally, ...] = ()
    """Time that brought no result. Each waits for its receipt."""


class Result(Record):
    id: Id
    """New with every episode, so that two runs of one job are told apart from one result sent twice."""
    job: Id
    policy_hash: Id | None
    spooled: bool
    episode: Episode


class Failure(Record):
    """The plant raised an exception: in a job or, without one, while it was set up."""

    job: Id | None
    traceback: str = Field(max_length=MAX_TEXT)


class Welcome(Record):
    """The answer to every hello."""

    task: Task | None
    """Left out once the minion is ready for this run."""
    resend: tuple[Id, ...] = ()
    """Spooled results that the master does not have."""


class Assignment(Record):
    job: Job
    policy_hash: Id | None
    spool_after_s: NonNegativeFloat
    """An episode that took this long is costly: the minion keeps it on disk until the master has it."""


class Receipt(Record):
    """A spooled result, or lost time, is on the master's disk."""

    result: Id


class Refusal(Record):
    """The minion cannot work for this master, and trying again will not help."""

    reason: str


Message = Hello | Result | Failure | Welcome | Assignment | Receipt | Refusal
_TYPES: dict[str, type[Message]] = {kind.__name__.lower(): kind for kind in Message.__args__}


class MalformedMessageError(XilrlError):
    pass


class VersionError(MalformedMessageError):
    def __init__(self, theirs: object) -> None:
        super().__init__(
            f"protocol version {theirs!r:.20} met version {VERSION}: "
            "install the same xilrl release on master and minion"
        )


def encode(message: Message) -> bytes:
    envelope = {"version": VERSION, "type": type(message).__name__.lower(), **message.model_dump()}
    packed: bytes = msgpack.packb(envelope, default=pack_array)
    return packed


def decode(data: bytes | memoryview) -> Message:
    try:
        fields: Any = msgpack.unpackb(data, max_array_len=MAX_CONTAINER_ITEMS, max_map_len=MAX_CONTAINER_ITEMS)
    except (ValueError, TypeError) as error:
        raise MalformedMessageError(f"not msgpack within the limits ({error!r:.100})") from None
    if not isinstance(fields, dict) or "version" not in fields:
        raise MalformedMessageError("not a map with a version")
    version, name = fields.pop("version"), str(fields.pop("type", None))
    if version != VERSION and name != "refusal":  # Every version can read every other's refusal.
        raise VersionError(version)
    if name not in _TYPES:
        raise MalformedMessageError(f"unknown message type {name!r:.40}")
    try:
        return _TYPES[name].model_validate(fields)
    except ValidationError as error:
        raise MalformedMessageError(f"bad {name}: {describe(error):.1000}") from None
