import csv
import io
import math

import pytest

from slotwise.config.keys import SETTINGS, Key
from slotwise.core.model.refusals import NotFound
from slotwise.handover.report import Level
from slotwise.standin import Fault, Plan
from slotwise.standin.timetable import FlowTask, LinkedTask, Subscription
from slotwise.standin.views import CustomView
from slotwise.tableau.errors import TableauUnreachable

NIGHTLY, ORDERS = Key("schedule", "Nightly"), Key("task", "finance/Orders")


def keys_of(body):
    return {key: value for key, value in body.items() if key not in ("imported", "environment")}


def noted(report, level):
    return [str(note) for note in report.notes if note.level is level]


def test_tasks_keep_their_mode_priority_owner_and_schedule_and_tableau_is_only_read(bench):
    ann = bench.tableau.add_user("ann", [bench.finance]).user
    bench.refresh(bench.schedule(serial=True), owner=ann)
    urgent = bench.schedule("Urgent", start="06:30:00", priority=20, active=False)
    board = bench.tableau.default_site.add_workbook("Sales/Europe/Board")
    bench.timetable.refresh(urgent, board, incremental=True)

    report = bench.take()

    assert report.notes == []
    assert keys_of(bench.task("finance/Orders")) == {
        "datasource": "Finance/Orders",
        "schedule": "Nightly",
        "owner": "ann",
    }
    assert keys_of(bench.task("default/Board (incremental)")) == {
        "workbook": "Sales/Europe/Board",
        "mode": "incremental",
        "priority": 20,
        "schedule": "Urgent",
        "owner": "admin",
    }
    documents, zone = bench.documents(), {"timezone": "UTC"}
    assert keys_of(documents[Key("schedule", "Nightly")]) == {
        "daily": "05:00",
        "serial": True,
        **zone,
    }
    assert keys_of(documents[Key("schedule", "Urgent")]) == {
        "daily": "06:30",
        "enabled": False,
        **zone,
    }
    assert {each.method for each in bench.tableau.requests() if "/auth/" not in each.path} == {
        "GET"
    }


def test_imported_work_does_not_fire_before_its_cutover(bench):
    bench.refresh(bench.schedule())
    bench.take()
    bench.wait(2 * 86400)
    assert (len(bench.tableau.jobs()), bench.rig.runs()) == (2, [])


def test_a_flow_whose_mode_is_hidden_is_left_out_until_the_admin_says(bench):
    bench.timetable.switches.shows_flow_options = True
    flows = bench.schedule(type="Flow")
    flow = bench.finance.add_flow("Prep/Clean", outputs=["A", "B"], parameters=["Region"])
    clean = FlowTask(flow, outputs=["B"], parameters={"Region": "EU"})
    bench.timetable.work |= {clean: flows, FlowTask(bench.finance.add_flow("Prep/Load")): flows}

    report = bench.take()
    assert bench.names() == []
    assert f"{clean.id}=incremental" in noted(report, Level.LEFT_OUT)[0]
    assert f"{clean.id}=incremental" in report.file
    assert f"{clean.id}=incremental under “Modes of single tasks”" in report.notes[0].page_text

    bench.take(flow_mode="full", modes={clean.id: "incremental"})
    assert keys_of(bench.task("finance/Clean (incremental)")) == {
        "flow": "Prep/Clean",
        "mode": "incremental",
        "outputs": ["B"],
        "parameters": {"Region": "EU"},
        "schedule": "Nightly",
        "owner": "admin",
    }
    assert "mode" not in bench.task("finance/Load")
    again = bench.read()
    assert (again.notes, again.changed, again.unchanged) == ([], 0, 2)


def test_a_mode_that_tableau_shows_is_not_overruled(bench):
    bench.timetable.switches.shows_flow_mode = True
    task = FlowTask(bench.finance.add_flow("Prep/Clean"), incremental=True)
    bench.timetable.work[task] = bench.schedule(type="Flow")
    bench.take(flow_mode="full")
    assert bench.task("finance/Clean (incremental)")["mode"] == "incremental"


@pytest.mark.parametrize("listed_twice", [True, False])
def test_a_linked_task_becomes_a_chain_whose_steps_have_no_schedule(bench, listed_twice):
    bench.timetable.switches.lists_linked_steps = listed_twice
    load = FlowTask(bench.finance.add_flow("Prep/Load"), stops_downstream=False)
    linked = LinkedTask([load, FlowTask(bench.finance.add_flow("Prep/Clean"))])
    bench.timetable.work[linked] = bench.schedule(type="Flow", priority=30)

    bench.take(flow_mode="full")

    assert keys_of(bench.documents()[Key("chain", "finance/Load (linked)")]) == {
        "steps": [{"task": "Load", "stop_on_failure": False}, "Clean"],
        "schedule": "Nightly",
        "priority": 30,
        "owner": "admin",
    }
    assert ["schedule" in bench.task(name) for name in bench.names()] == [False, False]
    plan = bench.plan()
    assert (plan.blockers, plan.doubts, bench.read().changed) == ([], [], 0)


def test_linked_tasks_that_share_a_step_share_its_task(bench):
    bench.timetable.switches.lists_linked_steps = bench.timetable.switches.shows_flow_options = True
    load = FlowTask(bench.finance.add_flow("Prep/Load", outputs=["A", "B"]), outputs=["B"])
    for name in ("Clean", "Send"):
        linked = LinkedTask([load, FlowTask(bench.finance.add_flow(f"Prep/{name}")), load])
        bench.timetable.work[linked] = bench.schedule(name, type="Flow")

    bench.take(flow_mode="full")

    assert sorted(bench.documents()[Key("chain", it)]["steps"] for it in bench.names("chain")) == [
        ["Load", "Clean", "Load"],
        ["Load", "Send", "Load"],
    ]
    assert bench.task("finance/Load")["outputs"] == ["B"]
    assert [(it.blockers, it.doubts) for it in bench.preview().plans] == [([], [])] * 2
    assert (bench.read().changed, bench.read().unchanged) == (0, 5)


def test_work_that_tableau_shows_under_two_names_of_a_site_is_imported_once(bench):
    bench.refresh(bench.schedule())
    report = bench.take(sites=["finance", "Finance"])
    assert bench.names() == ["finance/Orders"]
    assert "the same id as finance/Orders" in noted(report, Level.LEFT_OUT)[0]


def test_a_site_that_apply_would_refuse_does_not_spoil_the_file(bench):
    bench.edit(Key("site", "fin ance"), {})
    bench.refresh(nightly := bench.schedule())
    bench.refresh(nightly, "Sales/Leads", bench.tableau.add_site("sales"))
    report = bench.take()
    assert bench.names() == ["sales/Leads"]
    assert "only by case, spacing or accents" in noted(report, Level.LEFT_OUT)[0]


def test_awkward_and_clashing_names_give_distinct_tasks_that_find_their_own_content(bench):
    bench.edit(Key("schedule", "nightly"), {"daily": "01:00"})
    first, second = bench.schedule(), bench.schedule(start="06:00:00")
    names = ["a/b*?", "..", " padded ", "two\nlines", "x" * 255, "null", "007", "# é: {x}"]
    paths = [["Finance", name] for name in names] + ["A/Orders", "B/Orders", "B/Orders"]
    tasks = [bench.refresh(first, path) for path in paths]
    bench.timetable.refresh(second, tasks[-3].content)
    bench.refresh(bench.schedule("bad\n/name", frequency="Weekly", weekdays=["Monday"]), "C/C")

    bench.take()

    assert bench.names("schedule") == ["Nightly (2)", "Nightly (3)", "bad -name", "nightly"]
    assert len(bench.names()) == len(paths) + 2
    targets = {bench.task(name)["datasource"] for name in bench.names()}
    by_id = [tasks[index].content.id for index in (2, 3, -2, -1)]
    assert targets >= {*by_id, "Finance/a/b*?", "Finance/007", "A/Orders"}
    assert bench.read().unchanged == len(paths) + 2


def test_a_note_cannot_end_its_comment(bench):
    task = FlowTask(bench.finance.add_flow(["Prep", "x\ntimezone: Asia/Tokyo\u2028evil: 1"]))
    bench.timetable.work[task] = bench.schedule(type="Flow")
    report = bench.take()
    assert "Asia/Tokyo" in report.file
    assert Key("settings", "") not in bench.documents()


def test_importing_again_brings_tableaus_changes_and_keeps_local_ones(bench):
    nightly, noon = bench.schedule(), bench.schedule("Noon", start="12:00:00")
    names = ("Untouched", "Theirs", "Ours", "Both", "Renamed", "Gone", "Republished")
    tasks = {name: bench.refresh(nightly, f"Finance/{name}") for name in names}
    bench.take()
    tasks["Theirs"].priority = tasks["Both"].priority = 70
    bench.timetable.work[tasks["Both"]] = noon
    bench.change_task("finance/Ours", retries=2)
    bench.change_task("finance/Both", priority=5)
    bench.rename("finance/Renamed", "finance/New name")
    bench.edit(NIGHTLY, bench.documents()[NIGHTLY] | {"daily": "04:00"})
    for name in ("Gone", "Republished"):
        bench.timetable.remove(tasks[name])
    bench.timetable.refresh(nightly, tasks["Republished"].content)
    before = bench.names()

    report = bench.take()

    assert bench.names() == before
    assert bench.task("finance/Theirs")["priority"] == 70
    assert bench.task("finance/Ours")["retries"] == 2
    both = bench.task("finance/Both")
    assert (both["priority"], both["schedule"], both["imported"]["schedule"]) == (
        5,
        "Noon",
        noon.id,
    )
    assert bench.documents()[Key("schedule", "Nightly")]["daily"] == "04:00"
    [conflict] = noted(report, Level.KEPT)
    assert conflict.startswith("finance/Both: The two sides differ: priority is 5 here, and 70 in")
    assert bench.task("finance/Gone")["enabled"] is False
    assert "finance/Gone: Tableau no longer has it, so this disables it." in report.file
    assert bench.read().changed == 0


def test_of_100_schedules_one_with_hidden_days_is_flagged_and_left_with_tableau(bench):
    for number in range(99):
        bench.refresh(bench.schedule(f"S{number}"), f"Finance/D{number}")
    hidden = bench.schedule("Hidden", frequency="Monthly", month_days=["3", "9"], customized=True)
    bench.refresh(hidden)

    report = bench.take()

    assert report.added["schedule"] == 99
    assert noted(report, Level.LEFT_OUT)[0].startswith("schedule 'Hidden': Tableau does not reveal")
    assert bench.plan("Hidden").blockers[0].startswith("No schedule here: finance/Orders")

    bench.edit(Key("schedule", "Mine"), {"monthly": "05:00", "days": [3, 9], "timezone": "UTC"})
    bench.change_task("finance/Orders", schedule="Mine")
    assert (bench.plan("Hidden").blockers, bench.plan("Hidden").doubts) == ([], [])


def test_a_short_list_is_imported_reported_and_doubted(bench):
    nightly = bench.schedule(type="Flow")
    for number in range(400):
        step = FlowTask(bench.finance.add_flow(f"Prep/F{number}"))
        bench.timetable.work[LinkedTask([step])] = nightly
    bench.tableau.switches.phantom_rows = 9

    report = bench.take(flow_mode="full")

    gap = "finance: Tableau counts 409 linked tasks, but listed only 400."
    assert report.added["chain"] == 400
    assert gap in noted(report, Level.UNSEEN)
    assert gap in bench.plan().doubts


def test_passing_faults_are_ridden_out_and_a_lasting_one_is_a_gap(bench):
    nightly, sales = bench.schedule(), bench.tableau.add_site("sales")
    bench.refresh(nightly)
    bench.refresh(nightly, "Sales/Leads", sales)
    bench.tableau.inject(Fault("list_extract_tasks", "finance", times=2, status=502))
    bench.tableau.inject(Fault("query_schedule", lose_reply=True))
    bench.tableau.inject(Fault("list_extract_tasks", "sales", times=math.inf, code=500000))

    report = bench.take()

    assert bench.names() == ["finance/Orders"]
    assert noted(report, Level.UNSEEN)[0].startswith("sales: Tableau failed to list extract tasks")
    bench.tableau.go_down()
    with pytest.raises(TableauUnreachable):
        bench.read()


def test_sites_take_the_names_that_the_environment_maps(make_bench):
    bench = make_bench(sites={"finance": {"content_url": "FinanceEU"}})
    bench.refresh(nightly := bench.schedule(), site=bench.tableau.add_site("FinanceEU"))
    bench.refresh(nightly, "Other/Thing")

    report = bench.take()

    assert bench.names() == ["finance/Orders"]
    assert "The site 'finance' needs a name" in noted(report, Level.UNSEEN)[0]


def test_the_history_names_our_tasks_and_teaches_from_successes(bench):
    nightly = bench.schedule()
    first, second = (bench.refresh(nightly, f"{project}/Orders") for project in "AB")
    first.content.plan, second.content.plan = Plan(duration_s=600), Plan(duration_s=60)
    bench.tableau.submit(first.content, Plan(duration_s=5, error="Login failed"))
    bench.tableau.submit(bench.finance.add_datasource("C/=Unscheduled"), Plan(duration_s=7))
    bench.wait(2 * 86400)

    report = bench.take()

    rows = list(csv.DictReader(io.StringIO(report.history)))
    assert [(row["task"], row["duration_s"], row["status"]) for row in rows[:4]] == [
        ("Orders", "5", "failed"),
        ("'=Unscheduled", "7", "succeeded"),
        ("Orders", "600", "succeeded"),
        ("B-Orders", "60", "succeeded"),
    ]
    taught = sorted(each[:2] for each in bench.durations)
    assert taught == [("finance/B-Orders", 60)] * 2 + [("finance/Orders", 600)] * 2


def subscribe(bench, schedule, **keys):
    user = bench.tableau.add_user(keys.pop("user", "ann"), [bench.finance]).user
    board = bench.finance.add_workbook(f"Finance/Board of {user.name}")
    subscription = Subscription(bench.finance, user, "Daily board", board.id, "Workbook", **keys)
    bench.timetable.work[subscription] = schedule
    return subscription


def test_subscriptions_keep_their_recipient_and_format(make_bench, tmp_path):
    bench = make_bench()
    password = {"user": "renderer", "secret_env": "UNUSED"}
    prod = Key("environment", "prod")
    bench.edit(prod, bench.documents()[prod] | {"render_with": {"password": password}})
    mails = bench.schedule(type="Subscription", priority=30)
    pdf = {"image": False, "pdf": True, "orientation": "LANDSCAPE", "page_size": "A4"}
    subscribe(bench, mails, message="Hello", send_if_empty=False, **pdf)
    subscribe(bench, mails, user="bob", suspended=True)

    report = bench.take()

    assert keys_of(bench.task("finance/Daily board for ann")) == {
        "subscription": {
            "workbook": "Finance/Board of ann",
            "to": ["ann"],
            "format": ["pdf"],
            "subject": "Daily board",
            "message": "Hello",
            "page_size": "a4",
            "orientation": "landscape",
        },
        "schedule": "Nightly",
        "priority": 30,
        "owner": "ann",
    }
    assert bench.task("finance/Daily board for bob")["enabled"] is False
    assert "when the view is empty" in noted(report, Level.CHECK)[0]
    assert "no mail server" in bench.plan().blockers[0]
    bench.edit(SETTINGS, {"notifications": {"mail": {"host": "mail", "from": "a@example.com"}}})
    assert bench.plan().blockers == []


def test_a_subscription_that_cannot_be_rendered_as_its_user_is_left_out_with_a_hint(bench):
    subscribe(bench, bench.schedule("Mails", type="Subscription"))
    bench.refresh(bench.schedule())

    report = bench.take()

    assert bench.names() == ["finance/Orders"]
    assert "render_with" in noted(report, Level.LEFT_OUT)[0]
    assert "set Render with" in report.notes[0].page_text
    assert bench.plan("Mails").blockers


def test_a_site_that_will_not_list_linked_tasks_keeps_its_flow_tasks(bench):
    bench.timetable.work[FlowTask(bench.finance.add_flow("Prep/Load"))] = bench.schedule(
        type="Flow"
    )
    bench.tableau.inject(Fault("list_linked_tasks", "finance", math.inf, code=403004))

    report = bench.take(flow_mode="full")

    assert bench.names() == ["finance/Load"]
    assert "list linked tasks" in noted(report, Level.UNSEEN)[0]
    assert "list linked tasks" in bench.plan().doubts[0]


def test_a_task_that_tableau_may_have_given_up_on_is_flagged(bench):
    task = bench.refresh(bench.schedule())
    task.failures = 5
    assert "failed 5 times in a row" in noted(bench.take(), Level.CHECK)[0]
    task.failures = 0
    assert (bench.read().changed, bench.plan().doubts) == (0, [])


def test_a_task_that_is_imported_again_after_a_cutover_returns_on_a_schedule_that_fires(bench):
    bench.refresh(bench.schedule())
    assert "makes no task start firing" in bench.take().file
    bench.cut_over()
    for deleted in ([ORDERS], [ORDERS, NIGHTLY]):
        for key in deleted:
            bench.edit(key, None)
        report = bench.take()
        assert (report.starts_firing, bench.names("schedule")) == ([ORDERS.name], ["Nightly"])
        assert "makes 1 task start firing" in report.file
        bench.wait(86400)
    assert bench.rig.states() == ["succeeded"] * 2


def test_a_misspelt_site_is_refused_with_the_nearest_name(bench):
    bench.refresh(bench.schedule())
    with pytest.raises(NotFound, match=r'"finanse" cannot be read.*Did you mean "finance"'):
        bench.read(sites=["finance", "finanse"])


@pytest.mark.parametrize("code", [401002, 403000])
@pytest.mark.parametrize("is_declared", [True, False])
def test_cloud_is_imported_though_its_flows_have_schedule_ids(make_bench, code, is_declared):
    bench = make_bench(cloud=is_declared)
    bench.tableau.switches.cloud, bench.known_sites = True, ["finance"]
    bench.tableau.switches.cloud_schedules_code = code
    bench.timetable.work[FlowTask(bench.finance.add_flow("Prep/Load"))] = bench.schedule(
        type="Flow"
    )
    bench.refresh(bench.schedule(inline=True))

    bench.take(flow_mode="full", sites=["finance"])
    bench.preview()
    bench.sync()

    assert bench.names() == ["finance/Load", "finance/Orders"]
    assert bool(bench.tableau.requests("list_schedules", "query_schedule")) is not is_declared


def test_flow_options_that_tableau_does_not_show_are_unknown_and_not_absent(bench):
    bench.timetable.switches.shows_flow_options = False
    flows = bench.schedule(type="Flow")
    flow = bench.finance.add_flow("Prep/Clean", outputs=["A", "B"], parameters=["Region"])
    clean, plain = FlowTask(flow, outputs=["B"]), FlowTask(bench.finance.add_flow("Prep/Plain"))
    bench.timetable.work |= {clean: flows, plain: flows}

    unknown = "finance/Clean: Tableau does not show which outputs and parameters its task has."
    [note], [doubt] = noted(bench.take(flow_mode="full"), Level.CHECK), bench.plan().doubts
    assert note.startswith(unknown) and doubt.startswith(unknown)

    bench.change_task("finance/Clean", outputs=["B"], parameters={"Region": "EU"})
    clean.priority = 70
    assert bench.take().notes == []
    assert (bench.task("finance/Clean")["outputs"], bench.plan().doubts) == (["B"], [])


def test_flow_options_that_tableau_stops_showing_are_kept(bench):
    bench.timetable.switches.shows_flow_options = True
    task = FlowTask(bench.finance.add_flow("Prep/Clean", outputs=["A", "B"]), outputs=["B"])
    bench.timetable.work[task] = bench.schedule(type="Flow")
    bench.take(flow_mode="full")
    bench.timetable.switches.shows_flow_options = False
    assert (bench.take().changed, bench.task("finance/Clean")["outputs"]) == (0, ["B"])


@pytest.mark.parametrize(
    ("custom", "version", "is_doubted"),
    [
        ("own", (3, 28), True),
        ("shared", (3, 28), True),
        ("private", (3, 28), False),
        (None, (3, 28), False),
        (None, (3, 17), True),
    ],
)
def test_a_subscription_that_may_be_to_a_custom_view_is_flagged_and_doubted(
    bench, custom, version, is_doubted
):
    bench.tableau.switches.api_version = version
    subscription = bench.subscribe(bench.schedule(type="Subscription"), to_view=True)
    if custom:
        owner = subscription.user if custom == "own" else bench.tableau.admin
        view = bench.tableau.view_catalog.views[subscription.content_id]
        view.custom_views.append(CustomView(owner, shared=custom == "shared"))

    for found in (noted(bench.take(), Level.CHECK), bench.plan().doubts):
        assert any("may be to a custom view" in it for it in found) is is_doubted
