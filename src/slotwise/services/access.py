"""Who may see and do what. Every access rule is here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol, TypeVar

from slotwise.core.model.refusals import NotFound, Refusal
from slotwise.store.accounts.names import fold_case
from slotwise.store.runs.search import RunVisibility


class Role(StrEnum):
    ADMIN = "admin"  # of everything; the others are of one site
    MANAGER = "manager"
    VIEWER = "viewer"
    MEMBER = "member"


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    is_admin: bool = False
    roles: Mapping[str, Role] = field(default_factory=dict)  # by site
    email: str | None = None  # only one that an admin has vouched for
    # Who they are in Tableau, by environment and site.
    tableau_ids: Mapping[tuple[str, str], str] = field(default_factory=dict)

    @property
    def owner_names(self) -> frozenset[str]:
        """What a task's `owner` may say for the task to be theirs."""
        return frozenset(fold_case(name) for name in (self.name, self.email) if name)


class Unauthenticated(Refusal):
    """The request has no valid credential."""


class Forbidden(Refusal):
    """The caller may know of the thing, but not do this to it."""


class Owned(Protocol):
    """A task, a chain or a run."""

    @property
    def name(self) -> str: ...
    @property
    def site(self) -> str: ...
    @property
    def owner(self) -> str | None: ...


OwnedT = TypeVar("OwnedT", bound=Owned)


def knows_site(caller: Caller, site: str) -> bool:
    return caller.is_admin or site in caller.roles


def sees_all_of(caller: Caller, site: str) -> bool:
    return caller.roles.get(site) is Role.VIEWER or _manages(caller, site)


def sees(caller: Caller, thing: Owned) -> bool:
    return sees_all_of(caller, thing.site) or may_change(caller, thing)


def sees_outage_causes(caller: Caller) -> bool:
    """A cause may name the site that met the trouble."""
    return caller.is_admin


def is_owner(caller: Caller, owner: str | None) -> bool:
    return owner is not None and fold_case(owner) in caller.owner_names


def may_change(caller: Caller, thing: Owned) -> bool:
    is_own = caller.roles.get(thing.site) is Role.MEMBER and is_owner(caller, thing.owner)
    return is_own or _manages(caller, thing.site)


def reach(caller: Caller) -> RunVisibility | None:
    """`sees`, in the form that a query takes. None is everything."""
    if caller.is_admin:
        return None
    own = {site for site, role in caller.roles.items() if role is Role.MEMBER}
    return RunVisibility(caller.roles.keys() - own, own, caller.owner_names)


def require_visible(caller: Caller, thing: OwnedT | None, description: str) -> OwnedT:
    """What is hidden gets the very answer of what does not exist."""
    if thing is None or not sees(caller, thing):
        raise NotFound(f"There is no {description}.")
    return thing


def require_change(caller: Caller, thing: Owned, verb: str) -> None:
    if not may_change(caller, thing):
        raise Forbidden(f"Only its owner or a manager of {thing.site} may {verb} {thing.name}.")


def require_manager(caller: Caller, site: str, verb: str) -> None:
    if not _manages(caller, site):
        raise Forbidden(f"Only a manager of {site} may {verb} it.")


def require_admin(caller: Caller, action: str) -> None:
    if not caller.is_admin:
        raise Forbidden(f"Only an admin may {action}.")


def _manages(caller: Caller, site: str) -> bool:
    return caller.is_admin or caller.roles.get(site) is Role.MANAGER
