"""Makes up the sources' loads, which come late, twice and not at all, and reports them live."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from slotwise.background.loop import BackgroundLoop
from slotwise.core.model.clock import DAY, HOUR, MINUTE, Instant
from slotwise.core.model.loads import Load, Outcome, Report
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.loads import reporting

REPORTER = "pipelines"
_TICK_S = 1.0

# What one turn of a pipeline reports, and how long after its usual time, in shares of its period.
_Turn = tuple[tuple[float, Outcome], ...]
_ON_TIME: _Turn = ((0, Outcome.LOADED),)
_LATE: _Turn = ((0.15, Outcome.LOADED),)
_TWICE: _Turn = ((0, Outcome.LOADED), (0.3, Outcome.LOADED))
_NOT_AT_ALL: _Turn = ()
_FAILS: _Turn = ((0, Outcome.FAILED),)
_MENDED: _Turn = ((0, Outcome.FAILED), (0.2, Outcome.LOADED))
_JITTER = 0.01


class _Pipeline(NamedTuple):
    tables: tuple[str, ...]
    turns: tuple[_Turn, ...]  # over and over; the first is the first after the demo starts
    daily_at_s: float | None = None  # in UTC
    daily_ago_s: float | None = None  # before the demo starts; with neither, every `_QUICK_S`
    schema: str = "warehouse/dw.analytics"


_QUICK_S = 5 * MINUTE
_FIRST_QUICK_S = 20.0
QUICK_FOR_S = 2 * DAY  # of the history, which would otherwise take long to make
_PIPELINES = (
    _Pipeline(("clicks",), (_TWICE, _LATE, _MENDED, _NOT_AT_ALL, _ON_TIME, _ON_TIME)),
    _Pipeline(
        ("orders", "customers"),
        (_ON_TIME, _ON_TIME, _LATE, _ON_TIME, _TWICE, _ON_TIME, _ON_TIME),
        3 * HOUR,
    ),
    _Pipeline(("returns",), (*[_ON_TIME] * 4, _NOT_AT_ALL, _LATE, _ON_TIME), 6.5 * HOUR),
    _Pipeline(("stock",), (*[_ON_TIME] * 6, _FAILS), 2 * HOUR),
    _Pipeline(("targets",), (_NOT_AT_ALL, _NOT_AT_ALL, _ON_TIME, *[_NOT_AT_ALL] * 4), 11 * HOUR),
    # Whenever the demo starts, the ledger has just been loaded and its extract is behind.
    _Pipeline(
        ("entries", "accounts"),
        (_ON_TIME, _LATE, _ON_TIME, _TWICE, _ON_TIME, _ON_TIME),
        daily_ago_s=4 * MINUTE,
        schema="erp/fin.gl",
    ),
    _Pipeline(
        ("cost_centres",),
        (*[_NOT_AT_ALL] * 3, _ON_TIME, *[_NOT_AT_ALL] * 3),
        13 * HOUR,
        schema="erp/fin.gl",
    ),
    _Pipeline(("rates",), (_ON_TIME,), 4 * HOUR, schema="erp/fin.treasury"),
)


def reports(started_at: Instant, after: Instant, until: Instant) -> list[tuple[Instant, Report]]:
    """The reports of a period, in order, for a demo that starts at `started_at`."""
    found = (
        it for pipeline in _PIPELINES for it in _reports_of(pipeline, started_at, after, until)
    )
    return sorted((it for it in found if after < it[0] <= until), key=lambda it: it[0])


def _reports_of(
    pipeline: _Pipeline, started_at: Instant, after: Instant, until: Instant
) -> Iterator[tuple[Instant, Report]]:
    if pipeline.daily_ago_s is not None:
        period_s, first_at = DAY, started_at + DAY - pipeline.daily_ago_s
    elif pipeline.daily_at_s is None:
        period_s, first_at = _QUICK_S, started_at + _FIRST_QUICK_S
        after = max(after, started_at - QUICK_FOR_S)
    else:
        period_s, first_at = DAY, started_at + (pipeline.daily_at_s - started_at) % DAY
    for turn in range(int((after - first_at) // period_s), int((until - first_at) // period_s) + 2):
        early = Random(f"{pipeline.tables}/{turn}").uniform(0, _JITTER)
        for late, outcome in pipeline.turns[turn % len(pipeline.turns)]:
            loads = tuple(Load(f"{pipeline.schema}.{it}", outcome) for it in pipeline.tables)
            yield first_at + (turn + late - early) * period_s, Report(loads)


class LivePipelines(BackgroundLoop):
    """Goes on from the history, and reports each load as a pipeline would."""

    def __init__(self, backend: Backend, started_at: Instant) -> None:
        super().__init__("demo's pipelines", backend.database, lambda: True, idle_s=_TICK_S)
        self._backend = backend
        self._started_at = self._reported_until = started_at

    def _tick(self) -> float:
        now = self._database.now()
        for _, report in reports(self._started_at, self._reported_until, now):
            reporting.report(self._backend, Caller(REPORTER, is_admin=True), report)
        self._reported_until = now
        return _TICK_S
