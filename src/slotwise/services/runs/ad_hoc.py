"""Runs a refresh or a flow at once, for Tableau content that has no task."""

from dataclasses import replace
from typing import Literal

from slotwise.config.errors import config_error, quoted, suggestion
from slotwise.config.fields import values
from slotwise.config.fields.model import validate_as
from slotwise.config.keys import Key
from slotwise.config.resolve import resolve
from slotwise.config.work import WORK_BY_KIND_KEY, kind_key_of
from slotwise.core.model.refusals import NotFound, Unavailable
from slotwise.core.model.setup import Setup, Task
from slotwise.core.requests import watch_only_refusal
from slotwise.services import access
from slotwise.services.access import Caller, Forbidden
from slotwise.services.backend import Backend
from slotwise.services.runs.history import get_run_views
from slotwise.services.runs.views import RunView
from slotwise.services.tableau import content
from slotwise.services.tableau.sites import tableau_environment, tableau_environment_names
from slotwise.store.audit import AuditEvent
from slotwise.store.cluster.requests import StartAdHoc
from slotwise.tableau import wire
from slotwise.tableau.content import Target

MAX_NAME_CHARS = 2 * values.MAX_NAME_CHARS + 1  # as long as a task's may be


def run_content(
    backend: Backend,
    caller: Caller,
    site: str,
    environment: str | None,
    target: Target,
    mode: Literal["full", "incremental"] | None,
) -> RunView:
    site = values.read_at("site", values.work_name, site)
    access.require_known_site(caller, site)
    if not access.may_create_work(caller, site):
        raise Forbidden(f"Only members and managers of {site} may run its content.")
    definitions = backend.snapshots.definitions()
    setup, documents = definitions.setup, definitions.documents
    environment = environment or _only_environment(setup, site)
    if tableau_environment(backend, environment).watch_only:  # before Tableau is searched
        raise watch_only_refusal(environment)
    _refuse_site_alias(backend, setup, environment, site)
    if target.type == "flow" and mode is None:
        hint = "A full run of a flow that appends rows would add them twice."
        raise config_error("say whether the flow's run is full or incremental", hint, at=("mode",))
    work = validate_as(
        WORK_BY_KIND_KEY[target.type], {target.type: target.text, "mode": mode}
    ).body()
    target = Target(target.type, work[target.type])

    name, key = _run_name(site, environment, target, mode), Key("environment", environment)
    body = {**work, "environment": environment, "owner": caller.name}
    task = resolve({key: documents[key], Key("task", name): body}).tasks[name]
    if found := find_task_content(backend, caller, task):
        task = replace(task, target=_shared_target(setup, task, target, found))
    run_id = backend.ask(caller, StartAdHoc(task), [AuditEvent(caller.name, "run", name, site)])
    return get_run_views(backend, caller, [run_id])[0]


def find_task_content(backend: Backend, caller: Caller, task: Task) -> wire.Content | None:
    """Look up a task's content in Tableau, and refuse it to a member who does not own it.

    If Tableau is down, a member is refused. A manager gets None, and the run meets the outage like
    any other.
    """
    target = Target(kind_key := kind_key_of(task.work), task.work[kind_key], task.content_id)
    try:
        return content.find_content(backend, caller, task.environment, task.site, target)
    except Unavailable:
        if not access.may_manage(caller, task.site):
            raise
        return None


def _only_environment(setup: Setup, site: str) -> str:
    names = tableau_environment_names(setup)
    if not names:
        raise NotFound("There is no Tableau environment.")
    if len(names) > 1:
        cause = f"{quoted(site)} could be on any of {len(names)} Tableau environments"
        raise config_error(cause, f"Name one of: {', '.join(names)}.", at=("environment",))
    return names[0]


def _refuse_site_alias(backend: Backend, setup: Setup, environment: str, site: str) -> None:
    """Refuse a second name for a site of the set-up, since it would escape that site's limits."""
    spec = tableau_environment(backend, environment)
    if site not in setup.sites:
        url = spec.content_url(site).lower()
        if same := sorted(it for it in setup.sites if spec.content_url(it).lower() == url):
            hint = suggestion(site, same, f"Here it is called {quoted(same[0])}.")
            raise config_error(f"unknown site {quoted(site)}", hint, at=("site",))


def _run_name(site: str, environment: str, target: Target, mode: str | None) -> str:
    """Build a name that describes the work in full, because runs of one name are coalesced.

    It has several slashes, so it cannot clash with a task's name, which has one.
    """
    what = f"{target.type}-incremental" if mode == "incremental" else target.type
    name = f"{site}/{environment}/{what}/{target.text}"
    if len(name) > MAX_NAME_CHARS:
        raise config_error("the path is too long", "Give the content's id.", at=(target.type,))
    return name


def _shared_target(setup: Setup, task: Task, typed: Target, found: wire.Content) -> str:
    """Return the target of a task on the same content, if any, so that the two never overlap.

    That task may name the content in another way, by its id or by a longer or shorter path.
    """
    own = task.target or ""
    prefix, tail = own.removesuffix(typed.text), f"/{found.project_name}/{found.name}"
    taken = {it.target for it in setup.tasks.values() if it.target and it.target.startswith(prefix)}
    likely = [own, prefix + found.id, *sorted(it for it in taken if it.endswith(tail))]
    return next((it for it in (*likely, prefix + found.name) if it in taken), own)
