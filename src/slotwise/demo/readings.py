"""Reads the stand-in for the demo's history, with the calls and the rounds of the engine."""

from functools import cache
from typing import Any

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.board import Board
from slotwise.core.lifecycle import lineage
from slotwise.core.model.lineage import Reading
from slotwise.engine.calls import Call, Verb, make_call
from slotwise.engine.site_round import SiteRound
from slotwise.replay.estate import ENVIRONMENT
from slotwise.server.wiring import make_tableau_executor
from slotwise.store.db.database import Database


class Readings:
    """Only the counts change from day to day, so all else is asked for once."""

    def __init__(self, board: Board, database: Database, spec: TableauEnvironment) -> None:
        self._board = board
        self._sites = sorted(site for _, site in board.setup.tableau_sites())
        self._executor = make_tableau_executor(database, spec, lambda: self._sites)
        self._ask_once = cache(self._ask)
        self._inputs: dict[str, Reading] = {}

    def learn_inputs(self) -> None:
        if not self._inputs:
            for site in self._sites:
                tasks = tuple(it for it in self._board.setup.tasks.values() if it.site == site)
                answer = self._ask(Verb.READ_LINEAGE, site, tasks=tasks)
                self._inputs |= zip((it.name for it in tasks), answer.readings, strict=True)
        lineage.learn(self._board, self._inputs)

    def learn_sites(self) -> None:
        for site in self._sites:
            call = Call(Verb.LIST_CONTENT, ENVIRONMENT, self._board.now, site)
            reading = SiteRound(self._board, call, self._ask_once(call.verb, site), set())
            while batch := reading.next_batch():
                reading.described(self._ask_once(Verb.DESCRIBE_CONTENT, site, content=batch))
            reading.store(self._ask(Verb.COUNT_USES, site, content=reading.to_count))

    def close(self) -> None:
        self._executor.close()

    def _ask(self, verb: Verb, site: str, **about: Any) -> Any:
        call = Call(verb, ENVIRONMENT, self._board.now, site, **about)
        result = make_call(call, self._executor, lambda: True)
        if result.error:
            raise result.error
        return result.answer
