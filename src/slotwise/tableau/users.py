"""Asking Tableau who someone is, and what they are in a site."""

import contextlib
import hmac
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.config.fields.secrets import MissingSecret
from slotwise.tableau.auth import PasswordAuth, TokenAuth
from slotwise.tableau.environment_sessions import separate_session
from slotwise.tableau.errors import Rejected, TableauRefused
from slotwise.tableau.site import SiteClient

_NO_SUCH_USER = 404002


@dataclass(frozen=True, slots=True)
class UserCredentials:
    name: str  # of the user, or of their token
    secret: str = field(repr=False)
    is_token: bool = False


@dataclass(frozen=True, slots=True)
class SiteUser:
    id: str
    name: str
    domain: str
    site_role: str
    email: str | None


def is_own_token(credentials: UserCredentials, environments: Iterable[TableauEnvironment]) -> bool:
    """Signing in with it would end the session that runs depend on."""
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
    """On a session of their own, which is ended at once. None if Tableau refuses them."""
    secret = credentials.secret.strip() if credentials.is_token else credentials.secret
    auth = (TokenAuth if credentials.is_token else PasswordAuth)(credentials.name, lambda: secret)
    try:
        with separate_session(spec, content_url, auth) as site:
            return look_up_user(site, site.user_id)
    except TableauRefused:
        return None


def look_up_user(site: SiteClient, user_id: str) -> SiteUser | None:
    """None only if Tableau says that the site has no such user."""
    try:
        return site.get("describe a user", f"/users/{user_id}", _read_user)
    except Rejected as error:
        if error.code == _NO_SUCH_USER:
            return None
        raise


def _read_user(root: Element) -> SiteUser:
    user, domain = root.find("user"), root.find("user/domain")
    if user is None or not all(map(user.get, ("id", "name", "siteRole"))):
        raise ValueError("it has no user with a name and a site role")
    return SiteUser(
        id=user.attrib["id"],
        name=user.attrib["name"],
        domain="" if domain is None else domain.get("name", ""),
        site_role=user.attrib["siteRole"],
        email=user.get("email") or None,
    )
