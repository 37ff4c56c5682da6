"""An A2L file (ASAM MCD-2 MC) as a tree of blocks, without their meaning."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from xilrl.errors import XilrlError
from xilrl.measurements.text import read_text

_TOKEN = re.compile(r'/\*.*?(?:\*/|\Z)|//[^\r\n]*|("(?:[^"\\]|\\.|"")*+"?|(?:[^\s"/]|/(?![*/]))++)', re.DOTALL)
_ESCAPE = re.compile(r'\\(["\'\\])|"(")')
NUMBERS = -1
"""In place of a count: a keyword takes all the numbers that follow it."""

Options = dict[str, list[str]]


class Block(NamedTuple):
    kind: str
    words: list[str]
    """A string keeps its quotes, so that it never passes for a keyword."""
    blocks: list["Block"]

    def inner(self, *kinds: str) -> list["Block"]:
        return [block for block in self.blocks if block.kind in kinds]

    def descendants(self, kind: str) -> Iterator["Block"]:
        for block in self.blocks:
            yield from [block] if block.kind == kind else block.descendants(kind)

    def after(self, keyword: str) -> list[str]:
        """The word after each `keyword`, in a block whose names cannot be mistaken for one."""
        return [value for word, value in zip(self.words, self.words[1:], strict=False) if word == keyword]

    def options(self, fixed: int, known: Mapping[str, int]) -> Options:
        """The keywords after the `fixed` first words, with their values. `known` says how many each takes."""
        found: Options = {}
        at = fixed
        while at < len(self.words):
            keyword, at = self.words[at], at + 1
            if keyword not in known:
                raise ValueError(f"it has {keyword}")
            if (count := known[keyword]) == NUMBERS:
                count = next(
                    (n for n, word in enumerate(self.words[at:]) if not word[0].isdigit()), len(self.words) - at
                )
            values, at = self.words[at : at + count], at + count
            if found.setdefault(keyword, values) != values:
                raise ValueError(f"it has {keyword} twice")
        if at > len(self.words):
            raise ValueError(f"its {self.kind} is incomplete")
        return found


def parse(path: Path) -> Block:
    open_blocks = [Block("file", [], [])]
    tokens = _tokens(path, ())
    for token in tokens:
        if token == "/begin":
            open_blocks[-1].blocks.append(block := Block(next(tokens, ""), [], []))
            open_blocks.append(block)
        elif token != "/end":
            open_blocks[-1].words.append(token)
        elif len(open_blocks) > 1 and open_blocks[-1].kind == next(tokens, ""):
            open_blocks.pop()
        else:
            break
    else:
        if len(open_blocks) == 1:
            return open_blocks[0]
    where = " ".join([open_blocks[-1].kind, *open_blocks[-1].words[:1]])
    raise XilrlError(f"{path} is no A2L file: its /begin and /end do not pair up in the {where:.100}")


def _tokens(path: Path, includers: tuple[Path, ...]) -> Iterator[str]:
    if path.resolve() in includers:
        raise XilrlError(f"the A2L file {path} includes itself: remove that /include")
    tokens = (match[1] for match in _TOKEN.finditer(read_text(path, "A2L")) if match[1])
    for token in tokens:
        if token != "/include":
            yield token
            continue
        included = path.parent / re.sub(r"\\+", "/", next(tokens, "").strip('"'))
        if included.suffix.lower() != ".aml":  # That is only the grammar of IF_DATA, and is seldom passed on.
            yield from _tokens(included, (*includers, path.resolve()))


def integer(word: str) -> int:
    try:
        return int(word, 16 if "x" in word.lower() else 10)
    except ValueError:
        raise ValueError(f"it has {word} in place of a whole number") from None


def number(word: str) -> float:
    return integer(word) if "x" in word.lower() else float(word)


def string(word: str) -> str:
    return _ESCAPE.sub(r"\1\2", word.removeprefix('"').removesuffix('"'))
