"""A request with very many errors costs little more to refuse than one with a few."""

import re

import pytest

from slotwise.api import errors
from slotwise.config.errors import MAX_PROBLEMS
from tests.support.server import command_task

MANY = [f"n{number}" for number in range(500)]
FLOODS = ([[] for _ in MANY], {name: [] for name in MANY})


@pytest.fixture
def error_counts(monkeypatch):
    """Records how many validation errors were built for each invalid request."""
    counts, describe = [], errors._invalid_request

    def counting(error):
        counts.append(len(error.errors()))
        return describe(error)

    monkeypatch.setattr(errors, "_invalid_request", counting)
    return counts


def flooded_requests(document):
    """For each route: many unknown keys, and many faulty items in each list and mapping."""

    def resolved(schema):
        schema = schema.get("anyOf", [schema])[0]
        return document["components"]["schemas"].get(schema.get("$ref", "").split("/")[-1], schema)

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = method, re.sub("{.*?}", "1", path)
            query = [it for it in operation.get("parameters", ()) if it["in"] == "query"]
            if query:
                lists = [it["name"] for it in query if it["schema"].get("type") == "array"]
                for params in (dict.fromkeys(MANY, ""), *({name: MANY} for name in lists)):
                    yield route, {"params": params}
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                yield from ((route, {"json": flood}) for flood in FLOODS)
                for name, field in resolved(body["schema"]).get("properties", {}).items():
                    if resolved(field).get("type") in ("array", "object"):
                        yield from ((route, {"json": {name: flood}}) for flood in FLOODS)


def test_every_route_builds_few_errors_and_gives_a_short_reply(server, error_counts):
    requests, faults = list(flooded_requests(server.get("/openapi.json"))), []
    assert (("post", "/catch-up"), {"json": {"run_ids": FLOODS[0]}}) in requests
    client = server.visitor(headers={"Authorization": f"Bearer {server.folder.read('token')}"})
    for (method, path), options in requests:
        error_counts.clear()
        response = client.request(method, f"/api/v1{path}", **options)
        is_cheap = sum(error_counts) <= 2 * MAX_PROBLEMS and len(response.content) < 20_000
        if not (response.is_client_error and is_cheap):
            faults.append((method, path, response.status_code, sum(error_counts)))
    assert not faults


def test_a_body_of_very_many_lists_is_refused_before_it_is_parsed(server, error_counts):
    response = server.request("POST", "/catch-up", json={"run_ids": [[]] * 450_000})
    assert response.status_code == 422
    assert "more than 250,000 lists and objects" in response.json()["error"]["message"]
    assert not error_counts


def test_brackets_in_text_are_no_lists(server):
    task = command_task('\\"' + "[{" * 150_000)
    assert server.request("PUT", "/tasks/fin/new?dry_run=true", json=task).status_code == 200


def test_a_long_valid_list_is_taken(server):
    assert server.post("/catch-up", run_ids=list(range(20_000))) == []


@pytest.mark.parametrize("path", ["/api/v1/runs", "/runs"])
def test_a_query_of_very_many_fields_is_refused_before_it_is_parsed(server, path):
    response = server.visitor().get(path, params={"status": ["failed"] * 1001})
    assert response.status_code == 422
    assert "more than 1,000 fields" in response.text


def test_a_refused_form_is_shown_again_unless_it_has_very_many_new_rows(server):
    admin = server.as_user("root", admin=True)

    def create(rows):
        return admin.post("/chains/new", data={"site": "fin", "name": "c", "steps.task": rows})

    assert 'value="n99"' in create(MANY[:100]).text
    response = create(MANY * 3)
    assert response.status_code == 422
    assert "1 to 1,000 steps" in response.text
    assert len(response.content) < 20_000


def test_a_refusal_does_not_repeat_a_long_site_in_every_link(server):
    response = server.as_user("root", admin=True).get("/runs", params={"site": "x" * 30_000})
    assert response.status_code == 404
    assert len(response.content) < 20_000
