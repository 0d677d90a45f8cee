"""The keys that make work run on loads: what they may name, and how they are kept."""

import json

import jsonschema
import pytest
import yaml

from slotwise.config.errors import ConfigError
from slotwise.config.file.export import export
from slotwise.config.file.json_schema import json_schema
from slotwise.config.file.reader import read_files
from slotwise.config.file.source import NamedFile
from slotwise.config.file.split import split
from slotwise.config.inputs import idle_keys
from slotwise.config.keys import Key
from slotwise.config.planning import plan_edit
from slotwise.config.resolve import resolve
from slotwise.core.model.setup import When
from tests.config.files import applied, refused
from tests.config.merging.stored import Stored, task

SHARED = {
    "timezone": "UTC",
    "environments": {
        "etl": {"type": "local", "slots": 1},
        "prod": {
            "type": "tableau",
            "url": "https://tableau.example.com",
            "token": {"name": "slotwise", "secret_env": "TOKEN"},
            "slots": 1,
        },
    },
    "sources": {"warehouse": {}},
    "calendars": {"office": {}},
    "schedules": {"nightly": {"daily": "05:00"}},
}
PAY = Key("task", "hr/pay")


def command(**keys):
    return {"environment": "etl", "command": "true", **keys}


def refresh(**keys):
    return {"environment": "prod", "datasource": "Finance/Orders", **keys}


def text(hr=None, site=None, **work):
    """A file in which `fin` has this work, and `hr` the task `pay` if that is given."""
    chains = {name: body for name, body in work.items() if "steps" in body}
    tasks = {name: body for name, body in work.items() if name not in chains}
    sites = {"fin": {"tasks": tasks, "chains": chains, **(site or {})}}
    return json.dumps(SHARED | {"sites": sites | ({"hr": {"tasks": {"pay": hr}}} if hr else {})})


EVERY_KEY = text(
    hr=command(after=["fin/morning", "fin/build"], when="any_loaded"),
    site={"when": "all_loaded"},
    build=command(writes={"dbt": "target", "source": "warehouse"}),
    peek=command(watches="warehouse/gl.entries", writes=["warehouse/peeks"]),
    orders=refresh(reads=["warehouse"], after="build", ready_by="07:00", calendar="office"),
    morning={
        "steps": ["orders"],
        "reads": ["warehouse/gl.entries"],
        "when": "any_loaded",
        "settle": "0s",
        "at_most_every": "1h",
        "max_age": "2d",
    },
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (command(writes=["warehose/a"]), 'writes: unknown source "warehose". Did you mean "wareh'),
        (command(writes={"dbt": "t", "source": "dw"}), 'writes.source: unknown source "dw"'),
        (command(watches="dw/a"), 'watches: unknown source "dw"'),
        (command(watches="warehouse"), 'watches: "warehouse" names no table'),
        (refresh(watches="warehouse/a"), "watches: this key does not go with `datasource`"),
        (refresh(writes={"dbt": "t", "source": "warehouse"}), "writes: only a command leaves"),
        ({"steps": ["build"], "reads": ["dw/a"]}, 'reads: unknown source "dw"'),
        ({"steps": ["build"], "reads": ["warehouse"]}, "a chain itself uses no source"),
        (command(after="biuld"), 'after: unknown task or chain "biuld". Did you mean "build"?'),
        (command(after="hr/paay"), 'Did you mean "hr/pay"?'),
        (command(after="pay"), "Name work of another site as site/name."),
        (command(after="it"), "after: a task cannot run after itself"),
        ({"steps": ["build"], "after": "fin/it"}, "after: a chain cannot run after itself"),
        (command(when="any_laoded"), 'Did you mean "any_loaded"?'),
        (command(ready_by="07:00", calendar="ofice"), 'Did you mean "office"?'),
        (command(calendar="office"), "calendar: a calendar here only gives the days of a deadline"),
        (command(ready_by="07:00", calendar="office", schedule="nightly"), "Give the schedule"),
    ],
)
def test_a_key_that_cannot_work_is_refused_with_its_cause(body, expected):
    assert expected in refused(text(hr=command(), build=command(), it=body))


@pytest.mark.parametrize(
    ("key", "places"),
    [
        (Key("chain", "fin/morning"), ["pay.after"]),
        (task("build"), ["orders.after", "pay.after"]),
        (Key("calendar", "office"), ["orders.calendar"]),
        (
            Key("source", "warehouse"),
            ["build.writes.source", "morning.reads", "orders.reads", "peek.watches", "peek.writes"],
        ),
    ],
)
def test_nothing_is_deleted_while_it_is_named(key, places):
    with pytest.raises(ConfigError, match="would be deleted") as caught:
        plan_edit(applied(EVERY_KEY), {key: None})
    assert sorted(".".join(it.path[3:]) for it in caught.value.problems) == places


def test_a_cycle_is_spelt_out_from_the_key_that_closes_it():
    current = applied(
        text(
            hr=command(after="fin/load", writes='warehouse/"PROD".Staff.Pay'),
            load=command(),
            report=command(reads="warehouse/staff.pay"),
            morning={"steps": ["load"]},
        )
    )
    with pytest.raises(ConfigError) as caught:
        plan_edit(current, {Key("chain", "fin/morning"): {"steps": ["load"], "after": "report"}})
    assert str(caught.value).startswith(
        "after: this makes a cycle: fin/morning runs after fin/report; fin/report reads "
        "warehouse/staff.pay, which hr/pay writes; hr/pay runs after fin/load; fin/load is a step "
        "of fin/morning. "
    )


def test_taking_a_step_out_can_close_a_cycle():
    chain = {"steps": ["a", "b"], "after": "a"}
    current = applied(text(a=command(after="c"), b=command(), c=chain))
    assert "this makes a cycle" in refused(text(c=chain | {"steps": ["b"]}), current)


@pytest.mark.parametrize(
    "work",
    [
        {"a": command(reads="warehouse/x.orders", writes="warehouse/ORDERS")},
        {"a": command(writes="warehouse/t"), "c": {"steps": ["a"], "reads": "warehouse/t"}},
        {
            "a": command(reads="warehouse/x.orders"),
            "b": command(after="a", writes="warehouse/y.orders"),
        },
        {"a": command(), "b": command(after="a"), "c": command(after=["a", "b"])},
    ],
    ids=["own writes", "own steps", "another schema", "diamond"],
)
def test_these_are_no_cycles(work):
    assert task("a") in applied(text(**work))


def test_a_cycle_longer_than_the_stack_is_found():
    ring = {f"t{n}": command(after=f"t{(n + 1) % 1100}") for n in range(1100)}
    assert refused(text(**ring)).count(" runs after ") == 1100


@pytest.mark.parametrize(
    ("body", "site", "idle"),
    [
        (command(when="any_loaded", reads="warehouse"), {}, "when"),
        (command(when="any_loaded", reads="warehouse/t", writes="warehouse/T"), {}, "when"),
        ({"steps": ["a"], "when": "all_loaded", "reads": "warehouse/of_a"}, {}, "when"),
        (command(after="a"), {}, "after"),
        (command(after="a"), {"when": "any_loaded"}, None),
        (command(after="a", when="scheduled"), {}, None),
        (command(when="any_loaded", reads="warehouse/t"), {}, None),
        (refresh(when="any_loaded"), {}, None),
        (command(), {"when": "any_loaded"}, None),
    ],
)
def test_a_key_that_does_nothing_is_pointed_out_once(body, site, idle):
    documents = applied(text(site=site, a=command(writes="warehouse/of_a"), it=body))
    found = [(key.name, *it.path) for key, it in idle_keys({}, documents, documents)]
    assert found == ([("fin/it", idle)] if idle else [])
    assert not any(idle_keys(documents, documents, documents))


def test_an_export_keeps_every_key_and_fits_the_schema():
    documents = applied(EVERY_KEY)
    exported = export(documents)
    parts = [NamedFile(name, it.encode()) for name, it in split(exported.encode()).items()]
    assert applied(exported) == read_files(parts).documents == documents
    for each in (EVERY_KEY, exported):
        jsonschema.validate(yaml.safe_load(each), json_schema())


@pytest.mark.parametrize(
    "wrong",
    [
        text(site={"when": "sometimes"}),
        text(a=command(writes={"dbt": "target"})),
        text(c={"steps": ["a"], "writes": ["warehouse/t"]}),
    ],
)
def test_the_schema_marks_what_is_wrong(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(wrong), json_schema())


def test_work_of_the_same_site_has_one_spelling():
    documents = applied(text(a=command(), b=command(after=["fin/a", "a"])))
    assert documents[task("b")]["after"] == ["a"]


def test_a_file_that_leaves_out_a_sites_when_keeps_it_and_scheduled_clears_it():
    stored = Stored()
    stored.apply(text(site={"when": "any_loaded"}))
    stored.apply(text(a=command()))
    assert resolve(stored.current).default_when == {"fin": When.ANY_LOADED}
    stored.apply(text(site={"when": "scheduled"}))
    assert resolve(stored.current).default_when == {"fin": When.SCHEDULED}


@pytest.mark.parametrize("old", [task("build"), Key("chain", "fin/morning")])
def test_after_follows_a_rename_in_the_pages_and_the_old_file_changes_nothing(old):
    stored = Stored()
    stored.apply(EVERY_KEY)
    stored.rename(old, Key(old.section, "fin/a-new"))
    names = sorted({"fin/build", "fin/morning", "fin/a-new"} - {old.name})
    assert stored.current[PAY]["after"] == names
    assert stored.apply(EVERY_KEY).changes == []


def test_after_follows_a_rename_in_a_file_that_does_not_name_the_follower():
    stored = Stored()
    stored.apply(text(hr=command(after="fin/a"), a=command(), b=command(after="a")))
    stored.apply(text(z=command(renamed_from="a")))
    assert [stored.current[it]["after"] for it in (PAY, task("b"))] == [["fin/z"], ["z"]]
    assert stored.differences() == []


def test_a_file_that_renames_and_still_has_the_old_name_in_after_is_refused():
    stored = Stored()
    stored.apply(text(a=command(), b=command(after="a")))
    with pytest.raises(ConfigError, match=r'b\.after: the task "a" would be deleted'):
        stored.apply(text(z=command(renamed_from="a"), b=command(after="a")))
