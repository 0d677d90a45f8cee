"""Warns owners, once for each deadline, when the forecast says that their work will be late."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from zoneinfo import ZoneInfo

from slotwise.background.loop import BackgroundLoop
from slotwise.core.model.clock import DAY, HOUR, MINUTE, Instant, format_duration
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.status import ENDED, Reason
from slotwise.replay.forecast import ExpectedRun, Forecast
from slotwise.services.backend import Backend
from slotwise.services.forecast_cache import ForecastCache
from slotwise.store.notifications import deadline_warnings

INTERVAL_S = MINUTE
WARN_WITHIN_S = 18 * HOUR  # so a morning's deadline is warned of the afternoon before
OUTAGE_HORIZON_S = HOUR  # an outage now says little about firings later than this
_START_DELAY_S = 5.0
_FORECAST_TIMEOUT_S = 30.0

_CAUSES = {
    Reason.PAUSED: "it is paused",
    Reason.SWITCHED_OFF: "Slotwise, or its environment, is switched off",
    Reason.SERVER_DOWN: "its environment does not answer",
    Reason.SOURCE_DOWN: "a source that it reads is down",
    Reason.SOURCE_CLOSED: "a source that it reads is closed or paused",
    Reason.DAILY_LIMIT: "its site will have used its daily hours, so it will be cancelled",
    Reason.SPACED_OUT: "`at_most_every` keeps it from starting",
    Reason.WAITING_FOR_DATA: "it waits for work upstream",
    Reason.EXPIRED: "it will wait so long that it expires",
    Reason.TIMEOUT: "it will be stopped at its timeout",
    Reason.SUSPENDED: "it is suspended, after failing time and again",
    Reason.MISSED: "its firing was missed",
    Reason.USER: "it is being cancelled",
    Reason.UPSTREAM_FAILED: "an earlier step of its chain will not succeed",
    Reason.ERROR: "one of its steps has failed",
}


class DeadlineWatcher(BackgroundLoop):
    """Checks the forecast every minute, and queues a notice for each deadline at risk."""

    def __init__(self, backend: Backend, leads: Callable[[], bool]) -> None:
        super().__init__(
            "check of deadlines",
            backend.database,
            leads,
            idle_s=INTERVAL_S,
            first_after_s=_START_DELAY_S,
        )
        self._backend = backend
        self._unguessed = ForecastCache(backend.database, backend.snapshots, DAY, guesses=False)
        self._revision: int | None = None
        self._zones: dict[str, ZoneInfo] = {}  # of each task and chain that has a deadline

    def stop(self) -> None:
        self._stopping.set()
        self._backend.forecasts.close()  # the loop may be waiting for a forecast
        self._unguessed.close()
        super().stop()

    def run_once(self) -> None:
        if not self._may_work() or not self._any_has_deadline():
            return
        database = self._database
        forecast = self._sure_forecast()
        if forecast is None or not self._may_work():
            return
        with database.read() as connection:
            warned = deadline_warnings.sent_warnings(connection)
        now, notices = database.now(), {}
        for run in forecast.runs:
            if run.ready_by is None or run.name not in self._zones:
                continue
            key = (run.name, run.ready_by)
            if key not in warned and key not in notices and _needs_warning(run, now):
                notices[key] = (run.ready_by, _notice(run, self._zones[run.name], now))
        if notices:
            with database.write() as transaction:
                deadline_warnings.warn_once(transaction, notices.values())
                deadline_warnings.forget(transaction, before=now - 2 * DAY)

    def _sure_forecast(self) -> Forecast | None:
        """Guessed runs also take other work's slots, so it takes a forecast that has none."""
        shared = self._backend.forecasts.latest(_FORECAST_TIMEOUT_S)
        runs = shared.runs if shared else ()
        if any(run.is_guess for run in runs) and any(run.late for run in runs):
            return self._unguessed.latest(_FORECAST_TIMEOUT_S)
        return shared

    def _any_has_deadline(self) -> bool:
        definitions = self._backend.snapshots.definitions()
        if definitions.revision != self._revision:
            self._revision, setup = definitions.revision, definitions.setup
            self._zones = {
                name: work.ready_by.zone
                for named in (setup.tasks, setup.chains)
                for name, work in named.items()
                if work.ready_by
            }
        return bool(self._zones)

    def _tick(self) -> float:
        self.run_once()
        return INTERVAL_S


def _needs_warning(run: ExpectedRun, now: Instant) -> bool:
    assert run.ready_by is not None
    if run.reason is Reason.WATCH_ONLY:
        return False
    if run.is_data_late:  # `core/lifecycle/load_notices.py` tells of that
        return False
    is_outage = run.reason in (Reason.SERVER_DOWN, Reason.SOURCE_DOWN)
    if is_outage and run.queued_at > now + OUTAGE_HORIZON_S:
        return False
    return run.late and now - DAY < run.ready_by <= now + WARN_WITHIN_S


def _notice(run: ExpectedRun, zone: ZoneInfo, now: Instant) -> Notice:
    def local(instant: Instant) -> str:
        return f"{datetime.fromtimestamp(instant, zone):%Y-%m-%d %H:%M %Z}"

    assert run.ready_by is not None
    if run.is_done and run.end:
        late = format_duration(run.end - run.ready_by)
        outlook = f"is expected at {local(run.end)}, {late} late: {_time_taken(run)}"
    else:
        cause = _CAUSES.get(run.reason) if run.reason else None
        usual = "it will not succeed" if run.status in ENDED else "it will not have ended by then"
        outlook = f"no time can be promised: {cause or usual}"
    detail = f"{run.name} should be ready by {local(run.ready_by)}, but {outlook}."
    return Notice(Cause.LATE, now, detail, run.environment, run.site, run.name, run.id, run.owner)


def _time_taken(run: ExpectedRun) -> str:
    """Say how long the run takes and waits. Of parallel steps, only the last to end counts."""
    assert run.end is not None
    parallel: defaultdict[Instant, list[ExpectedRun]] = defaultdict(list)
    for step in run.steps or [run]:
        parallel[step.queued_at].append(step)
    lasts = [max(steps, key=lambda step: step.end or 0.0) for steps in parallel.values()]
    wait_s, total_s = sum(step.wait_s or 0.0 for step in lasts), run.end - run.released_at
    since = "its data being ready" if run.released_at > run.queued_at else "being queued"
    took = f"it takes {format_duration(total_s)} from {since}"
    if wait_s < 1:
        return took
    at_least = "at least " if run.id and run.steps else ""  # the forecast omits ended steps
    return f"{took}, of which it waits {at_least}{format_duration(wait_s)} to start"
