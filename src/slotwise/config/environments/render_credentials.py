"""The credentials that subscriptions are rendered with."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlsplit

from slotwise.config.environments.tableau import (
    ConnectedApp,
    Credentials,
    TableauEnvironment,
    Token,
    tableau_environments,
)
from slotwise.config.errors import Problem, quoted
from slotwise.config.keys import Body, Documents
from slotwise.config.wording import Wording


class RenderProblem(NamedTuple):
    """Why a subscription cannot be rendered, and how to fix that."""

    cause: str
    hint: str


def render_credentials(spec: TableauEnvironment, site: str) -> Credentials | None:
    """Choose the credentials that render a site's subscriptions, preferring the site's own.

    The token that runs use is never chosen, because a token has only one session.
    """
    for holder in (spec.sites.get(site) or spec, spec):
        if holder.render_with and holder.render_with.own_credentials:
            return holder.render_with.own_credentials
        if found := holder.connected_app or holder.password:
            return found
    return None


def render_problem(spec: TableauEnvironment, site: str, *, personal: bool) -> RenderProblem | None:
    """Why subscriptions cannot be rendered on a site, judging by the set-up alone."""
    found = render_credentials(spec, site)
    if found is None:
        return RenderProblem(
            "a subscription needs a sign-in of its own, and a token has only one session",
            Wording(
                "An admin can add `render_with` to the environment, with a `connected_app`, "
                "a `password` or a second `token`.",
                "In the environment, an admin can set Render with to a connected app, a password "
                "or a second token.",
            ),
        )
    if personal and spec.is_cloud and not isinstance(found, ConnectedApp):
        return RenderProblem(
            "on Tableau Cloud only a connected app can render a view as its recipient",
            Wording(
                "An admin can add `render_with: {connected_app: ...}` to the environment or, if "
                "every recipient may see every row, set `render_as: service_account`.",
                "In the environment, an admin can set Render with to a connected app or, if every "
                "recipient may see every row, have this rendered as the service account.",
            ),
        )
    return None


class RenderChecker:
    """Checks a set-up's subscriptions against its environments."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    def problems(self, site: str, task: Body) -> Iterator[Problem]:
        if "subscription" not in task or not (spec := self._specs.get(task["environment"])):
            return
        personal = task["subscription"].get("render_as") != "service_account"
        found = render_problem(spec, site, personal=personal) or self._session_conflict(spec, site)
        if found:
            yield Problem(("subscription",), None, *found)

    @cached_property
    def _specs(self) -> dict[str, TableauEnvironment]:
        return tableau_environments(self._documents)

    def _session_conflict(self, spec: TableauEnvironment, site: str) -> RenderProblem | None:
        token = render_credentials(spec, site)
        if not isinstance(token, Token):
            return None
        for name, other in self._specs.items():
            same_host = urlsplit(other.url).netloc == urlsplit(spec.url).netloc
            if same_host and any(its.name == token.name for _, its in other.tokens()):
                return RenderProblem(
                    f"rendering with the token {quoted(token.name)} would end the session that "
                    f"the runs of {quoted(name)} depend on",
                    Wording(
                        "An admin can give `render_with` a token of another name.",
                        "An admin can set Render with to a token of another name.",
                    ),
                )
        return None
