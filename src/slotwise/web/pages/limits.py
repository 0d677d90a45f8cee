"""Each site's limits and hours, and the form that changes a default or one site's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.environments.limits import NO_LIMIT
from slotwise.config.errors import ConfigError
from slotwise.config.keys import Body, Key
from slotwise.core.model.refusals import Outdated, Unavailable
from slotwise.services import access
from slotwise.services.capacity import advice, hours
from slotwise.services.setup import editing
from slotwise.web.inputs import FormDep, SiteDep
from slotwise.web.rendering import redirect, render

_PAGE = 25
_HOURS = "daily_hours"
_ZONE = "reset_timezone"

router = APIRouter()


@dataclass(frozen=True, slots=True)
class LimitsSubject:
    """The limits of one site in an environment or, with no site, its default."""

    key: Key
    site: str | None
    body: Body
    version: str

    @property
    def fields(self) -> list[str]:
        return [*hours.kinds_of(self.body), _HOURS]

    @property
    def limits(self) -> Body:
        return dict(self.body.get("limits", {}))

    @property
    def default(self) -> dict[str, object]:
        """By field, leaving out those with no limit."""
        return {key: it for key, it in _flat(self.limits.get("default")).items() if it != NO_LIMIT}

    def stored(self) -> dict[str, object]:
        if self.site is None:
            return {**self.default, _ZONE: self.limits.get(_ZONE, "UTC")}
        return _flat(self.limits.get("sites", {}).get(self.site))

    def edited(self, typed: Mapping[str, str]) -> Body:
        """The environment's document. A blank is no limit in a default, and a site inherits it."""
        concurrent = {field: typed[field] for field in self.fields if typed[field]}
        own: Body = {_HOURS: concurrent.pop(_HOURS)} if _HOURS in concurrent else {}
        own |= {"concurrent": concurrent} if concurrent else {}
        limits = self.limits
        if self.site is None:
            limits |= {"default": own or NO_LIMIT, _ZONE: typed[_ZONE] or "UTC"}
        else:
            sites = {**limits.get("sites", {}), self.site: own}
            if not own:
                del sites[self.site]
            limits = {"default": NO_LIMIT, **limits, "sites": sites}
        return {**self.body, "limits": limits}


def _subject(
    backend: BackendDep,
    caller: CallerDep,
    environment: Name,
    site: Annotated[Name | None, Query(alias="of")] = None,
) -> LimitsSubject:
    access.require_admin(caller, "change limits")
    key = Key("environment", environment)
    return LimitsSubject(key, site, *editing.read_document(backend, caller, key))


SubjectDep = Annotated[LimitsSubject, Depends(_subject)]


@router.get("/limits")
def show_limits(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    site: SiteDep,
    after: Name | None = None,
) -> Response:
    found = hours.list_hours(backend, caller, site, after, _PAGE + 1)
    has_more = bool(found) and len(found[0].sites) > _PAGE
    return render(
        request,
        "limits.html",
        environments=[each.model_copy(update={"sites": each.sites[:_PAGE]}) for each in found],
        after=after,
        next_after=found[0].sites[_PAGE - 1].site if has_more else None,
        advice=advice.advise(backend, caller, site),
    )


@router.get("/limits/edit")
def edit_limits(request: Request, backend: BackendDep, subject: SubjectDep) -> Response:
    return _form(request, backend, subject, subject.stored(), subject.version)


@router.post("/limits/edit")
def save_limits(
    request: Request, backend: BackendDep, caller: CallerDep, subject: SubjectDep, form: FormDep
) -> Response:
    typed = {field: str(form.get(field, "")).strip() for field in (*subject.fields, _ZONE)}
    version = str(form.get("version", ""))
    try:
        changes = editing.save_document(
            backend, caller, subject.key, subject.edited(typed), version
        )
    except ConfigError as error:
        errors = {}
        for problem in error.problems:
            field = str(problem.path[-1]) if problem.path else ""
            errors[field if field in typed else ""] = f"{problem.cause}. {problem.hint}".rstrip()
        return _form(request, backend, subject, typed, version, errors, 422)
    except Outdated as error:
        stored = ", ".join(f"{field} {it}" for field, it in subject.stored().items()) or "not set"
        told = f"{error} These limits are now: {stored}. Save again to replace them with yours."
        return _form(request, backend, subject, typed, subject.version, {"": told}, 409)
    except Unavailable as error:
        return _form(request, backend, subject, typed, version, {"": str(error)}, 503)
    whose = f"The limits of {subject.site}" if subject.site else "The default limits"
    done = f"{whose} on {subject.key.name} are saved, and in force."
    return redirect(request, "/limits", flash=done if changes else "Nothing was changed.")


def _form(
    request: Request,
    backend: BackendDep,
    subject: LimitsSubject,
    typed: Mapping[str, object],
    version: str,
    errors: Mapping[str, str] | None = None,
    status_code: int = 200,
) -> Response:
    sites = sorted(backend.snapshots.definitions().setup.sites)
    custom = {site: hours.custom_fields(subject.body, site) for site in sites}
    return render(
        request,
        "limits_form.html",
        status_code=status_code,
        subject=subject,
        heirs={it: [site for site in sites if it not in custom[site]] for it in subject.fields},
        typed=typed,
        version=version,
        errors=errors or {},
    )


def _flat(limits: Body | None) -> dict[str, object]:
    rest = dict(limits or {})
    return {**rest.pop("concurrent", {}), **rest}
