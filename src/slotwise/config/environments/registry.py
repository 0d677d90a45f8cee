"""The types of environment, and the choice of model by a document's `type`."""

from typing import TypeAlias, get_args

from slotwise.config.environments.local import LocalEnvironment
from slotwise.config.environments.spark import SparkEnvironment
from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.config.errors import config_error
from slotwise.config.fields.model import given_keys, keys_of, validate_as
from slotwise.config.fields.values import choice, read_at

EnvironmentSpec: TypeAlias = LocalEnvironment | TableauEnvironment | SparkEnvironment
"""Every type of environment. A new type is added here."""

ENVIRONMENT_TYPES: dict[str, type[EnvironmentSpec]] = {
    get_args(model.model_fields["type"].annotation)[0]: model for model in get_args(EnvironmentSpec)
}
ENVIRONMENT_KEYS = {key: None for model in ENVIRONMENT_TYPES.values() for key in keys_of(model)}
_NOTHING_TO_SLOW = "Only Tableau's extract refreshes are ever slowed, so take it out."


def environment_spec(body: object) -> EnvironmentSpec:
    given = given_keys(body, ENVIRONMENT_KEYS)
    if "type" not in given:
        hint = f"Add `type`, one of: {', '.join(ENVIRONMENT_TYPES)}."
        raise config_error("this key is missing", hint, at=("type",))
    type_name = read_at("type", lambda raw: choice(raw, ENVIRONMENT_TYPES, "type"), given["type"])
    model = ENVIRONMENT_TYPES[type_name]
    if misplaced := given.keys() - keys_of(model).keys():
        key = min(misplaced)
        hint = _NOTHING_TO_SLOW if key == "unused" else ""
        raise config_error(f"a {type_name} environment has no such key", hint, at=(key,))
    return validate_as(model, {**given, "type": type_name})
