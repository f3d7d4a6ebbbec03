"""A mapping of parameters to a pydantic model, with located errors."""

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from flowbss.errors import InputError, NodeError, suggest_name
from flowbss.graph.document import LocatedMapping


def validate_model[Model: BaseModel](
    model: type[Model], mapping: LocatedMapping, owner: str, noun: str = "parameter"
) -> Model:
    """`owner` is what messages call the model, and `noun` what they call its fields."""
    for key, value in mapping.items():
        if key not in model.model_fields:
            raise InputError(
                f"{owner} has no {noun} '{key}'. {_build_hint(key, model)}", mapping.locate_key(key)
            )
        # pydantic would take true as the number 1.
        if isinstance(value, bool) and "bool" not in str(model.model_fields[key].annotation):
            raise InputError(f"'{key}' of {owner} can't be true or false.", mapping.locate_value(key))
    try:
        return model.model_validate(mapping)
    except ValidationError as error:
        raise _build_error(error.errors(), model, mapping, owner) from None


def _build_hint(key: str, model: type[BaseModel]) -> str:
    name, separator, value = key.replace("=", ":").partition(":")
    if separator:
        return f"Write '{name.strip()}: {value.strip()}', with a space after the colon."
    return suggest_name(key, model.model_fields)


def _build_error(
    errors: list[ErrorDetails], model: type[BaseModel], mapping: LocatedMapping, owner: str
) -> InputError:
    first = errors[0]
    if not first["loc"]:  # A rule about several parameters.
        cause = first.get("ctx", {}).get("error")
        parameter = cause.parameter if isinstance(cause, NodeError) else None
        return InputError(f"{owner}: {_describe_error(first)}.", mapping.locate_key(parameter or ""))
    key = str(first["loc"][0])
    if first["type"] == "missing" and len(first["loc"]) == 1:
        return InputError(
            f"{owner} needs '{key}'. {model.model_fields[key].description or ''}", mapping.location
        )
    key_errors = [error for error in errors if error["loc"][:1] == (key,)]
    reasons = " or ".join(dict.fromkeys(map(_describe_error, key_errors))).replace(
        " or it should be ", ", or "
    )
    value = mapping.get(key)
    value_text = "" if isinstance(value, dict | list) else f" can't be {_format_value(value)}"
    message = f"'{key}' of {owner}{value_text}: {reasons}."
    if first["type"] == "literal_error" and isinstance(value, str):
        hint = suggest_name(value, first["ctx"]["expected"].split("'")[1::2])
        message += f" {hint}" * hint.startswith("Did")
    return InputError(message, mapping.locate_value(key))


def _describe_error(error: ErrorDetails) -> str:
    inner = error["loc"][-1] if len(error["loc"]) > 1 else None
    if error["type"] in ("missing", "extra_forbidden"):
        return f"'{inner}' is {'needed' if error['type'] == 'missing' else 'unknown'}"
    text = error["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    return text.partition(", unable to")[0].replace("a valid integer", "an integer").replace("a valid ", "a ")


def _format_value(value: object) -> str:
    text = "empty" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
