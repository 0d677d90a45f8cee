"""OpenLineage's own client, and plain requests, against a real server."""

import gzip
import json
import os
import tracemalloc
import uuid
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from starlette.exceptions import HTTPException

from slotwise.asgi.zipped import unzip
from slotwise.services.loads import limits
from slotwise.store.cluster import inbox
from tests.support.server import Api, in_process
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

TIME = "2020-01-02T03:04:05+00:00"
DW, ERP, LAKE = "postgres://dw.example.com:5432", "oracle://erp.example.com:1521", "s3://lake"
SOURCES = {"dw": {"hosts": "dw.example.com"}, "erp": {"hosts": ERP}, "lake": {"hosts": LAKE}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("home")) as server:
        server.apply(json.dumps({"sources": SOURCES}))
        yield server


def new_client(server, name=None, sources=("dw", "lake")):
    name = name or uuid.uuid4().hex
    made = server.post("/clients", name=name, role="caller", sources=sources)
    client = Api(server.folder.path, made["token"])
    client.name = name
    return client


@pytest.fixture
def client(server):
    return new_client(server)


def event(kind, *outputs, run=None, **more):
    return {
        "eventTime": TIME,
        "eventType": kind,
        "run": {"runId": run or str(uuid.uuid4())},
        "job": {"namespace": "etl", "name": "nightly"},
        "outputs": [{"namespace": namespace, "name": name} for namespace, name in outputs],
        **more,
    }


def wait_for_the_leader(server):
    def is_inbox_empty():
        with server.backend.database.read() as connection:
            return not inbox.peek(connection).letters

    eventually(is_inbox_empty)


def loads(server, client):
    wait_for_the_leader(server)
    own = (it for it in server.get("/loads", limit=1000) if it["actor"] == client.name)
    return [f"{it['source']}/{it['table']} {it['outcome']}" for it in own][::-1]


def skipped(server, client):
    wait_for_the_leader(server)
    own = (it for it in server.get("/skipped-outputs") if it["client"] == client.name)
    return sorted((it["namespace"], it["reason"], it["count"], it["example"]) for it in own)


@contextmanager
def real_client(server, token, **variables):
    from openlineage.client import OpenLineageClient

    variables |= {"OPENLINEAGE_URL": server.folder.read("url"), "OPENLINEAGE_API_KEY": token}
    with patch.dict(os.environ, variables, clear=True):  # the client adds variables of its own
        real = OpenLineageClient()
        yield real
        real.close()


@pytest.mark.parametrize("is_zipped", [False, True])
def test_the_real_client_reports_with_repeats_and_out_of_order(server, client, is_zipped):
    from openlineage.client import event_v2 as ol
    from openlineage.client.facet_v2 import symlinks_dataset

    job, first, second = ol.Job("etl", "nightly"), str(uuid.uuid4()), str(uuid.uuid4())
    link = symlinks_dataset.Identifier(DW, "prod.ext.clicks", "TABLE")
    facets = {"symlinks": symlinks_dataset.SymlinksDatasetFacet([link])}
    orders = ol.OutputDataset(DW, "prod.orders")
    clicks = ol.OutputDataset(LAKE, "/clicks", facets=facets)
    zipped = {
        "OPENLINEAGE__TRANSPORT__TYPE": "http",
        "OPENLINEAGE__TRANSPORT__URL": server.folder.read("url"),
        "OPENLINEAGE__TRANSPORT__AUTH": json.dumps({"type": "api_key", "apiKey": client.token}),
        "OPENLINEAGE__TRANSPORT__COMPRESSION": "gzip",
    }
    with real_client(server, client.token, **zipped if is_zipped else {}) as real:
        assert bool(real.transport.compression) == is_zipped
        for kind, run, outputs in [
            ("START", first, [orders]),
            ("COMPLETE", first, []),
            ("COMPLETE", first, [orders]),
            ("COMPLETE", second, []),
            ("START", second, [clicks]),
            ("START", second, [clicks]),
        ]:
            state = ol.RunState(kind)
            real.emit(
                ol.RunEvent(
                    eventTime=TIME, eventType=state, run=ol.Run(run), job=job, outputs=outputs
                )
            )
        real.emit(ol.JobEvent(eventTime=TIME, job=job, outputs=[orders]))
        real.emit(ol.DatasetEvent(eventTime=TIME, dataset=ol.StaticDataset(DW, "prod.orders")))
    assert loads(server, client) == [
        "dw/prod.orders under_way",
        "dw/prod.orders loaded",
        "lake/clicks loaded",
        "dw/prod.ext.clicks loaded",
    ]
    latest = server.get("/loads", limit=1)[0]
    assert (latest["way"], latest["loaded_at"][:19]) == ("openlineage", TIME[:19])


def test_a_batch_may_hold_unknown_fields_words_and_facets(server, client):
    odd = event("PAUSED", (DW, "a"), run="r", future=[1], job={"facets": {"jobType": [7]}})
    odd["outputs"][0]["facets"] = {"symlinks": {"identifiers": [None, {"name": 3}]}}
    untyped = {key: it for key, it in event("", (DW, "b"), run="r").items() if key != "eventType"}
    end = event("COMPLETE", run="R", eventTime="0001-01-01T00:00:00+14:00") | {"outputs": None}
    assert client.request("POST", "/lineage/batch", json=[odd, untyped, end]).status_code == 200
    assert loads(server, client) == ["dw/a loaded", "dw/b loaded"]


def test_a_stream_is_known_by_its_facet(server, client):
    job = {"facets": {"jobType": {"processingType": "STREAMING"}}}
    for kind in ("START", "RUNNING"):
        client.post("/lineage", **event(kind, (DW, "ticks"), run="r", job=job))
    assert loads(server, client) == ["dw/ticks loaded"]


def test_odd_names_are_listed_and_lose_no_other_load(server, client):
    bad = ["", " ", "x" * 5000, "a\0b", "\ud800", "a." * 50 + "b", "a\nb"]
    good = ["year=2027/part 1.snappy.parquet", "/"]
    body = json.dumps(event("COMPLETE", *((LAKE, it) for it in good + bad)))
    headers = {"Authorization": f"Bearer {client.token}", "Content-Type": "application/json"}
    assert client.request("POST", "/lineage", headers, content=body).status_code == 200
    assert loads(server, client) == [f"lake/{it} loaded" for it in good]
    assert skipped(server, client) == [(LAKE, "bad_name", len(bad), "a\\nb")]


def test_a_namespace_is_listed_until_a_source_names_it(server):
    glue = "arn:aws:glue:eu-west-1:123"
    for table in ("a", "b"):
        server.post("/lineage", **event("COMPLETE", (glue, f"table/sales/{table}")))
    server.name = "command line"
    [(listed, *rest)] = skipped(server, server)
    assert rest == ["no_source", 2, "sales.b"]
    assert listed in server.as_user("ada", admin=True).get("/sources").text
    server.apply(json.dumps({"sources": {"glue": {"hosts": [listed, "unused"]}}}))
    assert skipped(server, server) == []
    unmatched = server.get("/source-state", name="glue")["unmatched_hosts"]
    assert [it["host"] for it in unmatched] == ["unused"]
    server.post("/lineage", **event("COMPLETE", (glue, "table/sales/c")))
    assert loads(server, server) == ["glue/sales.c loaded"]


def test_a_source_of_another_is_skipped_like_none_and_listed_until_it_is_granted(server, client):
    reply = client.post("/lineage", **event("COMPLETE", (ERP, "pay"), ("file", "x"), (DW, "own")))
    assert [it["cause"] for it in reply["skipped"]] == ["None of your sources names it"] * 2
    assert loads(server, client) == ["dw/own loaded"]
    assert skipped(server, client) == [
        ("file", "no_source", 1, "x"),
        (ERP, "not_allowed", 1, "pay"),
    ]
    assert server.request("DELETE", f"/clients/{client.name}").is_success
    new_client(server, client.name, ["erp"]).post("/lineage", **event("COMPLETE", (ERP, "pay")))
    assert skipped(server, client) == [("file", "no_source", 1, "x")]


def test_a_table_for_which_there_is_no_room_is_listed(server, client, monkeypatch):
    client.post("/lineage", **event("COMPLETE", (DW, "old")))
    wait_for_the_leader(server)
    monkeypatch.setattr(limits, "MAX_TABLES", 1)
    client.post("/lineage", **event("COMPLETE", (DW, "new")))
    client.post("/lineage", **event("COMPLETE", (DW, "new"), (DW, "old")))
    assert loads(server, client) == ["dw/old loaded"] * 2
    assert skipped(server, client) == [(DW, "no_room", 2, "new")]


GOOD = event("COMPLETE", (DW, "lost"))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({}, "1.eventTime: Field required"),
        (GOOD | {"eventTime": "soon"}, "1.eventTime"),
        (GOOD | {"run": {}}, "1.run.runId: Field required"),
        (GOOD | {"run": {"runId": "x" * 201}}, "at most 200 characters"),
        (GOOD | {"run": None}, "a COMPLETE event needs `run`"),
        (GOOD | {"job": None}, "needs `job`"),
        (GOOD | {"outputs": [{"name": "a"}]}, "1.outputs.0.namespace: Field required"),
        (event("START", *[(DW, "a")] * 10_000), "more than 10,000 outputs"),
    ],
    ids=range(8),
)
def test_a_malformed_batch_is_refused_whole(server, client, second, cause):
    response = client.request("POST", "/lineage/batch", json=[GOOD, second])
    assert response.status_code == 422
    assert cause in response.json()["error"]["message"]
    assert loads(server, client) == []


def test_a_batch_of_too_many_events_is_refused(client):
    response = client.request("POST", "/lineage/batch", json=[GOOD] * 1001)
    assert (response.status_code, "at most 1000 items" in response.text) == (422, True)


def test_gzip_that_is_broken_or_holds_too_much_is_refused(server, client):
    headers = {
        "Authorization": f"Bearer {client.token}",
        "Content-Type": "application/json",
        "Content-Encoding": "gzip",
    }
    whole = gzip.compress(json.dumps(GOOD).encode())
    for body, status, cause in [
        (b"{}", 422, "cannot be unzipped"),
        (whole[:-4], 422, "cut short"),
        (whole + whole, 422, "more after its end"),
        (gzip.compress(b"[]," * 250_001, 1), 422, "250,000 lists"),
        (gzip.compress(bytes(limits.MAX_REPORT_BYTES + 1), 1), 413, "Unzipped"),
    ]:
        response = client.request("POST", "/lineage", headers, content=body)
        assert (response.status_code, cause in response.text) == (status, True)
    assert loads(server, client) == []


def test_unzipping_stops_at_the_limit():
    body = gzip.compress(bytes(2**24), 1)
    tracemalloc.start()
    try:
        with pytest.raises(HTTPException):
            unzip(body, 2**20)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
