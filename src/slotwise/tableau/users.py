"""Reads a site's users, and checks a person's Tableau credentials."""

import contextlib
import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.config.fields.secrets import MissingSecret
from slotwise.tableau import wire
from slotwise.tableau.auth import PasswordAuth, TokenAuth
from slotwise.tableau.environment_sessions import separate_session
from slotwise.tableau.errors import Rejected, TableauRefused
from slotwise.tableau.site import SiteClient

_NO_SUCH_USER = 404002


@dataclass(frozen=True, slots=True)
class UserCredentials:
    """What a person gives to sign in to Slotwise with their Tableau account."""

    name: str  # of the user, or of their token
    secret: str = field(repr=False)
    is_token: bool = False


@dataclass(frozen=True, slots=True)
class SiteUser:
    id: str
    name: str
    domain: str = ""
    site_role: str = ""
    email: str | None = None

    @property
    def is_licensed(self) -> bool:
        return self.site_role != "Unlicensed"

    @property
    def contact_email(self) -> str:
        """The address to write to. It is empty for someone who has lost their licence."""
        return (self.email or "") if self.is_licensed else ""


def is_own_token(credentials: UserCredentials, environments: Iterable[TableauEnvironment]) -> bool:
    """Whether this is one of Slotwise's own tokens. Using it would end the leader's session."""
    tokens = (
        [token for it in environments for _, token in it.tokens()] if credentials.is_token else []
    )
    for token in tokens:
        if token.name.casefold() == credentials.name.casefold():
            return True
        with contextlib.suppress(MissingSecret):
            if hmac.compare_digest(
                token.read().strip().encode(), credentials.secret.strip().encode()
            ):
                return True
    return False


def authenticate_user(
    spec: TableauEnvironment, content_url: str, credentials: UserCredentials
) -> SiteUser | None:
    """Sign in as the user, read their details and sign out. None if Tableau refuses them."""
    secret = credentials.secret.strip() if credentials.is_token else credentials.secret
    auth = (TokenAuth if credentials.is_token else PasswordAuth)(credentials.name, lambda: secret)
    try:
        with separate_session(spec, content_url, auth) as site:
            return look_up_user(site, site.user_id)
    except TableauRefused:
        return None


def look_up_user(site: SiteClient, user_id: str) -> SiteUser | None:
    """Read one user. The result is None only if Tableau says that the site has no such user."""
    try:
        return site.get("describe a user", f"/users/{user_id}", read_user)
    except Rejected as error:
        if error.code == _NO_SUCH_USER:
            return None
        raise


def list_users(site: SiteClient, query: Mapping[str, str] | None = None) -> list[SiteUser]:
    return list(site.rows("list users", "/users", read_users, {"fields": "_all_", **(query or {})}))


def read_user(root: Element) -> SiteUser:
    user = root.find("user")
    if user is None or not all(map(user.get, ("id", "name", "siteRole"))):
        raise ValueError("it has no user with a name and a site role")
    return _user(user)


def read_users(root: Element) -> list[SiteUser]:
    return [_user(row) for row in wire.rows_of(root, "users")]


def _user(row: Element) -> SiteUser:
    domain = row.find("domain")
    return SiteUser(
        id=wire.attribute_of(row, "id"),
        name=row.get("name", ""),
        domain="" if domain is None else domain.get("name", ""),
        site_role=row.get("siteRole", ""),
        email=row.get("email", "").strip() or None,
    )
