"""Creating, editing, renaming and deleting tasks and chains."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.fields.bounded import BoundedModel
from slotwise.config.keys import WORK_SECTIONS, Body, Key
from slotwise.core.model.refusals import Conflict, NotFound, Refusal, Unavailable
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import edit_rules, editing, renaming, tasks
from slotwise.services.setup.edit_rules import CHAIN_KEY, kind_key_of_work
from slotwise.services.tableau import content
from slotwise.web.forms import deleting, documents
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_existing, bind_new, render_form
from slotwise.web.forms.fields import Difference, NameField, first_value
from slotwise.web.forms.form import Form
from slotwise.web.forms.kinds import WORK_FORMS
from slotwise.web.forms.work import environments_for, work_form
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import redirect

_MAX_CHOICES = 200
_RENAME_FORM = Form.of(NameField("name", "New name", required=True, hint="It stays in its site."))

router = APIRouter()


class ChoicesQuery(BoundedModel):
    """Says which suggestions a field wants."""

    what: content.ContentType | Literal["outputs", "parameters", "tasks", "work"]
    site: Name
    environment: str = Field(default="", max_length=1000)
    flow: str = Field(default="", max_length=1000)
    search: str = Field(default="", max_length=1000)


class Choices(BaseModel):
    """The suggestions for a field, and a note to show below it."""

    options: list[tuple[str, str]] = []  # what to type, and what it stands for
    has_more: bool = False
    note: str = ""


@router.get("/tasks/choices")
def choices(
    backend: BackendDep, caller: CallerDep, query: Annotated[ChoicesQuery, Query()]
) -> Choices:
    """Lists suggestions for a field. A failure is only a note, since the user can still type."""
    edit_rules.require_may_create(caller, "task", query.site)
    try:
        return _look_up(backend, caller, query)
    except Unavailable as error:
        return Choices(note=f"{error} You can still type it.")
    except Refusal as error:
        return Choices(note=str(error))


def _look_up(backend: Backend, caller: Caller, query: ChoicesQuery) -> Choices:
    if query.what in ("tasks", "work"):
        chains = False if query.what == "tasks" else None
        wanted = tasks.TaskFilter(site=query.site, search=query.search, chains=chains)
        found = tasks.list_tasks(backend, caller, wanted, _MAX_CHOICES)
        options = [(each.name.partition("/")[2], str(each.kind)) for each in found]
        return Choices(options=options, has_more=len(found) == _MAX_CHOICES)
    if query.what in ("outputs", "parameters"):
        if not query.flow.strip():
            return Choices()
        flow = content.describe_flow(backend, caller, query.environment, query.site, query.flow)
        names = flow.outputs if query.what == "outputs" else flow.parameters
        note = f"This flow has: {', '.join(names)}." if names else "This flow has none."
        return Choices(options=[(name, "") for name in names], note=note)
    listed = content.list_content(
        backend, caller, query.environment, query.site, query.what, query.search, _MAX_CHOICES
    )
    return Choices(
        options=[(it.value, "" if it.value == it.path else it.path) for it in listed.items],
        has_more=listed.total > _MAX_CHOICES,
        note=f"{listed.total:,} to pick from in Tableau.",
    )


def _add_routes(section: str) -> None:
    home = f"/{section}s"
    one = home + "/{site}/{name}"

    @router.get(f"{home}/new", name=f"new_{section}")
    def new(
        request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep, kind: str = ""
    ) -> Response:
        kind_key = _kind_to_create(backend, caller, section, site or "", kind)
        environments = [] if kind_key == CHAIN_KEY else environments_for(backend, kind_key)
        form = work_form(backend, caller, site or "", kind_key, is_new=True)
        bound = bind_new(form, {"site": site, "environment": next(iter(environments), None)})
        return _page(request, section, bound, site or "", kind_key)

    @router.post(f"{home}/new", name=f"create_{section}")
    def create(
        request: Request,
        backend: BackendDep,
        caller: CallerDep,
        typed: FormValuesDep,
        kind: str = "",
    ) -> Response:
        site = first_value(typed, "site")
        kind_key = _kind_to_create(backend, caller, section, site, kind)
        form = work_form(backend, caller, site, kind_key, is_new=True)
        result = documents.create(backend, caller, section, form, typed, {})
        if isinstance(result, BoundForm):
            return _page(request, section, result, site, kind_key)
        return redirect(request, f"{home}/{result.name}", flash=f"Created {result.name}.")

    @router.get(f"{one}/edit", name=f"edit_{section}")
    def edit(
        request: Request, backend: BackendDep, caller: CallerDep, site: Name, name: Name
    ) -> Response:
        key = Key(section, renaming.present_name(backend, caller, f"{site}/{name}"))
        editing.require_changeable(backend, caller, key)
        body, version = editing.read_document(backend, caller, key)
        bound = bind_existing(_form(backend, caller, site, body), body, version, key)
        return _page(request, section, bound, site, name=key.name)

    @router.post(f"{one}/edit", name=f"save_{section}")
    def save(
        request: Request,
        backend: BackendDep,
        caller: CallerDep,
        typed: FormValuesDep,
        site: Name,
        name: Name,
    ) -> Response:
        key = Key(section, renaming.present_name(backend, caller, f"{site}/{name}"))
        result = documents.update(
            backend, caller, key, lambda body: _form(backend, caller, site, body), typed
        )
        if isinstance(result, BoundForm):
            if result.conflict and key.name != (old_name := f"{site}/{name}"):
                result.conflict.their_changes.insert(0, Difference("Name", old_name, key.name))
            return _page(request, section, result, site, name=key.name)
        return redirect(request, f"{home}/{key.name}", flash=f"Saved {key.name}.")

    @router.post(f"{one}/delete", name=f"delete_{section}")
    def delete(
        request: Request,
        backend: BackendDep,
        caller: CallerDep,
        typed: FormValuesDep,
        site: Name,
        name: Name,
    ) -> Response:
        key = Key(section, f"{site}/{name}")
        renaming.refuse_former_name(backend, caller, key.name)
        page = f"{home}/{key.name}"
        return deleting.delete(request, backend, caller, key, typed, page=page, home=home)


def _add_rename_routes(section: str) -> None:
    path = f"/{section}s/{{site}}/{{name}}/rename"

    def page(request: Request, key: Key, bound: BoundForm) -> Response:
        return render_form(request, "editing/rename.html", bound, noun=section, name=key.name)

    @router.get(path, name=f"ask_to_rename_{section}")
    def ask(
        request: Request, backend: BackendDep, caller: CallerDep, site: Name, name: Name
    ) -> Response:
        key = Key(section, f"{site}/{name}")
        if new_name := renaming.renamed_to(backend, caller, key.name):
            flash = renaming.news(key.name, new_name)
            return redirect(request, f"/{section}s/{new_name}", flash=flash)
        editing.require_changeable(backend, caller, key)
        return page(request, key, bind_new(_RENAME_FORM, {"name": name}))

    @router.post(path, name=f"rename_{section}")
    def rename(
        request: Request,
        backend: BackendDep,
        caller: CallerDep,
        typed: FormValuesDep,
        site: Name,
        name: Name,
    ) -> Response:
        key, bound = Key(section, f"{site}/{name}"), BoundForm(_RENAME_FORM, typed)
        with bound.collect_errors(Conflict, Unavailable):
            changes = renaming.rename(backend, caller, key, bound.text("name"))
            new_name = changes[0].name if changes else key.name
            flash = renaming.news(key.name, new_name) if changes else "Its name is unchanged."
            return redirect(request, f"/{section}s/{new_name}", flash=flash)
        return page(request, key, bound)


def _form(backend: Backend, caller: Caller, site: str, body: Body) -> Form:
    return work_form(backend, caller, site, kind_key_of_work(body), is_new=False)


def _kind_to_create(backend: Backend, caller: Caller, section: str, site: str, kind: str) -> str:
    """Returns the kind that was asked for, or else the first that has an environment."""
    edit_rules.require_may_create(caller, section, site)
    if section == "chain":
        return CHAIN_KEY
    kind_keys = _allowed_kinds(caller, site)
    if not kind:
        return next((it for it in kind_keys if environments_for(backend, it)), kind_keys[0])
    if kind not in WORK_FORMS:
        raise NotFound("There is no such kind of task.")
    if kind not in kind_keys:
        access.require_admin(caller, "create a task of this kind")
    return kind


def _allowed_kinds(caller: Caller, site: str) -> list[str]:
    return [
        kind_key for kind_key in WORK_FORMS if edit_rules.may_set(caller, site, kind_key, kind_key)
    ]


def _page(
    request: Request, section: str, bound: BoundForm, site: str, kind_key: str = "", name: str = ""
) -> Response:
    kinds = (
        [WORK_FORMS[it] for it in _allowed_kinds(request.user, site)]
        if kind_key in WORK_FORMS
        else []
    )
    return render_form(
        request,
        "editing/task_form.html",
        bound,
        noun=section,
        name=name,
        own_site=site,
        kind_key=kind_key,
        kinds=kinds,
    )


for _section in WORK_SECTIONS:
    _add_routes(_section)
    _add_rename_routes(_section)
