"""Takes OpenLineage's events: finds the tables that their outputs stand for, and stores them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from slotwise.config.errors import ConfigError, shorten
from slotwise.core.model.loads import Load
from slotwise.core.model.openlineage import Fate, RunEvent, Sighting
from slotwise.core.model.refusals import Conflict
from slotwise.core.model.setup import Setup
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.loads import limits, namespaces
from slotwise.services.views import View
from slotwise.store.cluster import inbox
from slotwise.store.cluster.requests import ReportEvents

MAX_SKIPPED_IN_REPLY = 20
# A client is not told whether a source that is not its own exists.
_CAUSES_IN_REPLY = namespaces.CAUSES | dict.fromkeys(
    (Fate.NO_SOURCE, Fate.NOT_ALLOWED), "None of your sources names it"
)


class Dataset(NamedTuple):
    namespace: str
    name: str


class Skipped(View):
    namespace: str  # as an entry of `hosts`
    cause: str
    count: int
    example: str


class EventsReceipt(View):
    skipped: list[Skipped]  # the first namespaces with outputs that give no loads


@dataclass(frozen=True, slots=True)
class _Match:
    namespace: str
    name: str
    fate: Fate
    tables: tuple[str, ...] = ()  # several sources may name one host


def report_events(
    backend: Backend, caller: Caller, given: Sequence[tuple[RunEvent, Sequence[Dataset]]]
) -> EventsReceipt:
    """Store events, each with its outputs, whether or not there is a leader to read them just now.

    An output that cannot be taken is skipped and listed. Clients do not send a refused event again,
    so a refusal would lose its other outputs.
    """
    access.require_reporter(caller)
    setup = backend.setup()
    allowed = frozenset(it for it in setup.sources if access.may_report_on(caller, it))
    named = [dataset for _, outputs in given for dataset in outputs]
    matches = _with_room(backend, dict(_match(setup, allowed, dict.fromkeys(named))))
    events = tuple(
        replace(event, outputs=_tables(matches[it] for it in outputs)) for event, outputs in given
    )
    sightings = _sightings(matches[it] for it in named)
    if events:
        request = ReportEvents(events, allowed, sightings)
        posted = inbox.PostedRequest(request, caller.name, wants_reply=False)
        inbox.tell(backend.database, posted, timeout_s=0.0)
    skipped = [it for it in sightings if it.fate is not Fate.TAKEN]
    return EventsReceipt(skipped=list(map(_in_reply, skipped[:MAX_SKIPPED_IN_REPLY])))


def _match(
    setup: Setup, allowed: Collection[str], datasets: Iterable[Dataset]
) -> Iterator[tuple[Dataset, _Match]]:
    source_map, host_of = namespaces.source_map_of(setup), cache(namespaces.host_of)
    for dataset in datasets:
        host, name = host_of(dataset.namespace), _name_of(dataset)
        sources = namespaces.sources_of(source_map, host)
        try:
            tables = tuple(limits.read_table(f"{it}/{name}") for it in sources if it in allowed)
            fate = Fate.TAKEN if tables else Fate.NOT_ALLOWED if sources else Fate.NO_SOURCE
        except ConfigError:
            tables, fate = (), Fate.BAD_NAME
        yield dataset, _Match(str(host), name, fate, tables)


def _name_of(dataset: Dataset) -> str:
    """Clients differ on a path's outer slashes. Glue writes a table as table/DATABASE/TABLE."""
    if dataset.namespace.startswith("arn:aws:glue:"):
        return dataset.name.removeprefix("table/").replace("/", ".")
    return dataset.name.strip("/") or dataset.name


def _with_room(backend: Backend, matches: dict[Dataset, _Match]) -> dict[Dataset, _Match]:
    if not (wanted := list(map(Load, _tables(matches.values())))):
        return matches
    try:
        kept = {it.table for it in limits.with_room(backend, wanted)[0]}
    except Conflict:
        kept = set()
    return matches | {
        dataset: replace(it, fate=Fate.NO_ROOM, tables=tuple(kept.intersection(it.tables)))
        for dataset, it in matches.items()
        if not kept.issuperset(it.tables)
    }


def _tables(matches: Iterable[_Match]) -> dict[str, str]:
    return {table: it.namespace for it in matches for table in it.tables}


def _sightings(matches: Iterable[_Match]) -> tuple[Sighting, ...]:
    names = defaultdict(list)
    for it in matches:
        names[it.namespace, it.fate].append(it.name)
    return tuple(Sighting(*key, shorten(found[-1]), len(found)) for key, found in names.items())


def _in_reply(seen: Sighting) -> Skipped:
    cause = _CAUSES_IN_REPLY[seen.fate]
    return Skipped(namespace=seen.namespace, cause=cause, count=seen.count, example=seen.example)
