"""Tableau's own schedules, and the tasks that they queue while Active."""

import calendar
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from slotwise.standin.backgrounders import Job
from slotwise.standin.estate import Content, ExtractTask, Site, User, new_id
from slotwise.standin.views import ViewCatalog

_WEEK = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_ORDINALS = ("First", "Second", "Third", "Fourth", "Fifth")


@dataclass(slots=True)
class ScheduleSwitches:
    """Chooses how schedules behave, where servers differ or nobody has confirmed it."""

    zone: str = "UTC"
    end_is_included: bool = True
    night_belongs_to_start: bool = True  # a window's hours after midnight, to the day it opened
    short_months_use_last_day: bool = True  # false: a month without the date is skipped
    stamps_state_changes: bool = True  # in `updatedAt`
    stamps_skipped_firings: bool = False  # likewise, while it is suspended
    fires_while_suspended: bool = False
    fires_on_resume: bool = False  # at once, if a time passed while it was suspended
    runs_suspended_tasks: bool = True  # when it is asked to
    running_a_task_resumes: bool = False  # the task's schedule
    task_shows_schedule: str = "always"  # an extract task read by id; or `active`, or `never`
    suspended_next_run: str = "frozen"  # or `moving`, or `absent`
    shows_flow_mode: bool = False
    shows_flow_options: bool = False  # a listed flow task's outputs and parameters
    lists_linked_steps: bool = True  # among the flow tasks as well


@dataclass(eq=False, slots=True)
class Schedule:
    name: str
    frequency: str = "Daily"
    start: str = "05:00:00"
    end: str | None = None
    every_minutes: int | None = None
    weekdays: Sequence[str] = ()
    month_days: Sequence[str] = ()  # with a weekday, `First` to `Fifth` or `Last`
    type: str = "Extract"
    priority: int = 50
    serial: bool = False
    active: bool = True
    inline: bool = False  # it belongs to one task and has no id, as on Cloud
    customized: bool = False  # its days of the month are not revealed
    next_run_at: float = 0.0  # this and `updated_at` are on Tableau's skewed clock
    updated_at: float = 0.0
    id: str = field(default_factory=new_id)

    def next_after(self, instant: float, switches: ScheduleSwitches) -> float:
        zone = ZoneInfo(switches.zone)
        day = datetime.fromtimestamp(instant, zone).date() - timedelta(days=1)
        while True:
            for local_time in self._local_times(day, switches):
                if (at := local_time.replace(tzinfo=zone).timestamp()) > instant:
                    return at
            day += timedelta(days=1)

    def _local_times(self, day: date, switches: ScheduleSwitches) -> Iterator[datetime]:
        local_time = datetime.combine(day, time.fromisoformat(self.start))
        end = datetime.combine(day, time.fromisoformat(self.end or self.start))
        takes_end = switches.end_is_included and end != local_time
        if end <= local_time:
            end += timedelta(days=1)
        while local_time < end or (local_time == end and takes_end):
            if self._runs_on(
                day if switches.night_belongs_to_start else local_time.date(), switches
            ):
                yield local_time
            local_time += timedelta(minutes=self.every_minutes or 2 * 24 * 60)

    def _runs_on(self, day: date, switches: ScheduleSwitches) -> bool:
        if self.weekdays and _WEEK[day.weekday()] not in self.weekdays:
            return False
        if self.frequency != "Monthly":
            return True
        left = calendar.monthrange(day.year, day.month)[1] - day.day
        if self.weekdays:
            names = {_ORDINALS[(day.day - 1) // 7], "Last" if left < 7 else ""}
        else:
            names = {str(day.day), "" if left else "LastDay"}
            if not left and switches.short_months_use_last_day:
                names.update(map(str, range(day.day, 32)))
        return not names.isdisjoint(self.month_days)


@dataclass(eq=False, slots=True)
class FlowTask:
    content: Content
    incremental: bool = False
    priority: int = 50
    outputs: Sequence[str] = ()  # by name; none for all
    parameters: dict[str, str] = field(default_factory=dict)  # by name
    stops_downstream: bool = True  # as a step that fails
    id: str = field(default_factory=new_id)


@dataclass(eq=False, slots=True)
class LinkedTask:
    """A sequence of flow tasks. Unlike Tableau, the stand-in queues all its steps at once."""

    steps: Sequence[FlowTask]
    id: str = field(default_factory=new_id)


@dataclass(eq=False, slots=True)
class Subscription:
    """A subscription that the API lists. The stand-in never sends it."""

    site: Site
    user: User
    subject: str
    content_id: str
    content_type: str = "View"
    message: str = ""
    image: bool = True
    pdf: bool = False
    orientation: str | None = None
    page_size: str | None = None
    send_if_empty: bool = True
    suspended: bool = False
    after_refresh: bool = False
    id: str = field(default_factory=new_id)


Work = ExtractTask | FlowTask | LinkedTask | Subscription


class Timetable:
    """Holds the schedules and the work on each, and fires them as time passes."""

    def __init__(self, skewed_time: Callable[[], float], views: ViewCatalog) -> None:
        self.switches = ScheduleSwitches()
        self.schedules: dict[str, Schedule] = {}
        self.work: dict[Work, Schedule] = {}
        self.firings: list[tuple[Schedule, float]] = []
        self._skewed_time = skewed_time
        self._views = views

    def add(self, schedule: Schedule) -> Schedule:
        schedule.updated_at = now = self._skewed_time()
        schedule.next_run_at = schedule.next_after(now, self.switches)
        self.schedules[schedule.id] = schedule
        return schedule

    def refresh(
        self, schedule: Schedule, content: Content, *, incremental: bool = False
    ) -> ExtractTask:
        task = content.site.add_extract_task(content, incremental=incremental)
        task.priority = schedule.priority
        self.work[task] = schedule
        return task

    def remove(self, work: Work) -> None:
        del self.work[work]
        if isinstance(work, ExtractTask):
            del work.content.site.extract_tasks[work.id]

    def set_active(self, schedule: Schedule, active: bool) -> None:
        now = self._skewed_time()
        if active and not schedule.active:
            at_once = self.switches.fires_on_resume and schedule.next_run_at <= now
            schedule.next_run_at = now if at_once else schedule.next_after(now, self.switches)
        if self.switches.stamps_state_changes:
            schedule.updated_at = now
        schedule.active = active

    def shown_next_run(self, schedule: Schedule) -> float | None:
        if schedule.active or self.switches.suspended_next_run == "frozen":
            return schedule.next_run_at
        moving = self.switches.suspended_next_run == "moving"
        return schedule.next_after(self._skewed_time(), self.switches) if moving else None

    def shown_updated_at(self, schedule: Schedule) -> float:
        has_skipped = not schedule.active and schedule.next_run_at <= self._skewed_time()
        if has_skipped and self.switches.stamps_skipped_firings:
            return max(schedule.updated_at, schedule.next_run_at)
        return schedule.updated_at

    def shown_schedule(self, task: ExtractTask) -> Schedule | None:
        """Return the schedule that a task shows when it is read by its id."""
        schedule, shows = self.work.get(task), self.switches.task_shows_schedule
        is_shown = shows == "always" or (shows == "active" and schedule and schedule.active)
        return schedule if is_shown else None

    def due(self, skew_s: float) -> Iterator[Job]:
        """Make each firing that is due, in order of time, and yield its jobs."""
        now = self._skewed_time()
        while due := [
            each
            for each in list(self.schedules.values())
            if (each.active or self.switches.fires_while_suspended) and each.next_run_at <= now
        ]:
            schedule = min(due, key=lambda each: each.next_run_at)
            schedule.updated_at = at = schedule.next_run_at
            schedule.next_run_at = schedule.next_after(at, self.switches)
            self.firings.append((schedule, at))
            for task in self._tasks_on(schedule):
                content = task.content
                if isinstance(task, ExtractTask):
                    task.suspended |= self._is_unused(task, schedule, at - skew_s)
                    if task.suspended:
                        continue
                yield Job(
                    content, content.plan, at - skew_s, task.priority, False, task.incremental
                )

    def _is_unused(self, task: ExtractTask, schedule: Schedule, now: float) -> bool:
        content, site = task.content, task.content.site
        is_frequent = schedule.frequency in ("Hourly", "Daily") or len(schedule.weekdays) > 1
        if not site.auto_suspend_refresh or task.incremental or not is_frequent:
            return False
        views = self._views.views_of(content)
        subscribed = {it.content_id for it in list(self.work) if isinstance(it, Subscription)}
        if content.id in subscribed or any(it.alerts or it.id in subscribed for it in views):
            return False
        last = max(
            it or 0.0 for it in (content.used_at, content.republished_at, content.created_at)
        )
        return now - last > site.auto_suspend_days * 86400

    def _tasks_on(self, schedule: Schedule) -> Iterator[ExtractTask | FlowTask]:
        for work in [work for work, on in list(self.work.items()) if on is schedule]:
            if isinstance(work, LinkedTask):
                yield from work.steps
            elif not isinstance(work, Subscription):
                yield work
