"""What the services work with: the database to read, and the leader to ask."""

from collections.abc import Iterable
from typing import Any

from slotwise.core.clock import DAY, HOUR
from slotwise.core.refusals import Unavailable
from slotwise.services.access import Caller
from slotwise.services.forecast_cache import Forecasts
from slotwise.services.people.standing import Trust
from slotwise.services.pictures import Pictures
from slotwise.store import inbox, lease, nodes
from slotwise.store.audit import Deed
from slotwise.store.backups.shelf import Shelf
from slotwise.store.database import Database, DatabaseFull
from slotwise.store.requests import Request, Retry, Start, StartAdHoc

ASK_TIMEOUT_S = 30.0
_MORE_PER_DEED_S = 0.002
LONGEST_FORECAST_H = 168


class NoLeader(Unavailable):
    def __init__(self) -> None:
        super().__init__("No node leads just now, so nothing was done. Try again in a moment.")


class Backend:
    def __init__(self, database: Database, shelf: Shelf | None = None) -> None:
        self.database = database
        self.shelf = shelf
        self.pictures = Pictures(database)
        self.forecasts = Forecasts(database, self.pictures, DAY)
        self.long_forecasts = Forecasts(database, self.pictures, LONGEST_FORECAST_H * HOUR)
        self._trust: tuple[int, Trust] | None = None

    def close(self) -> None:
        self.forecasts.close()
        self.long_forecasts.close()

    def trust(self) -> Trust:
        definitions, known = self.pictures.definitions(), self._trust
        if known is None or known[0] != definitions.revision:
            known = self._trust = definitions.revision, Trust.of(definitions.documents)
        return known[1]

    def leader(self) -> str | None:
        with self.database.read() as connection:
            return lease.leader(self.database, connection)

    def standstill(self) -> str | None:
        """Why nothing starts, where a disk or the leader itself is the cause."""
        if self.database.is_full:
            return str(DatabaseFull())
        with self.database.read() as connection:
            return nodes.leaders_trouble(connection, self.database.now())

    def ask(self, caller: Caller, request: Request, deeds: Iterable[Deed]) -> Any:
        """Have the leader make a change, which is audited in the same commit."""
        if isinstance(request, Start | Retry | StartAdHoc) and (cause := self.standstill()):
            raise Unavailable(cause)
        if self.leader() is None:
            raise DatabaseFull if self.database.is_full else NoLeader
        letter = inbox.Letter(request, caller.name, tuple(deeds))
        timeout_s = ASK_TIMEOUT_S + _MORE_PER_DEED_S * len(letter.deeds)
        return inbox.ask(self.database, letter, timeout_s)
