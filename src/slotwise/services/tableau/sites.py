"""Reaches Tableau's sites through the leader's session. Callers must check access first."""

from typing import Any

from slotwise.config.environments.registry import environment_spec
from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.config.keys import Key
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.setup import Setup
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.store.cluster.requests import QueryExecutor
from slotwise.tableau.relay import RelayedSite


def tableau_environment_names(setup: Setup) -> list[str]:
    return sorted(name for name, each in setup.environments.items() if each.type == "tableau")


def tableau_environment(backend: Backend, name: str) -> TableauEnvironment:
    body = backend.documents().get(Key("environment", name))
    spec = body and environment_spec(body)
    if not isinstance(spec, TableauEnvironment):
        raise NotFound(f"There is no Tableau environment named {name}.")
    return spec


def tableau_site(backend: Backend, caller: Caller, environment: str, site: str) -> RelayedSite:
    """A client for one site. Its calls raise `TableauError`, or `Unavailable` with no leader."""

    def ask(question: dict[str, Any]) -> Any:
        return backend.ask(caller, QueryExecutor(environment, site, question), ())

    return RelayedSite(tableau_environment(backend, environment).content_url(site), ask)
