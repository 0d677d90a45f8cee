"""Puts the findings of a study into sentences. A loss is stated as plainly as a gain."""

from slotwise.core.model.clock import format_duration
from slotwise.core.model.setup import Policy
from slotwise.plurals import pluralize
from slotwise.replay.report.source_costs import SourceCost, effects
from slotwise.replay.report.study import Fidelity, Study
from slotwise.replay.report.waits import WaitStats

POLICY_MEANINGS = {
    Policy.FIFO: "order of arrival, Tableau's default",
    Policy.LAST_RUN: "shortest last run first",
    Policy.MEDIAN_BANDS: "priority bands, then shortest first",
    Policy.ADAPTIVE: "short jobs first, and waiting earns rank",
}


def percent_change(before: float, after: float) -> int:
    """A fall is 100% only if nothing is left."""
    percent = round((after - before) / before * 100) if before else 0
    return max(percent, -99) if after else percent


def format_change(before: float, after: float) -> str:
    """Formats a change, such as `−42%`. It is blank if there is nothing to compare with."""
    if not before:
        return ""
    percent = percent_change(before, after)
    return f"{percent:+,}%".replace("-", "−") if percent else "0%"


def headline(study: Study) -> str:
    before, after = study.baseline.waits, study.candidate.waits
    policy, slots = study.candidate.policy, pluralize(study.environment.slots, "slot")
    if study.baseline is study.candidate:
        opening = f"With {policy} on {slots}, the mean wait is {format_duration(after.mean_wait_s)}"
        return opening + _cancelled_clause(after.cancelled, "and", "job")
    percent = -percent_change(before.mean_wait_s, after.mean_wait_s)
    baseline = study.baseline.policy
    usual = "in order of arrival" if baseline is Policy.FIFO else f"with {baseline}"
    if not any(waits.longest_wait_s or waits.cancelled for waits in (before, after)):
        opening = f"On {slots} no job waits for its turn"
    elif not percent:
        opening = f"On {slots}, jobs wait as long on average with {policy} as {usual}"
    else:
        amount = f"{abs(percent):,}% {'less' if percent > 0 else 'longer'}"
        opening = f"On the same {slots}, jobs wait {amount} on average with {policy} than {usual}"
    link = "but" if percent >= 0 else "and"
    return opening + _cancelled_clause(after.cancelled - before.cancelled, link, "more job")


def _cancelled_clause(count: int, link: str, noun: str) -> str:
    if count <= 0:
        return "."
    return f", {link} {pluralize(count, noun)} {'is' if count == 1 else 'are'} cancelled."


def lead(study: Study) -> str:
    """The sentences that follow the headline."""
    before, after = study.baseline.waits, study.candidate.waits
    if study.baseline is study.candidate:
        return (
            f"95% of the jobs start within {format_duration(after.p95_wait_s)}, "
            f"and the longest wait is {format_duration(after.longest_wait_s)}."
        )
    mean = describe_change(before.mean_wait_s, after.mean_wait_s)
    longest = describe_change(before.longest_wait_s, after.longest_wait_s)
    if not before.cancelled and not after.cancelled:
        cancelled = "No job is cancelled under either."
    else:
        cancelled = (
            f"The waits leave out cancelled jobs: {after.cancelled:,} with "
            f"{study.candidate.policy}, and {before.cancelled:,} with {study.baseline.policy}."
        )
    return f"The mean wait {mean}, and the longest {longest}. {cancelled}"


def describe_change(before_s: float, after_s: float) -> str:
    before, after = format_duration(before_s), format_duration(after_s)
    if before == after:
        return f"stays at {after}"
    return f"{'falls' if after_s < before_s else 'rises'} from {before} to {after}"


def slots_finding(study: Study, by_slots: dict[int, list[WaitStats]]) -> str:
    """Says how many slots the baseline needs to match the candidate, of the counts tried."""
    if study.baseline is study.candidate or not study.candidate.waits.mean_wait_s:
        return ""
    slots, goal = study.environment.slots, study.candidate.waits
    short = [
        count
        for count, (baseline, _) in by_slots.items()
        if baseline.mean_wait_s > goal.mean_wait_s or baseline.cancelled > goal.cancelled
    ]
    if slots not in short or goal.cancelled > study.baseline.waits.cancelled:
        return ""
    enough = [count for count in by_slots if count > max(short)]
    if not enough:
        needed = f"more than {max(short):,}"
    elif enough[0] == max(short) + 1:
        needed = f"{enough[0]:,}"
    else:
        needed = f"from {max(short) + 1:,} to {enough[0]:,}"
    return (
        f"To match the mean wait of {study.candidate.policy} on {pluralize(slots, 'slot')}, "
        f"{study.baseline.policy} needs {needed}."
    )


def rules_of(cost: SourceCost) -> str:
    limit = f"{cost.concurrent:,} at a time" if cost.concurrent else ""
    return ", ".join(filter(None, (limit, "closures" * cost.has_closures))) or "no limit"


def sources_finding(study: Study) -> str:
    """Gives the cost of all sources together, as one may hide that of another that shares work."""
    if not study.ruling:
        return "No source's limit or closure applies to any row, so they change nothing here."
    after, before = effects(study, study.candidate, study.ruling)
    whose = min(study.ruling) if len(study.ruling) == 1 else f"{len(study.ruling):,} sources"
    own = describe_change(before.own.mean_wait_s, after.own.mean_wait_s)
    own = f"the mean wait of that work {own}" if after.own.started else "none of that work starts"
    text = f"With {study.candidate.policy} and the rules for work on {whose}, {own}"
    if after.rest.started:
        rest = describe_change(before.rest.mean_wait_s, after.rest.mean_wait_s)
        text += f". The mean wait of other work {rest}"
    cancelled = [it.own.cancelled + it.rest.cancelled for it in (after, before)]
    return text + _cancelled_clause(cancelled[0] - cancelled[1], "and", "more job")


def fidelity_finding(fidelity: Fidelity, slots: int) -> str:
    rules = " without the sources' rules" if fidelity.is_without_sources else ""
    close = 100 if fidelity.close_share == 1 else min(round(fidelity.close_share * 100), 99)
    sentence = (
        f"The real mean wait was {format_duration(fidelity.real.mean_wait_s)}. The closest replay, "
        f"{fidelity.policy}{rules}, gives {format_duration(fidelity.replayed.mean_wait_s)}, and "
        f"has {close}% of the waits right to within a minute or a tenth."
    )
    if fidelity.most_at_once != slots:
        sentence += (
            f" The history has at most {pluralize(fidelity.most_at_once, 'job')} running at once, "
            f"while this replay has {pluralize(slots, 'slot')}."
        )
    return sentence
