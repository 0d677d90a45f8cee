"""Signing in as a Tableau user, with the role that Tableau gives in one site."""

import logging
from dataclasses import replace

from slotwise.config.access import tableau_environments
from slotwise.config.errors import ConfigError
from slotwise.core.clock import Instant
from slotwise.core.refusals import Unavailable
from slotwise.executors.protocol import ExecutorError
from slotwise.executors.tableau.identity import Proof, SiteUser, identify, is_own_token
from slotwise.services.access import Forbidden, Stranger
from slotwise.services.backend import Backend
from slotwise.services.people import sessions
from slotwise.services.people.accounts import NOBODY, SLOTWISE, Changing, changing, checked_name
from slotwise.services.people.sessions import Visitor
from slotwise.services.people.signing_in import as_typed
from slotwise.services.people.standing import TABLEAU_ROLES, Trust
from slotwise.services.people.throttle import counted_try
from slotwise.store.names import was_taken
from slotwise.store.passes import Purpose, delete_passes
from slotwise.store.users import Membership, User, find_user, has_tableau_users

__all__ = ["Proof", "sign_in", "ways_in"]

_WRONG = "Tableau did not accept this, or Slotwise does not serve that site."

log = logging.getLogger(__name__)


def ways_in(backend: Backend) -> list[str]:
    """The likeliest first."""
    if backend.trust().url is None:
        return ["local"]
    with backend.database.read() as connection:
        is_used = has_tableau_users(connection)
    return ["tableau", "token", "local"] if is_used else ["local", "tableau", "token"]


def sign_in(backend: Backend, proof: Proof, typed_site: str, visitor: Visitor) -> str:
    """Gives a session's token."""
    trust, proof = backend.trust(), replace(proof, name=as_typed(proof.name))
    sites = trust.sites_meant(as_typed(typed_site))
    how = f"with a Tableau {'token' if proof.is_token else 'password'}"
    with counted_try(backend, visitor, proof.name, how):
        person = _ask_tableau(backend, trust, proof, sites)
    try:
        with changing(backend) as change:
            user = _account(change, trust, person, sites)
            return sessions.begin(change.transaction, user, visitor, how, change.now)
    except Forbidden as refused:
        with changing(backend) as change:
            detail = f"{how}, from {visitor.address}: {refused}"
            change.audit(NOBODY, "sign_in_failed", person.name, detail)
        raise


def confirmed(user: User, trust: Trust, site: str, person: SiteUser | None, now: Instant) -> User:
    """With what Tableau has just said of them in one site. None: they are not there."""
    others = tuple(it for it in trust.applicable(user) if it.site != site)
    if person is None:
        return replace(user, memberships=others)
    membership = Membership(site, trust.sites[site], person.id, person.site_role, now)
    return replace(user, memberships=(*others, membership), tableau_email=person.email)


def note_change_of_role(change: Changing, before: User, after: User, site: str) -> None:
    """Other site roles of the same worth, such as two kinds of publisher, end no session."""
    old, new = (_site_role(user, site) for user in (before, after))
    if old and TABLEAU_ROLES.get(old, "none") != TABLEAU_ROLES.get(new, "none"):
        delete_passes(change.transaction, before.name, Purpose.SESSION)
        detail = f"in Tableau's site {site}: {old} -> {new or 'removed'}"
        change.audit(SLOTWISE, "change_role", before.name, detail)


def _site_role(user: User, site: str) -> str:
    return next((it.site_role for it in user.memberships if it.site == site), "")


def _ask_tableau(backend: Backend, trust: Trust, proof: Proof, sites: list[str]) -> SiteUser:
    if not (trust.environment and sites and proof.name and proof.secret):
        raise Stranger(_WRONG)
    if is_own_token(proof, tableau_environments(backend.pictures.definitions().documents).values()):
        raise Stranger("Slotwise works with a token of this name or secret. Use one of your own.")
    try:
        person = identify(trust.environments[trust.environment], trust.sites[sites[0]], proof)
    except ExecutorError as error:
        log.warning("Tableau could not check a sign-in: %s", error)
        raise Unavailable("Tableau cannot check this just now. Try again later.") from None
    if person is None:
        raise Stranger(_WRONG)
    return person


def _account(change: Changing, trust: Trust, person: SiteUser, sites: list[str]) -> User:
    known = find_user(change.connection, person.name)
    if not (_is_theirs(known, trust, person) if known else _is_free(change, person.name)):
        raise Forbidden(
            f"Tableau knows you as {person.name}, but here that name is, or was, someone else's, "
            "or has been removed. Ask a Slotwise admin."
        )
    user = known or User(person.name, tableau_url=trust.url)
    before = user = replace(user, tableau_url=trust.url, tableau_domain=person.domain)
    for site in sites:
        user = confirmed(user, trust, site, person, change.now)
        note_change_of_role(change, before, user, site)
    caller = trust.caller(user, change.now)
    if caller is None or not (caller.is_admin or caller.roles):
        raise Forbidden(
            f"Your role in that Tableau site, {person.site_role}, brings none here. "
            "A Slotwise admin can grant you one."
        )
    if known is None:
        change.audit(user.name, "add_user", user.name, "Tableau")
    return user


def _is_theirs(user: User, trust: Trust, person: SiteUser) -> bool:
    """An id shows that Tableau has only moved to another address. Two domains can share a name."""
    if any(it.tableau_id == person.id for it in user.memberships):
        return True
    return user.tableau_url == trust.url and user.tableau_domain in (None, person.domain)


def _is_free(change: Changing, name: str) -> bool:
    """Tasks outlive their owner's account, so a name that was ever used stays closed."""
    try:
        is_usable = checked_name(name) == name
    except ConfigError:
        return False
    return is_usable and not was_taken(change.connection, name)
