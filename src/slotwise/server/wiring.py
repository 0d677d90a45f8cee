"""Which executor serves which type of environment."""

from collections.abc import Callable, Iterable
from typing import assert_never

from slotwise.config.environments import EnvironmentSpec, LocalEnvironment, TableauEnvironment
from slotwise.executors.protocol import Executor
from slotwise.executors.tableau.executor import TableauExecutor


def make_executor(
    local: Executor, spec: EnvironmentSpec, sites: Callable[[], Iterable[str]]
) -> Executor:
    match spec:
        case LocalEnvironment():
            return local  # a node has one keeper of commands
        case TableauEnvironment():
            return TableauExecutor(spec, sites=sites)
        case _:
            assert_never(spec)
