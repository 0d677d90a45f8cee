"""The Freshness pages: the list with its box for a question, and the answer for one thing."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.axes import Axis, duration_axis
from slotwise.config.fields.bounded import BoundedModel
from slotwise.core.freshness.findings import State
from slotwise.core.model.clock import MINUTE
from slotwise.core.model.content import ContentKey
from slotwise.services import access
from slotwise.services.freshness import details, readings, report
from slotwise.services.freshness.delay import DAYS
from slotwise.services.freshness.details import Details
from slotwise.services.freshness.matches import Matches, find_matches
from slotwise.services.freshness.report import FreshnessView
from slotwise.services.search import MAX_SEARCH_CHARS
from slotwise.services.setup import renaming
from slotwise.web import path_drawing
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import choose_site, move_page, redirect, render, viewer_zone

PAGE_ROWS = 50
PAGE_LINES = 500  # of a path's text form
_DAYS_PER_LABEL = 4

router = APIRouter()

Offset = Annotated[int, Field(ge=0)]


class FreshnessQuery(BoundedModel):
    name: str = ""  # its length is checked with the rest of it, so that it stays in its box
    search: str = Field(default="", max_length=MAX_SEARCH_CHARS)
    state: State | Literal[""] = ""
    after: Offset = 0


@router.get("/freshness")
def list_freshness(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    site: SiteDep,
    query: Annotated[FreshnessQuery, Query()],
) -> Response:
    zone, found = viewer_zone(request), Matches([], 0)
    if query.name.strip():
        found = find_matches(backend, caller, query.name, zone)
    if found.total == 1 and not (found.refusal or found.note):
        [only] = found.first
        return redirect(request, _page_of(_key_of(only)), site=site and only.site)
    page = report.list_freshness(
        backend,
        caller,
        site=site,
        state=query.state or None,
        search=query.search.strip(),
        offset=query.after,
        limit=PAGE_ROWS,
        zone=zone,
    )
    return render(
        request,
        "freshness/list.html",
        status_code=404 if found.refusal else 200,
        query=query,
        found=found,
        page=page,
        page_of=lambda it: _page_of(_key_of(it)),
        readings=readings.describe_readings(backend, caller, site),
        sees_all=access.sees_all_of(caller, site or ""),
        sees_every_site=access.sees_everything(caller),
    )


@router.get("/freshness/work/{site}/{name}")
def show_work_freshness(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    site: Name,
    name: Name,
    after: Offset = 0,
) -> Response:
    asked = f"{site}/{name}"
    if new_name := renaming.renamed_to(backend, caller, asked):
        return move_page(request, _page_of(new_name), renaming.news(asked, new_name))
    return _show(request, details.describe(backend, caller, asked, viewer_zone(request)), after)


@router.get("/freshness/content/{environment}/{site}/{content_id}")
def show_content_freshness(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    environment: Name,
    site: Name,
    content_id: Name,
    after: Offset = 0,
) -> Response:
    key = ContentKey(environment, site, content_id)
    return _show(request, details.describe(backend, caller, key, viewer_zone(request)), after)


def _show(request: Request, shown: Details, after: int) -> Response:
    if to_its_site := choose_site(request, shown.answer.site):
        return to_its_site
    lines = list(path_drawing.lines_of(shown.path))
    labelled = range(DAYS - 1, 0, -_DAYS_PER_LABEL)
    return render(
        request,
        "freshness/answer.html",
        answer=shown.answer,
        steps=shown.path,
        drawing=path_drawing.draw(shown.path),
        lines=lines[after:][:PAGE_LINES],
        line_count=len(lines),
        after=after,
        page_of=_page_of,
        delays=shown.delays,
        day_axis=Axis("", 0, DAYS, labelled, lambda at: _short_day(shown, int(at))),
        delay_axis=duration_axis("", max(shown.delays.longest_s, MINUTE)),
    )


def _short_day(shown: Details, at: int) -> str:
    day = shown.delays.days[at].day
    return "today" if at == DAYS - 1 else f"{day.day} {day:%b}"


def _key_of(view: FreshnessView) -> str | ContentKey:
    if view.environment and view.content_id:
        return ContentKey(view.environment, view.site, view.content_id)
    return view.name


def _page_of(key: str | ContentKey) -> str:
    if isinstance(key, str):
        return f"/freshness/work/{key}"
    return f"/freshness/content/{'/'.join(key)}"
