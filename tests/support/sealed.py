"""A real server that can be sent anything, since no request can make it reach outside the test.

Its one environment is a stand-in Tableau, and it has no mail server and no channel. Edits of
environments and settings, which name hosts, files and folders, are validated but never saved. So
no command or Spark job can be saved either, since it would have no environment to run in.
"""

import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from slotwise.core.model.refusals import Conflict
from slotwise.services.runs import history
from slotwise.standin import StandIn
from slotwise.standin.timetable import Schedule
from slotwise.store.cluster.requests import Edit, SetSwitch
from tests.support.server import in_process
from tests.support.tableau import environment_body

SITE, TASK, CHAIN, ENVIRONMENT, SCHEDULE, USER = "fin", "orders", "morning", "prod", "night", "ann"


@contextmanager
def sealed_server(folder, database_url=None):
    with (
        pytest.MonkeyPatch.context() as patch,
        StandIn() as tableau,
        in_process(folder / "home", database_url) as server,
    ):
        _populate(server, tableau, folder)
        _refuse_unsafe_edits(patch, server.backend)
        _skip_waits(patch)
        refused = _connect_only_to(patch, tableau.url, server.folder.read("url"))
        yield server
    assert not refused


def _populate(server, tableau, folder):
    site = tableau.add_site(SITE)
    site.add_flow("Sales/Clean")
    server.tableau_schedule = tableau.timetable.add(Schedule("Nightly"))
    tableau.timetable.refresh(server.tableau_schedule, site.add_datasource("Sales/Orders"))
    task = {"environment": ENVIRONMENT, "datasource": "Sales/Orders", "schedule": SCHEDULE}
    setup = {
        "timezone": "UTC",
        "environments": {ENVIRONMENT: environment_body(tableau, folder)},
        "schedules": {SCHEDULE: {"daily": "02:00"}},
        "sites": {SITE: {"tasks": {TASK: task}, "chains": {CHAIN: {"steps": [TASK]}}}},
    }
    server.apply(json.dumps(setup))
    server.post("/users", name=USER, roles={SITE: "member"})
    server.post("/runs", names=[f"{SITE}/{TASK}"])


def _refuse_unsafe_edits(patch, backend):
    ask = backend.ask

    def guarded(caller, request, audit_events):
        edited = {each[0] for each in request.documents} if isinstance(request, Edit) else set()
        if edited & {"environment", "settings"}:
            raise Conflict("This server keeps its environments and settings.")
        if isinstance(request, SetSwitch):  # switched off, it would refuse most later requests
            raise Conflict("This server stays switched on.")
        return ask(caller, request, audit_events)

    patch.setattr(backend, "ask", guarded)


def _skip_waits(patch):
    """Answer at once when asked to wait for a run. A paused one could take five minutes."""
    has_ended = history.has_ended
    patch.setattr(history, "has_ended", lambda *run: has_ended(*run) or True)


def _connect_only_to(patch, *urls):
    """Refuse connections to any other address, and return the list in which they are recorded.

    This does not affect PostgreSQL, which is reached through libpq.
    """
    allowed, refused = {(it.hostname, it.port) for it in map(urlsplit, urls)}, []
    connect = socket.create_connection

    def guarded(address, *arguments, **options):
        if tuple(address) not in allowed:
            refused.append(address)
            raise ConnectionRefusedError
        return connect(address, *arguments, **options)

    patch.setattr(socket, "create_connection", guarded)
    return refused
