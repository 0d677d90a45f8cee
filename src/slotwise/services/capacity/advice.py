"""Suggests changes to the set-up, and says what a replay of recent runs shows them to save."""

from collections import Counter
from collections.abc import Iterator
from statistics import median_low
from typing import NamedTuple

from slotwise.core.model.clock import DAY, HOUR, MINUTE, format_duration
from slotwise.core.model.refusals import Unavailable
from slotwise.core.model.setup import Kind, Setup, plural_of_kind
from slotwise.plurals import pluralize
from slotwise.replay.advice.levers import Change, Setting
from slotwise.replay.advice.study import Facts, Problem, Remedy, Study, Topic
from slotwise.replay.advice.tallies import LONG_WAIT_S
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.view_filter import ViewFilter
from slotwise.services.views import View

_TIMEOUT_S = 20.0
_NOTABLE_WAIT_S = 10 * MINUTE


class ChangeView(View):
    setting: Setting
    kind: Kind | None  # for `concurrent`
    schedule: str | None  # for `serial`
    before: int  # `max_wait` is in seconds, and `serial` is 1 or 0
    after: int


class Advice(View):
    topic: Topic
    environment: str
    site: str
    kind: Kind | None  # for long waits
    runs: int  # how many runs it is based on
    finding: str  # what really happened
    mend: str  # what to do about it, and what that would save
    changes: list[ChangeView]
    # Estimates, from replays of the same runs without the changes and with them.
    cancelled_before: int
    cancelled_after: int
    mean_wait_before_s: float
    mean_wait_after_s: float
    others_wait_s: float | None  # added to all other runs' waits; for admins alone


class Report(NamedTuple):
    advice: list[Advice]
    period: str
    is_complete: bool


def advise(backend: Backend, caller: Caller, site: str | None) -> list[Advice]:
    """Return advice on cancelled work first, then on long waits, each with the most runs first."""
    found = report(backend, caller, site, _TIMEOUT_S)
    if not found.advice and not found.is_complete:
        raise Unavailable("The advice is not ready yet. Try again in a moment.")
    return found.advice


def report(backend: Backend, caller: Caller, site: str | None, timeout_s: float) -> Report:
    """Return the advice that is ready within `timeout_s`. The replays go on meanwhile."""
    names.require_viewable_site(backend.setup(), caller, site)
    study, remedies, is_complete = backend.advice.latest(ViewFilter(caller, site).covers, timeout_s)
    if study is None:
        return Report([], "", is_complete)
    return Report([_advice(study, caller, it) for it in remedies], _period(study), is_complete)


def _advice(study: Study, caller: Caller, remedy: Remedy) -> Advice:
    problem, sees_others = remedy.problem, access.sees_everything(caller)
    facts = study.facts(problem.groups)
    changes = " and ".join(_change(study.setup, it) for it in remedy.changes)
    mend = [f"{'Try' if access.may_administer(caller) else 'An admin could try'} {changes}."]
    mend += [_saving(remedy), *(_effect_on_others(remedy) if sees_others else ())]
    if problem.topic is Topic.OUT_OF_HOURS and facts.ran_s.total():
        [(name, most_s)] = facts.ran_s.most_common(1)
        share = most_s / facts.ran_s.total()
        mend.append(f"Or run less. The heaviest task is {name}, with {share:.0%} of the time.")
    return Advice(
        topic=problem.topic,
        environment=problem.environment,
        site=problem.site,
        kind=problem.kind,
        runs=problem.runs,
        finding=_finding(problem, facts, _period(study)),
        mend=" ".join(mend),
        changes=[ChangeView(**it.lever._asdict(), **it._asdict()) for it in remedy.changes],
        cancelled_before=remedy.before.cancelled,
        cancelled_after=remedy.after.cancelled,
        mean_wait_before_s=round(remedy.before.mean_wait_s),
        mean_wait_after_s=round(remedy.after.mean_wait_s),
        others_wait_s=round(remedy.others_wait_s) if sees_others else None,
    )


def _period(study: Study) -> str:
    span_s = study.until - study.since
    return "the last week" if span_s > 6.5 * DAY else f"the last {_roughly(span_s)}"


def _finding(problem: Problem, facts: Facts, period: str) -> str:
    site, runs = problem.site, pluralize(problem.runs, "run")
    if problem.topic is Topic.EXPIRED:
        return f"{runs} of {site} expired in {period}."
    if problem.topic is Topic.ALWAYS_WAITS:
        return (
            f"{problem.runs:,} of {facts.tally.started:,} {problem.kind} runs of {site} waited "
            f"over {format_duration(LONG_WAIT_S)}; the average wait was "
            f"{format_duration(facts.tally.mean_wait_s)}."
        )
    firsts = facts.first_out_of_hours().values()
    usual = median_low(moment.time() for moment in firsts)
    return (
        f"{site} ran out of hours on {pluralize(len(firsts), 'day')} of {period}, usually by "
        f"{usual:%H:%M} {facts.out_of_hours_at[0].tzinfo}, and {runs} "
        f"{'was' if problem.runs == 1 else 'were'} cancelled."
    )


def _change(setup: Setup, change: Change) -> str:
    (setting, environment, site, kind, schedule), before, after = change
    instead = f"instead of {before:,}"
    match setting:
        case Setting.SLOTS:
            is_tableau = setup.environments[environment].type == "tableau"
            needs = " (each needs a backgrounder)" if is_tableau else ""
            return f"{after:,} slots on {environment} {instead}{needs}"
        case Setting.CONCURRENT:
            assert kind is not None
            return f"letting {site} run {after:,} {plural_of_kind(kind)} at once {instead}"
        case Setting.DAILY_HOURS:
            return f"giving {site} {after:,} daily hours {instead}"
        case Setting.STARTS_PER_HOUR:
            return f"{after:,} starts an hour on {environment} {instead} (if Tableau allows it)"
        case Setting.MAX_WAIT:
            return (
                f"a longest wait of {format_duration(after)} on {environment} instead of "
                f"{format_duration(before)}"
            )
        case Setting.SERIAL:
            return f"letting the schedule {schedule} run its tasks side by side (if they can)"


def _saving(remedy: Remedy) -> str:
    before, after = remedy.before, remedy.after
    opening = "In a replay of the same runs, that"
    if remedy.problem.topic is Topic.ALWAYS_WAITS:
        return (
            f"{opening} cuts the average from about {_roughly(before.mean_wait_s)} to "
            f"about {_roughly(after.mean_wait_s)}."
        )
    if not after.cancelled:
        return f"{opening} saves all of them."
    return f"{opening} saves about {remedy.runs_saved:,} of {before.cancelled:,}."


def _effect_on_others(remedy: Remedy) -> Iterator[str]:
    added_s = remedy.others_wait_s
    if added_s <= -_NOTABLE_WAIT_S:
        yield f"Other runs wait about {_roughly(-added_s)} less in all."
    elif added_s < _NOTABLE_WAIT_S:
        yield "Other runs wait about as long as before."
    else:
        by_site: Counter[str] = Counter()
        for site, before, after in remedy.others:
            by_site[site] -= round(before.wait_saved_s(after))
        [(worst, _)] = by_site.most_common(1)
        yield f"Other runs wait about {_roughly(added_s)} longer in all, those of {worst} the most."
    if remedy.others_cancelled > 0:
        yield f"About {remedy.others_cancelled:,} more of those would be cancelled."


def _roughly(seconds: float) -> str:
    """A duration with no more digits than an estimate deserves."""
    if seconds >= 5 * HOUR:
        return f"{float(f'{round(seconds / HOUR):.2g}'):,.0f}h"
    step_s = 10 * MINUTE if seconds >= HOUR else MINUTE if seconds >= MINUTE else 10
    return format_duration(round(seconds / step_s) * step_s)
