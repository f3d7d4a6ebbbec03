"""The substitution of `$param`."""

from typing import Any

from flowbss.errors import InputError, LocatedString, suggest_name
from flowbss.graph.diagnostics import ErrorHandler
from flowbss.graph.document import LocatedMapping

RAISE_ERRORS = ErrorHandler()


def substitute_params(value: Any, params: LocatedMapping, errors: ErrorHandler = RAISE_ERRORS) -> Any:
    """The value with each `$name` replaced by that param. A collected error leaves out its key."""
    if isinstance(value, list):
        return [substitute_params(item, params) for item in value]
    if isinstance(value, LocatedMapping):
        mapping = LocatedMapping(value.location)
        for key, item in value.items():
            try:
                substituted = substitute_params(item, params, errors)
            except InputError as error:
                errors.report_error(error)
                continue
            location = params.locate_value(item[1:]) if _is_reference(item) else value.locate_value(key)
            mapping.set_entry(key, substituted, value.locate_key(key), location)
        return mapping
    if not _is_reference(value):
        return value
    if value[1:] not in params:
        hint = suggest_name(value[1:], params) if params else "Add it under 'params'."
        raise InputError(
            f"there is no param '{value[1:]}'. {hint}",
            value.location if isinstance(value, LocatedString) else params.location,
        )
    return params[value[1:]]


def _is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("$")
