"""Errors for users, and the source locations that they report."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple, Self


class SourceLocation(NamedTuple):
    """A position in a graph file, or the option that a value came from."""

    source: str
    line: int = 0
    column: int = 0
    directory: Path = Path()
    """The base of relative paths written here."""

    def __str__(self) -> str:
        return f"{self.source}:{self.line}:{self.column}" if self.line else self.source


class LocatedString(str):
    """A string with its location, so that a path is relative to the file that contains it."""

    location: SourceLocation

    def __new__(cls, text: str, location: SourceLocation | None = None) -> Self:
        string = super().__new__(cls, text)
        string.location = location or SourceLocation("")
        return string


class FlowbssError(Exception):
    """An error whose message is for the user: the location, the cause and the remedy."""

    def __init__(self, message: str, location: SourceLocation | None = None, node: str | None = None) -> None:
        self.message, self.location, self.node = message, location, node
        super().__init__(f"{location}: {message}" if location and location.source else message)


class InputError(FlowbssError, ValueError):
    """An invalid graph, option or file. The command exits with status 2."""


class NodeError(InputError):
    """A node rejects a parameter or an input. The engine adds the location of that parameter or port."""

    def __init__(self, message: str, *, parameter: str | None = None, port: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter
        self.port = port


class ChannelCountError(NodeError):
    """An input has the wrong channel count. The engine adds its source and that count."""


class ParameterConflictError(NodeError):
    """Two groups of parameters exclude each other. An override of one clears the other from the graph."""

    def __init__(self, message: str, first: Iterable[str], second: Iterable[str]) -> None:
        self.groups = list(first), list(second)
        super().__init__(message, parameter=self.groups[0][0])


class SignalError(InputError):
    """The samples can't support a computation in `dsp`. The engine reports it at the node's input."""


class RunError(FlowbssError):
    """A run that started and failed. The command exits with status 1."""


class DivergedError(RunError):
    """A node's output or state grew without bound."""


def suggest_name(name: object, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the closest choice, or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if closest := get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[closest[0]]}'?"
    if not by_lower_case:
        return "There are none."
    names = list(by_lower_case.values())
    return f"Choose from: {', '.join(names[:40])}{', ...' if names[40:] else ''}."


def escape_control_characters(text: str) -> str:
    """Users' text must not be able to send escape sequences to a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
