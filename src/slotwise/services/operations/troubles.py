"""Why nothing may be starting. Every page asks, so it reads a few rows and never the queue."""

from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.controls import server_state
from slotwise.services.views import Time, View
from slotwise.store.activity import outages


class Outage(View):
    name: str
    down_since: Time
    down_cause: str | None


class Troubles(View):
    database_down: bool = False
    switched_off: bool = False
    leaderless: bool = False
    standstill: str | None = None
    down: tuple[Outage, ...] = ()


def troubles(backend: Backend, caller: Caller) -> Troubles:
    state, setup = server_state(backend, caller), backend.pictures.definitions().setup
    with backend.database.read() as connection:
        down = tuple(
            # The cause may name the site that met the trouble.
            Outage(name=name, down_since=since, down_cause=cause if caller.is_admin else None)
            for name, since, cause in outages(connection)
            if name in setup.environments
        )
    return Troubles(
        switched_off=state.switched_off,
        leaderless=state.leader is None,
        standstill=backend.standstill(),
        down=down,
    )
