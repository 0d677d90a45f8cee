"""The lists of tasks and of chains, and the page of each one."""

from statistics import median
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.fields.bounded import BoundedModel
from slotwise.config.keys import Key
from slotwise.core.model.setup import Kind
from slotwise.services import access, offers
from slotwise.services.freshness.standing import standing_of
from slotwise.services.runs import actions, history
from slotwise.services.search import MAX_SEARCH_CHARS
from slotwise.services.setup import edit_rules, editing, renaming, tasks
from slotwise.web.forms.bound import bind_existing
from slotwise.web.forms.kinds import WORK_FORMS
from slotwise.web.forms.work import work_form
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import choose_site, move_page, redirect, render, viewer_zone

PAGE_ROWS = 50
_RECENT_RUNS = 10
_CHARTED_RUNS = 40

router = APIRouter()


class TaskListQuery(BoundedModel):
    """The filters above the list of tasks or chains."""

    search: str = Field(default="", max_length=MAX_SEARCH_CHARS)
    state: Literal["", "stale", "paused", "suspended"] = ""
    name: Name | None = None
    schedule: Name | None = None
    environment: Name | None = None
    after: Name | None = None


def _add_routes(section: str) -> None:
    """Adds the pages for tasks or for chains, which are alike."""
    home = f"/{section}s"
    one = home + "/{site}/{name}"

    @router.get(home, name=f"list_{section}s")
    def show_list(
        request: Request,
        backend: BackendDep,
        caller: CallerDep,
        site: SiteDep,
        query: Annotated[TaskListQuery, Query()],
    ) -> Response:
        wanted = tasks.TaskFilter(
            site=site,
            chains=section == "chain",
            stale=query.state == "stale",
            paused=query.state == "paused",
            suspended=query.state == "suspended",
            **query.model_dump(exclude={"state"}),
        )
        return render(
            request,
            "editing/tasks.html",
            noun=section,
            query=query,
            is_filtered=any(query.model_dump().values()),
            page=tasks.page_of_tasks(backend, caller, wanted, PAGE_ROWS),
            offers=offers.for_list(backend, caller, section, site),
            sees_all=access.sees_all_of(caller, site or ""),
            sees_every_site=access.sees_everything(caller),
        )

    @router.get(one, name=f"show_{section}")
    def show(
        request: Request, backend: BackendDep, caller: CallerDep, site: Name, name: Name
    ) -> Response:
        asked = f"{site}/{name}"
        if new_name := renaming.renamed_to(backend, caller, asked):
            return move_page(request, f"{home}/{new_name}", renaming.news(asked, new_name))
        work = tasks.describe_task(backend, caller, asked)
        if (work.kind is Kind.CHAIN) != (section == "chain"):
            return redirect(request, f"/{'task' if section == 'chain' else 'chain'}s/{work.name}")
        if to_its_site := choose_site(request, work.site):
            return to_its_site
        body, version = editing.read_document(backend, caller, Key(section, work.name))
        kind_key = edit_rules.kind_key_of_work(body)
        past = history.past_durations(backend, caller, work.name, _CHARTED_RUNS)
        succeeded_s = [each.duration_s for each in past if each.status == "succeeded"]
        return render(
            request,
            "editing/task.html",
            noun=section,
            work=work,
            kind_title=WORK_FORMS[kind_key].title if kind_key in WORK_FORMS else work.kind.title(),
            bound=bind_existing(
                work_form(backend, caller, site, kind_key, is_new=False), body, version
            ),
            offers=offers.for_work(backend, caller, work.name),
            recent=history.recent_runs(backend, caller, work.name, _RECENT_RUNS),
            standing=standing_of(backend, caller, work.name, viewer_zone(request)),
            past=past,
            median_s=median(succeeded_s) if succeeded_s else None,
        )

    @router.post(one + "/run", name=f"run_{section}")
    def run_now(
        request: Request, backend: BackendDep, caller: CallerDep, site: Name, name: Name
    ) -> Response:
        work = tasks.one_name(backend, caller, f"{site}/{name}")
        [run] = actions.run_now(backend, caller, [work])
        return redirect(request, f"{home}/{work}", flash=f"Asked for run {run.id}.")


_add_routes("task")
_add_routes("chain")
