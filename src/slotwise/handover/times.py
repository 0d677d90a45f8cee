"""Translates a Tableau schedule's times, and checks the result against Tableau's next run."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from slotwise.config.documents import canonical_body
from slotwise.config.errors import ConfigError, config_error
from slotwise.config.keys import Body, Key
from slotwise.config.schedules import ScheduleSpec
from slotwise.core.model.clock import DAY, HOUR, MINUTE, NEVER, Instant, format_instant
from slotwise.core.model.recurrence import WEEKDAYS, Pattern, format_time
from slotwise.tableau.scheduled_work import FrequencyDetails, TableauSchedule

_SLACK_S = 5 * MINUTE  # for the difference of two clocks
_HIDDEN_WEEKDAYS = (
    "Before 2023.3.5, Tableau does not show the weekdays of hourly and daily schedules, so this "
    "one was taken to run every day. Compare it with Tableau's own page."
)


class Untranslatable(Exception):
    """A schedule's times cannot be expressed in Slotwise. The message says why."""


@dataclass(frozen=True, slots=True)
class Translation:
    body: Body
    caveats: list[str]  # where Tableau's behaviour is not documented


def translate(schedule: TableauSchedule, zone: str) -> Translation:
    details = schedule.details
    if details is None:
        raise Untranslatable("Tableau does not show its times.")
    if schedule.ends_at is not None:
        raise Untranslatable(f"It ends on {format_instant(schedule.ends_at)}, and ours never end.")
    caveats: list[str] = []
    try:
        raw = _pattern(schedule.frequency, details, zone, caveats)
        raw |= {"timezone": zone, "serial": schedule.serial, "enabled": schedule.active}
        return Translation(canonical_body(Key("schedule", "imported"), raw), caveats)
    except (ConfigError, ValueError) as error:
        raise Untranslatable(f"Its times cannot be read: {error}") from None


def weekday_warning(schedule: TableauSchedule, hides_weekdays: bool) -> str | None:
    details = schedule.details
    is_affected = hides_weekdays and schedule.frequency in ("Hourly", "Daily")
    return _HIDDEN_WEEKDAYS if is_affected and details and not _weekdays(details) else None


def pattern_of(body: Body) -> Pattern:
    """A schedule's times as Tableau would keep them, which is on days off too."""
    return ScheduleSpec.model_validate(body).pattern("UTC")


def agrees_with_next_run(pattern: Pattern, next_run_at: Instant, now: Instant) -> bool:
    """Whether Tableau's next run is one of our firings, and we have none well before it."""
    is_ours = pattern.last_until(next_run_at) == next_run_at
    return is_ours and pattern.next_after(now + _SLACK_S) >= next_run_at


def describe_disagreement(pattern: Pattern, next_run_at: Instant, now: Instant) -> str:
    ours = pattern.next_after(now)
    here = "never again" if ours == NEVER else f"at {format_instant(ours)}"
    return f"Tableau runs it next at {format_instant(next_run_at)}, but Slotwise would {here}."


def check_zone(schedules: Iterable[TableauSchedule], zone: str) -> None:
    """Refuse a zone that fits none of the once-a-day schedules. Others cannot reveal the zone."""
    offsets = []
    for schedule in schedules:
        details, next_run_at = schedule.details, schedule.next_run_at
        if not (schedule.active and details and next_run_at) or _interval_s(details):
            continue
        daily = pattern_of({"daily": format_time(details.start), "timezone": zone})
        if daily.last_until(next_run_at) == next_run_at:
            return
        offsets.append((_offset(details.start, next_run_at), schedule.name))
    if offsets:
        offset, name = offsets[0]
        cause = f"Tableau's next runs do not fit {zone}: that of '{name}' points to UTC{offset}"
        raise config_error(cause, "Give the time zone that Tableau's schedules run in.")


def _pattern(frequency: str, details: FrequencyDetails, zone: str, caveats: list[str]) -> Body:
    start, days = format_time(details.start), _weekdays(details)
    if frequency == "Monthly":
        return _monthly(details, caveats)
    if frequency == "Weekly":
        return {"weekly": start, "days": days or None}
    if frequency not in ("Hourly", "Daily"):
        raise Untranslatable(f"Its frequency, '{frequency}', is not one that Slotwise knows.")
    interval_s = _interval_s(details)
    if not interval_s and frequency == "Hourly":
        raise Untranslatable("Tableau does not show its interval.")
    if not interval_s:
        return {"daily": start, "days": days or None}
    window = _window(details, interval_s, 0 < len(days) < len(WEEKDAYS), zone, caveats)
    return {"every": f"{interval_s:.0f}s", "between": window, "days": days or None}


def _window(
    details: FrequencyDetails, interval_s: float, on_some_days: bool, zone: str, caveats: list[str]
) -> str:
    start = datetime.combine(date(2000, 1, 1), details.start)
    end = datetime.combine(start.date(), details.end or details.start)
    length_s = (end - start).total_seconds() % DAY
    if not length_s:
        caveats.append("Its window ends when it starts, which was taken to mean all day.")
        length_s = DAY - MINUTE  # the end itself is the next day's start
    elif length_s % interval_s == 0:
        caveats.append(
            f"Slotwise also fires at the window's end, {end:%H:%M} ({zone}). Tableau may not."
        )
    last = start + timedelta(seconds=length_s // interval_s * interval_s)
    if on_some_days and last.date() != start.date():
        caveats.append(
            "Its firings after midnight were given to the day on which the window opens."
        )
    end = start + timedelta(seconds=length_s)
    return f"{format_time(details.start)}-{format_time(end.time())}"


def _monthly(details: FrequencyDetails, caveats: list[str]) -> Body:
    days = [(it["monthDay"], it.get("weekDay")) for it in details.intervals if "monthDay" in it]
    if not days or any(day.startswith("Customized") for day, _ in days):
        raise Untranslatable("Tableau does not reveal its days of the month.")
    if len(days) == 1 and days[0][0] == "Fifth" and (weekday := days[0][1]):
        number = (WEEKDAYS.index(weekday.title()) + 1) % 7
        return {"cron": f"{details.start.minute} {details.start.hour} * * {number}#5"}
    if any(day in ("29", "30", "31") for day, _ in days):
        caveats.append("In a month without that date, Slotwise fires on the last day.")
    words = [f"{day.replace('LastDay', 'last')} {weekday or ''}".strip() for day, weekday in days]
    return {"monthly": format_time(details.start), "days": words}


def _weekdays(details: FrequencyDetails) -> list[str]:
    return sorted({each["weekDay"] for each in details.intervals if "weekDay" in each})


def _interval_s(details: FrequencyDetails) -> float:
    """The time between one day's firings, or 0 if there is only one."""
    for each in details.intervals:
        seconds = float(each.get("hours") or 0) * HOUR + float(each.get("minutes") or 0) * MINUTE
        if 0 < seconds < DAY:
            return seconds
    return 0.0


def _offset(start: time, next_run_at: Instant) -> str:
    """The UTC offset, such as `+01:00`, at which the next run falls on the start time."""
    utc = datetime.fromtimestamp(next_run_at, UTC)
    minutes = (start.hour * 60 + start.minute - utc.hour * 60 - utc.minute + 660) % 1440 - 660
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
