import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotwise.core.model.jobs import JobState
from slotwise.tableau import wire
from slotwise.tableau.skew import ClockSkew

ENDED = 'completedAt="2024-07-24T03:30:00Z"'


def job(attributes):
    body = f'<tsResponse xmlns="http://tableau.com/api"><job id="1" {attributes}/></tsResponse>'
    return wire.read_job(wire.parse(body.encode()))


@pytest.mark.parametrize(
    ("attributes", "state"),
    [
        ('completedAt=""', JobState.PENDING),
        ('startedAt="2024-07-24T03:30:00Z" progress="100"', JobState.RUNNING),
        ('finishCode="0"', JobState.RUNNING),
        (f'finishCode="0" {ENDED}', JobState.SUCCEEDED),
        (f'finishCode="1" {ENDED}', JobState.FAILED),
        (f'finishCode="2" {ENDED}', JobState.CANCELLED),
        (f'finishCode="3" {ENDED}', JobState.SUCCEEDED),
        (f'finishCode="7" {ENDED}', JobState.UNREADABLE),
        (ENDED, JobState.UNREADABLE),
        ('finishCode="1" startedAt="2024-07-24T03:30:00Z"', JobState.RUNNING),
    ],
)
def test_a_jobs_state_follows_from_its_finish_code_and_times(attributes, state):
    assert job(attributes).state is state


@pytest.mark.parametrize(
    "text", ["2023-09-16T06:30:00Z", "2023-09-15T23:30:00-0700", "2023-09-16T06:30:00"]
)
def test_every_format_of_a_time_is_read(text):
    assert job(f'createdAt="{text}"').created_at == 1694845800


@pytest.mark.parametrize(
    "body",
    [
        b"<html><body>Sign in</body></html>",
        b'<!DOCTYPE a [<!ENTITY b "c">]><tsResponse>&b;</tsResponse>',
        b'<?xml version="1.0" encoding="nonsense"?><tsResponse/>',
        b'{"job": {}}',
    ],
)
def test_what_is_not_a_plain_tableau_reply_is_refused(body):
    with pytest.raises(ValueError):
        wire.parse(body)


@given(
    skew_s=st.floats(-1e5, 1e5),
    trips=st.lists(st.tuples(*[st.floats(0.001, 2)] * 3), min_size=1, max_size=20),
)
def test_the_earliest_stamp_never_hides_a_job_and_is_close(skew_s, trips):
    skew, now = ClockSkew(), 1e9
    for gap_s, there_s, back_s in trips:
        now += gap_s
        skew.observe(math.floor(now + there_s + skew_s), now, now + there_s + back_s)
    true_stamp = math.floor(now + skew_s)
    shortest_trip_s = min(there_s + back_s for _, there_s, back_s in trips)
    assert true_stamp - 2 - shortest_trip_s <= skew.earliest_stamp(now) <= true_stamp


def test_the_skew_follows_a_clock_that_was_set():
    skew = ClockSkew()
    skew.observe(1000, 1000.2, 1000.3)
    assert skew.to_local(900) == 900
    skew.observe(2100, 2000.2, 2000.3)
    assert skew.to_local(900) == pytest.approx(800, abs=1)
