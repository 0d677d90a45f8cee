"""The state of workbooks and data sources."""

from dataclasses import replace

from slotwise.core.model.clock import HOUR
from slotwise.core.model.content import ContentLineage
from slotwise.core.model.jobs import JobState
from slotwise.core.model.lineage import RemoteContent
from tests.support.content import refresh
from tests.support.loads import command, set_up


def test_a_workbook_with_no_extract_is_as_old_and_as_bad_as_its_worst_data_source(rig, site):
    set_up(rig, {"a/x": refresh("X", schedule="hourly"), "a/y": refresh("Y", schedule="nightly")})
    site.add_extract("X").add_extract("Y", tables=["orders"]).add("Board", reads=["X", "Y"]).read()
    rig.until("01:30")
    assert site.says("Board") == "Unknown: y has not yet been seen to succeed."
    assert site.answer("Board").data_as_of is None
    rig.until("06:30")
    assert site.says("Board") == "Up to date, with data as of 05:00."
    rig.loaded("dw/orders")
    assert site.says("Board") == (
        "Behind since 06:30: dw/orders was loaded, and y waits for its next firing. "
        "Expected by 05:01."
    )
    rig.world.outcomes["a/x"] = [JobState.FAILED]
    rig.until("07:30")
    assert site.says("Board", hidden={"a/x"}).startswith(
        "Failing since 07:01: work that you may not see failed."
    )


def test_a_workbooks_own_extract_lacks_a_refresh_of_the_data_source_that_it_is_made_from(rig, site):
    set_up(rig, {"a/x": refresh("X", schedule="nightly"), "a/board": refresh("Board")})
    site.add_extract("X").add("Board", extract=True, reads=["X"]).read()
    rig.run_now("a/board")
    rig.until("06:00")
    assert site.says("Board") == (
        "Behind since 05:00: x brought new data, and board runs only when asked."
    )


def test_any_task_of_an_extract_makes_up_for_the_others(rig, site):
    tasks = {
        "a/full": refresh("X", schedule="nightly"),
        "a/more": refresh("X", schedule="hourly", mode="incremental"),
    }
    set_up(rig, tasks)
    site.add_extract("X", tables=["orders"]).read()
    rig.loaded("dw/orders")
    rig.until("01:30")
    assert site.says("X") == site.says("a/full") == "Up to date, with data as of 01:00."
    rig.world.outcomes["a/full"] = [JobState.FAILED]
    rig.until("06:30")
    assert site.says("X") == "Up to date, with data as of 06:00."
    assert site.says("a/full").endswith("full failed. Expected by 05:01, if the next try succeeds.")


def test_a_disabled_task_does_not_put_behind_an_extract_that_another_keeps_fresh(rig, site):
    old = refresh("X", schedule="hourly", enabled=False)
    set_up(rig, {"a/old": old, "a/new": refresh("X", when="any_loaded")})
    site.add_extract("X", tables=["orders"]).read()
    rig.loaded("dw/orders")
    rig.wait(3 * HOUR)
    assert site.says("X") == "Up to date, with data as of 00:01."


def test_live_content_is_fresh_unless_a_table_has_failed_to_load(rig, site):
    set_up(rig, {"a/other": refresh("Other")})
    site.add("Live", tables=["orders"]).read()
    rig.loaded("dw/orders")
    assert site.says("Live") == "Up to date: it has no extract, and reads its data live."
    rig.loaded("dw/orders", outcome="failed")
    assert site.says("Live") == "Failing since 00:00: loading dw/orders failed."


def test_content_with_no_task_or_no_known_path_is_unknown(rig, site):
    set_up(rig, {"a/other": refresh("Other")})
    site.add_extract("X").add("Board", reads=["X"]).add("Unread").add("Partial")
    del site.lineages["Unread"]
    partial = replace(site.lineages["Partial"], problem="It is cut short.", has_all_links=False)
    site.lineages["Partial"] = partial
    site.read()
    assert site.says("X") == "Unknown: no task refreshes its extract."
    assert site.says("Board") == "Unknown: it reads X, whose extract no task refreshes."
    assert site.says("Board", hidden={"X"}) == (
        "Unknown: it reads a data source that you may not see, whose extract no task refreshes."
    )
    unknown = "Unknown: Slotwise cannot tell where all its data comes from."
    assert site.says("Partial") == f"{unknown} It is cut short."
    unread = "Slotwise has not yet learnt from Tableau what it reads."
    assert site.says("Unread") == f"{unknown} {unread}"


def test_extracts_that_read_each_other_can_both_be_fresh(rig, site):
    set_up(rig, {f"a/{it}": refresh(it, schedule="hourly") for it in "XY"})
    site.add_extract("X", reads=["Y"]).add_extract("Y", reads=["X"]).read()
    rig.until("01:30")
    assert site.state("X") == site.state("Y") == "fresh"


def add_output(site, *flows):
    for name in flows:
        site.add(name, "flow")
    written = RemoteContent("Out", "Out", written_by=flows)
    site.add_extract("Out").lineages["Out"] = ContentLineage((written,))
    site.read()


def test_a_flows_output_waits_for_each_of_its_different_runs(rig, site):
    flow = {"environment": "prod", "flow": "F", "schedule": "nightly"}
    set_up(rig, {"a/one": flow | {"outputs": ["One"]}, "a/two": flow | {"outputs": ["Two"]}})
    add_output(site, "F")
    rig.run_now("a/one")
    rig.wait(600)
    assert site.state("Out") == "unknown"
    rig.until("06:00")
    assert site.state("Out") == "fresh"


def test_a_retired_flow_does_not_keep_its_output_behind(rig, site):
    new = {"environment": "prod", "flow": "New", "schedule": "nightly"}
    set_up(rig, {"a/old": new | {"flow": "Old", "enabled": False}, "a/new": new})
    add_output(site, "Old", "New")
    rig.run_now("a/old")
    rig.until("06:00")
    assert site.state("Out") == "fresh"


def test_an_owner_hears_that_a_failure_is_over_once_its_work_is_replaced(rig, site):
    writer = command(writes=["dw/orders"])
    night = {"a/night": {"schedule": "nightly", "steps": ["new", "x"]}}
    set_up(rig, {"a/old": writer, "a/new": writer, "a/x": refresh("X")}, chains=night)
    site.add_extract("X", tables=["orders"]).add("Board", reads=["X"], owner="dana").read()
    rig.worlds["etl"].outcomes["a/old"] = [JobState.FAILED]
    rig.trigger("a/old")
    rig.until("06:00")
    told = [cause for cause, name in rig.notices() if name == "a/Board"]
    assert (told, site.state("Board")) == (["upstream_failed", "upstream_recovered"], "fresh")
