"""A Tableau environment: where it is, how to sign in, and how often it may be called."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from slotwise.config.environments.base import ALLOW_HTTP_HINT, BaseEnvironment
from slotwise.config.errors import KeyPath, Problem, config_error, quoted
from slotwise.config.fields.model import MISSING, Model
from slotwise.config.fields.secrets import SecretRef
from slotwise.config.fields.times import Interval
from slotwise.config.fields.values import (
    Line,
    WebAddress,
    keyed_by,
    name,
    one_of,
    whole_between,
    work_name,
)
from slotwise.config.keys import Body, Documents, Key
from slotwise.config.localhost import is_loopback
from slotwise.config.unused import EnvironmentUnused
from slotwise.config.wording import Wording
from slotwise.core.model.setup import Environment, Kind, Pace, StartLimit

CLOUD_DOMAIN = ".online.tableau.com"
CLOUD_STARTS_PER_HOUR = 60
_POLL_EVERY_S = 1.0
_CLOUD_POLL_EVERY_S = 15.0  # a poll makes two calls, so this uses 11,520 of a site's 20,000 a day
_POLLS_PER_SURVEY = 15
_UNMAPPED_PREFIX = "/"  # prefixes a content URL that no site maps to; real names cannot hold it


class Token(SecretRef):
    """A personal access token: its name, and where its secret is kept."""

    name: Line


class Password(SecretRef):
    """A user's name, and where their password is kept."""

    user: Line


class ConnectedApp(SecretRef):
    """A connected app with direct trust. The secret is the app's "secret value"."""

    client_id: Line
    secret_id: Line
    user: Line


Credentials: TypeAlias = Token | Password | ConnectedApp


class _SignIn(Model):
    token: Token | None = None
    password: Password | None = None
    connected_app: ConnectedApp | None = None

    @property
    def own_credentials(self) -> Credentials | None:
        return self.token or self.password or self.connected_app

    @model_validator(mode="after")
    def _one_kind_of_credentials(self) -> Self:
        given = [key for key in _SignIn.model_fields if getattr(self, key)]
        if len(given) > 1:
            raise config_error(
                f"`{given[0]}` is given too", "Keep one way to sign in.", at=(given[1],)
            )
        return self


def _content_url(raw: object) -> str:
    return "" if raw == "" else name(raw)


class TableauSite(_SignIn):
    """Maps a Slotwise site to a Tableau site, and may give it its own credentials."""

    content_url: Annotated[str, BeforeValidator(_content_url)] | None = None
    render_with: _SignIn | None = None


class TableauEnvironment(_SignIn, BaseEnvironment):
    """A Tableau Server or Tableau Cloud."""

    kinds = frozenset({Kind.EXTRACT, Kind.FLOW, Kind.SUBSCRIPTION})

    type: Literal["tableau"]
    url: WebAddress
    watch_only: bool = False
    allow_http: bool = False
    ca_file: Line | None = None
    proxy: WebAddress | None = None
    sites: Annotated[dict[str, TableauSite], keyed_by(work_name)] = Field(default={})
    render_with: _SignIn | None = None  # for subscriptions
    cloud: bool | None = None
    starts_per_hour: Annotated[int, whole_between(1, 1_000_000)] | None = None
    direct_incremental: bool = False
    sync: Annotated[Literal["apply", "report"], one_of(("apply", "report"), "choice")] = "apply"
    unused: EnvironmentUnused = False
    poll_every_s: Interval | None = Field(default=None, alias="poll_every")
    request_timeout_s: Interval = Field(default=30.0, alias="request_timeout")

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if self.own_credentials is None:
            hint = Wording("Add `token`, or `password` or `connected_app`.")
            raise config_error(MISSING, hint, at=("token",))
        return self

    @model_validator(mode="after")
    def _credentials_are_encrypted(self) -> Self:
        hosts = [urlsplit(url).hostname or "" for url in (self.url, self.proxy) if url]
        if self.url.startswith("http:") and not (self.allow_http or all(map(is_loopback, hosts))):
            raise config_error(
                "http:// would send the token unencrypted", ALLOW_HTTP_HINT, at=("url",)
            )
        return self

    @model_validator(mode="after")
    def _each_token_is_written_one_way(self) -> Self:
        """Two spellings of one token would sign in separately, and end each other's session."""
        first: dict[str, Token] = {}
        for path, token in self.tokens():
            if first.setdefault(token.name, token) != token:
                cause = f"the token {quoted(token.name)} is also given with another secret"
                hint = "Write it the same way in both places, or use tokens of different names."
                raise config_error(cause, hint, at=path)
        return self

    @property
    def is_cloud(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        return host.endswith(CLOUD_DOMAIN) if self.cloud is None else self.cloud

    @property
    def start_limit(self) -> int | None:
        """The most starts that each site may make in any hour."""
        return self.starts_per_hour or (CLOUD_STARTS_PER_HOUR if self.is_cloud else None)

    def executor_keys(self) -> Body:
        return {key: it for key, it in super().executor_keys().items() if key != "unused"}

    def connection(self) -> Body:
        """How to reach this Tableau, for a cutover's journal. Nothing in it may bar a rollback."""
        keys = self.executor_keys()
        return {key: it for key, it in keys.items() if key not in ("watch_only", "sync")}

    def tokens(self) -> Iterator[tuple[KeyPath, Token]]:
        if self.token:
            yield ("token",), self.token
        for key, site in self.sites.items():
            if site.token:
                yield ("sites", key, "token"), site.token

    def credentials(self, site: str | None = None) -> Credentials:
        """The site's own credentials if it has any, and otherwise the environment's."""
        own = self.sites[site].own_credentials if site in self.sites else None
        found = own or self.own_credentials
        assert found is not None
        return found

    def content_url(self, site: str) -> str:
        """The content URL of a Slotwise site's Tableau site. It is empty for Default."""
        if site in self.sites and (mapped := self.sites[site].content_url) is not None:
            return mapped
        return "" if site.lower() == "default" else site.removeprefix(_UNMAPPED_PREFIX)

    def site_for(self, content_url: str) -> str:
        """The Slotwise site for a content URL. This is the inverse of `content_url`."""
        names = (*self.sites, content_url or "default")
        fitting = (each for each in names if self.content_url(each).lower() == content_url.lower())
        return next(fitting, _UNMAPPED_PREFIX + content_url)

    def resolved(self, name: str) -> Environment:
        sites = {site: self.content_url(site) or "default" for site in self.sites}
        limit = StartLimit(self.start_limit, sites) if self.start_limit else None
        unused = self.unused.resolved() if self.unused else None
        base = super().resolved(name)
        return replace(base, start_limit=limit, watch_only=self.watch_only, unused=unused)

    def pace(self) -> Pace:
        poll_s = self.poll_every_s or (_CLOUD_POLL_EVERY_S if self.is_cloud else _POLL_EVERY_S)
        survey_s = _POLLS_PER_SURVEY * poll_s
        # Default is a guess, and refused sign-ins can lock an account, so only a watcher tries it.
        guessed = ("default",) if self.watch_only and not self.is_cloud else ()
        first = tuple(self.sites) or guessed
        return Pace(
            poll_s, self.request_timeout_s, by_site=True, survey_every_s=survey_s, first_sites=first
        )


def tableau_environments(documents: Documents) -> dict[str, TableauEnvironment]:
    return {
        key.name: TableauEnvironment.model_validate(body)
        for key, body in documents.items()
        if key.section == "environment" and body["type"] == "tableau"
    }


def shared_token_problems(key: Key, documents: Documents) -> Iterator[Problem]:
    """Find tokens that another environment also uses. Each sign-in would end the other's."""
    if documents[key]["type"] != "tableau":
        return
    others = tableau_environments(documents)
    ours = others.pop(key.name)
    for other_name, theirs in others.items():
        if _address(theirs) == _address(ours):
            taken = {token.name for _, token in theirs.tokens()}
            for path, token in ours.tokens():
                if token.name in taken:
                    cause = (
                        f"{quoted(other_name)} also signs in here with a token named "
                        f"{quoted(token.name)}, and each would end the other's session"
                    )
                    yield Problem(path, None, cause, "Give each a token of another name.")


def _address(environment: TableauEnvironment) -> tuple[str | None, int | None]:
    url = urlsplit(environment.url)
    return url.hostname, None if url.port in (80, 443) else url.port
