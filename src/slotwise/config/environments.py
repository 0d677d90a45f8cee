"""The places where work runs."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, Self, TypeAlias, get_args
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from slotwise.config.errors import raise_any, refusal
from slotwise.config.keys import Body
from slotwise.config.limits import LimitsSpec
from slotwise.config.model import Model, filled, keys_of, validated
from slotwise.config.secrets import SecretRef
from slotwise.config.times import Duration, Seconds, lasting
from slotwise.config.values import (
    Line,
    WebAddress,
    at,
    choice,
    is_loopback,
    keyed_by,
    name,
    one_of,
    whole_from,
    work_name,
)
from slotwise.core.clock import HOUR
from slotwise.core.setup import Environment, Kind, Pace, Policy

MAX_SLOTS = 100_000
_LEAST_CEILING = 1000


class BaseEnvironment(Model):
    kinds: ClassVar[frozenset[Kind]]  # of the tasks that it can run

    type: str
    slots: Annotated[int, whole_from(1, MAX_SLOTS)]
    policy: Annotated[Policy, one_of(Policy, "policy")] = Policy.ADAPTIVE
    limits: LimitsSpec = LimitsSpec()
    max_wait_s: Duration = Field(default=12 * HOUR, alias="max_wait")
    lost_after_s: Duration = Field(default=6 * HOUR, alias="lost_after")
    history_window_s: Duration = Field(default=36 * HOUR, alias="history_window")
    enabled: bool = True

    @model_validator(mode="after")
    def _limits_fit_the_slots(self) -> Self:
        raise_any(problem.under(("limits",)) for problem in self.limits.out_of_range(self.slots))
        return self

    @abstractmethod
    def pace(self) -> Pace: ...

    def connection(self) -> Body:
        """The keys that its executor reads, as opposed to those of the queue in front of it."""
        queue_keys = keys_of(BaseEnvironment).keys() - {"type"}
        return {key: value for key, value in self.body().items() if key not in queue_keys}

    def resolved(self, name: str) -> Environment:
        return Environment(
            name=name,
            type=self.type,
            slots=self.slots,
            policy=self.policy,
            limits=self.limits.resolved(),
            max_wait_s=self.max_wait_s,
            lost_after_s=self.lost_after_s,
            history_window_s=self.history_window_s,
            enabled=self.enabled,
            ceiling=max(_LEAST_CEILING, self.slots),
            pace=self.pace(),
        )


class LocalEnvironment(BaseEnvironment):
    kinds = frozenset({Kind.COMMAND})

    type: Literal["local"]

    def pace(self) -> Pace:
        # Commands report their own end, so the poll is only a safety net.
        return Pace(poll_every_s=5.0, on_node=True)


class Token(SecretRef):
    """A personal access token: its name, and where its secret is kept."""

    name: Line


def _content_url(raw: object) -> str:
    return "" if raw == "" else name(raw)


class TableauSite(Model):
    content_url: Annotated[str, BeforeValidator(_content_url)]


class TableauEnvironment(BaseEnvironment):
    kinds = frozenset({Kind.EXTRACT, Kind.FLOW})

    type: Literal["tableau"]
    url: WebAddress
    token: Token
    allow_http: bool = False
    sites: Annotated[dict[str, TableauSite], keyed_by(work_name)] = Field(default={})
    poll_every_s: Annotated[Seconds, lasting("10ms", "1h")] = Field(default=1.0, alias="poll_every")
    request_timeout_s: Annotated[Seconds, lasting("10ms", "1h")] = Field(
        default=30.0, alias="request_timeout"
    )

    @model_validator(mode="after")
    def _token_travels_safely(self) -> Self:
        url = urlsplit(self.url)
        if url.scheme == "http" and not self.allow_http and not is_loopback(url.hostname or ""):
            mend = "Use https://, or accept that with `allow_http: true`."
            raise refusal("http:// would send the token unencrypted", mend, at=("url",))
        return self

    def content_url(self, site: str) -> str:
        """The Tableau site that a Slotwise site stands for. The Default site's is empty."""
        if site in self.sites:
            return self.sites[site].content_url
        return "" if site.lower() == "default" else site

    def pace(self) -> Pace:
        return Pace(self.poll_every_s, self.request_timeout_s, by_site=True)


EnvironmentSpec: TypeAlias = LocalEnvironment | TableauEnvironment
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
