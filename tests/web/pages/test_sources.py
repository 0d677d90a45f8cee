import html
import re

import pytest

from slotwise.config.keys import Key
from slotwise.web.forms.source import source_form
from tests.support.editing import ADMIN, EditorForm, add, change, editable_server, stored, submit
from tests.support.server import command_task

NEW = "/admin/sources/new"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("sources")) as server:
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.as_user("root", admin=True)


def closures(*rows):
    names = ("pattern", "when", "days", "for", "timezone")
    return {f"closed.{name}": [row[at] for row in rows] for at, name in enumerate(names)}


def test_a_source_is_made_from_a_host_and_is_edited_and_deleted(server, admin):
    typed = closures(
        ("weekly", "10pm", "sat, sun", "6h", ""), ("monthly", "1:00", "last", "1h", "UTC")
    )
    reply = submit(admin, f"{NEW}?host=oracle://ORA1:1521", {"name": "new", **typed})
    assert reply.status_code == 303, reply.text
    made = {
        "hosts": ["oracle://ora1:1521"],
        "closed": [
            {"weekly": "22:00", "days": ["sat", "sun"], "for": "6h"},
            {"monthly": "01:00", "days": ["last"], "for": "1h", "timezone": "UTC"},
        ],
    }
    assert stored(server, Key("source", "new")) == made
    assert "<b>oracle://ora1:1521</b> matches no connection" in admin.get("/sources/new").text

    submit(admin, "/admin/sources/new/edit", {"concurrent": "2"})
    assert stored(server, Key("source", "new")) == made | {"concurrent": 2}
    log = admin.get("/admin/audit").text
    assert 'href="/sources/new"' in log
    assert "Jobs at once: No limit → 2" in log and "Weekly at 22:00 on sat, sun for 6h" in log

    assert admin.post("/admin/sources/new/delete").status_code == 303
    assert admin.get("/sources/new").status_code == 404
    assert 'href="/sources/new"' not in admin.get("/admin/audit").text


def test_a_closures_other_keys_stay_with_its_row(server, admin):
    window = {"every": "1h", "between": "08:00-18:00", "for": "5m"}
    key = add(server, "source", "kept", closed=[{"daily": "01:00", "for": "1h"}, window])
    page = admin.get("/admin/sources/kept/edit").text
    assert "It keeps what is set elsewhere: between: 08:00-18:00." in page
    values = EditorForm(page).values
    without_first = {name: it[1:] for name, it in values.items() if name.startswith("closed.")}
    submit(admin, "/admin/sources/kept/edit", without_first | {"closed.for": "10m"})
    assert stored(server, key)["closed"] == [window | {"for": "10m"}]
    submit(admin, "/admin/sources/kept/edit", {"closed.pattern": "daily", "closed.when": "03:00"})
    assert stored(server, key)["closed"] == [{"daily": "03:00", "for": "10m"}]


def test_a_closure_survives_whatever_keys_it_has():
    form, closure = source_form("UTC", is_new=False), {"later": ["a", {"b": 1}], "for": "1h"}
    typed = form.show({"closed": [closure]}) | {"closed.for": ["2h"]}
    assert form.read(typed, {"closed": [closure]}) == ({"closed": [closure | {"for": "2h"}]}, [])


@pytest.mark.parametrize(
    ("typed", "control", "says"),
    [
        ({"name": "e*"}, "name", "cannot hold"),
        ({"hosts.host": "scott:tiger@ora1"}, "hosts.host", "user name or a password"),
        (closures(("daily", "22:00", "", "", "")), "closed.for", "Say how long"),
        (closures(("daily", "", "", "1h", "")), "closed.when", "Say when"),
        (closures(("weekly", "22:00", "", "1h", "")), "closed.days", "names no days"),
        (closures(("daily", "22:00", "", "2d", "")), None, "never be open"),
        ({"closed.kept": "[" * 5000}, "closed.when", "did not arrive whole"),
    ],
)
def test_an_error_is_shown_at_its_field(admin, typed, control, says):
    reply = submit(admin, NEW, {"name": "wrong", **typed})
    assert reply.status_code == 422
    assert says in html.unescape(reply.text)
    assert control in (EditorForm(reply.text).invalid or {None})


def test_only_an_admin_sets_reads_and_a_task_and_its_runs_name_their_sources(server, admin):
    add(server, "source", "<erp>")
    add(server, "source", "unrelated")
    key = add(server, "task", "fin/load", **command_task(owner="ann"))
    ann = server.as_user("ann", fin="member")
    assert '<option value="unrelated">' in admin.get("/tasks/fin/load/edit").text
    submit(admin, "/tasks/fin/load/edit", {"reads.source": ["<erp>/gl.entries"]})
    submit(ann, "/tasks/fin/load/edit", {"reads.source": ["unrelated"], "retries": "1"})
    assert (stored(server, key)["reads"], stored(server, key)["retries"]) == (
        ["<erp>/gl.entries"],
        1,
    )
    assert "unrelated" not in ann.get("/tasks/fin/load/edit").text

    [run] = server.post("/runs", names=["fin/load"])
    server.result(run)
    for path in ("/tasks/fin/load", f"/runs/{run['id']}", "/sources"):
        [link] = re.findall(r'href="(/sources/[^"]*)">&lt;erp&gt;', ann.get(path).text)
        assert "&lt;erp&gt;/gl.entries" in ann.get(link).text

    refusal = admin.post("/admin/sources/<erp>/delete")
    assert refusal.status_code == 409 and "The task fin/load, under Reads" in refusal.text


def test_the_set_up_file_page_links_to_a_source_that_was_edited(server, admin):
    server.apply("sources: {filed: {concurrent: 1}}")
    change(server, ADMIN, Key("source", "filed"), closed=[{"daily": "01:00", "for": "1h"}])
    page = admin.get("/admin/file").text
    assert 'href="/sources/filed"' in page and "Daily at 01:00 for 1h" in page
