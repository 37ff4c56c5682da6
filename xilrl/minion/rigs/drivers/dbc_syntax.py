"""A DBC file as statements, sorted by the message that they concern, so that a flaw stays with its own message."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

_KEYWORD = r"(?:[A-Z][A-Z_]*_\b|VERSION\b)"
_STRING = r'"(?:\\"|[^"\n])*"'
_STATEMENT = re.compile(
    rf"""\s*(?:
        //.*
      | CM_\s[^"\n]*"(?:\\.|[^"\\]|\\\n)*+"\s*;  # Only a whole comment may hold lines that look like statements.
      | (?P<text>
            (?:BO_|SG_)\s.*
          | {_KEYWORD}(?:(?>{_STRING})|[^;\n]|\n(?!\s*{_KEYWORD}))*+;?
          | \S.*
        )
    )""",
    re.VERBOSE,
)
_WORD = re.compile(rf'(?>{_STRING})|//.*|[^\s:;,"]+|"')
_IRRELEVANT = {"CM_", "SIG_GROUP_", "BA_REL_", "BS_", "NS_", "EV_", "VAL_TABLE_", "VERSION"}


class Statement(NamedTuple):
    line: int
    text: str

    @property
    def words(self) -> list[str]:
        """Without punctuation. A string is one word, without its quotes."""
        return [unquoted(word) for word in _WORD.findall(self.text) if not word.startswith("//")]

    @property
    def complaint(self) -> str:
        return f"line {self.line} is not understood, `{' '.join(self.text.split()):.80}`"


class Outline:
    def __init__(self, text: str) -> None:
        self.messages: list[list[Statement]] = []
        """Each one's own line, and then its signals."""
        self.about: defaultdict[int, list[Statement]] = defaultdict(list)
        """What the rest of the file says about an identifier."""
        self.general: list[Statement] = []
        for statement in _statements(text):
            self._file(statement)

    def _file(self, statement: Statement) -> None:
        keyword = statement.text.split(maxsplit=1)[0].partition(":")[0]
        stray = not re.fullmatch(_KEYWORD, keyword)
        if keyword == "SG_" or (stray and "@" in statement.text):
            if self.messages and statement.text != keyword:
                self.messages[-1].append(statement)
        elif keyword == "BO_" or (stray and re.match(r"\S+\s+\d\w*\s+\S+\s*:", statement.text)):
            self.messages.append([statement])
        elif keyword not in _IRRELEVANT and not stray:
            subject = re.match(r'(?:BA_\s+"[^"]*"\s*(?:BO_|SG_)|\w+)\s+(\d{1,10})\b', statement.text)
            (self.about[int(subject[1])] if subject else self.general).append(statement)


def unquoted(word: str) -> str:
    return word[1:-1].replace('\\"', '"') if len(word) > 1 and word[0] == '"' else word


def _statements(text: str) -> Iterator[Statement]:
    text, line, counted = re.sub(r"\r+\n?", "\n", text).rstrip(), 1, 0
    for found in _STATEMENT.finditer(text):
        if found["text"]:
            line += text.count("\n", counted, counted := found.start("text"))
            yield Statement(line, found["text"].strip())
