"""The places where work runs."""

from typing import Literal, TypeAlias, get_args

from slotwise.config.base_environment import BaseEnvironment
from slotwise.config.errors import refusal
from slotwise.config.model import filled, keys_of, validated
from slotwise.config.spark import SparkEnvironment
from slotwise.config.tableau import TableauEnvironment as TableauEnvironment
from slotwise.config.values import at, choice
from slotwise.core.setup import Kind, Pace


class LocalEnvironment(BaseEnvironment):
    kinds = frozenset({Kind.COMMAND})

    type: Literal["local"]

    def pace(self) -> Pace:
        # Commands report their own end, so the poll is only a safety net.
        return Pace(poll_every_s=5.0, on_node=True)


EnvironmentSpec: TypeAlias = LocalEnvironment | TableauEnvironment | SparkEnvironment
"""Every type of environment. A new type is added here."""

ENVIRONMENT_TYPES: dict[str, type[EnvironmentSpec]] = {
    get_args(model.model_fields["type"].annotation)[0]: model for model in get_args(EnvironmentSpec)
}
ENVIRONMENT_KEYS = {key: None for model in ENVIRONMENT_TYPES.values() for key in keys_of(model)}


def environment_spec(body: object) -> EnvironmentSpec:
    given = filled(body, ENVIRONMENT_KEYS)
    if "type" not in given:
        mend = f"Add `type`, one of: {', '.join(ENVIRONMENT_TYPES)}."
        raise refusal("this key is missing", mend, at=("type",))
    type_name = at("type", lambda raw: choice(raw, ENVIRONMENT_TYPES, "type"), given["type"])
    model = ENVIRONMENT_TYPES[type_name]
    if strays := given.keys() - keys_of(model).keys():
        raise refusal(f"a {type_name} environment has no such key", at=(min(strays),))
    return validated(model, {**given, "type": type_name})
