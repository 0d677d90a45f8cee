"""Whatever a page offers can be done by its reader, and what it says is true for them."""

import json
import re

import pytest

from slotwise.config.keys import Key
from slotwise.services.setup import editing, renaming
from tests.support.crawler import Crawler
from tests.support.editing import ADMIN, add, change, editable_server
from tests.support.server import Latch, command_task
from tests.support.waiting import eventually

READERS = {
    "admin": ("root", {"admin": True}),
    "manager": ("max", {"fin": "manager"}),
    "member": ("ann", {"fin": "member"}),
    "viewer": ("vic", {"fin": "viewer"}),
}


@pytest.fixture
def server(tmp_path):
    """An estate in which `server.ids` has a run of each awkward case, most of them ann's."""
    latch = Latch(tmp_path, most_s=600)
    with editable_server(tmp_path) as server:
        try:
            server.ids = make_history(server, latch)
            yield server
        finally:
            latch.open()


def make_history(server, latch):
    anns = command_task("false", owner="ann")
    tasks = {
        **dict.fromkeys(("own", "deleted", "replaced", "given-away", "step"), anns),
        **dict.fromkeys(("taken-over", "bobs"), anns | {"owner": "bob"}),
        "ownerless": command_task("false"),
        "retrying": anns | {"retries": 1, "retry_delay": "1h"},
        "disabled": anns | {"environment": "spare"},
        "live": command_task(latch.command, owner="ann", schedule="night", ready_by="07:00"),
    }
    chains = {
        "anns-chain": {"steps": [{"tasks": ["bobs", "ownerless"]}], "owner": "ann"},
        "bobs-chain": {"steps": ["step"], "owner": "bob"},
        "reordered": {"steps": ["quick", "step"], "owner": "ann"},
    }
    sites = {"fin": {"tasks": tasks | {"quick": command_task(owner="ann")}, "chains": chains}}
    server.apply(
        json.dumps({"environments": {"spare": {"type": "local", "slots": 1}}, "sites": sites})
    )
    ids = {}

    def start(*names):
        for name, run in zip(
            names, server.post("/runs", names=[f"fin/{it}" for it in names]), strict=True
        ):
            ids[name] = run["id"]

    start("own", "deleted", "replaced", "given-away", "taken-over", "disabled", *chains)
    for run_id in ids.values():
        server.result({"id": run_id})
    ids["retry"] = server.result(server.post(f"/runs/{ids['given-away']}/retry"))["run_id"]
    start("live", "retrying")
    eventually(lambda: server.get(f"/runs/{ids['retrying']}")["reason"] == "retry_wait")
    server.tableau.add_site("lab").add_datasource("Trials")
    ids["no site"] = server.post("/content-runs", site="lab", datasource="Trials")["id"]

    for name in ("deleted", "replaced"):
        editing.delete_document(server.backend, ADMIN, Key("task", f"fin/{name}"))
    add(server, "task", "fin/replaced", **anns)
    for name, owner in (("given-away", "bob"), ("retrying", "bob"), ("taken-over", "ann")):
        change(server, ADMIN, Key("task", f"fin/{name}"), owner=owner)
    change(server, ADMIN, Key("chain", "fin/reordered"), steps=["step", "quick"])
    change(server, ADMIN, Key("environment", "spare"), enabled=False)
    ids["new owner's retry"] = server.post(f"/runs/{ids['retry']}/retry")["id"]
    return ids


def sign_in(server, role):
    name, roles = READERS[role]
    return server.as_user(name, **roles)


def words(page):
    return " ".join(re.sub("<[^>]*>", " ", page.text.partition("<main")[2]).split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("role", "is_off"), [*((role, False) for role in READERS), ("member", True)]
)
def test_no_link_or_button_leads_to_a_refusal(server, role, is_off):
    server.request("PUT", "/switch", json={"off": is_off})
    crawler = Crawler(sign_in(server, role))
    crawler.follow_links()
    crawler.follow_links("/forecast")
    crawler.press_buttons()

    def is_refused(offer, status):
        acts_on_runs = getattr(offer, "action", "").endswith(("/run", "/retry"))
        return status in (403, 404, 500) or (acts_on_runs and status != 200)

    assert [it for it in crawler.answers if is_refused(*it[1:])] == []
    assert {f"/runs/{server.ids[case]}" for case in ("given-away", "retrying")} <= {
        address.partition("?")[0] for address in crawler.pages
    }
    pressed = {getattr(offer, "label", "") for _, offer, _ in crawler.answers}
    expected = {"Cancel", "Pause", "Delete"} | (set() if is_off else {"Run now", "Retry"})
    assert pressed & expected == (set() if role == "viewer" else expected)


def test_a_members_pages_are_true_of_work_that_changed_hands_or_went(server):
    ann, ids = sign_in(server, "member"), server.ids
    taken_over = words(ann.get("/tasks/fin/taken-over"))
    assert "It has run, but not as yours" in taken_over and "Another owner’s run" in taken_over
    assert "It has not run yet" in words(ann.get("/tasks/fin/replaced"))
    assert "Another owner’s run" in words(ann.get("/tasks?search=taken"))
    assert "No run of yours in fin matches" in words(ann.get("/runs?task=fin/taken-over"))
    assert "You have no runs here" in words(server.as_user("cy", fin="member").get("/runs"))
    server.result(server.post("/runs", names=["fin/taken-over"])[0])
    assert "It has other runs" in words(ann.get("/tasks/fin/taken-over"))
    assert "another owner" not in words(sign_in(server, "viewer").get("/tasks/fin/taken-over"))

    assert "only the steps that run your own" in words(ann.get(f"/runs/{ids['anns-chain']}"))
    for case in ("deleted", "replaced"):
        page = ann.get(f"/runs/{ids[case]}")
        assert "Its task has been deleted" in page.text and f"/tasks/fin/{case}" not in page.text
    for path in ("/tasks/fin/disabled", f"/runs/{ids['disabled']}"):
        assert re.search(
            r"It cannot be run (again )?now\. [^`]*spare is disabled", words(ann.get(path))
        )

    live = words(ann.get("/tasks/fin/live"))
    assert re.search(r"Schedule night: daily at 02:00\W+Europe/Berlin", live)
    assert "Ready by 07:00 (Europe/Berlin)" in live


def test_a_tasks_old_address_leads_to_its_new_name(server):
    ann = sign_in(server, "member")
    assert 'href="/tasks/fin/own/rename"' in ann.get("/tasks/fin/own").text
    renaming.rename(server.backend, ADMIN, Key("task", "fin/own"), "mine")
    assert ann.get("/tasks/fin/own").headers["location"] == "/tasks/fin/mine"
    assert "fin/own was renamed to fin/mine" in ann.post("/tasks/fin/own/delete").text
    assert f'id="run-{server.ids["own"]}"' in ann.get("/runs?name=mine").text


def test_a_run_and_its_retry_name_each_other_and_link_where_the_reader_may_follow(server):
    first, retry, bobs = (server.ids[it] for it in ("given-away", "retry", "new owner's retry"))
    assert server.get(f"/runs/{first}")["retried_by"] == [retry]
    ann = sign_in(server, "member")
    assert f'href="/runs/{retry}"' in ann.get(f"/runs/{first}").text
    page = ann.get(f"/runs/{retry}")
    assert f'href="/runs/{first}"' in page.text and f'href="/runs/{bobs}"' not in page.text
    assert f"Retried by run {bobs} " in words(page)
