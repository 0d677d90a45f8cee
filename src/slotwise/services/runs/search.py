"""Turns a search for runs into a filter. Python compares the text, so both databases agree."""

import re
from dataclasses import replace

from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.search import Search, content_of
from slotwise.store.runs.search import RunFilter, run_names

_NUMBER = re.compile(r"(?:run\s*)?#?\s*([0-9]{1,18})", re.IGNORECASE)


def with_search(backend: Backend, caller: Caller, wanted: RunFilter, typed: str) -> RunFilter:
    """Narrow a filter to the runs whose name, Tableau content or number was typed."""
    if not typed.strip():
        return wanted
    search, setup = Search(typed), backend.setup()

    def is_found(name: str) -> bool:
        site, work = name.partition("/")[0], setup.find(name)
        if wanted.site not in (None, site) or not access.knows_site(caller, site):
            return False
        # A former owner still sees their runs, but not what the task works on now.
        return search.finds(name, [content_of(work)] if work and access.sees(caller, work) else [])

    with backend.database.read() as connection:
        known = run_names(connection)
    number = _NUMBER.fullmatch(typed.strip())
    return replace(
        wanted, names=list(filter(is_found, known)), number=int(number[1]) if number else None
    )
