"""What the owners of workbooks are mailed when work upstream fails."""

import pytest

from slotwise.background.message_sender import MessageSender
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from tests.support.content import refresh
from tests.support.loads import command, set_up

URL = "https://slotwise.example.com"
OWNER, READER, SITE, ADMIN = (f"{it}@example.com" for it in ("owner", "reader", "site", "admin"))
HELD_UP = "The data of a/Board is held up by a failure"
OVER = "The data of a/Board is no longer held up"


@pytest.fixture
def apply(rig, smtp):
    def apply(tasks, **sections):
        notifications = {"url": URL, "admins": [ADMIN], "mail": smtp.settings()}
        site_keys = {"a": {"notify": [SITE]}}
        set_up(rig, tasks, notifications=notifications, site_keys=site_keys, **sections)

    return apply


@pytest.fixture
def until(rig):
    """Lets time pass, and then has all that is due mailed."""
    sender = MessageSender(rig.database, lambda: True)

    def until(time):
        rig.until(time)
        for _ in range(3):
            sender.step(rig.now)
            rig.wait(MINUTE)

    return until


def downstream(rig):
    return [it for it in rig.notices() if it[0].startswith("upstream")]


@pytest.mark.parametrize("owner", [{"owner": OWNER}, {}])
def test_an_owner_downstream_hears_once_of_a_failure_and_once_of_its_end(
    rig, site, smtp, apply, until, owner
):
    apply({"a/secret": refresh("X", schedule="hourly", **owner)})
    site.add_extract("X").add("Board", reads=["X"], owner_email=READER).read()
    rig.world.outcomes["a/secret"] = [JobState.FAILED] * 3
    until("01:10")
    rig.restart(node="b")
    site.read().count()
    until("03:10")
    [mail] = smtp.to(READER)
    assert mail.text.splitlines()[:4] == [
        "Each workbook below is yours, and may show old data until the failure is put right. You "
        "will hear when it is over.",
        "",
        "a/Board (2027-01-04 01:01:00 UTC)",
        "  Its data could not be refreshed at 2027-01-04 01:01:00 UTC.",
    ]
    assert "slotwise fresh a/Board" in mail.text
    assert f"{URL}/freshness?name=a%2FBoard" in mail.text
    rig.restart()
    until("06:10")
    assert smtp.subjects(READER) == [HELD_UP, OVER]
    assert not any("secret" in it.text for it in smtp.to(READER))
    assert smtp.subjects(OWNER if owner else SITE)[0] == "a/secret failed"


def test_nobody_hears_in_place_of_an_owner_who_cannot_be_reached(rig, site, smtp, apply, until):
    apply({"a/x": refresh("X", schedule="hourly", owner=OWNER)})
    site.add_extract("X").add("Refused", reads=["X"], owner_email=READER)
    site.add("No address", reads=["X"], owner="jsmith").add("No owner", reads=["X"])
    site.add("Own", reads=["X"], owner_email=OWNER.upper()).read()
    smtp.replies[READER] = "550 5.1.1 No such user"
    rig.world.outcomes["a/x"] = [JobState.FAILED]
    until("01:10")
    until("02:10")
    assert [it.recipients for it in smtp.mails] == [[OWNER]] * 2
    assert smtp.subjects(OWNER) == ["a/x failed", "a/x recovered"]


def test_several_workbooks_of_one_owner_make_one_mail(rig, site, smtp, apply, until):
    apply({"a/x": refresh("X", schedule="hourly")})
    site.add_extract("X").add("One", reads=["X"], owner_email=READER)
    site.add("Two", reads=["X"], owner_email=READER).read()
    rig.world.outcomes["a/x"] = [JobState.FAILED]
    until("01:10")
    assert smtp.subjects(READER) == ["The data of 2 workbooks is held up by a failure"]
    assert f"{URL}/freshness?site=a" in smtp.to(READER)[0].text


def test_it_is_over_only_when_the_last_failure_is(rig, site):
    set_up(rig, {f"a/{it}": refresh(it, schedule="hourly") for it in "XY"})
    site.add_extract("X").add_extract("Y").add("Board", reads=["X", "Y"], owner="dana").read()
    rig.world.outcomes.update({"a/X": [JobState.FAILED], "a/Y": [JobState.FAILED] * 2})
    rig.until("02:30")
    assert downstream(rig) == [("upstream_failed", "a/Board")]
    rig.until("03:30")
    assert downstream(rig)[1:] == [("upstream_recovered", "a/Board")]


def test_an_earlier_step_of_a_chain_is_upstream(rig, site):
    chain = {"steps": ["load", "x"], "schedule": "hourly", "owner": OWNER}
    set_up(rig, {"a/load": command(), "a/x": refresh("X")}, chains={"a/c": chain})
    site.add_extract("X").add("Board", reads=["X"], owner="dana")
    site.add("Own", reads=["X"], owner_email=OWNER).read()
    rig.worlds["etl"].outcomes["a/load"] = [1]
    rig.until("02:30")
    assert downstream(rig) == [("upstream_failed", "a/Board"), ("upstream_recovered", "a/Board")]


def test_a_failed_load_is_passed_on_when_the_owner_of_its_reader_is_told(rig, site):
    set_up(rig, {"a/x": refresh("X", when="any_loaded")})
    site.add_extract("X", tables=["orders"]).add("Board", reads=["X"], owner="dana").read()
    rig.loaded("dw/orders", outcome="failed")
    rig.wait(HOUR - 1)
    assert rig.notices() == []
    rig.wait(HOUR)
    assert rig.notices() == [("input_stuck", "a/x"), ("upstream_failed", "a/Board")]
    rig.loaded("dw/orders")
    assert downstream(rig)[1:] == [("upstream_recovered", "a/Board")]


def test_the_success_of_another_task_of_the_extract_ends_the_failure(rig, site):
    set_up(rig, {"a/full": refresh("X"), "a/more": refresh("X", mode="incremental")})
    site.add_extract("X").add("Board", reads=["X"], owner="dana").read()
    rig.world.outcomes["a/full"] = [JobState.FAILED]
    rig.run_now("a/full")
    rig.wait(HOUR)
    rig.run_now("a/more")
    rig.wait(HOUR)
    assert downstream(rig) == [("upstream_failed", "a/Board"), ("upstream_recovered", "a/Board")]


def test_a_try_that_a_retry_makes_good_is_not_passed_on(rig, site):
    set_up(rig, {"a/x": refresh("X", schedule="hourly", retries=1)})
    site.add_extract("X").add("Board", reads=["X"], owner="dana").read()
    rig.world.outcomes["a/x"] = [JobState.FAILED]
    rig.until("01:30")
    assert (rig.states(), rig.notices()) == (["succeeded"], [])
