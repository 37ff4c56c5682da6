"""A controller as it is to be exported, and the names that its files and symbols get."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from xilrl.deploy.block import CAPACITY
from xilrl.deploy.origin import Origin
from xilrl.deploy.precision import at_least, at_most
from xilrl.deploy.text import ascii_text
from xilrl.errors import XilrlError
from xilrl.policies.coverage import Coverage, Region
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import HUGE
from xilrl.protocol.signature import Signature

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_LONGEST_NAME = 24
# NAME.h would hide a header of the C library, and a trainable block's variable is called NAME.
_TAKEN = """
alloca assert complex ctype endian errno features fenv float inttypes limits locale malloc math memory setjmp signal
stdarg stdbool stddef stdint stdio stdlib string strings time wchar auto bool break case char const continue default
do double else enum extern for goto if inline int long main register restrict return short signed sizeof static struct
switch typedef union unsigned void volatile while aux con nul prn
"""
_INLINED = ("xilrl_policy.h", "xilrl_tables.h")


@dataclass(frozen=True)
class Package:
    policy: Policy
    coverage: Coverage | None = None
    """Without one, every finite input is within the region."""
    origin: Origin = field(default_factory=Origin)
    name: str | None = None
    trainable: bool = False
    capacity: int = CAPACITY
    """Of a trainable block's experience buffer, unless its build sets another."""

    def __post_init__(self) -> None:
        if self.name is None:
            return
        if not _NAME.fullmatch(self.name) or len(self.name) > _LONGEST_NAME:
            raise XilrlError(
                f"the name {self.name!r} cannot begin a C identifier: use up to {_LONGEST_NAME} ASCII letters and "
                "digits, with a letter first and single underscores between them"
            )
        if self.name.lower() in _TAKEN.split() or self.name.lower().startswith("xilrl"):
            raise XilrlError(f"the name '{self.name}' is taken by C, Windows or xilrl itself: choose another")

    @property
    def signature(self) -> Signature:
        return self.policy.signature

    @property
    def prefix(self) -> str:
        return self.name or "xilrl"

    @property
    def model(self) -> str:
        """What the controller is called where it is a single file."""
        return self.name or ("xilrl_block" if self.trainable else "xilrl_policy")

    @cached_property
    def region(self) -> Region:
        """Rounded inwards, so that single precision gives Python's answer for every input that it can hold."""
        endless = np.full(len(self.signature.measured), HUGE)
        exact = Region(*[-endless, endless] * 2) if self.coverage is None else self.coverage.region(self.signature)
        roundings = (at_least, at_most) * 2
        return Region(*(inwards(ends).astype(float) for inwards, ends in zip(roundings, exact, strict=True)))

    @property
    def usual_start(self) -> list[float]:
        """Where the actuators stood as training's episodes began."""
        starts = self.coverage.starts if self.coverage else {}
        return [min(max(starts.get(a.name, a.rest), a.low), a.high) for a in self.signature.actions]

    def renamed(self, text: str) -> str:
        """A file's name or its code, with the controller's name in place of ours."""
        if self.name is None:
            return text
        text = re.sub(r"\bxilrl_block(?=\.(?:[ch]|a2l)\b)|\bxilrl_policy(?=\.h\b)", self.name, text)
        return re.sub(r"\bXILRL_", f"{self.name.upper()}_", re.sub(r"\bxilrl_", f"{self.name}_", text))

    def c_files(self, sources: Mapping[str, str]) -> dict[str, bytes]:
        """`sources` under the controller's name, which then needs only NAME.h and NAME.c, and with its origin."""
        texts = dict(sources)
        for header in _INLINED if self.name else ():
            include, content = f'#include "{header}"\n', texts.pop(header, "")
            texts = {name: text.replace(include, content) for name, text in texts.items()}
        files = {self.renamed(name): self.renamed(text) for name, text in texts.items()}
        if (header := self.renamed("xilrl_policy.h")) in files:
            lines = "\n * ".join(map(ascii_text, [f"Policy {self.policy.hash}", *self.origin.lines()]))
            files[header] = f"/* {lines}\n */\n\n{files[header]}"
        return {name: text.encode() for name, text in files.items()}
