import io
import re
import threading
import time

from slotwise.cli.commands import history
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason, Status, Trigger
from slotwise.store.runs.storage import save_runs
from tests.support.server import command_task, site_file
from tests.support.waiting import eventually


def test_each_end_of_a_wait_has_its_own_exit_code(slotwise, server, latch):
    tasks = {"ok": command_task(), "bad": command_task("exit 7"), "x": command_task(latch.command)}
    server.apply(site_file("fin", tasks))
    assert slotwise("run", "fin/ok", "--wait").code == 0
    failed = slotwise("run", "fin/ok", "fin/b*", "--wait")
    assert failed.code == 1
    assert "fin/bad: failed (error). Exit status 7" in failed.out
    unknown = slotwise("run", "fin/okk", "--wait")
    assert unknown.code == 2
    assert 'Did you mean "fin/ok"?' in unknown.err

    late = slotwise("trigger", "fin/x", "--key", "k", "--timeout", "50ms", "--json")
    assert late.code == 4
    assert slotwise("cancel", late.json[0]["id"]).code == 0
    assert server.result(late.json[0])["work"]["status"] == "cancelled"
    assert slotwise("cancel", late.json[0]["id"]).code == 2

    def cancel_the_next():
        [run] = eventually(lambda: server.get("/runs", status="running"))
        server.post(f"/runs/{run['id']}/cancel")

    canceller = threading.Thread(target=cancel_the_next)
    canceller.start()
    assert slotwise("trigger", "fin/x", "--key", "k", "--wait").code == 5
    canceller.join()

    assert slotwise("switch", "off").code == 0
    assert slotwise("trigger", "fin/ok", "--key", "k", "--wait").code == 3


def test_a_coalesced_run_gives_the_result_and_output_of_the_work(slotwise, server):
    server.apply(site_file("fin", {"load": command_task("echo broken; exit 1")}))
    assert slotwise("pause", "--site", "fin").out == "Paused the site fin.\n"
    [first], [second] = (slotwise("trigger", "fin/load", "--json").json for _ in range(2))
    assert (first["reason"], second["coalesced_into"]) == ("paused", first["id"])
    assert "The site fin is paused by" in slotwise("why", second["id"]).out
    assert slotwise("tasks", "--json").json[0]["paused"]

    slotwise("resume", "--site", "fin")
    assert slotwise("logs", second["id"], "--follow").out.endswith("\nbroken\n")
    result = server.result(second)
    assert (result["work"]["id"], result["succeeded"]) == (first["id"], False)


def test_retry_resumes_a_chain_and_why_shows_its_steps(slotwise, server, tmp_path):
    tasks = {"a": command_task("echo one"), "b": command_task(f"cat {tmp_path}/input")}
    server.apply(site_file("fin", tasks, chains={"all": {"steps": ["a", "b"]}}))
    [chain] = slotwise("run", "fin/all", "--wait", "--json").json
    assert re.search(r"fin/a +succeeded.*\n.*fin/b +failed", slotwise("why", chain["id"]).out)

    (tmp_path / "input").write_text("two")
    [again] = slotwise("retry", chain["id"], "--wait", "--json").json
    assert (again["status"], again["retry_of"]) == ("succeeded", chain["id"])
    assert slotwise("logs", again["id"]).out.endswith("attempt 1 <==\ntwo\n")
    assert len(slotwise("runs", "--name", "fin/a", "--json").json) == 1


def test_runs_are_listed_newest_first_across_pages(slotwise, server, monkeypatch):
    monkeypatch.setattr(history, "_PAGE", 2)
    server.apply(site_file("fin", {f"t{n}": command_task(f"exit {n // 4}") for n in range(5)}))
    slotwise("run", "*", "--wait")
    runs = slotwise("runs", "--since", "1h", "--json").json
    assert [run["id"] for run in runs] == [5, 4, 3, 2, 1]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", runs[0]["ended_at"])
    assert len(slotwise("runs", "--limit", 3, "--json").json) == 3
    assert [run["id"] for run in slotwise("runs", "--status", "failed,lost", "--json").json] == [5]
    assert slotwise("runs", "--status", "done").code == 2


def test_names_errors_and_logs_stay_text_and_tables_fit_80_columns(slotwise, server, monkeypatch):
    name = "[red]" + "é" * 60
    server.apply(
        site_file("fin", {name: command_task(r"printf '[b]\033]0;x\007\001\033[2Jc'; false")})
    )
    [run] = slotwise("run", f"fin/{name}", "--wait", "--json").json
    for command in (["runs"], ["why", run["id"]], ["logs", run["id"]]):
        assert r"[b]\x01c" in slotwise(*command).out

    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    for command in ("usage", "environments", "tasks", "runs"):
        table = re.sub(r"\x1b\[[0-9;]*m", "", slotwise(command).out)
        assert 0 < max(map(len, table.splitlines())) <= 80
    assert "fin/[red]" in table
    assert table.count("é") == 60


def test_why_gives_each_attempts_own_end_and_the_retry(slotwise, server):
    failing = command_task(
        r"printf '1%%\r\033[31mbroke\033[0m\n\033[0m'; false", retries=1, retry_delay="1h"
    )
    server.apply(site_file("fin", {"Ledger": failing}))
    [run] = slotwise("run", "fin/Ledger", "--json").json
    eventually(lambda: server.get(f"/runs/{run['id']}")["reason"] == "retry_wait")
    slotwise("cancel", run["id"])
    [retry] = slotwise("retry", run["id"], "--json").json
    why = slotwise("why", run["id"]).out
    assert re.search(r"failed +Exit status 1: broke$", why)
    assert re.search(rf"Retried by +run {retry['id']}\n", why)
    assert slotwise("logs", run["id"]).out == "broke\n"
    assert len(slotwise("runs", "--search", "ledg", "--json").json) == 2
    assert slotwise("runs", "--name", "fin/ledger", "--json").json == []


def test_following_a_progress_bar_prints_its_latest_state(capsys):
    printer = history.LogPrinter(1)
    for text in ("\r1%\r2%", "\r1%\r2%\r3%\r4%", "\r1%\r2%\r3%\r4%\r\ndone"):
        printer.print_new([{"run_id": 1, "attempt": 1, "text": text}])
    assert capsys.readouterr().out == "2%\n4%\ndone"


def test_following_output_that_has_lost_its_middle_repeats_nothing(capsys):
    lines = [f"line {n}\n" for n in range(3000)]
    printer = history.LogPrinter(1)
    for text in ("".join(lines[:2000]), "".join([*lines[:10], "[cut]\n", *lines[1000:]])):
        printer.print_new([{"run_id": 1, "name": "fin/a", "attempt": 1, "text": text}])
    assert capsys.readouterr().out == "".join(lines)


def test_catch_up_previews_then_runs_each_skipped_task_once(slotwise, server, tmp_path):
    server.apply(site_file("fin", {"close": command_task(f"echo x >> {tmp_path}/ran; false")}))
    [failed] = slotwise("run", "fin/close", "--wait", "--json").json
    now = time.time()
    missed = Run(0, "fin/close", "fin", Kind.COMMAND, "etl", Trigger.SCHEDULE, now, Status.SKIPPED)
    missed.reason, missed.due_at, missed.ended_at, missed.firings = Reason.MISSED, now, now, 3
    with server.backend.database.write() as transaction:
        save_runs(transaction, [missed])

    preview = slotwise("catch-up", "--site", "fin", "--environment", "etl", "--since", "1d")
    assert "fin/close" in preview.out
    assert "Add --yes" in preview.err
    assert slotwise("runs", "--json").json[0]["id"] == failed["id"]

    [run] = slotwise("catch-up", "--yes", "--wait", "--json").json
    assert (run["trigger"], run["retry_of"]) == ("catch_up", 0)
    assert slotwise("catch-up", "--yes", "--json").json == []
    assert server.post("/catch-up", run_ids=[0]) == []
    assert (tmp_path / "ran").read_text() == "x\nx\n"


def test_cancel_shows_what_matches_and_acts_only_when_told_to(slotwise, server, monkeypatch):
    server.apply(site_file("fin", {name: command_task() for name in "abc"}))
    slotwise("pause", "--site", "fin")
    first, *_ = slotwise("trigger", "fin/*", "--json").json
    for slip in ([], [first["id"], "--dry-run"], [first["id"], "fin/b"], ["fin/*", "--release"]):
        assert slotwise("cancel", *slip, "--yes").code == 2
    assert slotwise("cancel", "--search", " ", "--yes").code == 2
    unasked = slotwise("cancel", "--reason", "paused")
    assert (unasked.code, "fin/c" in unasked.out, "Add --yes" in unasked.err) == (0, True, True)
    assert len(slotwise("cancel", "fin/a", "fin/b", "--json").json) == 2
    assert len(slotwise("cancel", "fin/*", "--yes", "--dry-run", "--json").json) == 3

    def answer(text):
        monkeypatch.setattr("sys.stdin", typed := io.StringIO(text))
        typed.isatty = lambda: True
        return slotwise("cancel", "fin/*", "--limit", 1).out

    assert "Cancel 1 run?" in answer("n\n")
    assert len(server.get("/runs", status="queued")) == 3
    assert "fin/c: cancelled" in answer("y\n")
    rest = slotwise("cancel", "--status", "queued", "--yes", "--json").json
    assert [(run["name"], run["status"]) for run in rest] == [
        (f"fin/{n}", "cancelled") for n in "ab"
    ]


def test_retry_takes_names_and_says_what_it_left_out(slotwise, server, tmp_path):
    mended = tmp_path / "mended"
    server.apply(site_file("fin", {name: command_task(f"test -e {mended}") for name in "ab"}))
    a, b = slotwise("run", "fin/*", "--wait", "--json").json
    mended.touch()
    assert slotwise("retry", a["id"], "--wait", "--json").json[0]["trigger"] == "manual"
    retried = slotwise("retry", "fin/*", "--yes", "--wait", "--json")
    assert [(run["retry_of"], run["status"]) for run in retried.json] == [(b["id"], "succeeded")]
    assert f"Left out fin/a ({a['id']}): Its work has been done since." in retried.err
    assert slotwise("retry", "fin/*", "--yes", "--json").json == []


def test_a_command_that_finds_nothing_to_do_is_skipped(slotwise, server):
    tasks = {"load": command_task("echo no new files; exit 99", skip_on_exit=[99])}
    server.apply(site_file("fin", tasks))
    waited = slotwise("run", "fin/load", "--wait")
    assert waited.code == 5
    assert "(nothing_to_do). It found nothing to do. Exit status 99: no new files" in waited.out
    assert len(slotwise("runs", "--reason", "nothing_to_do", "--json").json) == 1
