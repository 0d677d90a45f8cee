"""Checks every hour that users still have the site roles that Tableau gave at their sign-in."""

import logging
from collections.abc import Callable

from slotwise.background.loop import BackgroundLoop
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.refusals import Refusal
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.people.accounts import account_transaction
from slotwise.services.people.memberships import record_role_change, with_membership
from slotwise.services.sign_in_rules import RECHECK_AFTER_S, TABLEAU_ROLES, SignInRules
from slotwise.services.tableau.sites import tableau_site
from slotwise.store.accounts.auth_tokens import live_sessions
from slotwise.store.accounts.names import fold_case
from slotwise.store.accounts.users import Membership, User, all_users, find_user, save_user
from slotwise.store.audit import SYSTEM_ACTOR
from slotwise.tableau.errors import Rejected, TableauError
from slotwise.tableau.users import SiteUser, look_up_user

INTERVAL_S = MINUTE
MAX_PER_CHECK = 200
_START_DELAY_S = 5.0

log = logging.getLogger(__name__)


class RoleChecker(BackgroundLoop):
    """Updates roles from Tableau. Without an answer, a role stays until it expires."""

    def __init__(self, backend: Backend, leads: Callable[[], bool]) -> None:
        super().__init__(
            "check of roles",
            backend.database,
            leads,
            idle_s=INTERVAL_S,
            first_after_s=_START_DELAY_S,
        )
        self._backend = backend
        self._failing_sites: set[str] = set()  # kept so that each is logged once

    def run_once(self) -> None:
        rules = self._backend.sign_in_rules()
        if rules.environment is None:
            return
        failing, unreachable, asked = set[str](), set[str](), 0
        caller = Caller(SYSTEM_ACTOR, is_admin=True)
        for user, membership in self._due(rules, self._backend.database.now()):
            if membership.site in unreachable:
                continue
            if not self._may_work() or (asked := asked + 1) > MAX_PER_CHECK:
                break
            try:
                site = tableau_site(self._backend, caller, rules.environment, membership.site)
                self._record(
                    rules, user.name, membership, look_up_user(site, membership.tableau_id)
                )
            except (TableauError, Refusal) as error:
                if membership.site not in self._failing_sites | failing:
                    log.warning("Roles in %s cannot be rechecked: %s", membership.site, error)
                failing.add(membership.site)
                if not isinstance(error, Rejected):  # a rejection may be about this user alone
                    unreachable.add(membership.site)
        self._failing_sites = failing

    def _due(self, rules: SignInRules, now: Instant) -> list[tuple[User, Membership]]:
        """The memberships to check now, sorted by site so that the session seldom switches.

        Users who are neither signed in nor sent messages are checked when they next sign in.
        """
        with self._backend.database.read() as connection:
            signed_in = {session.user_key for session in live_sessions(connection, now)}
            users = all_users(connection)
        due = [
            (user, it)
            for user in users
            for it in rules.valid_memberships(user)
            if now - it.checked_at >= RECHECK_AFTER_S - INTERVAL_S
            and (fold_case(user.name) in signed_in or _gets_messages(rules, user, it))
        ]
        return sorted(due, key=lambda pair: pair[1].site)

    def _record(
        self, rules: SignInRules, name: str, asked: Membership, person: SiteUser | None
    ) -> None:
        with account_transaction(self._backend) as change:
            user = find_user(change.connection, name)
            if user and asked in user.memberships:  # else a sign-in has updated it since
                after = with_membership(user, rules, asked.site, person, change.now)
                save_user(change.transaction, after)
                record_role_change(change, user, after, asked.site)

    def _tick(self) -> float:
        self.run_once()
        return INTERVAL_S


def _gets_messages(rules: SignInRules, user: User, membership: Membership) -> bool:
    roles = (TABLEAU_ROLES.get(membership.site_role), *user.grants.values())
    return Role.MANAGER in roles or rules.is_admin_user(user)
