"""Parses times in local formats. The order of day and month is decided once for a file."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache

from slotwise.config.errors import quoted
from slotwise.core.model.clock import DAY, Instant
from slotwise.replay.history.model import HistoryError, ReadOptions

_LATEST: Instant = 7_258_118_400  # the year 2200
_SERIAL_ZERO = datetime.fromisoformat("1899-12-30")  # from which spreadsheets count days
_UNIX_ZERO = datetime.fromisoformat("1970-01-01")

# English, German, French, Spanish, Italian, Portuguese, Dutch and the Nordic languages.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt marts",
    "april avril abril aprile",
    "may mai mayo maggio maio mei maj",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus augusti",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro desember",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"  # June or July
}
_AFTERNOON, _MORNING = ("午後", "下午", "오후"), ("午前", "上午", "오전")

_NUMBER = re.compile(r"\d{5,16}(?:[.,](\d+))?")
_NUMERIC_DATE = re.compile(r"(?:[^\W\d]+\W+)?(\d\d?)([./-]) ?(\d\d?)\2 ?\d\d")
_CLOCK = re.compile(
    r"""(?P<hour>\d\d?)(?P<mark>:|(?<=\s\d)[.h]|(?<=\s\d\d)[.h])(?P<minute>\d\d)
        (?:(?P=mark)(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?![\d.:]\d|\d)
        (?:\s*(?P<half>(?i:[ap]))\.?\s?(?i:m)\b\.?)?
        (?:\s*(?P<zone>Z|[A-Z]{3,4})?\s*(?P<offset>[+-]\d\d?(?::?\d\d)?)?(?!\w))?""",
    re.VERBOSE,
)


class TimeParser:
    """Reads the times of one file. A text that is no time raises `ValueError`."""

    def __init__(self, texts: Iterable[str], options: ReadOptions, *, in_utc: bool) -> None:
        self._zone = options.zone
        self._in_utc = in_utc
        self._day_first, self._order_note = _day_first(texts, options)
        self._any_zoneless = False
        self._repeated = 0
        self.has_times_of_day = False  # whether any time had more than a date
        self._any_seconds = False

    def instant(self, text: str) -> Instant:
        moment = self._parse(text)
        if not self.has_times_of_day:
            self.has_times_of_day = ":" in text or moment.time() != time()
        if not self._any_seconds:
            clock = _CLOCK.search(text)
            self._any_seconds = bool(moment.second or not clock or clock["second"])
        if moment.tzinfo is not None:
            instant = moment.timestamp()
        elif self._zone is None or self._in_utc:
            self._any_zoneless = True
            instant = (moment - _UNIX_ZERO).total_seconds()
        else:
            instant = moment.replace(tzinfo=self._zone).timestamp()
            self._repeated += instant < moment.replace(tzinfo=self._zone, fold=1).timestamp()
        if not 0 <= instant < _LATEST:
            raise ValueError(text)
        return instant

    def notes(self) -> list[str]:
        notes = [self._order_note] if self._order_note else []
        if self._any_zoneless and not self._in_utc:
            notes.append("Times with no zone were read as UTC; --timezone names another.")
        elif self._any_zoneless and self._zone:
            notes.append(
                f"This export's times are UTC, and were read so. If yours are in {self._zone.key}, "
                "name their column with --column submitted_at=HEADER."
            )
        if self._repeated:
            notes.append(
                f"{self._repeated:,} of the times lie in the hour that a clock change repeats, "
                "and were read as its first pass. An export in UTC has no such doubt."
            )
        return notes

    @property
    def are_whole_minutes(self) -> bool:
        """Whether no time had seconds, which is how a spreadsheet saves times by default."""
        return not self._any_seconds

    def _parse(self, text: str) -> datetime:
        if text[4:5] == "-":
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                pass  # such as 2027-03-01 5:00 PM
        if len(text) > 100:
            raise ValueError(text)
        if number := _NUMBER.fullmatch(text):
            return _parse_number(text, decimals=len(number[1] or ""))
        if text[8:9] == "T" and text[:8].isdigit():
            return datetime.fromisoformat(text)
        return self._parse_written(unicodedata.normalize("NFKC", text))

    def _parse_written(self, text: str) -> datetime:
        clock = _CLOCK.search(text)
        if clock is None:
            return datetime.combine(_date(text, self._day_first), time())
        rest = f"{text[: clock.start()]} {text[clock.end() :]}"
        hour, half = int(clock["hour"]), (clock["half"] or "").lower()
        if not rest.isascii():
            half = "p" if any(it in rest for it in _AFTERNOON) else half
            half = "a" if any(it in rest for it in _MORNING) else half
        if half and hour <= 12:
            hour = hour % 12 + (12 if half == "p" else 0)
        microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
        of_day = time(hour, int(clock["minute"]), int(clock["second"] or 0), microsecond)
        moment = datetime.combine(_date(rest, self._day_first), of_day)
        if clock["offset"] or clock["zone"] in ("Z", "UTC", "GMT"):
            return moment.replace(tzinfo=_offset(clock["offset"] or "+0"))
        return self._in_named_zone(moment, clock["zone"], text) if clock["zone"] else moment

    def _in_named_zone(self, moment: datetime, abbreviation: str, text: str) -> datetime:
        for fold in (0, 1):
            local = moment.replace(tzinfo=self._zone, fold=fold)
            if local.tzname() == abbreviation:
                return local
        raise HistoryError(
            f"{quoted(text)} does not say which zone {abbreviation} stands for. "
            "Name the zone that uses it with --timezone, such as America/Chicago."
        )


def _parse_number(text: str, decimals: int) -> datetime:
    """Parses a spreadsheet's day count, or Unix seconds or milliseconds, told apart by size."""
    number = float(text.replace(",", "."))
    if number < 100_000:
        # With few decimals, a fraction of a second is only a rounding error.
        return _SERIAL_ZERO + timedelta(seconds=round(number * DAY, 3 if decimals > 8 else 0))
    seconds = number / 1000 if number > 1e11 else number
    if not 1e8 <= seconds < _LATEST:
        raise ValueError(text)
    return datetime.fromtimestamp(seconds, UTC)


def _offset(text: str) -> tzinfo:
    digits = text[1:].replace(":", "")
    hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
    span = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-span if text[0] == "-" else span)


@lru_cache(maxsize=4096)
def _date(text: str, day_first: bool | None) -> date:
    plain = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "replace").decode()
    numbers = re.findall(r"\d+", plain)
    words = re.findall("[a-z]+", plain.replace("?", ""))
    # The last month name is used, since "mar" also means Tuesday.
    months = [_MONTHS[word] for word in words if word in _MONTHS]
    if len(numbers) == 2 and months:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        month = str(months[-1])
    elif len(numbers) == 3 and len(numbers[0]) == 4:
        year, month, day = numbers
    elif len(numbers) == 3 and (day_first is not None or int(numbers[0]) == int(numbers[1])):
        day, month, year = numbers if day_first else (numbers[1], numbers[0], numbers[2])
    else:
        raise ValueError(text)
    if len(year) not in (2, 4) or len(day) > 2 or len(month) > 2:
        raise ValueError(text)
    century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
    return date(century + int(year), int(month), int(day))


def _day_first(texts: Iterable[str], options: ReadOptions) -> tuple[bool | None, str]:
    """Returns whether the day comes first (None if no date needs it), and a note for the user."""
    seen: dict[str, str] = {}  # what a date shows -> the first such date
    for text in texts:
        if found := _NUMERIC_DATE.match(text):
            first, second = int(found[1]), int(found[3])
            if first != second and min(first, second) <= 12 and max(first, second) <= 31:
                doubt = "dots" if found[2] == "." else "either"
                seen.setdefault("dmy" if first > 12 else "mdy" if second > 12 else doubt, text)
    if "dmy" in seen and "mdy" in seen:
        raise HistoryError(
            f"The dates are mixed: {quoted(seen['dmy'])} has the day first, and "
            f"{quoted(seen['mdy'])} the month. Export them again, in one form."
        )
    if order := next((it for it in ("dmy", "mdy") if it in seen), None):
        if options.dates not in (None, order):
            raise HistoryError(f"--dates {options.dates} does not fit {quoted(seen[order])}.")
        return order == "dmy", ""
    if options.dates:
        return options.dates == "dmy", ""
    if "either" in seen:
        raise HistoryError(
            f"Day and month cannot be told apart in dates such as {quoted(seen['either'])}. "
            "Add --dates dmy if the day comes first, or --dates mdy if the month does."
        )
    if "dots" in seen:
        return True, "Dates with dots were read as day.month.year; --dates mdy says otherwise."
    return None, ""
