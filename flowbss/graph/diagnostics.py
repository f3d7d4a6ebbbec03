"""Errors that are collected instead of raised, so that an editor can show all of them and draw the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pydantic import BaseModel

from flowbss.errors import InputError, SourceLocation
from flowbss.graph.document import LocatedMapping
from flowbss.graph.validation import validate_model


class Diagnostic(NamedTuple):
    message: str
    location: SourceLocation | None
    node: str | None


class ErrorHandler:
    """Raises the first error or, if it has a list, appends each one to that."""

    def __init__(self, diagnostics: list[Diagnostic] | None = None) -> None:
        self.diagnostics = diagnostics

    def report_error(self, error: InputError, node: str | None = None) -> None:
        if self.diagnostics is None:
            raise error
        self.diagnostics.append(Diagnostic(error.message, error.location, node or error.node))

    @contextmanager
    def capture_error(self, node: str | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.report_error(error, node)

    def validate_model[Model: BaseModel](
        self, model: type[Model], mapping: LocatedMapping, owner: str, noun: str, node: str | None = None
    ) -> Model | None:
        """After an error, without the offending key. None if that doesn't help."""
        rejected: list[str] = []
        while True:
            try:
                return validate_model(
                    model, mapping.copy_without(*rejected) if rejected else mapping, owner, noun
                )
            except InputError as error:
                keys = [
                    key
                    for key in mapping
                    if key not in rejected
                    and error.location in (mapping.locate_key(key), mapping.locate_value(key))
                ]
                if keys or not rejected:  # Otherwise it may only follow from the keys that were left out.
                    self.report_error(error, node)
                if not keys:
                    return None
                rejected += keys
