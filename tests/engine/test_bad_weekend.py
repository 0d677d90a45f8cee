"""A month-end weekend in virtual time, with the real engine, store, sender and mail server."""

from collections import Counter

from slotwise.background.message_sender import MessageSender
from slotwise.core.model.clock import HOUR, NEVER
from slotwise.core.model.jobs import JobState
from tests.support.rig import Rig, at, extract, tableau

FRIDAY, SATURDAY, SUNDAY, MONDAY = "2027-04-30", "2027-05-01", "2027-05-02", "2027-05-03"


def command(**keys):
    return {"environment": "etl", "command": "true", **keys}


def set_up(rig, mail):
    tasks = {
        "finance/load": command(),
        "finance/clean": {"environment": "prod", "flow": "Clean"},
        "finance/orders": extract(),
        "finance/board": extract(),
        "sales/hourly": extract(schedule="hourly", owner="sales@example.com"),
        "sales/daily": extract(schedule="daily", owner="sales@example.com"),
        "research/hog": command(schedule="noon"),
        **{
            f"research/t{n}": command(schedule="evening", owner="lab@example.com")
            for n in range(30)
        },
        "research/monthly": command(schedule="close", owner="lab@example.com"),
        "ops/flaky": command(schedule="daily", retries=1, owner="ops@example.com"),
    }
    close = {"schedule": "close", "steps": ["load", "clean", ["orders", "board"]]}
    limits = {"default": {"daily_hours": 40}, "sites": {"research": {"daily_hours": 2}}}
    rig.apply(
        tasks,
        chains={"finance/close": {**close, "owner": "finance@example.com"}},
        prod=tableau(slots=2),
        environments={"etl": {"type": "local", "slots": 4, "limits": limits}},
        schedules={
            "hourly": {"every": "1h"},
            "daily": {"daily": "05:00"},
            "noon": {"weekly": "12:00", "days": ["fri"]},
            "evening": {"daily": "17:00"},
            "close": {"monthly": "18:00", "days": ["last"]},
        },
        notifications={"admins": ["admin@example.com"], "mail": mail},
    )


class Post:
    """Steps a message sender whenever its thread would wake."""

    def __init__(self, rig):
        self.rig = rig
        self.sender = MessageSender(rig.database, lambda: True, "https://slotwise.example.com")
        self.due_at = NEVER

    def until(self, text):
        end = at(text)
        with self.rig.database.notifier.listening("outbox", self._ring):
            while self.rig.now < end:
                self.rig.until(max(min(end, self.due_at, self.rig.next_at()), self.rig.now))
                if self.due_at <= self.rig.now:
                    self.due_at = self.sender.step(self.rig.now)

    def restart(self):
        self.__init__(self.rig)
        self._ring()

    def _ring(self):
        self.due_at = self.rig.now


def test_every_firing_ends_with_the_right_record_and_every_owner_with_the_right_mail(
    database, smtp
):
    rig = Rig(database, now=at(f"{FRIDAY} 11:30"))
    set_up(rig, smtp.settings())
    post, etl = Post(rig), rig.worlds["etl"]
    etl.takes_s.update({"research/hog": 3 * HOUR, "finance/load": HOUR / 2})
    rig.world.takes_s["sales/daily"] = 600
    # Saturday's retry works; on Sunday both attempts fail; on Monday it is well again.
    etl.outcomes["ops/flaky"] = [JobState.FAILED, JobState.SUCCEEDED, *[JobState.FAILED] * 2]

    post.until(f"{FRIDAY} 18:10")  # the close is at its first step
    rig.world.is_down = True
    rig.crash(until=at(f"{FRIDAY} 19:20"))
    post.restart()
    post.until(f"{SUNDAY} 00:10")
    assert rig.states("finance/clean") == ["held:server_down"]
    rig.world.is_down = False
    smtp.go_down()  # and the news of it must wait
    post.until(f"{SUNDAY} 03:00")
    smtp.come_back()
    post.until(f"{MONDAY} 06:30")

    assert rig.states("finance/close") == ["succeeded"]
    started = Counter(etl.started() + rig.world.started())
    assert [started[f"finance/{step}"] for step in ("load", "clean", "orders", "board")] == [1] * 4

    hourly = rig.runs("sales/hourly")
    assert [run.due_at for run in hourly] == [at(f"{FRIDAY} 12:00") + n * HOUR for n in range(67)]
    assert rig.states("sales/hourly") == [
        *["succeeded"] * 7,
        *("skipped:missed", "skipped:server_down"),
        *["coalesced"] * 28,
        *["succeeded"] * 30,
    ]
    assert rig.states("sales/daily") == ["succeeded"] * 3
    assert rig.runs("sales/daily")[0].started_at > at(f"{SUNDAY} 00:10")

    for n in range(30):
        assert rig.states(f"research/t{n}") == ["cancelled:daily_limit", "succeeded", "succeeded"]
    assert [(run.trigger, rig.state(run)) for run in rig.runs("research/monthly")] == [
        ("schedule", "cancelled:daily_limit"),
        ("catch_up", "succeeded"),
    ]
    assert rig.states("ops/flaky") == ["succeeded", "failed:error", "succeeded"]
    assert [len(run.attempts) for run in rig.runs("ops/flaky")] == [2, 2, 1]

    mail = {address: smtp.subjects(address) for each in smtp.mails for address in each.recipients}
    assert mail == {
        "admin@example.com": [
            "research on etl has used 90% of its daily hours",
            "research on etl has used all its daily hours",
            "Environment prod is down",
            "Environment prod is back",
            "Messages reach the mail server again",
        ],
        "lab@example.com": [
            "30 runs were cancelled at the daily limit",
            "research/monthly was cancelled at the daily limit",
        ],
        "sales@example.com": ["sales/hourly missed its schedule"] * 2,
        "ops@example.com": ["ops/flaky failed", "ops/flaky recovered"],
    }
