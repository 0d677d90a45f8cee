"""Waiting for runs and other answers, through restarts of the server."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial

from slotwise.cli.client import ApiClient, Json, ServerUnavailable
from slotwise.cli.exits import ExitCode
from slotwise.cli.tables import format_status
from slotwise.cli.text import one_line, warn

OUTAGE_TIMEOUT_S = 15 * 60.0
_LONG_POLL_S = 20.0  # less than proxies usually allow
_REPLY_SLACK_S = 10.0
_RETRY_EVERY_S = 0.5
_ASK_EVERY_S = 2.0
_CODES = {"failed": ExitCode.FAILED, "lost": ExitCode.LOST}  # the other bad ends are `NOT_RUN`
_WORST_FIRST = (ExitCode.FAILED, ExitCode.LOST, ExitCode.NOT_RUN, ExitCode.TIMED_OUT)


def deadline_in(timeout_s: float | None) -> float:
    return math.inf if timeout_s is None else time.monotonic() + timeout_s


def retry_through_outage(request: Callable[[], Json], deadline: float = math.inf) -> Json:
    """Retry a request until the server answers. The request must be safe to repeat."""
    has_warned, deadline = False, min(deadline, deadline_in(OUTAGE_TIMEOUT_S))
    while True:
        try:
            return request()
        except ServerUnavailable as outage:
            if time.monotonic() >= deadline:
                raise
            if not has_warned:
                warn(f"{outage}\nTrying again until it answers.")
                has_warned = True
        time.sleep(_RETRY_EVERY_S)


def ask_until(
    request: Callable[[], Json], is_final: Callable[[Json], bool], deadline: float
) -> Json:
    """Repeat a request until its answer is final, or the deadline. Returns the last answer."""
    answer = retry_through_outage(request, deadline)
    while not is_final(answer) and (left_s := deadline - time.monotonic()) > 0:
        time.sleep(min(left_s, _ASK_EVERY_S))
        try:
            answer = retry_through_outage(request, deadline)
        except ServerUnavailable:
            if time.monotonic() < deadline:
                raise
    return answer


def wait_for(
    client: ApiClient, runs: Sequence[Json], deadline: float
) -> tuple[list[Json], ExitCode]:
    """Wait for runs to end, or for the deadline.

    Returns the last state of the run that did each one's work, and one exit code for them all.
    """
    works, codes = [], set()
    for run in runs:
        result = _wait_for_result(client, run, deadline)
        works.append(result["work"])
        codes.add(_exit_code(result))
    return works, next((code for code in _WORST_FIRST if code in codes), ExitCode.SUCCEEDED)


def describe_run(run: Json) -> str:
    return one_line(f"Run {run['id']} of {run['name']}: {format_status(run)}. {run['explanation']}")


def _wait_for_result(client: ApiClient, run: Json, deadline: float) -> Json:
    result = {"ended": False, "work": run}
    while True:
        try:
            result = retry_through_outage(partial(_poll, client, run["id"], deadline), deadline)
        except ServerUnavailable:
            if time.monotonic() < deadline:
                raise
        if result["ended"] or time.monotonic() >= deadline:
            return result


def _poll(client: ApiClient, run_id: int, deadline: float) -> Json:
    wait_s = min(_LONG_POLL_S, max(deadline - time.monotonic(), 0))
    query = {"wait": round(wait_s, 3)}
    return client.send("GET", f"/runs/{run_id}/result", query, None, wait_s + _REPLY_SLACK_S).json()


def _exit_code(result: Json) -> ExitCode:
    if not result["ended"]:
        return ExitCode.TIMED_OUT
    if result["succeeded"] or result["work"]["reason"] == "unchanged":
        return ExitCode.SUCCEEDED
    return _CODES.get(result["work"]["status"], ExitCode.NOT_RUN)
