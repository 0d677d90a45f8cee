"""Resolves the recipients that a task names to Tableau users and e-mail addresses."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from slotwise.config.settings.notifications import is_email
from slotwise.config.work import Subscription
from slotwise.tableau.auth import ImpersonatedUser
from slotwise.tableau.errors import Rejected, TableauRefused
from slotwise.tableau.site import SiteClient
from slotwise.tableau.users import SiteUser, list_users

_MAX_FILTERED = 40  # names in one URL
_PLAIN_NAME = re.compile(r"[\w.@ -]{1,64}", re.ASCII)  # Tableau's filters have no escapes


class Recipient(NamedTuple):
    key: str  # the same for one person, however they are named
    address: str
    person: ImpersonatedUser | None  # None: only an address


class RecipientResolver:
    """Looks up the users that one subscription names."""

    def __init__(self, site: SiteClient, subscription: Subscription) -> None:
        self._personal = subscription.is_personal
        self._by_name: dict[str, list[SiteUser]] = defaultdict(list)
        self._by_email: dict[str, list[SiteUser]] = defaultdict(list)
        for user in _users(site, [name for name in subscription.to if self._is_user(name)]):
            self._by_name[_folded(user.name)].append(user)
            self._by_email[_folded(user.email or "")].append(user)

    def recipient(self, name: str) -> Recipient:
        """Resolve one name. A user's mail goes only to the address that Tableau has for them."""
        if not self._is_user(name):
            return Recipient(_folded(name), name, None)
        found = self._by_name.get(_folded(name)) or self._by_email.get(_folded(name))
        if not found:
            raise TableauRefused("No user of the site has this name or e-mail address.")
        found = [user for user in found if user.name == name] or found
        if len(found) > 1:
            raise TableauRefused(
                f"This fits {len(found)} users of the site. Give the one's user name."
            )
        user = found[0]
        if not user.is_licensed:
            raise TableauRefused("This user is unlicensed.")
        if not is_email(address := user.email or user.name.strip()):
            raise TableauRefused("Tableau has no usable e-mail address for this user.")
        key = user.id if self._personal else _folded(address)
        return Recipient(key, address, ImpersonatedUser(user.name, user.id))

    def _is_user(self, name: str) -> bool:
        return self._personal or not is_email(name)


def _users(site: SiteClient, names: Sequence[str]) -> Iterable[SiteUser]:
    """Read the named users. A filter finds only exact names, so otherwise all are listed."""
    if not names:
        return ()
    if len(names) <= _MAX_FILTERED and all(map(_PLAIN_NAME.fullmatch, names)):
        found = _list(site, {"filter": f"name:in:[{','.join(names)}]"})
        if {_folded(user.name) for user in found} >= set(map(_folded, names)):
            return found
    return _list(site, {})


def _list(site: SiteClient, query: Mapping[str, str]) -> list[SiteUser]:
    try:
        return list_users(site, query)
    except Rejected as error:
        if error.status == 403:
            hint = "The user that subscriptions sign in with must be a site administrator."
            raise TableauRefused(f"{error} {hint}") from None
        raise


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().lower()
