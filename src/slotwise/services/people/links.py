"""One-time links: to become the first admin, to choose a password, or simply to sign in."""

from dataclasses import dataclass

from slotwise.core.clock import DAY, Instant
from slotwise.core.refusals import NotFound
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people import passwords, sessions, users
from slotwise.services.people.accounts import Changing, changing, require_user
from slotwise.services.people.sessions import Visitor
from slotwise.services.people.standing import Trust
from slotwise.services.people.tokens import new_token, token_hash
from slotwise.services.views import Time, View
from slotwise.store.database import Connection
from slotwise.store.names import folded
from slotwise.store.passes import Pass, Purpose, delete_pass, delete_passes, find_pass, save_pass
from slotwise.store.users import all_users

LINK_S = DAY
PATH = "/sign-in/link"
_PURPOSES = (Purpose.FIRST_ADMIN, Purpose.PASSWORD, Purpose.ENTRY)


class LinkView(View):
    name: str
    path: str  # below Slotwise's address
    expires_at: Time


@dataclass(frozen=True, slots=True)
class Invitation:
    purpose: Purpose
    name: str  # empty for the first admin's


def first_admin_path(backend: Backend) -> str | None:
    """None once there is an admin. Until then each start of each node has a link of its own."""
    trust = backend.trust()
    with changing(backend) as change:
        if _has_admin(change.connection, trust):
            return None
        return _issue(change, Purpose.FIRST_ADMIN, None)


def entry_path(backend: Backend, name: str) -> str:
    """It signs in whoever opens it, so only the server's own console may be given one."""
    with changing(backend) as change:
        return _issue(change, Purpose.ENTRY, change.user(name).name)


def password_link(backend: Backend, caller: Caller, name: str) -> LinkView:
    """It ends any earlier link. The old password holds until this one is used."""
    access.require_admin(caller, "manage users")
    with changing(backend) as change:
        user = change.user(name)
        users.require_local(user)
        delete_passes(change.transaction, name, Purpose.PASSWORD)
        change.audit(caller.name, "make_link", user.name)
        path = _issue(change, Purpose.PASSWORD, user.name)
        return LinkView(name=user.name, path=path, expires_at=change.now + LINK_S)


def invitation(backend: Backend, token: str) -> Invitation:
    """Looking does not use a link up, since mail scanners look."""
    trust, now = backend.trust(), backend.database.now()
    with backend.database.read() as connection:
        return _invitation(connection, trust, token, now)


def enter(backend: Backend, token: str, visitor: Visitor) -> str:
    """Like the two below, it uses the link up and gives a session's token."""
    trust = backend.trust()
    with changing(backend) as change:
        user = change.user(_use(change, trust, token, Purpose.ENTRY))
        return sessions.begin(change.transaction, user, visitor, "with a link", change.now)


def choose_password(backend: Backend, token: str, password: str, visitor: Visitor) -> str:
    stored, trust = passwords.hashed(password, invitation(backend, token).name), backend.trust()
    with changing(backend) as change:
        user = change.user(_use(change, trust, token, Purpose.PASSWORD))
        user = users.store_password(change, user.name, user, stored)
        return sessions.begin(change.transaction, user, visitor, "with a link", change.now)


def become_first_admin(
    backend: Backend, token: str, name: str, email: str, password: str, visitor: Visitor
) -> str:
    invitation(backend, token)  # before any hashing
    user = users.prepared(backend, users.NewUser(name, email, admin=True, password=password))
    trust = backend.trust()
    with changing(backend) as change:
        _use(change, trust, token, Purpose.FIRST_ADMIN)
        users.admit(change, user.name, user)
        return sessions.begin(change.transaction, user, visitor, "with a link", change.now)


def _issue(change: Changing, purpose: Purpose, name: str | None) -> str:
    token, key = new_token(), name and folded(name)
    link = Pass(token_hash(token), purpose, key, change.now, change.now + LINK_S)
    save_pass(change.transaction, link)
    return f"{PATH}/{token}"


def _invitation(connection: Connection, trust: Trust, token: str, now: Instant) -> Invitation:
    link = find_pass(connection, token_hash(token), _PURPOSES, now)
    if link is None or (link.purpose == Purpose.FIRST_ADMIN and _has_admin(connection, trust)):
        raise _spent()
    name = require_user(connection, link.user_key).name if link.user_key else ""
    return Invitation(Purpose(link.purpose), name)


def _use(change: Changing, trust: Trust, token: str, purpose: Purpose) -> str:
    found = _invitation(change.connection, trust, token, change.now)
    if found.purpose is not purpose:
        raise _spent()
    delete_pass(change.transaction, token_hash(token))
    return found.name


def _has_admin(connection: Connection, trust: Trust) -> bool:
    return any(user.is_admin or trust.lists(user) for user in all_users(connection))


def _spent() -> NotFound:
    return NotFound(
        "This link has been used, or has expired. Sign in, or ask an admin for another."
    )
