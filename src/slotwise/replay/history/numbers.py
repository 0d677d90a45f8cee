"""Parses numbers in local formats. The decimal mark is decided once for a whole column."""

import re
import unicodedata
from collections.abc import Iterable

from slotwise.config.errors import ConfigError, quoted
from slotwise.config.fields.times import duration_s
from slotwise.core.model.clock import MINUTE
from slotwise.replay.history.model import HistoryError, ReadOptions
from slotwise.replay.history.sheets import StoredNumber

_DIGIT_GROUP_SPACES = re.compile(r"(?<=\d)[\s'’](?=\d{3})")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NUMBERS = {
    ".": re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d{3}|(?=\.\d))(\.\d*)?([eE][+-]?\d\d?)?"),
    ",": re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+|(?=,\d))(,\d*)?([eE][+-]?\d\d?)?"),
}
_AS_DECIMAL = re.compile(r"\d{1,15}[.,]00?|\d(?:[.,]\d+)?[eE]\+0\d")
_HOURS_MINUTES_SECONDS = re.compile(r"(\d{1,4}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")


def decimal_mark(texts: Iterable[str], delimiter: str, options: ReadOptions) -> str:
    """Decides whether a column uses a decimal point or a comma. Raises if it cannot be told."""
    if options.decimal:
        return "," if options.decimal == "comma" else "."
    ambiguous = ""
    shown: set[str] = set()  # the marks that some value proves
    for text in texts:
        if text.isdigit() or type(text) is StoredNumber:
            continue
        if _AMBIGUOUS.fullmatch(text):
            ambiguous = ambiguous or text
            continue
        fitting = [
            mark for mark, number in _NUMBERS.items() if number.fullmatch(_strip_group_spaces(text))
        ]
        if len(fitting) == 1:
            shown.update(fitting)
    if len(shown) == 1:
        return shown.pop()
    # A locale with decimal commas never puts commas between cells.
    if not ambiguous or (delimiter == "," and not shown):
        return "."
    raise HistoryError(
        f"{quoted(ambiguous)} could be thousands of seconds, or a few with decimals. "
        "Add --decimal point or --decimal comma to say which mark begins the decimals."
    )


def parse_seconds(text: str, mark: str) -> float:
    """Parses a duration, and raises `ValueError` if the text is not one."""
    if text.isdigit() or type(text) is StoredNumber:
        return float(text)
    if _NUMBERS[mark].fullmatch(joined := _strip_group_spaces(text)):
        return float(joined.replace("," if mark == "." else ".", "").replace(",", "."))
    if not _AMBIGUOUS.fullmatch(text) and re.fullmatch(r"\d+[.,]\d+", joined):
        return float(joined.replace(",", "."))  # the other mark, where it can mean nothing else
    if parts := _HOURS_MINUTES_SECONDS.fullmatch(text):
        return int(parts[1]) * 3600 + int(parts[2]) * 60 + float(parts[3].replace(",", "."))
    try:
        return duration_s(text)
    except ConfigError:
        raise ValueError(text) from None


def reconcile_duration(text: str, read_s: float, measured_s: float) -> float:
    """Corrects a duration that is off by a factor of 1,000 from the measured one.

    A spreadsheet in another locale may have read 1.451 as 1,451, or the reverse.
    """
    factors: tuple[float, ...] = ()
    if _AMBIGUOUS.fullmatch(text):
        factors = (1000, 0.001)
    elif type(text) is StoredNumber:
        factors = (1000,)
    readings_s = (read_s, *(round(read_s * factor, 6) for factor in factors))
    return next((it for it in readings_s if abs(it - measured_s) <= MINUTE), read_s)


def strip_decimals(text: str) -> str:
    """Removes the decimals that a spreadsheet or a data frame adds to an id or a code."""
    return f"{float(text.replace(',', '.')):.15g}" if _AS_DECIMAL.fullmatch(text) else text


def _strip_group_spaces(text: str) -> str:
    return _DIGIT_GROUP_SPACES.sub("", unicodedata.normalize("NFKC", text))
