import math
from collections import Counter

import pytest
from sqlalchemy import func, select

from slotwise.core.jobs import JobState
from slotwise.core.runs import Reason
from slotwise.executors.protocol import Unreachable
from slotwise.executors.subscriptions import workers
from slotwise.messages import mailroom
from slotwise.standin import Fault
from slotwise.store.tables.outbox import attachments, messages
from slotwise.store.tables.work import definitions
from tests.executors.contract import outcome, start
from tests.support.subscriptions import READERS, own, seen
from tests.support.tableau import refresh
from tests.support.waiting import eventually


def rows(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def stuck_at_the_second(bench, tableau):
    tableau.inject(Fault("view_image"))
    hanging = tableau.inject(Fault("view_image", delay_s=60))
    attempt = start(bench.executor, bench.attempt())
    eventually(lambda: tableau.counts["view_image"] == 2)
    return attempt, hanging


def test_a_fresh_executor_goes_on_with_the_remaining_recipients(bench, tableau, smtp):
    attempt, hanging = stuck_at_the_second(bench, tableau)
    bench.connect()
    hanging.clear()
    assert bench.finish(attempt).output.startswith(
        "ann: mail was queued earlier.\nbob: mail queued"
    )
    assert seen(smtp) == own(*READERS)


def test_two_nodes_at_one_mailing_queue_each_mail_once(bench, tableau, smtp):
    attempt, hanging = stuck_at_the_second(bench, tableau)
    former, bench.executor = bench.executor, None
    bench.connect()
    outcome(bench.executor, attempt)
    hanging.clear()
    assert outcome(former, attempt).state is JobState.SUCCEEDED
    former.close()
    bench.deliver()
    assert seen(smtp) == own(*READERS)


def test_a_cancel_does_not_wait_for_a_picture_and_mails_nobody_else(bench, tableau, smtp):
    attempt, hanging = stuck_at_the_second(bench, tableau)
    bench.executor.cancel(attempt)
    end = outcome(bench.executor, attempt)
    assert end.state is JobState.CANCELLED
    assert end.output.endswith("bob: not reached.\ncy: not reached.\n")
    hanging.clear()
    eventually(lambda: all(session.token for session in tableau.sessions()))
    bench.deliver()
    assert seen(smtp) == own("ann")


def test_a_stop_that_is_only_in_the_database_is_obeyed(bench, tableau, smtp):
    attempt, hanging = stuck_at_the_second(bench, tableau)
    bench.change_run(attempt, lambda run: setattr(run.attempt, "stop", Reason.USER))
    hanging.clear()
    assert bench.finish(attempt).state is JobState.CANCELLED
    assert seen(smtp) == own("ann")


def test_slow_pictures_take_few_threads_and_hold_up_no_refresh(bench, tableau, monkeypatch):
    monkeypatch.setattr(workers, "MAX_AT_ONCE", 2)
    hanging = tableau.inject(Fault("view_image", times=math.inf, delay_s=60))
    attempts = [start(bench.executor, bench.attempt(to=[name])) for name in READERS]
    eventually(lambda: tableau.counts["view_image"] == 2)
    assert outcome(bench.executor, start(bench.executor, refresh())).state is JobState.SUCCEEDED
    report = bench.executor.poll(attempts)
    assert Counter(each.state for each in report.sightings) == {"running": 2, "pending": 1}
    assert "finance" in report.unfinished
    hanging.clear()
    assert {outcome(bench.executor, attempt).state for attempt in attempts} == {"succeeded"}


def test_in_an_outage_nothing_starts(bench, tableau):
    tableau.go_down()
    with pytest.raises(Unreachable):
        start(bench.executor, bench.attempt())


def test_with_no_mail_set_up_it_fails_before_rendering(bench, tableau):
    with bench.database.write() as transaction:
        transaction.connection.execute(definitions.delete())
    end = bench.run()
    assert end.state is JobState.FAILED
    assert "notifications.mail" in end.detail
    assert not tableau.requests("view_image")


def test_pictures_wait_for_the_mail_server_and_are_not_kept_once_sent(bench, smtp):
    smtp.go_down()
    assert bench.run().state is JobState.SUCCEEDED
    assert rows(bench.database, attachments) == 3
    smtp.come_back()
    bench.deliver()
    assert seen(smtp) == own(*READERS)
    assert (rows(bench.database, attachments), rows(bench.database, messages)) == (0, 0)


def test_a_full_outbox_takes_no_more_pictures(bench, smtp, monkeypatch):
    monkeypatch.setattr(mailroom, "MAX_WAITING_BYTES", 1)
    end = bench.run()
    assert end.state is JobState.FAILED
    assert "already waiting for the mail server" in end.detail
    assert seen(smtp) == own("ann")


def test_a_refused_mail_goes_to_nobody_else_and_the_owner_hears_of_it(bench, smtp):
    smtp.replies["bob@example.com"] = "550 No such mailbox"
    bench.run()
    [told] = smtp.to("owner@example.com")
    assert "bob did not get it" in told.text and "550 No such mailbox" in told.text
    assert seen(smtp) == own("ann", "cy")
    assert rows(bench.database, attachments) == 0


def test_a_mail_over_the_servers_size_limit_holds_up_no_other(bench, newsroom, smtp):
    session = smtp._session

    def strict():
        made = session()
        made.data_size_limit = 50_000
        return made

    smtp._session = strict
    smtp.go_down()
    smtp.come_back()
    newsroom.view.padding_bytes = 100_000
    bench.run(to=["ann"])
    assert "has no room for mail" in smtp.to("owner@example.com")[0].text
    assert rows(bench.database, messages) == 0
