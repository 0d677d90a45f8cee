"""The kinds of export, and how a header row is matched to one."""

import re
import unicodedata
from collections import namedtuple
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from slotwise.config.errors import quoted, shorten, suggestion
from slotwise.replay.history.model import HistoryError, ReadOptions

Cells = namedtuple(
    "Cells",
    "site task submitted_at duration_s started_at ended_at kind priority incremental run_now "
    "status task_id item_type args job_id environment hosts sources data_wait_s",
)
"""A row's text by field. A field that the file lacks is blank."""

FIELDS = Cells._fields
TIME_FIELDS = ("submitted_at", "started_at", "ended_at")

_MAX_LISTED_HEADERS = 40
_IN_ANY_EXPORT = {field: (field,) for field in ("hosts", "sources")}


@lru_cache(maxsize=4096)
def normalize_word(text: str) -> str:
    """Strips a header or a keyword of its letter case, spacing, punctuation and accents."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


@dataclass(frozen=True, slots=True)
class Layout:
    """One kind of export, and the headers under which it has each field."""

    name: str
    headers: Mapping[str, tuple[str, ...]]  # each field's possible headers, the best first
    required: tuple[str, ...]
    is_tableau: bool = False


_TABLEAU_REQUIRED = ("task", "submitted_at", "kind")

PLAIN = Layout(
    "plain columns",
    {field: (field,) for field in FIELDS[: FIELDS.index("task_id")]},
    required=("site", "task", "submitted_at"),
)
OWN_RUNS = Layout(
    "Slotwise's runs",
    {
        **{field: (field,) for field in ("site", "started_at", "ended_at", "kind", "status")},
        **{field: (field,) for field in ("duration_s", "priority", "incremental", "environment")},
        "task": ("name",),
        "submitted_at": ("queued_at",),
        "data_wait_s": ("data_wait_s",),
        "run_now": ("trigger",),
        "job_id": ("id",),
    },
    required=("site", "task", "submitted_at", "kind", "status"),
)
REPOSITORY = Layout(
    "Tableau's background_jobs",
    {
        "site": ("site_name", "site", "site_id"),
        "task": ("title",),
        "task_id": ("task_id", "correlation_id"),
        "item_type": ("subtitle",),
        "args": ("args",),
        "submitted_at": ("created_at",),
        "started_at": ("started_at",),
        "ended_at": ("completed_at",),
        "kind": ("job_name", "job_type"),
        "priority": ("priority",),
        "run_now": ("run_now",),
        "status": ("finish_code",),
        "job_id": ("id", "luid"),
    },
    _TABLEAU_REQUIRED,
    is_tableau=True,
)
BACKGROUND_TASKS = Layout(
    "TS Background Tasks",
    {
        **{field: headers for field, headers in REPOSITORY.headers.items() if field != "args"},
        "task": ("Item Name",),
        "task_id": ("Item LUID", "Item Id"),
        "item_type": ("Item Type",),
        "kind": ("Job Name",),
        "job_id": ("Job Id", "Job LUID"),
    },
    _TABLEAU_REQUIRED,
    is_tableau=True,
)
JOB_PERFORMANCE = Layout(
    "Admin Insights' Job Performance",
    {
        **BACKGROUND_TASKS.headers,
        "submitted_at": ("Created At", "Queued At"),
        "duration_s": ("Job Execution Duration",),  # "Job Duration" includes the wait
        "kind": ("Job Type",),
        "run_now": ("Was Manual Run",),
        "status": ("Job Result", "Final Job Result"),
    },
    _TABLEAU_REQUIRED,
    is_tableau=True,
)
LAYOUTS = (PLAIN, OWN_RUNS, REPOSITORY, BACKGROUND_TASKS, JOB_PERFORMANCE)

LOAD_FIELDS = ("loaded_at", "source", "table")
LOADS = Layout("a list of loads", {it: (it,) for it in (*LOAD_FIELDS, "outcome")}, LOAD_FIELDS)


@dataclass(frozen=True, slots=True)
class Header:
    """A row read as the header of one layout."""

    layout: Layout
    cells: Sequence[str]
    places: Mapping[str, int]  # field -> column

    @property
    def missing(self) -> list[str]:
        missing = [field for field in self.layout.required if field not in self.places]
        ends = [field for field in ("started_at", "ended_at") if field not in self.places]
        if ends and "duration_s" not in self.places and self.layout is not LOADS:
            missing += ["duration_s"] if self.layout is PLAIN else ends
        return missing

    @property
    def fit(self) -> tuple[bool, int]:
        """A sort key: a complete header is best, and then the one with most fields."""
        return not self.missing, len(self.places)

    def is_in_utc(self, options: ReadOptions) -> bool:
        """Whether the export's times are known to be in UTC, whatever the user's zone is."""
        titles = [
            normalize_word(self.cells[self.places[it]]) for it in TIME_FIELDS if it in self.places
        ]
        if all(title.endswith("utc") for title in titles):
            return True
        return self.layout is not PLAIN and options.columns.keys().isdisjoint(TIME_FIELDS)

    def title(self, field: str) -> str:
        return shorten(self.cells[self.places[field]].strip())


def best_header(cells: Sequence[str], options: ReadOptions, layouts: Sequence[Layout]) -> Header:
    """Reads a row as the header of the layout that it fits best."""
    columns = {_key(cell): column for column, cell in reversed(list(enumerate(cells)))}
    named = {
        field: columns[_key(header)]
        for field, header in options.columns.items()
        if _key(header) in columns
    }

    def read_as(layout: Layout) -> Header:
        places = {
            field: columns[_key(header)]
            for field, headers in {**layout.headers, **_IN_ANY_EXPORT}.items()
            for header in reversed(headers)
            if _key(header) in columns
        }
        return Header(layout, cells, places | named)

    return max(map(read_as, layouts), key=lambda header: header.fit)


def check_header(header: Header, options: ReadOptions) -> None:
    """Raises if a column is missing, or could be read only by guessing."""
    keys = [_key(cell) for cell in header.cells]
    titles = [cell.strip() for cell in header.cells if cell.strip()]
    for field, title in options.columns.items():
        if _key(title) not in keys:
            hint = suggestion(title, titles, _list_columns(titles))
            raise HistoryError(f"--column {field}: there is no column {quoted(title)}. {hint}")
    if header.missing:
        raise HistoryError("\n".join([*_describe_missing(header, keys), _list_columns(titles)]))
    for field, column in header.places.items():
        title = quoted(header.cells[column].strip())
        if keys.count(keys[column]) > 1:
            raise HistoryError(f"Two columns are headed {title}. Rename or remove one.")
        if (
            field in (*TIME_FIELDS, "loaded_at")
            and keys[column].endswith("local")
            and options.zone is None
        ):
            raise HistoryError(f"{title} holds local times. Name their zone with --timezone.")
    local = {keys[header.places[it]].endswith("local") for it in TIME_FIELDS if it in header.places}
    if header.layout.is_tableau and len(local) > 1:
        hint = f"Name the local twin of each of {', '.join(TIME_FIELDS)} with --column, or of none."
        raise HistoryError(f"Some of the time columns are local and some are in UTC. {hint}")


def _key(header: str) -> str:
    return normalize_word(header).removesuffix("utc")


def _describe_missing(header: Header, keys: Sequence[str]) -> list[str]:
    lines = [f"This looks like {header.layout.name}, but a column is missing."]
    for field in header.missing:
        usual = header.layout.headers[field][0]
        if (local_key := f"{_key(usual)}local") in keys:
            title = quoted(f"{field}={header.cells[keys.index(local_key)].strip()}")
            hint = f"To use its local twin, add --column {title} and --timezone ZONE."
        else:
            hint = f"If it has another header, add --column {field}=HEADER."
        lines.append(f"There is no {quoted(usual)}. {hint}")
    return lines


def _list_columns(titles: Sequence[str]) -> str:
    more = ", …" if len(titles) > _MAX_LISTED_HEADERS else "."
    return f"The columns are: {', '.join(map(shorten, titles[:_MAX_LISTED_HEADERS]))}{more}"
