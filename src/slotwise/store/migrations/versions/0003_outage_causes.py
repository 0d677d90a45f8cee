"""Moves the cause of an outage out of the sentences that members read.

A cause may name any site, so it belongs in a run's `outage_cause`, which only admins see. Release
0.1.0 wrote "prod is unreachable: CAUSE" into the details of runs and attempts, and copied those
into chains' details, notices and messages. Each such text becomes "prod is unreachable."
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

BATCH_ROWS = 500

_MARKER = " is unreachable: "
_LOST = "Its state could not be read for [^:]+: "
_NO_JOB = r"\d+ starts had no clear reply and made no job: "

_runs = sa.table(
    "runs",
    *map(sa.column, ("id", "site", "kind", "status", "reason", "detail")),
    sa.column("particulars", sa.JSON()),
)
_notices = sa.table("notices", sa.column("id"), sa.column("notice", sa.JSON()))
_addressed = sa.table(
    "addressed_notices",
    *map(sa.column, ("notice_id", "recipient", "message_id")),
    sa.column("notice", sa.JSON()),
)
_messages = sa.table("messages", sa.column("id"), sa.column("content", sa.JSON()))


def upgrade() -> None:
    # An environment that was ever down has a row here, even after it has been deleted.
    names = op.get_bind().scalars(sa.text("SELECT name FROM environment_states")).all()
    if not names:
        return
    converter = _Converter(names)
    has_marker = _has_marker(_runs.c.detail) | _has_marker(_runs.c.particulars)
    for run in _rows(_runs.c.id, (_runs.c.kind != "chain") & has_marker):
        converter.convert_task_run(run)
    for run in _rows(_runs.c.id, (_runs.c.kind == "chain") & _has_marker(_runs.c.detail)):
        detail, causes = converter.split_chain_detail(run.detail, run.site)
        if causes:
            _save_run(run, detail, causes)

    for row in _rows(_notices.c.id, _has_marker(_notices.c.notice)):
        if notice := converter.converted_notice(row.notice):
            _update(_notices, {"id": row.id}, notice=notice)
    for row in _rows(_addressed.c.notice_id, _has_marker(_addressed.c.notice)):
        if notice := converter.converted_notice(row.notice):
            key = {"notice_id": row.notice_id, "recipient": row.recipient}
            _update(_addressed, key, notice=notice)
            if row.message_id is not None:
                _replace_in_message(row.message_id, row.notice["detail"], notice["detail"])


class _Converter:
    """Takes the runs of tasks first, since they show which quoted errors are ordinary ones."""

    def __init__(self, environments: Sequence[str]) -> None:
        self._environments = "|".join(map(re.escape, environments))
        self._ordinary_run_ids: set[int] = set()  # their own error happens to hold the marker

    def convert_task_run(self, run: sa.Row[Any]) -> None:
        detail, cause = run.detail, ""
        last_attempt = run.particulars.get("attempt")
        if run.status == "lost":
            detail, cause = self._split(detail, _LOST)
        elif run.reason == "start_failed":  # with no attempt, it was a Run now during an outage
            detail, cause = self._split(detail, _NO_JOB if last_attempt else "")
        elif run.reason == "unconfirmed":  # it goes on, and its environment's state has the cause
            detail, _ = self._split(detail, "")
        if detail == run.detail and _MARKER in detail:
            self._ordinary_run_ids.add(run.id)

        causes = [cause] if cause else []
        is_changed = detail != run.detail
        attempts = [*run.particulars.get("earlier_attempts", ()), *filter(None, [last_attempt])]
        for number, attempt in enumerate(attempts, 1):
            if attempt.get("reason") != "start_failed":
                continue
            shortened, its_cause = self._split(attempt.get("detail", ""), _NO_JOB)
            if its_cause:
                attempt["detail"], is_changed = shortened, True
                if its_cause != cause:  # admins read it after a sentence on how the run ended
                    causes.append(f"Attempt {number} met an outage: {its_cause}")
        if is_changed:
            _save_run(run, detail, causes)

    def split_chain_detail(self, detail: str, site: str) -> tuple[str, list[str]]:
        """A chain's detail has a sentence for each failed step, which quotes the step's detail."""
        name = rf"{re.escape(site)}/(?:(?! {re.escape(site)}/).)+?"
        verb = r"\(run \d+\) (?:failed|was \w+)[:.]|no longer exists\.|does not fire again within"
        sentences, causes = [], []
        for sentence in re.split(f" (?={name} (?:{verb}))", detail):
            step = re.match(rf"{name} \(run (\d+)\) (?:failed|was lost): ", sentence)
            if step and int(step[1]) not in self._ordinary_run_ids:
                quoted, cause = self._split_quoted(sentence[step.end() :])
                sentences.append(step[0] + quoted)
                causes += [cause] if cause else []
            else:
                sentences.append(sentence)
        return " ".join(sentences), causes

    def converted_notice(self, notice: dict[str, Any]) -> dict[str, Any] | None:
        """None if it needs no change. A notice about no run, such as an admin's, never does."""
        if notice.get("run_id") is None or notice["run_id"] in self._ordinary_run_ids:
            return None
        detail, _ = self._split_quoted(notice["detail"])
        detail, _ = self.split_chain_detail(detail, notice["site"])
        return None if detail == notice["detail"] else {**notice, "detail": detail}

    def _split_quoted(self, detail: str) -> tuple[str, str]:
        return self._split(detail, f"(?:{_LOST}|{_NO_JOB})?")

    def _split(self, text: str, opening: str) -> tuple[str, str]:
        """The text without its cause, and the cause. Any other text comes back as it is."""
        found = re.match(f"({opening}(?:{self._environments})){_MARKER}(.*)", text, re.DOTALL)
        return (f"{found[1]} is unreachable.", found[2]) if found else (text, "")


def _has_marker(column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    return sa.cast(column, sa.Text).contains(_MARKER)


def _rows(key: sa.ColumnClause[Any], condition: sa.ColumnElement[bool]) -> Iterator[sa.Row[Any]]:
    """Scans the table once for the keys, and then reads only those rows, a batch at a time."""
    assert key.table is not None
    connection = op.get_bind()
    keys = sorted(set(connection.scalars(sa.select(key).where(condition))))
    for start in range(0, len(keys), BATCH_ROWS):
        batch = sa.select(key.table).where(key.in_(keys[start : start + BATCH_ROWS]))
        yield from connection.execute(batch).all()


def _update(table: sa.TableClause, key: dict[str, Any], **values: Any) -> None:
    op.get_bind().execute(table.update().filter_by(**key).values(**values))


def _save_run(run: sa.Row[Any], detail: str, causes: list[str]) -> None:
    if causes:
        run.particulars["outage_cause"] = " ".join(dict.fromkeys(causes))
    _update(_runs, {"id": run.id}, detail=detail, particulars=run.particulars)


def _replace_in_message(message_id: int, old_detail: str, new_detail: str) -> None:
    """A message may hold only the two ends of a long detail, so it is not searched for a cause."""
    content = op.get_bind().scalar(sa.select(_messages.c.content).filter_by(id=message_id))
    if content is None:
        return
    old, new = _as_in_message(old_detail), _as_in_message(new_detail)
    for entry in content["entries"]:
        entry["details"] = [new if detail == old else detail for detail in entry["details"]]
    _update(_messages, {"id": message_id}, content=content)


def _as_in_message(detail: str) -> str:
    """Release 0.1.0's `one_line`, copied so that later changes to it do not reach here."""
    line = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", detail).split())
    unprintable = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    line = re.sub(unprintable, "\ufffd", line)
    return line if len(line) <= 1000 else f"{line[:498]} … {line[-498:]}"
