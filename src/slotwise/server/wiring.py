"""Which executor serves which type of environment."""

from collections.abc import Callable, Collection, Iterable
from typing import assert_never

from slotwise.config.environments.local import LocalEnvironment
from slotwise.config.environments.registry import EnvironmentSpec
from slotwise.config.environments.spark import SparkEnvironment
from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.executors.protocol import Executor
from slotwise.messages.subscription_outbox import SubscriptionOutbox
from slotwise.store.db.database import Database


def make_executor(
    database: Database,
    local: Executor,
    secrets: Callable[[], Collection[str]],
    spec: EnvironmentSpec,
    sites: Callable[[], Iterable[str]],
) -> Executor:
    """An executor is imported only if it is needed, since the HTTP client takes 5 MB."""
    match spec:
        case LocalEnvironment():
            return local  # all local environments share the node's one keeper
        case TableauEnvironment():
            return make_tableau_executor(database, spec, sites)
        case SparkEnvironment():
            from slotwise.executors.spark.executor import SparkExecutor

            return SparkExecutor(spec, secrets)
        case _:
            assert_never(spec)


def make_tableau_executor(
    database: Database, spec: TableauEnvironment, sites: Callable[[], Iterable[str]]
) -> Executor:
    from slotwise.executors.subscriptions.executor import SubscriptionExecutor

    return SubscriptionExecutor(spec, SubscriptionOutbox(database), sites=sites)
