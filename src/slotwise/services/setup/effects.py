"""Says what large effects a list of changes would have, so that a person can hear of them first.

An ordinary edit has none. Call this only for changes that the caller may make.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from slotwise.config.inputs import idle_keys
from slotwise.config.keys import WORK_SECTIONS, Documents, Key, default_zone, with_edits
from slotwise.config.planning import Change, edits_of
from slotwise.config.resolve import resolve_changed
from slotwise.config.settings.housekeeping import backups_of, purge_after_s
from slotwise.config.settings.notifications import notifications_of
from slotwise.core.input_map import InputMap
from slotwise.core.model.chosen_days import crossing
from slotwise.core.model.clock import DAY, HOUR, NEVER, Instant, format_duration, format_instant
from slotwise.core.model.recurrence import Pattern
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Chain, Environment, Kind, Setup, Task, When
from slotwise.core.model.status import WAITING
from slotwise.core.queue import order
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.core.source_map import SourceMap
from slotwise.plurals import pluralize
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.sign_in_rules import SignInRules
from slotwise.services.snapshots import Snapshot
from slotwise.services.views import View
from slotwise.store.accounts.clients import issued_clients
from slotwise.store.accounts.users import all_users
from slotwise.store.backups import records
from slotwise.store.backups.folder import Occasion
from slotwise.store.runs import purge

_MAX_NAMED = 5


class Effect(View):
    kind: str  # such as daily_hours or mail
    subject: str  # the site, environment or other thing that it concerns, if any
    count: int  # how many runs, tasks or people it affects
    text: str


@dataclass(frozen=True)
class _Edit:
    """The live state, and the set-up as the changes would leave it."""

    backend: Backend
    caller: Caller
    changes: Sequence[Change]
    live: Snapshot
    old_documents: Documents
    new_documents: Documents
    old: Setup
    new: Setup

    def queues(self) -> Iterator[tuple[EnvironmentQueue, Environment, Environment]]:
        """Yield the queue of each changed environment, with its old and new definitions."""
        for name, queue in self.live.board.queues.items():
            old, new = self.old.environments.get(name), self.new.environments.get(name)
            if old and new and old != new:
                yield queue, old, new

    @cached_property
    def firing(self) -> list[Task | Chain]:
        """The new definitions of the work that its firings start now."""
        return [new for old in _started_by_firings(self.old) if (new := self.new.find(old.name))]

    @cached_property
    def on_loads(self) -> list[Task | Chain]:
        """The new definitions of the work with no schedule that loads start now."""
        started = _started_by_loads(self.old, self.input_maps[0])
        return [new for old in started if (new := self.new.find(old.name))]

    @cached_property
    def input_maps(self) -> tuple[InputMap, InputMap]:
        """The inputs before and after, with what is known now from Tableau and from dbt."""
        board = self.live.board

        def map_of(setup: Setup) -> InputMap:
            sources = SourceMap(setup, lambda name: board.task_state(name).connections)
            tables = board.tables.by_key
            return InputMap(setup, sources, lambda name: board.task_state(name).lineage, tables)

        return map_of(self.old), map_of(self.new)

    def sites_with_new_when(self) -> list[str]:
        old, new = self.old.default_when, self.new.default_when
        return sorted(site for site in self.new.sites if old.get(site) != new.get(site))

    def work_of(self, site: str) -> list[Task | Chain]:
        return self._work_by_site.get(site, [])

    @cached_property
    def _work_by_site(self) -> dict[str, list[Task | Chain]]:
        work: list[Task | Chain] = [*self.new.tasks.values(), *self.new.chains.values()]
        found: dict[str, list[Task | Chain]] = {}
        for each in work:
            found.setdefault(each.site, []).append(each)
        return found


def large_effects(backend: Backend, caller: Caller, changes: Sequence[Change]) -> list[Effect]:
    """Return the effects of planned changes, with the figures as they are now."""
    current, live, edits = (
        backend.snapshots.definitions(),
        backend.snapshots.latest(),
        edits_of(changes),
    )
    documents = with_edits(current.documents, edits)
    old, new = (
        replace(setup, cutovers=live.setup.cutovers)
        for setup in (current.setup, resolve_changed(documents, current.setup, edits))
    )
    edit = _Edit(backend, caller, changes, live, current.documents, documents, old, new)
    return [effect for find in _FINDERS for effect in find(edit)]


def idle_effects(current: Documents, changes: Sequence[Change]) -> list[Effect]:
    """Point out the keys that the changes set, and that do nothing."""
    before = {it.key: it.before or {} for it in changes}
    return [
        _effect("idle_key", key.name, 1, problem.message)
        for key, problem in idle_keys(before, with_edits(current, edits_of(changes)), before)
    ]


def _hours_used_up(edit: _Edit) -> Iterator[Effect]:
    now = edit.live.now
    for queue, old, new in edit.queues():
        usage = copy(queue.usage)
        usage.limits = new.limits  # another zone begins the day at another time
        for site in sorted(edit.new.sites):
            was, hours = old.limits.of(site).daily_hours, new.limits.of(site).daily_hours
            if hours is None or (used := usage.since_reset_s(site, now) / HOUR) < hours:
                continue
            if was is not None and queue.usage.since_reset_s(site, now) / HOUR >= was:
                continue
            waiting = len(queue.waiting.get(site, ()))
            cancelled = f"its {pluralize(waiting, 'waiting run')}, and " if waiting else ""
            yield _effect(
                "daily_hours",
                f"{new.name}/{site}",
                waiting,
                f"{site} has already used {used:.1f} hours today on {new.name}, and may then use "
                f"{hours}. This cancels {cancelled}every run of the site that arrives there "
                f"before midnight in {new.limits.reset_zone.key}.",
            )


def _expired_runs(edit: _Edit) -> Iterator[Effect]:
    for queue, old, new in edit.queues():
        expired = [it for it in _waiting(queue) if order.expires_at(it, new) <= edit.live.now]
        if expired and new.enabled and new.max_wait_s < old.max_wait_s:
            text = (
                f"This cancels {pluralize(len(expired), 'run')} that {new.name} has kept waiting "
                f"for over {format_duration(new.max_wait_s)}: {_named(edit, expired)}."
            )
            yield _effect("expiry", new.name, len(expired), text)


def _queues_stopped_or_let_go(edit: _Edit) -> Iterator[Effect]:
    for queue, old, new in edit.queues():
        waiting = _waiting(queue)
        if old.enabled and not new.enabled:
            stopped = [it for it in edit.firing if edit.new.turned_off(it) == new.name]
            on_loads = [it for it in edit.on_loads if edit.new.turned_off(it) == new.name]
            if count := len(stopped) + len(on_loads) + len(waiting):
                text = (
                    f"Nothing starts on {new.name} until it is enabled again. That stops the "
                    f"firings of {_work(stopped)}, and holds "
                    f"{pluralize(len(waiting), 'waiting run')}."
                )
                if on_loads:
                    text += f" {_no_longer_on_loads(edit, on_loads)}"
                yield _effect("environment_off", new.name, count, text)
        elif new.enabled and old.queuing and not new.queuing and waiting:
            text = (
                f"{new.name} has {pluralize(len(waiting), 'waiting run')}. With no queue, work "
                f"starts without waiting for a slot, up to {pluralize(new.ceiling, 'job')} at once."
            )
            yield _effect("queue_off", new.name, len(waiting), text)


def _watching_begun(edit: _Edit) -> Iterator[Effect]:
    for queue, old, new in edit.queues():
        if old.watch_only or not new.watch_only:
            continue
        stopped = [it for it in edit.firing if edit.new.watched(it) == new.name]
        waiting, sentences = len(_waiting(queue)), []
        if stopped:
            sentences.append(
                f"The firings of {_work(stopped)} are only recorded: {_named(edit, stopped)}."
            )
        if on_loads := [it for it in edit.on_loads if edit.new.watched(it) == new.name]:
            sentences.append(_no_longer_on_loads(edit, on_loads))
        if waiting:
            sentences.append(f"This skips {pluralize(waiting, 'waiting run')}.")
        if queue.running:
            sentences.append(
                f"Slotwise follows {pluralize(len(queue.running), 'run')} to the end, but can no "
                "longer stop a job."
            )
        if cut_over := edit.new.count_cutovers(new.name):
            sentences.append(
                f"The work of {pluralize(cut_over, 'cut-over schedule')} then runs nowhere, since "
                "Tableau does not fire it either. Roll back first."
            )
        if sentences:
            text = " ".join([f"Nothing starts on {new.name} while it is watch-only.", *sentences])
            yield _effect("watch_only_on", new.name, len(stopped) + len(on_loads) + waiting, text)


def _no_longer_on_loads(edit: _Edit, work: Sequence[Task | Chain]) -> str:
    return f"Loads no longer start {_work(work)} with no schedule: {_named(edit, work)}."


def _watching_ended(edit: _Edit) -> Iterator[Effect]:
    for _, old, new in edit.queues():
        if new.watch_only or not old.watch_only:
            continue
        ways = {
            "at each firing": _started_by_firings(edit.new),
            "on loads": _started_by_loads(edit.new, edit.input_maps[1]),
        }
        started, clauses = [], []
        for way, work in ways.items():
            if here := [it for it in work if _runs_on(edit.new, it, new.name)]:
                started += here
                clauses.append(f"{_work(here)} {way}")
        if started:
            text = (
                f"{new.name} is no longer watch-only, so Slotwise starts {' and '.join(clauses)} "
                f"from now on: {_named(edit, started)}."
            )
            yield _effect("watch_only_off", new.name, len(started), text)


def _schedules_turned_off(edit: _Edit) -> Iterator[Effect]:
    for name, old in edit.old.schedules.items():
        new = edit.new.schedules.get(name)
        if new is None or new.enabled or not old.enabled:
            continue
        if stopped := [it for it in edit.firing if it.schedule == name]:
            text = f"{name} stops firing {_work(stopped)}: {_named(edit, stopped)}."
            yield _effect("schedule_off", name, len(stopped), text)


def _firings_ended(edit: _Edit) -> Iterator[Effect]:
    """Its dates have passed, or its calendar leaves it no day."""
    for name, new in edit.new.schedules.items():
        old = edit.old.schedules.get(name)
        is_retimed = old is None or old.recurrence != new.recurrence
        if is_retimed and new.enabled and new.recurrence.next_after(edit.live.now) == NEVER:
            stopped = [it for it in edit.firing if it.schedule == name]
            text = f"{name} will never fire, since no coming day fits it."
            if stopped:
                text += f" That stops {_work(stopped)}: {_named(edit, stopped)}."
            yield _effect("never_fires", name, len(stopped), text)


def _closures_ended(edit: _Edit) -> Iterator[Effect]:
    for name, source in edit.new.sources.items():
        known = edit.old.sources[name].closed if name in edit.old.sources else ()
        for number, closure in enumerate(source.closed, 1):
            since = edit.live.now - closure.lasts_s
            if closure not in known and closure.recurrence.next_after(since) == NEVER:
                text = f"Closure {number} of {name} will never come, since no coming day fits it."
                yield _effect("never_closes", name, 0, text)


def _firings_crossed(edit: _Edit) -> Iterator[Effect]:
    """A calendar moves a firing from the future into the past, or the other way."""
    for name, new in edit.new.schedules.items():
        old, key = edit.old.schedules.get(name, new), Key("schedule", name)
        bodies = edit.old_documents.get(key, {}), edit.new_documents[key]
        if old.recurrence == new.recurrence or not any("calendar" in it for it in bodies):
            continue
        work = [it for it in edit.firing if it.schedule == name]
        if work and (found := crossing(old.recurrence, new.recurrence, edit.live.now)):
            was_at, is_at = map(format_instant, found)
            outcome = "that has passed, so it is not made" if found.is_lost else "it is made twice"
            text = (
                f"The firing of {name} at {was_at} moves to {is_at}, and {outcome}. That affects "
                f"{_work(work)}: {_named(edit, work)}."
            )
            yield _effect("firing_moved", name, len(work), text)


def _firings_moved(edit: _Edit) -> Iterator[Effect]:
    for name, schedule in edit.new.schedules.items():
        old, new = edit.old.schedules.get(name, schedule).recurrence, schedule.recurrence
        if not (isinstance(old, Pattern) and isinstance(new, Pattern)) or old.zone == new.zone:
            continue
        moved = [it for it in edit.firing if it.schedule == name]
        pairs = ((old.next_after(at), new.next_after(at)) for at in _through_a_year(edit.live.now))
        times = next((pair for pair in pairs if pair[0] != pair[1] and NEVER not in pair), None)
        if moved and times and schedule.enabled:
            was, will_be = (_local(at, old.zone) for at in times)
            text = (
                f"{name} moves from {old.zone.key} to {new.zone.key}, with {_work(moved)}. It "
                f"fires on {will_be} instead of {was}, by the clock in {old.zone.key}."
            )
            yield _effect("time_zone", name, len(moved), text)


def _deadlines_moved(edit: _Edit) -> Iterator[Effect]:
    """Those of scheduled work move with its firings, which is said already."""
    old, new = (ZoneInfo(default_zone(it)) for it in (edit.old_documents, edit.new_documents))
    if all(_local(at, old) == _local(at, new) for at in _through_a_year(edit.live.now)):
        return
    work: list[Task | Chain] = [*edit.new.tasks.values(), *edit.new.chains.values()]
    if moved := [it for it in work if it.ready_by and it.schedule is None]:
        text = (
            f"The deadlines of {_work(moved)} with no schedule move from {old.key} to {new.key}: "
            f"{_named(edit, moved)}."
        )
        yield _effect("deadlines", "", len(moved), text)


def _site_waits_for_loads(edit: _Edit) -> Iterator[Effect]:
    for site in edit.sites_with_new_when():
        was, inputs = edit.input_maps
        when = edit.new.default_when.get(site, When.SCHEDULED)
        asked = [it for it in edit.work_of(site) if inputs.asked_for.get(it.name) is when]
        changed = [it for it in asked if was.asked_for.get(it.name) is not when]
        waiting = [it for it in changed if inputs.inputs_of(it.name).known]
        unknown = [
            it
            for it in changed
            if (own := inputs.inputs_of(it.name)).is_from_tableau and not own.known
        ]
        sentences = []
        if waiting:
            which = "any of the inputs" if when is When.ANY_LOADED else "all the inputs"
            sentences.append(
                f"In {site}, {_work(waiting)} will then wait for a load of {which}: "
                f"{_named(edit, waiting)}."
            )
        if unscheduled := [it for it in waiting if it.schedule is None]:
            sentences.append(
                f"Loads will start {_work(unscheduled)} with no schedule: "
                f"{_named(edit, unscheduled)}."
            )
        if unknown:
            sentences.append(
                f"No input is known yet for {_work(unknown)} of {site}, which will wait for loads "
                f"once Tableau has listed some: {_named(edit, unknown)}."
            )
        if sentences:
            yield _effect("waits_for_loads", site, len(waiting) + len(unknown), " ".join(sentences))


def _site_ignores_loads(edit: _Edit) -> Iterator[Effect]:
    for site in edit.sites_with_new_when():
        was, inputs = edit.input_maps
        left = [
            it
            for it in edit.work_of(site)
            if was.when_of(it.name) is not When.SCHEDULED and it.name not in inputs.asked_for
        ]
        if not left:
            continue
        text = f"In {site}, {_work(left)} will no longer wait for loads."
        if stopped := [it for it in left if it.schedule is None]:
            text += (
                f" With no schedule, {_work(stopped)} will then run only when asked: "
                f"{_named(edit, stopped)}."
            )
        yield _effect("ignores_loads", site, len(left), text)


def _work_left_unstarted(edit: _Edit) -> Iterator[Effect]:
    """Work loses its `when` or its last input, and has no schedule to fall back on."""
    was, inputs = edit.input_maps
    told = edit.sites_with_new_when()
    stopped = [
        work
        for work in filter(None, map(edit.new.find, was.asked_for))
        if work.enabled and work.schedule is None and work.site not in told
        if work.load_rule.when in (None, When.SCHEDULED)  # any other is an idle key
        if _expects_loads(was, work.name) and not _expects_loads(inputs, work.name)
    ]
    if stopped:
        text = (
            f"With no schedule and no loads to go by, {_work(stopped)} will then run only when "
            f"asked, or as a step of a chain: {_named(edit, stopped)}."
        )
        yield _effect("never_starts", "", len(stopped), text)


def _expects_loads(inputs: InputMap, name: str) -> bool:
    if name not in inputs.asked_for:
        return False
    own = inputs.inputs_of(name)
    return bool(own.known) or own.is_from_tableau


def _keys_left_idle(edit: _Edit) -> Iterator[Effect]:
    yield from idle_effects(edit.old_documents, edit.changes)


def _runs_of_deleted(edit: _Edit) -> Iterator[Effect]:
    deleted = {it.key for it in edit.changes if it.after is None}
    work = {key.name for key in deleted if key.section in WORK_SECTIONS}
    places = {key.name for key in deleted if key.section == "environment"}
    cancelled = [
        run
        for run in edit.live.board.live.values()
        if run.status in WAITING
        and (run.name in work or (run.ad_hoc and run.environment in places))
    ]
    if cancelled:
        text = (
            f"This cancels {pluralize(len(cancelled), 'waiting run')}: {_named(edit, cancelled)}."
        )
        yield _effect("deleted", "", len(cancelled), text)


def _mail_removed(edit: _Edit) -> Iterator[Effect]:
    if notifications_of(edit.old_documents).mail and not notifications_of(edit.new_documents).mail:
        broken = [it for it in edit.new.tasks.values() if it.kind is Kind.SUBSCRIPTION]
        text = "With no mail server, nobody is mailed about a failure or an outage."
        if broken:
            text += f" {pluralize(len(broken), 'subscription')} will fail: {_named(edit, broken)}."
        yield _effect("mail", "", len(broken), text)


def _history_purged(edit: _Edit) -> Iterator[Effect]:
    was_s, after_s = purge_after_s(edit.old_documents), purge_after_s(edit.new_documents)
    if after_s and after_s < (was_s or NEVER):
        with edit.backend.database.read() as connection:
            runs = purge.count_before(connection, purge.RUNS, edit.live.now - after_s)
            jobs = purge.count_before(connection, purge.EXTERNAL_JOBS, edit.live.now - after_s)
        text = (
            f"Runs, with their logs, and external jobs that ended over {format_duration(after_s)} "
            f"ago are deleted once a backup holds them. Today that is {pluralize(runs, 'run')} and "
            f"{pluralize(jobs, 'external job')}."
        )
        yield _effect("purge", "", runs + jobs, text)


def _backups_lost(edit: _Edit) -> Iterator[Effect]:
    old, new = backups_of(edit.old_documents), backups_of(edit.new_documents)
    if old.enabled and not new.enabled:
        text = "No more backups are made, unless someone asks for one."
        if purge_after_s(edit.new_documents):
            text += " Old runs are deleted only while there is a recent one."
        yield _effect("backups_off", "", 0, text)
    elif new.enabled and new.keep < old.keep:
        with edit.backend.database.read() as connection:
            made = sum(it.occasion == Occasion.SCHEDULED for it in records.newest_first(connection))
        if made > new.keep:
            count = made + 1 - new.keep
            text = f"After the next backup, the {count:,} oldest scheduled ones are deleted."
            yield _effect("backups_deleted", "", count, text)


def _people_locked_out(edit: _Edit) -> Iterator[Effect]:
    old = edit.backend.sign_in_rules()
    new = SignInRules.from_documents(edit.new_documents, old.earlier_runs)
    if old == new:
        return
    with edit.backend.database.read() as connection:
        users = all_users(connection)
    locked_out, demoted = [], []
    for user in users:
        # A role that has only lapsed comes back at the next sign-in.
        before, after = (rules.caller(user, edit.live.now, NEVER) for rules in (old, new))
        if before is None or not access.may_sign_in(before):
            continue
        if after is None or not access.may_sign_in(after):
            locked_out.append(user.name)
        elif access.may_administer(before) and not access.may_administer(after):
            demoted.append(user.name)
    for kind, names, what in (
        ("sign_in", locked_out, "This signs out {}, whose Tableau sign-in no longer applies"),
        ("admins", demoted, "This takes the admin's role from {}"),
    ):
        if names:
            who = f": {_listed(names)}" if access.sees_everything(edit.caller) else ""
            you = " You are one of them." if edit.caller.name in names else ""
            text = f"{what.format(pluralize(len(names), 'user'))}{who}.{you}"
            yield _effect(kind, "", len(names), text)


def _roles_in_deleted_sites(edit: _Edit) -> Iterator[Effect]:
    if not (deleted := sorted(set(edit.old.sites) - set(edit.new.sites))):
        return
    with edit.backend.database.read() as connection:
        holders = [(it.name, it.sites) for it in all_users(connection)]
        holders += [(it.name, set(it.sites)) for it in issued_clients(connection)]
    for site in deleted:
        if names := sorted(name for name, sites in holders if site in sites):
            text = f"These lose their role in {site}, which is deleted: {_listed(names)}."
            yield _effect("roles", site, len(names), text)


_FINDERS: tuple[Callable[[_Edit], Iterator[Effect]], ...] = (
    _people_locked_out,
    _roles_in_deleted_sites,
    _hours_used_up,
    _expired_runs,
    _runs_of_deleted,
    _queues_stopped_or_let_go,
    _watching_begun,
    _watching_ended,
    _schedules_turned_off,
    _firings_ended,
    _closures_ended,
    _firings_crossed,
    _firings_moved,
    _deadlines_moved,
    _site_waits_for_loads,
    _site_ignores_loads,
    _work_left_unstarted,
    _keys_left_idle,
    _mail_removed,
    _history_purged,
    _backups_lost,
)


def _effect(kind: str, subject: str, count: int, text: str) -> Effect:
    return Effect(kind=kind, subject=subject, count=count, text=text)


def _started_by_firings(setup: Setup) -> list[Task | Chain]:
    work: list[Task | Chain] = [*setup.tasks.values(), *setup.chains.values()]
    fired = (it for it in work if setup.schedule_of(it.name))
    return [it for it in fired if not (setup.turned_off(it) or setup.watched(it))]


def _started_by_loads(setup: Setup, inputs: InputMap) -> list[Task | Chain]:
    return [
        it
        for it in filter(None, map(setup.find, inputs.asked_for))
        if it.enabled and it.schedule is None and inputs.when_of(it.name) is not When.SCHEDULED
        if not (setup.is_tableaus(it) or setup.turned_off(it) or setup.watched(it))
    ]


def _runs_on(setup: Setup, work: Task | Chain, environment: str) -> bool:
    return any(task.environment == environment for task in setup.tasks_of(work))


def _waiting(queue: EnvironmentQueue) -> list[Run]:
    return [run for runs in queue.waiting.values() for run in runs.values()]


def _through_a_year(now: Instant) -> Iterator[Instant]:
    """Two zones may agree today, and change their clocks on different days."""
    return (now + week * 7 * DAY for week in range(53))


def _local(instant: Instant, zone: ZoneInfo) -> str:
    moment = datetime.fromtimestamp(instant, zone)
    return f"{moment:%a} {moment.day} {moment:%b} at {moment:%H:%M}"


def _work(work: Sequence[Task | Chain]) -> str:
    chains = sum(isinstance(each, Chain) for each in work)
    tasks = [pluralize(len(work) - chains, "task")] if len(work) > chains or not work else []
    return " and ".join([*tasks, *[pluralize(chains, "chain")] * bool(chains)])


def _named(edit: _Edit, things: Sequence[access.Owned]) -> str:
    names = sorted({it.name for it in things if access.sees(edit.caller, it)})
    return _listed(names) or "someone else's"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more
