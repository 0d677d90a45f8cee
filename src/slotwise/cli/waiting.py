"""Waiting for runs, through restarts of the server."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial

from slotwise.cli.client import Client, Json, Outage
from slotwise.cli.exits import Code
from slotwise.cli.tables import status_of
from slotwise.cli.text import one_line, warn

OUTAGE_PATIENCE_S = 15 * 60.0
_ASK_FOR_S = 20.0  # less than proxies usually allow
_REPLY_SLACK_S = 10.0
_TRY_EVERY_S = 0.5
_CODES = {"failed": Code.FAILED, "lost": Code.LOST}  # the other bad ends are `NOT_RUN`
_WORST_FIRST = (Code.FAILED, Code.LOST, Code.NOT_RUN, Code.TIMED_OUT)


def deadline_in(timeout_s: float | None) -> float:
    return math.inf if timeout_s is None else time.monotonic() + timeout_s


def patiently(request: Callable[[], Json], deadline: float = math.inf) -> Json:
    """Repeat, through an outage, a request that is harmless to repeat."""
    told, deadline = False, min(deadline, deadline_in(OUTAGE_PATIENCE_S))
    while True:
        try:
            return request()
        except Outage as outage:
            if time.monotonic() >= deadline:
                raise
            if not told:
                warn(f"{outage}\nTrying again until it answers.")
                told = True
        time.sleep(_TRY_EVERY_S)


def wait_for(client: Client, runs: Sequence[Json], deadline: float) -> tuple[list[Json], Code]:
    """The run that did the work of each, as last seen, and the exit code for them all."""
    works, codes = [], set()
    for run in runs:
        result = _result(client, run, deadline)
        works.append(result["work"])
        codes.add(_code(result))
    return works, next((code for code in _WORST_FIRST if code in codes), Code.SUCCEEDED)


def describe(run: Json) -> str:
    return one_line(f"Run {run['id']} of {run['name']}: {status_of(run)}. {run['explanation']}")


def _result(client: Client, run: Json, deadline: float) -> Json:
    result = {"ended": False, "work": run}
    while True:
        try:
            result = patiently(partial(_ask, client, run["id"], deadline), deadline)
        except Outage:
            if time.monotonic() < deadline:
                raise
        if result["ended"] or time.monotonic() >= deadline:
            return result


def _ask(client: Client, run_id: int, deadline: float) -> Json:
    wait_s = min(_ASK_FOR_S, max(deadline - time.monotonic(), 0))
    query = {"wait": round(wait_s, 3)}
    return client.send("GET", f"/runs/{run_id}/result", query, None, wait_s + _REPLY_SLACK_S).json()


def _code(result: Json) -> Code:
    if not result["ended"]:
        return Code.TIMED_OUT
    if result["succeeded"]:
        return Code.SUCCEEDED
    return _CODES.get(result["work"]["status"], Code.NOT_RUN)
