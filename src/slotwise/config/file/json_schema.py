"""The file's JSON Schema, for editors. It covers keys, their nesting and fixed choices.

Pydantic's own schema would describe parsed values, and so reject `45m` for a number of seconds.
This one is made from the same models, and leaves it to `apply` to check the form of values.
"""

from collections.abc import Iterable, Mapping
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from slotwise.config.calendars import CalendarSpec
from slotwise.config.documents import Settings, SiteSpec
from slotwise.config.environments.limits import SiteLimitsSpec
from slotwise.config.environments.registry import ENVIRONMENT_TYPES
from slotwise.config.fields.model import Model
from slotwise.config.file.reader import RENAMED_FROM
from slotwise.config.schedules import ScheduleSpec
from slotwise.config.settings.housekeeping import Purge
from slotwise.config.sources import SourceSpec
from slotwise.config.tasks import ChainSpec, StepSpec, TaskOptions
from slotwise.config.work import WORK_BY_KIND_KEY, WORK_TYPES

Schema: TypeAlias = dict[str, Any]

_SCALAR: Schema = {"type": ["string", "number", "boolean", "null"]}
_RENAME = {RENAMED_FROM: _SCALAR}


def json_schema() -> Schema:
    chain = _object(_properties(ChainSpec) | _RENAME, _required(ChainSpec))
    site = _object(_properties(SiteSpec) | {"tasks": _named(_task()), "chains": _named(chain)})
    sections = {
        "environments": _named(_environment()),
        "calendars": _named(_model(CalendarSpec)),
        "sources": _named(_model(SourceSpec)),
        "schedules": _named(_model(ScheduleSpec)),
        "sites": _named(site),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Slotwise set-up",
        **_object(_properties(Settings) | sections),
    }


def _environment() -> Schema:
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(ENVIRONMENT_TYPES)}},
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}}, "then": _model(model)}
            for name, model in ENVIRONMENT_TYPES.items()
        ],
    }


def _task() -> Schema:
    keys = _properties(TaskOptions) | _RENAME
    for work in WORK_TYPES:
        keys |= _properties(work)
    one_kind = [{"required": [kind_key]} for kind_key in WORK_BY_KIND_KEY]
    return {**_object(keys, _required(TaskOptions)), "oneOf": one_kind}


def _model(model: type[Model]) -> Schema:
    if model is StepSpec:
        names = _of(list[str])
        return {"anyOf": [names, _object({**_properties(model), "task": names})]}
    if model in (Purge, SiteLimitsSpec):  # `purge: true`, and `finance: none`
        return {"anyOf": [_SCALAR, _object(_properties(model))]}
    return _object(_properties(model), _required(model))


def _properties(model: type[Model]) -> dict[str, Schema]:
    return {
        field.alias or name: _of(field.annotation) for name, field in model.model_fields.items()
    }


def _required(model: type[Model]) -> list[str]:
    return [
        field.alias or name for name, field in model.model_fields.items() if field.is_required()
    ]


def _of(annotation: Any) -> Schema:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _of(arguments[0])
    if origin in (Union, UnionType):
        return _any_of(_of(each) for each in arguments if each is not NoneType)
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is dict:
        return _named(_of(arguments[1]))
    if origin in (list, frozenset, tuple):  # one item may stand without its brackets
        return _any_of([_of(arguments[0]), {"type": "array", "items": _of(arguments[0])}])
    if issubclass(annotation, Model):
        return _model(annotation)
    if issubclass(annotation, Enum):
        return {"enum": [member.value for member in annotation]}
    return {"type": ["boolean", "null"]} if annotation is bool else _SCALAR


def _any_of(schemas: Iterable[Schema]) -> Schema:
    distinct = list({repr(schema): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _object(properties: Mapping[str, Schema], required: Iterable[str] = ()) -> Schema:
    return {
        "type": ["object", "null"],
        "properties": dict(properties),
        "required": list(required),
        "additionalProperties": False,
    }


def _named(value: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": value}
