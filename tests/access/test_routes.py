"""Tries every route of the real application with every role, against the tables in `routes/`."""

import importlib
import pkgutil
import threading
from collections import Counter

import pytest
from starlette.routing import Mount

from slotwise.server.application import create_app
from tests.access import routes
from tests.access.table import (
    ANYONE,
    CALLER,
    DATASOURCE,
    EVERYONE,
    PROJECT,
    SITE,
    VIEWER,
    WORKBOOK,
    WORKBOOK_ID,
    Route,
)
from tests.access.world import HIDDEN_FROM, world_in

pytestmark = pytest.mark.slow

ROUTES = [
    route
    for module in pkgutil.iter_modules(routes.__path__)
    for route in importlib.import_module(f"{routes.__name__}.{module.name}").ROUTES
]
READS = [route for route in ROUTES if route.method in ("GET", "HEAD")]
WRITES = [route for route in ROUTES if route not in READS]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with world_in(tmp_path_factory.mktemp("world")) as world:
        yield world


def declared(routes, prefix=""):
    for route in routes:
        if isinstance(route, Mount) and route.routes:
            yield from declared(route.routes, prefix + route.path)
        elif included := getattr(route, "original_router", None):
            yield from declared(included.routes, prefix + route.include_context.prefix)
        else:
            yield from (f"{it} {prefix}{route.path}" for it in getattr(route, "methods", ["GET"]))


def leaked(response, who):
    """Return the hidden words in a response, apart from those that the request itself contained."""
    text = f"{response.text} {response.headers}".lower()
    return {word for word in HIDDEN_FROM[who] if word in text and word not in response.asked}


def test_every_route_has_one_row_in_the_tables(world):
    app = create_app(world.server.backend, lambda: None, threading.Event())
    real = set(declared(app.routes))
    unknown = sorted(real - {it.declared for it in ROUTES if not it.case})
    assert not unknown, f"Say in tests/access/routes/ who may use: {', '.join(unknown)}"
    assert not {it.declared for it in ROUTES} - real, "These rows have no route."
    assert not [row for row, n in Counter(map(str, ROUTES)).items() if n > 1], "These are doubled."


def routes_for(who):
    """A caller has only a token, which opens no page."""
    return [it for it in ROUTES if who not in CALLER or it.path.startswith(("/api/", "/metrics"))]


@pytest.mark.parametrize("who", EVERYONE[:-1] + CALLER)
def test_whoever_is_not_allowed_is_refused_and_learns_and_changes_nothing(world, who):
    before, failures = world.state(), []
    for route in (route for route in routes_for(who) if who not in route.allowed):
        response = world.send(route, who)
        if who != "stranger":
            is_refused = response.status_code in {403, 404} - {route.status}
        elif route.path.startswith(("/api/", "/metrics")):
            is_refused = response.status_code == 401
        else:
            is_refused = response.headers.get("location", "").startswith("/sign-in")
        if not is_refused or leaked(response, who):
            failures.append((str(route), response.status_code, leaked(response, who)))
    assert not failures, str(failures)
    assert world.state() == before


@pytest.mark.parametrize("who", ["outsider", "neighbour", *CALLER])
def test_what_is_hidden_is_refused_exactly_like_what_does_not_exist(world, who):
    hidden, failures = HIDDEN_FROM[who], []
    for route in (route for route in routes_for(who) if who not in route.allowed):
        real, absent = world.send(route, who), world.send(route, who, hidden)
        texts = {world.as_if_absent(it.text, hidden) for it in (real, absent)}
        if real.status_code != absent.status_code or len(texts) > 1:
            failures.append((str(route), real.status_code, absent.status_code))
    assert not failures, str(failures)


@pytest.mark.parametrize("who", EVERYONE + CALLER)
def test_whoever_is_allowed_to_read_sees_only_their_part(world, who):
    before, failures = world.state(), []
    for route in (route for route in READS if who in route.allowed):
        response = world.send(route, who)
        if response.status_code != (route.status or 200) or leaked(response, who):
            failures.append((str(route), response.status_code, leaked(response, who)))
    assert not failures, str(failures)
    assert world.state() == before


@pytest.mark.parametrize("who", VIEWER)
def test_the_content_that_is_hidden_from_others_is_shown_to_those_who_may_see_it(world, who):
    """Otherwise the checks for its names would pass with no content at all."""
    for path in ("/freshness", "/api/v1/freshness"):
        text = world.send(Route("GET", path, ANYONE), who).text
        assert all(it in text for it in (PROJECT, WORKBOOK, WORKBOOK_ID, DATASOURCE)), path


def test_asking_a_list_for_another_site_shows_nothing_of_it(world):
    for route in (route for route in READS if route.allowed == ANYONE):
        asking = Route("GET", route.path, ANYONE, route.url, {**route.query, "site": SITE})
        assert not leaked(world.send(asking, "outsider"), "outsider"), str(route)


def test_every_form_needs_its_anti_forgery_token(world):
    admin, before = world.server.as_user("wary", admin=True), world.state()
    del admin.headers["X-CSRF-Token"]
    for route in (route for route in WRITES if not route.path.startswith("/api/")):
        assert admin.request(route.method, route.url or route.path).status_code == 403, str(route)
    assert world.state() == before


def test_the_lowest_allowed_role_can_make_each_change(tmp_path):
    """This shows that the refusals above come from the role, and not from a malformed request."""
    failures = []
    with world_in(tmp_path) as world:
        for route in WRITES:
            who = route.allowed[0]
            response = world.send(route, who)
            is_done = response.status_code in ((route.status,) if route.status else (200, 303))
            is_sent_away = "/sign-in" in response.headers.get("location", "")
            if (
                not is_done
                or (is_sent_away and "sign-out" not in route.path)
                or leaked(response, who)
            ):
                failures.append((str(route), response.status_code, leaked(response, who)))
            world.restore(route, who)
    assert not failures, str(failures)
