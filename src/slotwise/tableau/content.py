"""Finding a data source, workbook or flow by its path or id.

A name may itself hold a slash, so a path is never split into projects: it is compared whole with
the path of each candidate. Every lookup asks Tableau at least once. That finds republished
content, and shows that Tableau is up just before a start is sent.

An imported task also knows its content's id, and that goes first.

Spaces and case count, since Tableau treats `Sales` and `Sales ` as two names.
"""

import contextlib
import difflib
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from urllib.parse import quote

from cachetools import TTLCache

from slotwise.config.work import ExtractWork, FlowWork, kind_key_of
from slotwise.core.model.clock import MINUTE
from slotwise.core.model.setup import Task
from slotwise.tableau import wire
from slotwise.tableau.errors import NoSuchContent, Rejected
from slotwise.tableau.site import SiteClient

T = TypeVar("T")
CACHE_S = 5 * MINUTE
_MAX_CACHED_SITES = 200
_MAX_CACHED_PATHS = 10_000
_MAX_NAMED = 5  # in one message
_FILTER_SYNTAX = re.compile(r"[,&:\[\]]")  # Tableau has no way to escape these
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NOUNS = {"datasource": "data source", "workbook": "workbook", "flow": "flow"}


@dataclass(frozen=True, slots=True)
class Target:
    """The content that a task names."""

    type: str  # datasource, workbook or flow
    text: str  # a path, a bare name or an id
    id: str | None = None  # if set, `text` is used only when no item has this id

    @staticmethod
    def of(work: ExtractWork | FlowWork, id: str | None = None) -> "Target":
        if isinstance(work, FlowWork):
            return Target("flow", work.flow, id)
        if work.workbook is not None:
            return Target("workbook", work.workbook, id)
        return Target("datasource", str(work.datasource), id)

    @staticmethod
    def of_task(task: Task) -> "Target":
        type = kind_key_of(task.work)
        return Target(type, task.work[type], task.content_id)

    @property
    def is_id(self) -> bool:
        return _ID.fullmatch(self.text) is not None

    @property
    def noun(self) -> str:
        return _NOUNS[self.type]


class Inventory:
    """All of a site's content of one type, with paths, in which many targets can be found."""

    def __init__(self, site: SiteClient, listed: Sequence[tuple[str, wire.Content]]) -> None:
        self._site = site
        self._listed = listed
        self._by_id = {content.id: content for _, content in listed}
        self._by_text = defaultdict(list)
        for path, content in listed:
            for text in {_normalized(path), _normalized(content.name)}:
                self._by_text[text].append((path, content))

    def find(self, target: Target) -> wire.Content:
        candidates = self._by_text.get(_normalized(target.text), [])
        by_id = self._by_id.get(target.id or "") or self._by_id.get(target.text)
        if found := by_id or _only_match(target, candidates):
            return found
        name = _loose(target.text.rpartition("/")[2])
        near = [path for path, content in self._listed if _loose(content.name) == name]
        near = near or difflib.get_close_matches(target.text, [p for p, _ in self._listed], 1, 0.8)
        hint = " or ".join(f"'{path}'" for path in near[:_MAX_NAMED])
        raise NoSuchContent(
            _not_found_text(self._site, target) + (f" Did you mean {hint}?" if hint else "")
        )


class Catalog:
    """Finds content on any site, and caches what is slow to look up. Not thread-safe."""

    def __init__(self, timer: Callable[[], float] = time.monotonic) -> None:
        self._projects: TTLCache[str, Mapping[str, wire.Project]] = TTLCache(
            _MAX_CACHED_SITES, CACHE_S, timer
        )
        # Targets that could be found only by listing the whole site.
        self._scanned: TTLCache[tuple[str, Target], wire.Content] = TTLCache(
            _MAX_CACHED_PATHS, CACHE_S, timer
        )

    def find(self, site: SiteClient, target: Target) -> wire.Content:
        if target.id:
            with contextlib.suppress(NoSuchContent):
                return require_content(site, target, target.id)
        if target.is_id:
            return require_content(site, target, target.text)
        return (
            self._find_cached(site, target)
            or self._search(site, target)
            or self._scan(site, target)
        )

    def inventory(self, site: SiteClient, type: str) -> Inventory:
        self._load_projects(site)
        return Inventory(site, self._with_paths(site, list_contents(site, type)))

    def _find_cached(self, site: SiteClient, target: Target) -> wire.Content | None:
        if known := self._scanned.get((site.content_url, target)):
            with contextlib.suppress(NoSuchContent):
                now = require_content(site, target, known.id)
                if _location(now) == _location(known):
                    return now
        return None

    def _search(self, site: SiteClient, target: Target) -> wire.Content | None:
        if _FILTER_SYNTAX.search(target.text):
            return None
        parts = target.text.split("/")
        names = ",".join(filter(None, ("/".join(parts[i:]) for i in range(len(parts)))))
        try:
            candidates = list_contents(site, target.type, {"filter": f"name:in:[{names}]"})
        except Rejected as error:
            if error.status == 400:
                return None
            raise
        return _only_match(target, self._with_paths(site, candidates))

    def _scan(self, site: SiteClient, target: Target) -> wire.Content:
        found = self.inventory(site, target.type).find(target)
        self._scanned[site.content_url, target] = found
        return found

    def _with_paths(
        self, site: SiteClient, contents: Sequence[wire.Content]
    ) -> list[tuple[str, wire.Content]]:
        projects = self._projects.get(site.content_url) or {}
        known = {(project.id, project.name) for project in projects.values()} | {("", "")}
        if any((each.project_id, each.project_name) not in known for each in contents):
            projects = self._load_projects(site)
        return [(path_of(each, projects), each) for each in contents]

    def _load_projects(self, site: SiteClient) -> Mapping[str, wire.Project]:
        projects = self._projects[site.content_url] = list_projects(site)
        return projects


def list_projects(site: SiteClient) -> dict[str, wire.Project]:
    return {row.id: row for row in site.rows("list projects", "/projects", wire.read_projects)}


def list_contents(
    site: SiteClient, type: str, query: Mapping[str, str] | None = None
) -> list[wire.Content]:
    read = partial(wire.read_contents, type)
    return list(site.rows(f"list {_NOUNS[type]}s", f"/{type}s", read, query))


def query_content(site: SiteClient, type: str, id: str) -> wire.Content:
    """One item in full. Unlike a list, this shows a flow's outputs and parameters."""
    path = f"/{type}s/{quote(id, safe='')}"
    return site.get(f"read a {_NOUNS[type]}", path, partial(wire.read_content, type))


def require_content(site: SiteClient, target: Target, id: str) -> wire.Content:
    """As `query_content`, but a missing item is `NoSuchContent`, which names the target."""
    try:
        return query_content(site, target.type, id)
    except Rejected as error:
        if error.status == 404:
            raise NoSuchContent(f"{_not_found_text(site, target)} {error}") from None
        raise


def ids_for_name(names: Mapping[str, str], wanted: str) -> list[str]:
    """The ids in `names` whose name, or id, is `wanted`."""
    return [wanted] if wanted in names else filter_by_name(wanted, names, names.__getitem__)


def filter_by_name(wanted: str, items: Iterable[T], name_of: Callable[[T], str]) -> list[T]:
    """The items with exactly that name, or else those whose accents are only encoded otherwise."""
    alike = [item for item in items if _normalized(name_of(item)) == _normalized(wanted)]
    return [item for item in alike if name_of(item) == wanted] or alike


def _only_match(target: Target, listed: Sequence[tuple[str, wire.Content]]) -> wire.Content | None:
    """The one item with the target's whole path, or else its name. Raises if there are several.

    Part of a path matches nothing: `Sales/Orders` must never become `Archive/Sales/Orders`.
    """
    matches = filter_by_name(target.text, listed, lambda each: each[0])
    matches = matches or filter_by_name(target.text, listed, lambda each: each[1].name)
    if len(matches) > 1:
        shown = sorted(f"'{path}' (id {content.id})" for path, content in matches)
        raise NoSuchContent(
            f"'{target.text}' fits {len(matches)} {target.noun}s: "
            f"{', '.join(shown[:_MAX_NAMED])}. Give the full path or the id."
        )
    return matches[0][1] if matches else None


def path_of(content: wire.Content, projects: Mapping[str, wire.Project]) -> str:
    names = [content.name, content.project_name]
    project = projects.get(content.project_id)
    while project and len(names) <= len(projects):
        if project := projects.get(project.parent_id or ""):
            names.append(project.name)
    return "/".join(reversed(list(filter(None, names))))


def _location(content: wire.Content) -> tuple[str, str, str]:
    return content.project_id, content.project_name, content.name


def _normalized(text: str) -> str:
    """Give accents one encoding. They can be one character or two, and macOS writes two."""
    return unicodedata.normalize("NFC", text)


def _loose(name: str) -> str:
    """Ignore case and spacing. This is for suggestions only, never for matching."""
    return " ".join(_normalized(name).casefold().split())


def _not_found_text(site: SiteClient, target: Target) -> str:
    return (
        f"The site '{site.content_url or 'Default'}' has no {target.noun} '{target.text}' "
        "that Slotwise's Tableau account can see."
    )
