"""The list of pauses, and the form that pauses a task, chain, site, environment or source."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.fields.times import zone_name
from slotwise.core.model.refusals import Unavailable
from slotwise.core.model.state import Scope
from slotwise.services import pauses
from slotwise.services.setup import tasks
from slotwise.services.views import local_time
from slotwise.web.forms.bound import BoundForm, FormValuesDep, render_form
from slotwise.web.forms.fields import Field, first_value
from slotwise.web.forms.form import Form
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import redirect, render, viewer_zone

_PAGE_ROWS = 200
_FORM = Form.of(Field("until", "Until"), Field("reason", "Reason"))

router = APIRouter()


class _Kind(NamedTuple):
    """The addresses of one kind of thing that can be paused."""

    scope: Scope
    home: str  # its name follows this
    has_own_page: bool = True

    def page_of(self, name: str) -> str:
        return f"{self.home}/{name}" if self.has_own_page else self.home


_KINDS = {
    "task": _Kind(Scope.NAME, "/tasks"),
    "chain": _Kind(Scope.NAME, "/chains"),
    "site": _Kind(Scope.SITE, "/sites"),
    "environment": _Kind(Scope.ENVIRONMENT, "/admin/environments", has_own_page=False),
    "source": _Kind(Scope.SOURCE, "/sources", has_own_page=False),
}


@router.get("/pauses")
def list_pauses(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep
) -> Response:
    rows = pauses.list_pauses(backend, caller, site)
    return render(request, "pauses.html", rows=rows[:_PAGE_ROWS], total=len(rows), kinds=_KINDS)


def _name_of_work(backend: BackendDep, caller: CallerDep, site: Name, name: Name) -> str:
    return tasks.one_name(backend, caller, f"{site}/{name}")


def _plain_name(name: Name) -> str:
    return name


def _add_routes(noun: str, kind: _Kind) -> None:
    scope, is_work = kind.scope, kind.scope is Scope.NAME
    one = kind.home + ("/{site}/{name}" if is_work else "/{name}")
    named: Callable[..., str] = _name_of_work if is_work else _plain_name

    def form_page(request: Request, name: str, bound: BoundForm) -> Response:
        return render_form(
            request,
            "pause_form.html",
            bound,
            noun=noun,
            name=name,
            kind=kind,
            pause=pauses.describe(request.app.state.backend, request.user, scope, name),
            max_chars=pauses.MAX_REASON_CHARS,
        )

    @router.get(f"{one}/pause", name=f"ask_to_pause_{noun}")
    def ask(
        request: Request,
        backend: BackendDep,
        caller: CallerDep,
        name: Annotated[str, Depends(named)],
    ) -> Response:
        pauses.require_changeable(backend.setup(), caller, scope, [name], "pause")
        bound = BoundForm(_FORM)
        if old := pauses.describe(backend, caller, scope, name):
            end = datetime.fromtimestamp(old.until, viewer_zone(request)) if old.until else None
            until = end.isoformat(" ", "seconds") if end else ""
            bound.typed = {"until": [until], "reason": [old.reason or ""]}
        return form_page(request, name, bound)

    @router.post(f"{one}/pause", name=f"pause_{noun}")
    def pause(
        request: Request,
        backend: BackendDep,
        caller: CallerDep,
        typed: FormValuesDep,
        name: Annotated[str, Depends(named)],
    ) -> Response:
        bound = BoundForm(_FORM, typed)
        # The zone that the form named. The browser may have told its own only since then.
        zone = ZoneInfo(zone_name(bound.text("zone") or "UTC"))
        with bound.collect_errors(Unavailable):
            until = bound.text("until").strip() or None
            done = pauses.pause(backend, caller, scope, [name], until, bound.text("reason"), zone)
            end = f" until {local_time(zone, done.until)}" if done.until else ""
            return redirect(request, kind.page_of(name), flash=f"Paused {name}{end}.")
        return form_page(request, name, bound)

    @router.post(f"{one}/resume", name=f"resume_{noun}")
    def resume(
        request: Request,
        backend: BackendDep,
        caller: CallerDep,
        typed: FormValuesDep,
        name: Annotated[str, Depends(named)],
    ) -> Response:
        pauses.resume(backend, caller, scope, [name])
        page = "/pauses" if first_value(typed, "from_list") else kind.page_of(name)
        return redirect(request, page, flash=f"Resumed {name}.")


for _noun, _kind in _KINDS.items():
    _add_routes(_noun, _kind)
