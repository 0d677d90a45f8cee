"""What can be asked of the leader. The services have checked each request before it is posted.

Requests are stored as JSON, so renaming a field or a `type` would break those already posted.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from slotwise.core.model.clock import Instant
from slotwise.core.model.jobs import JobStatus
from slotwise.core.model.loads import Report
from slotwise.core.model.openlineage import RunEvent, Sighting
from slotwise.core.model.setup import Task
from slotwise.core.model.state import Scope
from slotwise.core.model.status import Trigger


@dataclass(frozen=True)
class Start:
    """Run now (`manual`) or trigger (`api`), all or nothing. The reply has a run id per name."""

    names: tuple[str, ...]
    trigger: Trigger
    key: str | None = None
    type: Literal["start"] = "start"


@dataclass(frozen=True)
class StartAdHoc:
    """Run now, for work that is in no definition. The reply is the run's id."""

    task: Task
    type: Literal["start_ad_hoc"] = "start_ad_hoc"


@dataclass(frozen=True)
class Retry:
    """Run ended runs again, as `manual` or `catch_up`. The reply has the new runs' ids."""

    run_ids: tuple[int, ...]
    trigger: Trigger = Trigger.MANUAL
    type: Literal["retry"] = "retry"


@dataclass(frozen=True)
class Cancel:
    run_id: int
    release: bool = False  # free its slot without waiting for the stop to be confirmed
    type: Literal["cancel"] = "cancel"


@dataclass(frozen=True)
class ForEachRun:
    """Cancel or retry each run that allows it. It is posted with an audit event for each run.

    For each run, the reply has the id of the cancelled or the new run, or the text of a refusal.
    """

    verb: Literal["cancel", "retry"]
    run_ids: tuple[int, ...]
    type: Literal["for_each_run"] = "for_each_run"


@dataclass(frozen=True)
class SetPaused:
    """Pause or resume. Resuming a task lifts its suspension too, and a source its outage."""

    scope: Scope
    names: tuple[str, ...]
    paused: bool
    reason: str = ""
    until: Instant | None = None
    is_duration: bool = False  # `until` was worked out from one
    type: Literal["set_paused"] = "set_paused"


@dataclass(frozen=True)
class SetSwitch:
    off: bool
    type: Literal["set_switch"] = "set_switch"


@dataclass(frozen=True)
class Edit:
    """Write definitions, as (section, name, body); a body of None deletes."""

    documents: list[tuple[str, str, dict[str, Any] | None]]
    setup_revision: int  # what the edit was checked against
    # (section, old name, new name), all at once. `documents` moves the definitions themselves.
    renames: list[tuple[str, str, str]] = field(default_factory=list)
    # (section, name, record) of what a file said; a record of None deletes.
    file_records: list[tuple[str, str, dict[str, Any] | None]] = field(default_factory=list)
    type: Literal["edit"] = "edit"


@dataclass(frozen=True)
class SetCutOver:
    """Fire imported work after `at` (by default, now), or stop now. The reply is that instant."""

    origins: tuple[str, ...]
    cut_over: bool
    at: Instant | None = None
    type: Literal["set_cut_over"] = "set_cut_over"


@dataclass(frozen=True)
class SeedDurations:
    """Earlier runs of tasks, as (name, seconds, end), to seed their estimates."""

    durations: list[tuple[str, float, Instant]]
    type: Literal["teach"] = "teach"


@dataclass(frozen=True)
class ReportStatuses:
    """What a node that does not lead has learnt of the status of its own commands."""

    sightings: tuple[JobStatus, ...]
    never_started: tuple[str, ...] = ()
    type: Literal["observed"] = "observed"


@dataclass(frozen=True)
class ReportLoads:
    """The reply is how many of the loads were not repeats."""

    report: Report
    type: Literal["report_loads"] = "report_loads"


@dataclass(frozen=True)
class ReportEvents:
    """What an OpenLineage client has sent."""

    events: tuple[RunEvent, ...]
    sources: frozenset[str]  # those that it may report, which may be fewer than at a run's start
    sightings: tuple[Sighting, ...] = ()
    type: Literal["report_events"] = "report_events"


@dataclass(frozen=True)
class QueryExecutor:
    """A question for an environment's executor. The reply comes when that has answered."""

    environment: str
    site: str
    question: dict[str, Any]
    type: Literal["consult"] = "consult"


Request: TypeAlias = Annotated[
    Start
    | StartAdHoc
    | Retry
    | Cancel
    | ForEachRun
    | SetPaused
    | SetSwitch
    | Edit
    | SetCutOver
    | SeedDurations
    | ReportStatuses
    | ReportLoads
    | ReportEvents
    | QueryExecutor,
    Field(discriminator="type"),
]
