import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.file.export import export
from slotwise.config.keys import SETTINGS, Key
from slotwise.config.merging.records import FileRecord
from tests.config.merging.stored import Stored, summary, task

FILE = """\
timezone: Europe/Berlin
environments:
  etl: {type: local, slots: 4, limits: {default: {daily_hours: 10}}}
schedules:
  nightly: {daily: "05:00"}
sites:
  fin:
    tasks:
      load: {environment: etl, command: load, timeout: 10m, env: {A: a}}
      spare: {environment: etl, command: spare}
    chains:
      all: {steps: [load]}
"""
ETL, NIGHTLY = Key("environment", "etl"), Key("schedule", "nightly")
SITE, CHAIN = Key("site", "fin"), Key("chain", "fin/all")
LOAD, SPARE = task("load"), task("spare")
LIMITS = {"default": {"daily_hours": 10}}
NO_SPARE = FILE.replace("      spare: {environment: etl, command: spare}\n", "")
RENAMED = FILE.replace("load: {", "fetch: {renamed_from: load, ").replace("[load]", "[fetch]")


@pytest.fixture
def stored():
    stored = Stored()
    stored.serve(FILE, name="setup.yaml")
    return stored


def test_only_what_the_file_changed_is_changed(stored):
    stored.change(LOAD, enabled=False, env={"A": "a", "B": "b"})
    stored.save(SPARE, None)
    plan = stored.apply(FILE.replace("10m", "20m").replace("A: a", "A: new"))
    assert stored.current[LOAD] == {
        "environment": "etl",
        "command": "load",
        "timeout": "20m",
        "enabled": False,
        "env": {"A": "new", "B": "b"},
    }
    assert SPARE not in stored.current
    kept = [("fin/load", "env.B", "b"), ("fin/load", "enabled", False), ("fin/spare", "", None)]
    assert sorted(summary(plan.kept)) == sorted(stored.differences()) == sorted(kept)


def test_a_value_that_both_changed_is_a_conflict_unless_they_agree(stored):
    stored.change(LOAD, timeout="30m")
    assert stored.conflicts(FILE.replace("10m", "20m")) == [("fin/load", "timeout", "30m")]
    assert stored.conflicts(FILE.replace("timeout: 10m,", "")) == [("fin/load", "timeout", "30m")]
    assert stored.apply(FILE.replace("10m", "30m")).changes == []
    assert stored.differences() == []


def test_a_change_of_what_was_deleted_is_a_conflict(stored):
    stored.save(SPARE, None)
    assert stored.conflicts(FILE.replace("command: spare", "command: x")) == [
        ("fin/spare", "", None)
    ]


def test_overwrite_undoes_every_edit_of_what_the_file_names(stored):
    before = dict(stored.current)
    stored.change(LOAD, timeout="30m")
    stored.rename(LOAD, task("fetch"))
    stored.save(SPARE, None)
    stored.save(task("own"), own := {"environment": "etl", "command": "own"})
    plan = stored.apply(FILE, overwrite=True)
    assert stored.current == before | {task("own"): own}
    assert [it.renamed_from for it in plan.changes if it.key == LOAD] == [task("fetch")]


def test_a_definition_that_both_added_conflicts_only_where_both_set_a_key(stored):
    stored.save(task("new"), {"environment": "etl", "command": "a", "retries": 1})
    text = "sites: {fin: {tasks: {new: {environment: etl, command: b, timeout: 1h}}}}"
    assert stored.conflicts(text) == [("fin/new", "command", "a")]
    stored.apply(text.replace("command: b", "command: a"))
    assert {"retries", "timeout"} <= stored.current[task("new")].keys()


@pytest.mark.parametrize(
    ("key", "body", "old", "new", "words"),
    [
        (NIGHTLY, None, "spare}", "spare, schedule: nightly}", 'unknown schedule "nightly"'),
        (SPARE, None, "[load]", "[load, spare]", 'unknown task "spare"'),
        (ETL, {"type": "local", "slots": 1, "limits": LIMITS}, "hours: 10", "hours: 90", "24"),
    ],
)
def test_edits_that_are_invalid_only_together_conflict(stored, key, body, old, new, words):
    stored.save(key, body)
    assert words in str(stored.conflicts(FILE.replace(old, new)))


def test_a_file_that_is_invalid_by_itself_is_an_error_and_no_conflict(stored):
    stored.change(LOAD, enabled=False)
    with pytest.raises(ConfigError, match=r'line 12: .*unknown task "laod"'):
        stored.apply(FILE.replace("[load]", "[laod]"))


def test_turning_a_setting_off_is_not_undone_by_a_change_within_it(stored):
    stored.apply("purge: true")
    stored.change(SETTINGS, purge=None)
    assert stored.conflicts("purge: {after: 90d}") == [("", "purge", None)]


def test_each_top_level_setting_has_its_own_history(stored):
    stored.change(SETTINGS, timezone="Asia/Tokyo")
    stored.apply("nodes: {preferred: a}")
    stored.apply(FILE)
    assert stored.current[SETTINGS] == {"timezone": "Asia/Tokyo", "nodes": {"preferred": "a"}}


def test_prune_deletes_what_the_file_does_not_name_and_keeps_other_edits(stored):
    stored.save(task("own"), {"environment": "etl", "command": "own"})
    stored.change(SPARE, retries=1)
    stored.change(LOAD, enabled=False)
    stored.change(SETTINGS, nodes={"preferred": "a"})
    stored.change(SITE, notify=["bi@example.com"])
    assert stored.in_no_file() == [("", "nodes", "preferred"), ("fin", "notify"), ("fin/own",)]
    stored.apply(NO_SPARE, prune=True)
    assert (stored.tasks(), stored.in_no_file()) == (["fin/load"], [])
    assert stored.differences() == [("fin/load", "enabled", False)]
    stored.apply(FILE)
    assert SPARE in stored.current


@pytest.mark.parametrize("is_deleted_first", [True, False])
def test_what_both_sides_removed_is_no_difference_and_can_be_added_again(stored, is_deleted_first):
    if is_deleted_first:
        stored.save(SPARE, None)
    stored.serve(NO_SPARE)
    if not is_deleted_first:
        assert stored.in_no_file() == [("fin/spare",)]
        stored.save(SPARE, None)
    assert stored.differences() == []
    stored.serve(FILE)
    assert SPARE in stored.current


def test_a_partial_file_of_the_same_name_does_not_bring_a_deleted_task_back(stored):
    stored.save(SPARE, None)
    stored.apply("sites: {fin: {tasks: {t: {environment: etl, command: x}}}}", name="setup.yaml")
    stored.apply(FILE, name="setup.yaml")
    assert SPARE not in stored.current


def test_a_restart_does_not_undo_a_file_that_was_applied_meanwhile(stored):
    stored.apply(NO_SPARE.replace("10m", "20m"), prune=True)
    stored.serve(FILE.replace("A: a", "A: new"))
    assert (stored.current[LOAD]["timeout"], stored.current[LOAD]["env"]) == ("20m", {"A": "new"})
    assert SPARE not in stored.current


def test_with_no_earlier_file_known_each_difference_is_a_conflict(stored):
    stored.change(LOAD, timeout=None, enabled=False)
    stored.save(SPARE, None)
    stored.records = dict.fromkeys(stored.records, FileRecord(None))
    assert sorted(stored.conflicts(FILE)) == [
        ("fin/load", "enabled", False),
        ("fin/load", "timeout", None),
        ("fin/spare", "", None),
    ]


def test_renamed_from_is_one_change_that_keeps_edits_and_others_chains(stored):
    stored.change(LOAD, retries=2)
    stored.save(own := Key("chain", "fin/own"), {"steps": ["spare", "load"]})
    plan = stored.apply(RENAMED, prune=False)
    assert [(it.key.name, it.renamed_from) for it in plan.changes] == [
        ("fin/fetch", LOAD),
        ("fin/all", None),
        ("fin/own", None),
    ]
    assert stored.current[task("fetch")]["retries"] == 2
    assert stored.current[own] == {"steps": ["spare", "fetch"]}


def test_renamed_from_may_stay_in_the_file_when_the_old_name_is_used_again(stored):
    stored.apply(RENAMED)
    stored.save(LOAD, {"environment": "etl", "command": "another"})
    assert stored.apply(RENAMED).changes == []
    fresh = Stored()
    fresh.apply(RENAMED)
    assert fresh.tasks() == ["fin/fetch", "fin/spare"]


def test_a_rename_to_a_name_in_use_is_refused(stored):
    stored.save(task("fetch"), {"environment": "etl", "command": "another"})
    assert '"fin/fetch" exists too' in str(stored.conflicts(RENAMED, overwrite=True))


def test_renamed_from_may_give_the_name_that_the_task_got_in_the_pages(stored):
    stored.rename(LOAD, task("pull"))
    stored.apply(RENAMED.replace("renamed_from: load", "renamed_from: pull"))
    assert (stored.tasks(), stored.differences()) == (["fin/fetch", "fin/spare"], [])


def test_a_file_from_before_a_rename_never_adds_the_task_a_second_time(stored):
    stored.apply(RENAMED)
    assert stored.serve(FILE).changes == []
    assert stored.conflicts(FILE) == [("fin/load", "name", "fin/fetch")]
    plan = stored.apply(FILE, prune=True)
    assert stored.tasks() == ["fin/load", "fin/spare"]
    assert [it.renamed_from for it in plan.changes if it.key == LOAD] == [task("fetch")]


def test_something_that_no_file_has_does_not_keep_a_server_from_starting(stored):
    stored.save(Key("chain", "fin/close"), {"steps": ["load"]})
    text = FILE.replace("spare: {", "close: {")
    assert "is also a chain" in str(stored.conflicts(text, served=stored.served))
    with pytest.raises(ConfigError, match="is also a chain"):
        stored.apply(text)
    with pytest.raises(ConfigError, match="laod"):
        stored.serve(FILE.replace("[load]", "[laod]"))


def test_a_file_with_the_old_name_goes_on_editing_a_renamed_task_and_prunes_nothing(stored):
    stored.rename(LOAD, task("fetch"))
    stored.apply(FILE.replace("10m", "20m").replace("[load]", "[spare, load]"), prune=True)
    assert stored.tasks() == ["fin/fetch", "fin/spare"]
    assert stored.current[task("fetch")]["timeout"] == "20m"
    assert stored.current[CHAIN] == {"steps": ["spare", "fetch"]}
    assert stored.differences() == [("fin/load", "name", "fin/fetch")]


@pytest.mark.parametrize("text", [RENAMED, RENAMED.replace("renamed_from: load, ", "")])
def test_a_file_catches_up_with_a_rename_with_or_without_saying_so(stored, text):
    stored.rename(LOAD, task("fetch"))
    stored.change(task("fetch"), timeout="30m")
    assert stored.apply(text).changes == []
    assert stored.differences() == [("fin/fetch", "timeout", "30m")]


def test_two_different_renames_conflict(stored):
    stored.rename(LOAD, task("pull"))
    assert stored.conflicts(RENAMED) == [("fin/fetch", "name", "fin/pull")]


def test_a_task_renamed_to_a_deleted_ones_name_is_not_taken_for_it(stored):
    stored.save(SPARE, None)
    stored.rename(LOAD, SPARE)
    assert stored.apply(FILE, prune=True).changes == []
    assert stored.conflicts(FILE.replace("command: spare", "command: x")) == [
        ("fin/spare", "", None)
    ]


@pytest.mark.parametrize("prune", [True, False])
def test_applying_an_export_changes_nothing_and_ends_every_difference(stored, prune):
    stored.rename(LOAD, task("fetch"))
    stored.save(LOAD, {"environment": "etl", "command": "another"})
    stored.change(SPARE, retries=1)
    assert stored.apply(export(stored.current), prune=prune).changes == []
    assert stored.differences() == stored.in_no_file() == []


TIE = {"environment": "etl", "schedule": "s", "id": "t"}
IMPORTED = FILE.replace(
    "command: spare", "command: spare, imported: {environment: etl, schedule: s, id: t}"
)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("is_base_known", [False, True])
def test_ids_that_a_sync_added_are_no_difference_from_a_file_without_them(overwrite, is_base_known):
    stored = Stored()
    stored.apply(IMPORTED)
    if not is_base_known:
        stored.records = dict.fromkeys(stored.records, FileRecord(None))
    stored.change(SPARE, imported=TIE | {"path": "A/B", "content_id": "c"})
    stored.change(NIGHTLY, imported={"environment": "etl", "id": "s"})

    plan = stored.apply(IMPORTED, overwrite=overwrite)

    assert (plan.changes, plan.kept, stored.differences()) == ([], [], [])


def test_a_file_that_had_a_schedules_id_can_take_it_out(stored):
    stored.apply(FILE.replace('"05:00"', '"05:00", imported: {environment: etl, id: s}'))
    stored.apply(FILE)
    assert stored.current[NIGHTLY] == {"daily": "05:00"}
