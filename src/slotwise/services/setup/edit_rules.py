"""Says which keys of the set-up each kind of caller may read and change.

Only the keys that an edit changes are checked, so nobody needs the right to set what they leave
alone. A key, kind or section that is not listed here is for admins only, so a new one is safe by
default.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from slotwise.config.documents import canonical_body
from slotwise.config.errors import Problem, quoted, raise_any, suggestion
from slotwise.config.imported import content_id
from slotwise.config.keys import SETTINGS, WORK_SECTIONS, Body, Documents, Key
from slotwise.config.loads import with_after
from slotwise.config.planning import Change
from slotwise.config.settings.notifications import is_email
from slotwise.config.tasks import step_tasks
from slotwise.config.wording import Wording
from slotwise.config.work import Subscription, kind_key_of
from slotwise.core.model.refusals import NotFound, Refusal
from slotwise.core.model.setup import When
from slotwise.services import access
from slotwise.services.access import Caller, Forbidden
from slotwise.services.backend import Backend
from slotwise.services.setup.spelling import did_you_mean
from slotwise.services.tableau import content
from slotwise.tableau.content import Target

HIDDEN = "(hidden)"
CHAIN_KEY = "steps"  # marks a document as a chain, as `flow` or `command` marks a kind of task

# What the owner of any task or chain may set, and what only a manager of its site may.
_TIMING_KEYS = frozenset({"schedule", "when", "after", "settle", "at_most_every"})
_OWNER_KEYS = _TIMING_KEYS | {"enabled", "description", "timeout", "retries", "retry_delay"}
# A short `max_age` would give a member a schedule that no admin has made.
_MANAGER_KEYS = frozenset({"priority", "ready_by", "calendar", "max_age", "owner", "unused"})
_SITE_MANAGER_KEYS = frozenset({"notify", "when"})
_SECRET_KEYS = frozenset({"env", "conf"})  # people paste passwords into their values
_REFRESH_KEYS = frozenset({"environment", "datasource", "workbook", "mode"})
# For each kind of work that a non-admin may define, the keys that say what it does and where.
_NON_ADMIN_KINDS = {
    "datasource": _REFRESH_KEYS,
    "workbook": _REFRESH_KEYS,
    "flow": frozenset({"environment", "flow", "mode", "outputs", "parameters"}),
    "subscription": frozenset({"environment", "subscription"}),
    CHAIN_KEY: frozenset({CHAIN_KEY}),
}


class KeyForbidden(Forbidden):
    """A refusal that a form can show beside the field."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True, slots=True)
class _Work:
    name: str
    site: str
    owner: str | None


def require_readable(caller: Caller, key: Key, body: Body | None) -> Body:
    """Return `body` if the caller may read it. A hidden document is refused like a missing one."""
    if key.site is None and key.section not in ("schedule", "calendar"):
        access.require_admin(caller, f"read or change {_plural(key)}")
    if body is None or not _sees(caller, key, body):
        raise NotFound(f"There is no {key.section} {quoted(key.name)}.")
    if key.section == "site":
        access.require_manager(caller, key.name, "read the addresses of")
    return body


def require_changeable(caller: Caller, key: Key, body: Body | None) -> None:
    """Refuse unless the caller may edit this document or, with no `body`, create it."""
    if key.site is None or key.section not in (*WORK_SECTIONS, "site"):
        access.require_admin(caller, f"change {_plural(key)}")
        return
    access.require_known_site(caller, key.site)
    if key.section == "site":
        access.require_manager(caller, key.site, "change")
    elif body is not None:
        access.require_change(caller, _work(key, body), "change")
    elif not access.may_create_work(caller, key.site):
        raise Forbidden(f"Only members and managers of {key.site} may create a {key.section}.")


def require_may_create(caller: Caller, section: str, site: str) -> None:
    """Refuse unless the caller may add a task or chain to the site, whatever its name will be."""
    require_changeable(caller, Key(section, f"{site}/"), None)


def kind_key_of_work(body: Body) -> str:
    """Return the key that gives a task its kind, or `CHAIN_KEY` for a chain."""
    return CHAIN_KEY if CHAIN_KEY in body else kind_key_of(body)


def may_set(caller: Caller, site: str, kind_key: str, name: str) -> bool:
    """Whether the caller may set the key `name` in a task or chain that they may change."""
    keys_of_kind = _NON_ADMIN_KINDS.get(kind_key, ())
    if access.may_administer(caller) or name in _OWNER_KEYS or name in keys_of_kind:
        return True
    return name in _MANAGER_KEYS and access.may_manage(caller, site)


def may_set_on_site(caller: Caller, name: str) -> bool:
    """Whether the caller may set the key `name` in a site that they may change."""
    return access.may_administer(caller) or name in _SITE_MANAGER_KEYS


def redact(caller: Caller, key: Key, body: Body) -> Body:
    if hidden := _hidden_after(caller, key, body):
        body = with_after(key, body, {*body["after"], HIDDEN} - hidden)
    if access.sees_secrets(caller) or key.section != "task":
        return body
    return body | {name: dict.fromkeys(body[name], HIDDEN) for name in _SECRET_KEYS & body.keys()}


def canonical_redacted(key: Key, body: Body) -> Body:
    """Validate a body as `canonical_body` does, but leave its hidden values as they are."""
    hidden = {
        name: it
        for name, it in body.items()
        if name in _SECRET_KEYS and isinstance(it, dict) and it == dict.fromkeys(it, HIDDEN)
    }
    return canonical_body(key, {name: body[name] for name in body if name not in hidden}) | hidden


def fill_in_body(caller: Caller, key: Key, before: Body | None, typed: Body) -> Body:
    """Complete a submitted body with its hidden values, or with a member's name as the owner."""
    if access.may_administer(caller) or key.section not in WORK_SECTIONS:
        return typed
    if before is None:
        keeps_owner = access.may_manage(caller, key.site or "") or typed.get("owner") is not None
        return typed if keeps_owner else {**typed, "owner": caller.name}
    seen, hidden = redact(caller, key, before), sorted(_SECRET_KEYS & before.keys())
    for name in hidden:
        # Compare with the redacted values. Comparing with the real ones would confirm a guess.
        if typed.get(name) != seen[name]:
            raise _admins_only(name)
    if unseen := _hidden_after(caller, key, before):
        names = canonical_redacted(key, typed).get("after", ())
        # Naming what is hidden is refused too, or the answer would confirm a guess.
        if HIDDEN not in names or unseen.intersection(names):
            raise _across_sites()
        typed = with_after(key, typed, {*names, *unseen} - {HIDDEN})
    return typed | {name: before[name] for name in hidden}


def authorize_edit(backend: Backend, caller: Caller, current: Documents, change: Change) -> None:
    """Refuse changes to keys that the caller may not set. Call `require_changeable` first."""
    key, before, after = change.key, change.before or {}, change.after
    if access.may_administer(caller):
        return
    if key.section == "site":
        _authorize_site(change)
    elif after is not None:
        _authorize_keys(caller, change, before, after)
        _authorize_rendering(before, after)
        _authorize_links(before, after)
        if access.may_manage(caller, key.site or ""):
            return
        raise_any(_unseen_after(caller, current, key, before, after))
        if key.section == "chain":
            raise_any(_steps_of_others(caller, current, key, before, after))
            _authorize_scheduled_steps(backend, caller, current, key, before, after)
        else:
            _authorize_content(backend, caller, current, key, before, after)


def redact_problems(
    caller: Caller, current: Documents, edited: Key, problems: Iterable[Problem]
) -> Iterator[Problem]:
    """Yield an edit's problems without the names of documents that the caller may not see."""

    def unseen(keys: Iterable[Key]) -> list[Key]:
        return [it for it in keys if it != edited and not _sees(caller, it, current.get(it, {}))]

    def ask_about(keys: Iterable[Key]) -> str:
        is_own_site = all(it.site == edited.site for it in keys)
        return f"Ask a manager of {edited.site}." if is_own_site else "Ask an admin."

    for problem in problems:
        match problem.path:
            case ("sites", str(site), "tasks" | "chains" as sections, str(name), *_):
                if others := unseen([Key(sections.removesuffix("s"), f"{site}/{name}")]):
                    cause = f"someone else's {others[0].section} depends on this"
                    yield Problem((), None, cause, ask_about(others))
                    continue
        if others := unseen(Key(*it) for it in problem.cycle):
            cause = "this makes a cycle, which passes through someone else's work"
            yield Problem(problem.path, None, cause, ask_about(others))
        else:
            yield problem


def _authorize_site(change: Change) -> None:
    if change.before is None or change.after is None:
        raise Forbidden("Only an admin may create or delete a site.")
    if others := _changed_keys(change.before, change.after) - _SITE_MANAGER_KEYS:
        raise _admins_only(min(others))
    old, new = (set(body.get("notify", ())) for body in (change.before, change.after))
    if other := min((it for it in old ^ new if not is_email(it)), default=None):
        only = "Only an admin may add or remove a channel."
        raise KeyForbidden("notify", f"{quoted(other)} is not an e-mail address. {only}")


def _authorize_keys(caller: Caller, change: Change, before: Body, after: Body) -> None:
    site, changed = change.key.site or "", _changed_keys(before, after)
    if change.before is None and access.is_owner(caller, after.get("owner")):
        changed.discard("owner")
    # Check the old kind and the new, or a non-admin could replace a command with a refresh.
    kind_keys = {kind_key_of_work(body) for body in (before, after) if body}
    for name in sorted(changed):
        if all(may_set(caller, site, kind_key, name) for kind_key in kind_keys):
            continue
        if name in _MANAGER_KEYS:
            only = f"Only a manager of {site} may set"
            raise KeyForbidden(name, Wording(f"{only} `{name}`.", f"{only} this."))
        raise _admins_only(name)


def _authorize_rendering(before: Body, after: Body) -> None:
    """Only an admin may change a subscription that shows the service account's rows."""
    as_service_account = after.get("subscription", {}).get("render_as") == "service_account"
    if as_service_account and _changed_keys(before, after) & _NON_ADMIN_KINDS["subscription"]:
        message = "Only an admin may change what is rendered as the service account, or for whom."
        raise KeyForbidden("subscription", message)


def _authorize_links(before: Body, after: Body) -> None:
    """An admin has tied this work to tables or to other sites, and no other work may take that."""
    if _other_sites_work(before) != _other_sites_work(after):
        raise _across_sites()
    if not (_other_sites_work(before) or before.keys() & {"reads", "writes"}):
        return
    old, new = (_what_it_does(it, with_details="writes" in before) for it in (before, after))
    if changed := _changed_keys(old, new):
        name = min(changed, key=lambda it: (it not in after, it))
        raise KeyForbidden(
            name,
            "An admin has said what this reads, writes or runs after, so only an admin may change "
            "what it does.",
        )


def _what_it_does(work: Body, *, with_details: bool) -> Body:
    """The details leave its inputs as they are, but decide what it writes."""
    kind_key = kind_key_of_work(work)
    if with_details:
        return {name: work.get(name) for name in _NON_ADMIN_KINDS.get(kind_key, ())}
    subject = work[kind_key]
    if kind_key == "subscription":
        subject = subject.get("view"), subject.get("workbook")
    return {"environment": work.get("environment"), kind_key: subject}


def _other_sites_work(body: Body) -> set[str]:
    return {name for name in body.get("after", ()) if "/" in name}


def _hidden_after(caller: Caller, key: Key, body: Body) -> set[str]:
    others = _other_sites_work(body) if key.section in WORK_SECTIONS else ()
    return {name for name in others if not access.sees_all_of(caller, name.partition("/")[0])}


def _unseen_after(
    caller: Caller, current: Documents, key: Key, before: Body, after: Body
) -> Iterator[Problem]:
    """Yield a problem for each added name that is not the member's own. Existing ones may stay."""
    if added := set(after.get("after", ())) - {*before.get("after", ()), key.path[-1]}:
        own = _own_names(caller, current, key, WORK_SECTIONS)
        for name in sorted(added - own):
            hint = suggestion(name, sorted(own), "A member's work runs only after their own.")
            yield Problem(("after",), None, f"you have no task or chain {quoted(name)}", hint)


def _own_names(
    caller: Caller, current: Documents, beside: Key, sections: Sequence[str]
) -> set[str]:
    return {
        key.name.partition("/")[2]
        for key, body in current.items()
        if key.section in sections and key.site == beside.site and _sees(caller, key, body)
    }


def _steps_of_others(
    caller: Caller, current: Documents, chain: Key, before: Body, after: Body
) -> Iterator[Problem]:
    """Yield a problem for each added step that is not the member's own. Existing steps may stay."""
    allowed = Counter(_step_names(before))
    own = _own_names(caller, current, chain, ["task"])
    for index, step in enumerate(after[CHAIN_KEY]):
        for name in step_tasks(step):
            allowed[name] -= 1
            if name not in own and allowed[name] < 0:
                hint = suggestion(name, sorted(own), "A member chains only their own tasks.")
                yield Problem((CHAIN_KEY, index), None, f"you have no task {quoted(name)}", hint)


def _authorize_scheduled_steps(
    backend: Backend, caller: Caller, current: Documents, chain: Key, before: Body, after: Body
) -> None:
    """A member may not schedule through a chain a task of theirs that they could not schedule."""
    if "schedule" not in after and not _may_run_on_loads(current, chain, after):
        return
    rescheduled_by = _rescheduled_by(current, chain, before, after)
    checked = set() if rescheduled_by else set(_step_names(before))
    for name in dict.fromkeys(it for it in _step_names(after) if it not in checked):
        key = Key("task", f"{chain.site}/{name}")
        body = current.get(key)
        if body and _sees(caller, key, body) and (cause := _not_owned(backend, caller, key, body)):
            message = f"To schedule {name}, you must own its content in Tableau. {cause}"
            raise KeyForbidden(rescheduled_by or CHAIN_KEY, message)


def _authorize_content(
    backend: Backend, caller: Caller, current: Documents, key: Key, before: Body, after: Body
) -> None:
    """A member may own a task without owning its content, so a new schedule is checked too."""
    kind_key = kind_key_of(after)
    if _changed_keys(before, after) & _NON_ADMIN_KINDS.get(kind_key, frozenset()):
        if cause := _not_owned(backend, caller, key, after):
            place = after["environment"], key.site or ""
            hint = _nearest_own(backend, caller, *place, kind_key, after[kind_key])
            raise KeyForbidden(kind_key, f"{cause} {hint}".rstrip())
    elif (name := _rescheduled_by(current, key, before, after)) and (
        cause := _not_owned(backend, caller, key, after)
    ):
        raise KeyForbidden(name, f"To schedule this, you must own its content in Tableau. {cause}")


def _not_owned(backend: Backend, caller: Caller, key: Key, task: Body) -> str | None:
    """Say why a task's content is not the member's, if so. An outage refuses the edit."""
    kind_key, place = kind_key_of(task), (task["environment"], key.site or "")
    try:
        if kind_key == "subscription":
            subscription = Subscription.model_validate(task[kind_key])
            content.require_own_workbook(backend, caller, *place, subscription, content_id(task))
        elif kind_key in _NON_ADMIN_KINDS:
            target = Target(kind_key, task[kind_key], content_id(task))
            content.find_content(backend, caller, *place, target)
    except (NotFound, Forbidden) as refusal:
        return str(refusal)
    return None


def _rescheduled_by(current: Documents, key: Key, before: Body, after: Body) -> str | None:
    """The key by which an edit makes the work start at new times. Loads count as a schedule."""
    if after.get("schedule") not in (None, before.get("schedule")):
        return "schedule"
    changed = _changed_keys(before, after) & _TIMING_KEYS
    return max(changed) if changed and _may_run_on_loads(current, key, after) else None


def _may_run_on_loads(current: Documents, key: Key, body: Body) -> bool:
    when = body.get("when") or current.get(Key("site", key.site or ""), {}).get("when")
    may_have_inputs = key.section == "task" or "after" in body or "reads" in body
    return may_have_inputs and when not in (None, When.SCHEDULED)


def _step_names(chain: Body) -> list[str]:
    return [name for step in chain.get(CHAIN_KEY, ()) for name in step_tasks(step)]


def _nearest_own(
    backend: Backend, caller: Caller, environment: str, site: str, kind_key: Any, typed: str
) -> str:
    if kind_key == "subscription":
        return ""
    try:
        own = content.list_content(backend, caller, environment, site, kind_key, limit=1000)
    except Refusal:
        return ""
    return did_you_mean(typed, [each.value for each in own.items])


def _sees(caller: Caller, key: Key, body: Body) -> bool:
    if key.section in WORK_SECTIONS:
        return access.sees(caller, _work(key, body))
    return key.site is None or access.knows_site(caller, key.site)


def _work(key: Key, body: Body) -> _Work:
    return _Work(key.name, key.site or "", body.get("owner"))


def _changed_keys(before: Body, after: Body) -> set[str]:
    return {name for name in before | after if before.get(name) != after.get(name)}


def _admins_only(name: str) -> KeyForbidden:
    return KeyForbidden(
        name, Wording(f"Only an admin may set `{name}` here.", "Only an admin may set this.")
    )


def _across_sites() -> KeyForbidden:
    return KeyForbidden("after", "Only an admin may add or remove work of another site here.")


def _plural(key: Key) -> str:
    return "the settings" if key == SETTINGS else f"{key.section}s"
