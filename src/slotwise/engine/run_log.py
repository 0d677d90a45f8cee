"""Logs a line for each run's start and end, once that is stored."""

import logging
from collections.abc import Iterable, Mapping

from slotwise.core.model.runs import Run
from slotwise.engine.calls import Call, Verb

log = logging.getLogger(__name__)


def log_step(changed: Iterable[Run], calls: Iterable[Call]) -> None:
    """Log what a step stored. A run's detail is left out, since it may quote its output."""
    if not log.isEnabledFor(logging.INFO):
        return
    starting = {call.attempts[0].run_id for call in calls if call.verb is Verb.START}
    for run in changed:
        if run.ended_at is not None:
            ran_s = run.duration_s and round(run.duration_s, 3)
            outcome = f"{run.status} ({run.reason})" if run.reason else run.status
            more = {"status": run.status, "reason": run.reason, "ran_s": ran_s}
            _line(run, "run_ended", f"ended: {outcome}", more)
        elif run.id in starting and run.started_at is not None:
            waited_s = round(run.started_at - run.in_line_since, 3)
            _line(
                run, "run_started", "starts", {"attempt": len(run.attempts), "waited_s": waited_s}
            )


def _line(run: Run, event: str, words: str, more: Mapping[str, object]) -> None:
    about = {"run": run.id, "name": run.name, "site": run.site, "environment": run.environment}
    fields = {"event": event, **about, "kind": run.kind, "trigger": run.trigger, **more}
    log.info("Run %s of %s %s.", run.id, run.name, words, extra={"fields": fields})
