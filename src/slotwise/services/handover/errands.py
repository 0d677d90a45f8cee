"""Errands: long reads of Tableau, which one request starts and later requests poll."""

import contextlib
import logging
import threading
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from slotwise.config.errors import ConfigError
from slotwise.core.model.clock import MINUTE
from slotwise.core.model.refusals import Conflict, NotFound, Refusal
from slotwise.handover.survey import Progress
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import Time, View
from slotwise.store import errands
from slotwise.store.cluster import nodes
from slotwise.store.db.database import DatabaseDown
from slotwise.store.errands import Errand
from slotwise.tableau.errors import TableauError

ADMIN_ACTION = "take work over from Tableau"
_MAX_AT_ONCE = 4
_KEPT = 8  # of each kind
_LOST_AFTER_S = 15 * MINUTE  # with no progress for this long, its thread is taken to have stopped
_REPORT_EVERY_S = 1.0
_NODE_STOPPED = "The node that worked on it has stopped. Start it again."

log = logging.getLogger(__name__)


class ErrandView(View):
    id: str
    kind: str
    environment: str
    actor: str
    started_at: Time
    ended: bool
    progress: str
    error: str | None


def start(
    backend: Backend,
    caller: Caller,
    kind: str,
    environment: str,
    work: Callable[[Progress], BaseModel],
) -> ErrandView:
    if sum(not each.ended for each in list_errands(backend, caller)) >= _MAX_AT_ONCE:
        raise Conflict(f"{_MAX_AT_ONCE} readings of Tableau are under way. Wait for one to end.")
    now = backend.database.now()
    with backend.database.write() as transaction:
        own = (
            it
            for it in nodes.members(transaction.connection)
            if it.identity.keeper == backend.keeper
        )
        holder = next((it.condition.holder for it in own), None)
        errand = Errand(uuid.uuid4().hex, kind, environment, caller.name, now, now, holder)
        errands.add(transaction, errand, _KEPT)
    threading.Thread(target=_run, args=(backend, errand, work), name=kind, daemon=True).start()
    return ErrandView.model_validate(errand)


def list_errands(backend: Backend, caller: Caller) -> list[ErrandView]:
    access.require_admin(caller, ADMIN_ACTION)
    with backend.database.read() as connection:
        found, members = errands.latest(connection), nodes.members(connection)
    now = backend.database.now()
    live = {None, *(it.condition.holder for it in members if it.is_live(now))}

    def is_lost(it: Errand) -> bool:
        return not it.ended and (it.holder not in live or now - it.heard_at >= _LOST_AFTER_S)

    lost = partial(replace, ended=True, error=_NODE_STOPPED)
    return [ErrandView.model_validate(lost(it) if is_lost(it) else it) for it in found]


def get_errand(backend: Backend, caller: Caller, id: str) -> ErrandView:
    for errand in list_errands(backend, caller):
        if errand.id == id:
            return errand
    raise NotFound(f"There is no such reading of Tableau. Only the last {_KEPT} are kept.")


def result_of(backend: Backend, caller: Caller, kind: str, id: str) -> Any:
    errand = get_errand(backend, caller, id)
    if errand.kind != kind:
        raise NotFound(f"That reading of Tableau is no {kind}.")
    if errand.error or not errand.ended:
        raise Conflict(errand.error or "Tableau is still being read.")
    with backend.database.read() as connection:
        return errands.result(connection, id)


def _run(backend: Backend, errand: Errand, work: Callable[[Progress], BaseModel]) -> None:
    database, reported_at = backend.database, errand.started_at

    def change(**values: object) -> None:
        with database.write() as transaction:
            errands.change(transaction, errand.id, heard_at=database.now(), **values)

    def progress(text: str) -> None:
        nonlocal reported_at
        if database.now() - reported_at >= _REPORT_EVERY_S:
            reported_at = database.now()
            change(progress=text)

    outcome: dict[str, object]
    try:
        outcome = {"result": work(progress).model_dump(mode="json")}
    except (Refusal, TableauError, ConfigError, DatabaseDown) as error:
        outcome = {"error": str(error)}
    except Exception:
        log.exception("The %s of %s failed", errand.kind, errand.environment)
        outcome = {"error": "Slotwise met a fault of its own. The server's log has more."}
    with contextlib.suppress(DatabaseDown):  # it then counts as lost after a while
        change(ended=True, progress="Ended", **outcome)
