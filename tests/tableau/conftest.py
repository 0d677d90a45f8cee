from tests.executors.tableau.conftest import (  # noqa: F401
    clean,
    connect,
    executor,
    finance,
    orders,
    tableau,
    timer,
)
