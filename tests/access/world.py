"""One server with a site full of secrets, and a caller of every kind to try routes as."""

import json
import re
from contextlib import contextmanager

from sqlalchemy import select

from slotwise.standin import Database, StandIn
from slotwise.store.accounts.users import User, save_user
from slotwise.store.tables import metadata
from tests.access import table
from tests.access.table import CHAIN, CLIENT, SITE, SOURCE, SPARE_TASK, TABLE, TASK, USER, WORK
from tests.support.server import Latch, command_task, csrf_of, in_process, without_once
from tests.support.tableau import environment_body
from tests.support.waiting import eventually

OWN_SITE = "elsewhere"
OWNER, OUTPUT, VARIABLE = "octavia", "salaries", "hunter2"
_HOST, _NOTE = "vault.example.com", "swordfish"
_WAITING, _RUNNING, _UNREAD = "pensions", "ledger", "offcuts"
_REFRESH, _SMELTED = "assay", "nuggets"
_ROLES = {
    "outsider": (OWN_SITE, "member"),
    "neighbour": (SITE, "member"),
    "viewer": (SITE, "viewer"),
    "owner": (SITE, "member"),
    "manager": (SITE, "manager"),
}
_FOR_ADMINS = {VARIABLE, USER, CLIENT, _HOST, _NOTE, table.SPARE_SOURCE, _UNREAD}
_OWNERS_CONTENT = {table.PROJECT, table.WORKBOOK, table.WORKBOOK_ID, table.DATASOURCE, _SMELTED}
_OWNERS_WORK = {TASK, SPARE_TASK, CHAIN, _WAITING, _RUNNING, _REFRESH}
_OF_THE_OWNER = {OWNER, OUTPUT, SOURCE, *_OWNERS_WORK, *_OWNERS_CONTENT, *_FOR_ADMINS}
_OF_THE_NEIGHBOUR = {table.NEIGHBOURS_WORKBOOK, table.NEIGHBOURS_WORKBOOK_ID}
HIDDEN_FROM = {
    "stranger": {SITE, OWN_SITE, *_OF_THE_OWNER, *_OF_THE_NEIGHBOUR},
    "outsider": {SITE, *_OF_THE_OWNER, *_OF_THE_NEIGHBOUR},
    "neighbour": {OWN_SITE, *_OF_THE_OWNER},
    "owner": {OWN_SITE, *_OF_THE_NEIGHBOUR, *_FOR_ADMINS},
    **{who: {OWN_SITE, *_FOR_ADMINS} for who in ("viewer", "manager")},
    "admin": set(),
    "caller": {
        OWN_SITE,
        OUTPUT,
        table.WORKBOOK,
        table.WORKBOOK_ID,
        *_OF_THE_NEIGHBOUR,
        *_FOR_ADMINS,
    },
}
_UNDOINGS = ("/delete", "/remove", "/revoke", "/cancel")
_WATCHED = ("audit", "users", "clients", "passes", "memberships", "definitions", "pauses", "loads")


class World:
    def __init__(self, server, tableau, folder):
        self.server, self.latch = server, Latch(folder, most_s=600)
        _publish(tableau)
        self._file = _file(environment_body(tableau, folder), self.latch)
        server.apply(self._file)
        eventually(lambda: _has_read_content(server))
        [failed] = server.post("/runs", names=[WORK])
        server.result(failed)
        # The owner's work holds the one slot, and the others' waits for it.
        server.post("/runs", names=[f"{SITE}/{_RUNNING}"])
        eventually(self.latch.starts)
        server.post("/runs", names=[f"{OWN_SITE}/mine", f"{SITE}/mine"])
        self._ids = {"run_id": failed["id"]}
        self._browsers, self._tokens = {"stranger": server.visitor()}, {}
        for who in table.ANYONE:
            site, role = _ROLES.get(who, (None, "admin"))
            self._tokens[who] = server.as_client(_name(who), role, (site,) if site else ()).token
            self._sign_in(who)
        scope = {"role": "caller", "sites": [SITE], "sources": [SOURCE]}
        self._tokens["caller"] = server.post("/clients", name=_name("caller"), **scope)["token"]
        server.post("/loads", tables=[TABLE, f"{table.SPARE_SOURCE}/{_UNREAD}"])
        self._set_out()

    def restore(self, route, who):
        """Undoes what an allowed request did."""
        if route.method == "DELETE" or route.path.endswith(_UNDOINGS):
            self.server.apply(self._file, overwrite=True)
            self._set_out()
        elif route.path.endswith("/sign-out"):
            self._sign_in(who)

    def _set_out(self):
        [live] = self.server.post("/triggers", names=[f"{SITE}/{_WAITING}"], key="live")
        self._ids["live_run_id"] = live["id"]
        self.server.as_client(CLIENT, "admin")
        with self.server.backend.database.write() as transaction:
            save_user(transaction, User(USER, grants={SITE: "member"}))

    def _sign_in(self, who):
        roles = dict([_ROLES[who]] if who in _ROLES else [])
        self._browsers[who] = self.server.as_user(_name(who), who == "admin", **roles)

    def send(self, route, who, absent=()):
        """`absent` are words to swap for others, which name nothing."""
        ids = dict.fromkeys(self._ids, 987654) if absent else self._ids
        url = (route.url or route.path).format(site=SITE, name=TASK, **ids)
        parts = json.dumps([url, route.query, route.json, route.form])
        for word in absent:
            parts = parts.replace(word, word[::-1])
        url, query, body, form = json.loads(parts)
        client, headers = self._browsers.get(who), {"If-Match": "0"}
        if url.startswith(("/api/", "/metrics")):
            client = self._browsers["stranger"]
            headers |= {"Authorization": f"Bearer {self._tokens[who]}"} if who != "stranger" else {}
        elif url.startswith("/sign-in") or who == "stranger":
            headers["X-CSRF-Token"] = csrf_of(client.get("/sign-in"))
        response = client.request(
            route.method, url, params=query, json=body, data=form, headers=headers
        )
        response.asked = parts
        return response

    def as_if_absent(self, text, absent):
        for word in absent:
            text = text.replace(word, word[::-1])
        return re.sub(r"(run[s /]+)[0-9]+", r"\1", without_once(text))

    def state(self):
        """All that a request could change. The clock alone changes none of it."""
        tables = metadata.tables
        runs = tables["runs"].c
        queries = [*(select(tables[name]) for name in _WATCHED), select(runs.id, runs.status)]
        with self.server.backend.database.read() as connection:
            return [sorted(map(repr, connection.execute(query))) for query in queries]


def _name(who):
    return OWNER if who == "owner" else f"the {who}"


def _publish(tableau):
    site = tableau.add_site(SITE)
    site.add_flow("People/Tidy")
    owner, neighbour = (tableau.add_user(_name(it), [site]).user for it in ("owner", "neighbour"))
    source = site.add_datasource([table.PROJECT, table.DATASOURCE], owner=owner)
    source.reading(Database("mint", host=_HOST).table(_SMELTED))
    for path, id, user in (
        ([table.PROJECT, table.WORKBOOK], table.WORKBOOK_ID, owner),
        ([table.NEIGHBOURS_WORKBOOK], table.NEIGHBOURS_WORKBOOK_ID, neighbour),
    ):
        book = site.content.pop(site.add_workbook(path, owner=user).id).reading(source)
        book.id, book.has_extract, site.content[id] = id, False, book
        tableau.view_catalog.add_view(book, "Overview")


def _has_read_content(server):
    """The content and the task's own lineage come by separate readings."""
    board = server.backend.snapshots.latest().board
    refresh = board.setup.tasks[f"{SITE}/{_REFRESH}"]
    return board.content_map.of_task(refresh) and board.task_state(refresh.name).lineage


@contextmanager
def world_in(folder):
    with StandIn() as tableau, in_process(folder / "home") as server:
        world = World(server, tableau, folder)
        try:
            yield world
        finally:
            world.latch.open()


def _file(tableau, latch):
    yearly = {"schedule": table.SCHEDULE}
    tasks = {
        TASK: command_task(f"echo {OUTPUT}; false", owner=OWNER, retries=0, env={"KEY": VARIABLE}),
        SPARE_TASK: command_task(owner=OWNER),
        _RUNNING: command_task(
            latch.command, owner=OWNER, ready_by="06:00", reads=[SOURCE], **yearly
        ),
        _WAITING: command_task(owner=OWNER, reads=[TABLE], **yearly),
        _REFRESH: {
            "environment": table.TABLEAU,
            "datasource": f"{table.PROJECT}/{table.DATASOURCE}",
            "owner": OWNER,
            **yearly,
        },
        "mine": command_task(owner="the neighbour", **yearly),
    }
    local = {"type": "local", "slots": 1}
    return json.dumps(
        {
            "timezone": "UTC",
            "environments": {
                table.ENVIRONMENT: local,
                table.SPARE_ENVIRONMENT: local,
                table.TABLEAU: tableau,
            },
            "sources": {
                SOURCE: {"hosts": [_HOST], "concurrent": 1, "description": _NOTE},
                table.SPARE_SOURCE: {"concurrent": 2},
            },
            "calendars": {table.SPARE_CALENDAR: {}},
            "schedules": {
                table.SCHEDULE: {"cron": "0 0 29 2 *"},
                table.SPARE_SCHEDULE: {"daily": "05:00"},
            },
            "sites": {
                SITE: {"tasks": tasks, "chains": {CHAIN: {"steps": [TASK], "owner": OWNER}}},
                OWN_SITE: {"tasks": {"mine": command_task(owner="the outsider", **yearly)}},
            },
        }
    )
