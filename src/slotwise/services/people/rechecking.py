"""Asks Tableau again, every hour, about those who hold a role through it."""

import logging
from collections.abc import Callable

from slotwise.core.clock import MINUTE, Instant
from slotwise.core.refusals import Refusal
from slotwise.duty import Duty
from slotwise.executors.protocol import ExecutorError
from slotwise.executors.tableau.errors import Rejected
from slotwise.executors.tableau.identity import SiteUser, look_up
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.people.accounts import SLOTWISE, changing
from slotwise.services.people.standing import RECHECK_AFTER_S, TABLEAU_ROLES, Trust
from slotwise.services.people.tableau_users import confirmed, note_change_of_role
from slotwise.services.tableau.consulting import tableau_site
from slotwise.store.names import folded
from slotwise.store.passes import live_sessions
from slotwise.store.users import Membership, User, all_users, find_user, save_user

LOOK_EVERY_S = MINUTE
MOST_PER_LOOK = 200
_FIRST_LOOK_S = 5.0

log = logging.getLogger(__name__)


class Rechecker(Duty):
    """With no answer a role is left as it is, until it lapses by itself."""

    def __init__(self, backend: Backend, leads: Callable[[], bool]) -> None:
        super().__init__(
            "check of roles",
            backend.database,
            leads,
            idle_s=LOOK_EVERY_S,
            first_after_s=_FIRST_LOOK_S,
        )
        self._backend = backend
        self._troubled: set[str] = set()  # sites, so that each is logged once

    def look(self) -> None:
        trust, troubled, silent, asked = self._backend.trust(), set[str](), set[str](), 0
        if trust.environment is None:
            return
        caller = Caller(SLOTWISE, is_admin=True)
        for user, membership in self._due(trust, self._backend.database.now()):
            if membership.site in silent:
                continue
            if not self._may_work() or (asked := asked + 1) > MOST_PER_LOOK:
                break
            try:
                site = tableau_site(self._backend, caller, trust.environment, membership.site)
                self._record(trust, user.name, membership, look_up(site, membership.tableau_id))
            except (ExecutorError, Refusal) as error:
                if membership.site not in self._troubled | troubled:
                    log.warning("Roles in %s cannot be rechecked: %s", membership.site, error)
                troubled.add(membership.site)
                if not isinstance(error, Rejected):  # which may be about this user alone
                    silent.add(membership.site)
        self._troubled = troubled

    def _due(self, trust: Trust, now: Instant) -> list[tuple[User, Membership]]:
        """By site, so that the one session seldom moves. The rest are checked as they sign in."""
        with self._backend.database.read() as connection:
            signed_in = {session.user_key for session in live_sessions(connection, now)}
            users = all_users(connection)
        due = [
            (user, it)
            for user in users
            for it in trust.applicable(user)
            if now - it.checked_at >= RECHECK_AFTER_S - LOOK_EVERY_S
            and (folded(user.name) in signed_in or _gets_messages(trust, user, it))
        ]
        return sorted(due, key=lambda pair: pair[1].site)

    def _record(self, trust: Trust, name: str, asked: Membership, person: SiteUser | None) -> None:
        with changing(self._backend) as change:
            user = find_user(change.connection, name)
            if user and asked in user.memberships:  # or a sign-in has brought later word
                after = confirmed(user, trust, asked.site, person, change.now)
                save_user(change.transaction, after)
                note_change_of_role(change, user, after, asked.site)

    def _turn(self) -> float:
        self.look()
        return LOOK_EVERY_S


def _gets_messages(trust: Trust, user: User, membership: Membership) -> bool:
    roles = (TABLEAU_ROLES.get(membership.site_role), *user.grants.values())
    return Role.MANAGER in roles or user.is_admin or trust.lists(user)
