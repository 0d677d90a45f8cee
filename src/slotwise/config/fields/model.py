"""The base of every model, and the translation of pydantic's errors into problems."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import NoneType
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError, model_validator

from slotwise.config.errors import ConfigError, Problem, config_error, raise_any, suggestion
from slotwise.config.fields.bounded import BoundedModel
from slotwise.config.wording import Wording

MISSING = Wording("this key is missing", "this cannot be left empty")


class TypedNull(str):
    """An unquoted `null` or `~`. It leaves a key without a value, but in a command it is text."""

    __slots__ = ()


_BLANK_TYPES = frozenset({NoneType, TypedNull})


def is_blank(value: object) -> bool:
    return type(value) in _BLANK_TYPES


class Model(BoundedModel):
    """The base of the set-up's models. It refuses unknown keys, and ignores keys with no value."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, raw: Any) -> Any:
        if type(raw) is not dict and isinstance(raw, cls):  # `isinstance` is slow for models
            return raw
        return given_keys(cls._expand_shorthand(raw), keys_of(cls), cls._unknown_key_problem)

    @classmethod
    def _expand_shorthand(cls, raw: Any) -> Any:
        """Turns a short form, where the model has one, into keys and values."""
        return raw

    @classmethod
    def _unknown_key_problem(cls, key: str, known: Mapping[str, object]) -> Problem:
        return unknown_key_problem(key, known)

    def body(self) -> dict[str, Any]:
        """The JSON that is stored: each value in its canonical form, and no defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


ModelT = TypeVar("ModelT", bound=Model)


@cache
def keys_of(model: type[Model]) -> Mapping[str, None]:
    """The keys that a model takes, as an ordered set."""
    return dict.fromkeys(field.alias or name for name, field in model.model_fields.items())


def own_keys(model: type[Model], given: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a mapping that a model takes."""
    return {key: given[key] for key in keys_of(model) if key in given}


def unknown_key_problem(key: str, known: Mapping[str, object]) -> Problem:
    return missing_space_problem(key) or Problem(
        (key,), None, "unknown key", suggestion(key, known)
    )


def missing_space_problem(key: str) -> Problem | None:
    """Report a key such as `secret:abc` or `KEY=abc`, without showing what may be a secret."""
    head = re.split("[:=]", key, maxsplit=1)[0]
    if head == key:
        return None
    hint = "Write `key: value`, with a space after the colon, and a list as [a, b]."
    return Problem((head,), None, "expected a key and its value", hint)


def given_keys(
    raw: object,
    known: Mapping[str, object],
    unknown: Callable[[str, Mapping[str, object]], Problem] = unknown_key_problem,
) -> dict[str, Any]:
    """Refuse unknown keys, and return the keys that have a value."""
    given = as_mapping(raw)
    if not given.keys() <= known.keys():
        raise_any(unknown(str(key), known) for key in given if key not in known)
    if _BLANK_TYPES.isdisjoint(map(type, given.values())):
        return dict(given)
    # Whoever types `cwd: ~` means the home folder.
    return {k: v for k, v in given.items() if not is_blank(v) or (k == "cwd" and v == "~")}


def as_mapping(raw: object) -> Mapping[str, Any]:
    if isinstance(raw, (dict, Mapping)):
        return raw
    if is_blank(raw):
        return {}
    found = "a list" if isinstance(raw, list | tuple) else "a single value"
    raise config_error(f"expected keys and values, found {found}", "Write each as `key: value`.")


def validate_as(model: type[ModelT], raw: object) -> ModelT:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        raise ConfigError(_problems(error)) from None


def _problems(error: ValidationError) -> Iterator[Problem]:
    for finding in error.errors(include_input=False, include_url=False):
        path, context = finding["loc"], finding.get("ctx", {})
        if isinstance(own := context.get("error"), ConfigError):
            yield from (problem.under(path) for problem in own.problems)
        elif finding["type"] == "missing":
            yield Problem(path, None, MISSING, Wording(f"Add `{path[-1]}`."))
        elif finding["type"].startswith("bool_"):
            yield Problem(path, None, "expected true or false")
        else:
            yield Problem(path, None, finding["msg"].replace("Input should be", "expected"))
