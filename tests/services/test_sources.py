"""What people see of sources, from the state that a real engine has stored."""

from contextlib import closing

import pytest

from slotwise.core.lifecycle.source_use import learn_connections
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.hosts import Connections, Host
from slotwise.core.model.jobs import JobState, RemoteJob
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.setup import Kind
from slotwise.services import offers
from slotwise.services.access import Caller, Forbidden, Role
from slotwise.services.backend import Backend
from slotwise.services.operations import alerts, metrics
from slotwise.services.runs import history
from slotwise.services.sources import hosts, listing
from slotwise.store.stored_state import save_changes
from tests.support.rig import Rig, at, extract, tableau

ADMIN = Caller("root", is_admin=True)
ANN = Caller("ann", roles={"fin": Role.MEMBER})
HR = Caller("hal", roles={"hr": Role.MANAGER})
ORACLE = Host("ora1.example.com", 1521, "oracle")
MYSQL, MSSQL = Host("my.example.com", 3306, "mysql"), Host("ms.example.com", None, "sqlserver")
TASKS = {
    "fin/ann": extract("Fin/Ann", owner="ann", reads=["erp/gl.entries"]),
    "fin/bob": extract("Fin/Bob", owner="bob", reads=["erp"]),
    "fin/cy": extract("Fin/Cy", owner="cy", reads=["erp"]),
    "hr/pay": extract("Hr/Pay", reads=["crm"]),
}


class Installation(Rig):
    def set_up(self, tasks=TASKS, schedules=None, **erp):
        self.apply(
            tasks,
            schedules=schedules,
            prod=tableau(poll_every="10m"),
            sources={"erp": erp, "crm": {}, "idle": {}},
        )

    def store(self, change):
        """Change the stored state behind the engine's back, as a later pass of it would."""
        board = self.board()
        change(board)
        with self.database.write() as transaction:
            save_changes(transaction, board.take_changes())

    def connect(self, by_task):
        def learn(board):
            found = {
                name: Connections(used, board.setup.tasks[name].target, name, name, self.now)
                for name, used in by_task.items()
            }
            learn_connections(board, found)

        self.store(learn)
        self.restart()

    def see(self, service, *args, **kwargs):
        with closing(Backend(self.database)) as backend:
            return service(backend, *args, **kwargs)

    def erp(self, caller=ADMIN, **options):
        return self.see(listing.describe_source, caller, "erp", **options)

    def names(self, caller, site=None):
        return [it.name for it in self.see(listing.list_sources, caller, site)]

    def unnamed(self, site=None, limit=10):
        return self.see(hosts.list_unnamed_hosts, ADMIN, site, limit)

    def break_erp(self):
        names = ["fin/ann", "fin/bob", "fin/cy"]
        self.trigger(*names)
        self.wait(HOUR)
        for name in names:
            self.world.outcomes[name] = [JobState.FAILED] * 10  # all three end in one pass
        self.trigger(*names)
        while self.board().source_state("erp").failed_trials == 0:
            self.until(self.next_at())


@pytest.fixture
def slotwise(database):
    return Installation(database)


def test_a_source_at_its_limit_counts_all_work_and_names_only_the_readers_own(slotwise):
    slotwise.set_up(concurrent=1, hosts=["ora1.example.com"], description="password: tiger")
    for name in ("fin/bob", "fin/cy", "fin/ann"):
        slotwise.trigger(name)
    for_admin, for_ann = slotwise.erp(), slotwise.erp(ANN)
    for seen in (for_admin, for_ann):
        assert (seen.states, seen.in_use, seen.concurrent, seen.waiting) == (["at_limit"], 1, 1, 2)
    assert [it.run.name for it in for_admin.at_work] == ["fin/bob"]
    assert [it.name for it in for_admin.in_line] == ["fin/cy", "fin/ann"]
    assert (for_admin.hosts, for_admin.description) == (["ora1.example.com"], "password: tiger")
    assert [(it.name, it.reason) for it in for_ann.in_line] == [("fin/ann", "source_limit")]
    assert (for_admin.tasks, for_ann.tasks) == (3, 1)
    assert not [it for it in ("bob", "fin/cy", "ora1", "tiger") if it in for_ann.model_dump_json()]


def test_people_see_only_the_sources_of_their_own_work(slotwise):
    slotwise.set_up()
    assert slotwise.names(ADMIN) == ["crm", "erp", "idle"]
    assert slotwise.names(ADMIN, "hr") == slotwise.names(HR) == ["crm"]
    assert slotwise.names(ANN) == ["erp"]
    with pytest.raises(NotFound) as refusal:
        slotwise.see(listing.describe_source, HR, "erp")
    assert str(refusal.value).count("erp") == 1  # it suggests no hidden name
    with pytest.raises(NotFound):
        slotwise.names(ANN, "hr")
    with pytest.raises(Forbidden):
        slotwise.see(hosts.list_unnamed_hosts, HR, None, 10)


def test_a_run_shows_its_source_until_it_ends_although_its_task_no_longer_reads_it(slotwise):
    slotwise.set_up()
    run_id = slotwise.trigger("fin/ann")
    slotwise.set_up(TASKS | {"fin/ann": extract("Fin/Ann", owner="ann")})

    def links(backend):
        return offers.for_run(backend, ANN, history.describe_run(backend, ANN, run_id)).sources

    assert (slotwise.names(ANN), slotwise.see(links)) == (["erp"], {"erp": True})
    slotwise.wait(HOUR)
    assert (slotwise.names(ANN), slotwise.see(links)) == ([], {"erp": False})


def test_others_jobs_count_and_are_named_only_to_those_who_see_the_site(slotwise):
    slotwise.set_up(concurrent=1)
    running = RemoteJob("1", Kind.EXTRACT, "Bob", slotwise.now, slotwise.now)
    pending = RemoteJob("2", Kind.EXTRACT, "Cy", slotwise.now)
    elsewhere = RemoteJob("3", Kind.EXTRACT, "Other", slotwise.now, slotwise.now)
    jobs = {"fin": (running, pending, elsewhere)}
    slotwise.store(lambda board: board.change_environment("prod").outside_jobs.update(jobs))
    seen = slotwise.erp()
    assert (seen.states, seen.in_use, seen.outside_running) == (["at_limit"], 1, 1)
    assert [it.name for it in seen.outside] == ["fin/Bob"]
    assert (slotwise.erp(ANN).in_use, slotwise.erp(ANN).outside) == (1, [])


def test_a_closure_is_announced_and_then_shown_with_its_end_beside_a_pause(slotwise):
    slotwise.set_up(closed=[{"daily": "02:00", "for": "1h"}, {"daily": "02:30", "for": "1h"}])
    assert (slotwise.erp().states, slotwise.erp().closes_at) == (["open"], at("02:00"))
    slotwise.until("01:30")
    assert slotwise.erp().states == ["closing"]
    slotwise.until("03:15")
    slotwise.pause("source", "erp")
    seen = slotwise.erp()
    assert (seen.states, seen.opens_at) == (["paused", "closed"], at("03:30"))
    assert [(it.start, it.end) for it in seen.closures] == [
        (at("02:00") + day * DAY, at("03:30") + day * DAY) for day in range(8)
    ]
    slotwise.until("03:30")
    assert slotwise.erp().closures[0].start == at("02:00") + DAY


def test_an_outage_shows_to_those_who_use_the_source_and_its_error_to_admins(slotwise):
    slotwise.set_up(concurrent=5)
    slotwise.break_erp()
    seen = slotwise.erp()
    assert (seen.states, seen.on_trial, seen.next_trial_at) == (["down"], False, slotwise.now + 10)
    assert "the source refused" in seen.last_failure.error
    assert slotwise.erp(ANN).last_failure is None
    banners = [slotwise.see(alerts.current_alerts, it).sources_down for it in (ADMIN, ANN, HR)]
    assert [[(it.name, it.down_since) for it in each] for each in banners] == [
        [("erp", seen.down_since)],
        [("erp", seen.down_since)],
        [],
    ]
    gauges = {it.name: it.values for it in slotwise.see(metrics.gauges, ADMIN, "")}
    assert gauges["source_down"] == {("crm",): 0, ("erp",): 1, ("idle",): 0}
    assert (gauges["source_limit"], gauges["source_queue_depth"]["erp",]) == ({("erp",): 5}, 3)

    slotwise.wait(10)
    seen = slotwise.erp()
    assert (seen.on_trial, seen.next_trial_at) == (True, None)
    assert seen.trial_run_id == seen.at_work[0].run.id
    assert seen.at_work[0].run.name != "fin/ann" and slotwise.erp(ANN).trial_run_id is None


def test_tasks_say_how_they_use_a_source_and_a_host_that_matches_nothing_is_pointed_out(slotwise):
    slotwise.set_up(hosts=["ora1.example.com", "my.example.com:3307", "typo.example.com"])
    slotwise.connect({"fin/ann": (ORACLE, MYSQL), "hr/pay": (ORACLE,)})
    first = slotwise.erp(limit=3)
    second = slotwise.erp(limit=3, after=first.next_after)
    assert [(it.name, it.reads, it.hosts) for it in first.used_by + second.used_by] == [
        ("fin/ann", ["erp/gl.entries"], [str(ORACLE)]),
        ("fin/bob", ["erp"], []),
        ("fin/cy", ["erp"], []),
        ("hr/pay", [], [str(ORACLE)]),
    ]
    assert second.next_after is None
    assert [(it.host, it.similar) for it in first.unmatched_hosts] == [
        ("my.example.com:3307", [str(MYSQL)]),
        ("typo.example.com", []),
    ]
    [own] = slotwise.erp(HR).used_by
    assert (own.name, own.by_connection, own.hosts) == ("hr/pay", True, None)


def test_hosts_that_no_source_names_are_listed_by_the_hours_of_the_last_week(slotwise):
    slotwise.set_up(hosts=["ora1.example.com"])
    slotwise.connect({"fin/ann": (ORACLE, MSSQL), "fin/bob": (MSSQL, MYSQL), "hr/pay": (MYSQL,)})
    for name, minutes in {"fin/ann": 30, "fin/bob": 60, "hr/pay": 120}.items():
        slotwise.world.takes_s[name] = minutes * MINUTE
    slotwise.trigger("fin/ann")
    slotwise.wait(HOUR)
    slotwise.restart(at=slotwise.now + 7 * DAY)
    slotwise.trigger("fin/ann", "fin/bob", "hr/pay")
    slotwise.wait(3 * HOUR)
    found = slotwise.unnamed()
    assert [(it.host, it.hours, it.estimated_hours, it.tasks) for it in found.hosts] == [
        (str(MYSQL), 3.0, 0.0, ["hr/pay", "fin/bob"]),
        (str(MSSQL), 1.5, 0.0, ["fin/bob", "fin/ann"]),
    ]
    assert (found.tasks, found.unread_tasks) == (4, 1)
    of_site = slotwise.unnamed("fin", limit=1)
    assert ([it.host for it in of_site.hosts], of_site.total) == ([str(MSSQL)], 2)


def test_hours_are_estimated_for_what_tableau_fires_and_beyond_the_runs_read(slotwise, monkeypatch):
    imported = {
        "imported": {"environment": "prod", "schedule": "s", "id": "t"},
        "schedule": "nightly",
    }
    tasks = {"fin/theirs": extract(**imported), "fin/ours": extract(schedule="nightly")}
    slotwise.set_up(tasks, {"nightly": {"daily": "05:00"}})
    slotwise.connect({"fin/theirs": (MYSQL,), "fin/ours": (MSSQL,)})
    slotwise.world.takes_s |= {"fin/theirs": 30 * MINUTE, "fin/ours": 15 * MINUTE}
    slotwise.trigger("fin/theirs")
    slotwise.wait(2 * DAY)

    def hours():
        return [(it.hours, it.estimated_hours) for it in slotwise.unnamed().hosts]

    assert hours() == [(0.5 + 7 * 0.5, 7 * 0.5), (2 * 0.25, 0.0)]
    monkeypatch.setattr(hosts, "MAX_RUNS", 1)
    assert hours() == [(7 * 0.5, 7 * 0.5), (7 * 0.25, 6 * 0.25)]


def test_whoever_waits_for_a_refresh_waits_out_the_outage(slotwise):
    slotwise.set_up(concurrent=5)
    slotwise.break_erp()
    failed = next(run for run in slotwise.runs("fin/ann") if run.status == "failed")
    assert not slotwise.see(history.get_result, ADMIN, failed.id).ended
    slotwise.world.outcomes.clear()
    slotwise.wait(HOUR)
    assert slotwise.see(history.get_result, ADMIN, failed.id).succeeded
