"""The exceptions that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class XilrlError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""


class RunStoppedError(XilrlError):
    """A fault ended a run early. The run can be resumed once the cause is gone."""


class RigUnavailableError(XilrlError):
    """The rig cannot take a job just now, and nothing was driven. Asking again later may succeed."""


class RigStoppedError(RigUnavailableError):
    """The rig is locked out until a person has inspected and released it."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The second half of a message about an unknown `word`: what was probably meant, or what there is."""
    names = list(choices)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"did you mean '{close[0]}'?"
    return f"the choices are {', '.join(names)}" if names else "there are none to choose from"
