"""The three ways to sign in to Tableau. Each reads its secret again for every sign-in."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, assert_never
from xml.etree.ElementTree import Element

from slotwise.config.environments.tableau import ConnectedApp, Credentials, Password, Token
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.tableau import scopes, wire

SIGN_IN_RETRY_S = MINUTE
_JWT_LIFE_S = 5 * MINUTE  # Tableau allows ten


class ImpersonatedUser(NamedTuple):
    """A user to sign in as. A connected app needs the name, and impersonation needs the id."""

    name: str
    id: str


@dataclass(frozen=True)
class Auth(ABC):
    """One way to sign in, with the name and the secret that it needs."""

    has_one_session: ClassVar[bool] = False  # signing in ends its other session
    is_scoped: ClassVar[bool] = False
    pause_s: ClassVar[float] = SIGN_IN_RETRY_S  # the wait before a refused sign-in is tried again

    name: str  # of the token, or else of the user
    read_secret: Callable[[], str] = field(repr=False)

    @abstractmethod
    def __str__(self) -> str: ...

    @property
    @abstractmethod
    def hint(self) -> str:
        """What to check when these credentials are refused on every site."""

    @abstractmethod
    def credentials_element(
        self, secret: str, now: Instant, person: ImpersonatedUser | None
    ) -> Element:
        """The `credentials` element, without its site. `now` is on Tableau's clock."""


class TokenAuth(Auth):
    has_one_session = True

    def __str__(self) -> str:
        return f"the token '{self.name}'"

    @property
    def hint(self) -> str:
        return (
            f"Check that {self} has not expired or been revoked, that its secret is right, and "
            "that its user belongs to the site."
        )

    def credentials_element(
        self, secret: str, now: Instant, person: ImpersonatedUser | None
    ) -> Element:
        return _credentials(
            person, personalAccessTokenName=self.name, personalAccessTokenSecret=secret
        )


class PasswordAuth(Auth):
    pause_s = 5 * MINUTE  # wrong passwords lock an account

    def __str__(self) -> str:
        return f"the password of '{self.name}'"

    @property
    def hint(self) -> str:
        return (
            f"Check {self}, and that the user belongs to the site. An account with single "
            "sign-on or a second factor needs a token or a connected app."
        )

    def credentials_element(
        self, secret: str, now: Instant, person: ImpersonatedUser | None
    ) -> Element:
        return _credentials(person, name=self.name, password=secret)


@dataclass(frozen=True)
class ConnectedAppAuth(Auth):
    is_scoped = True

    client_id: str
    secret_id: str

    def __str__(self) -> str:
        return f"the connected app '{self.client_id}'"

    @property
    def hint(self) -> str:
        return (
            f"Check that {self} is enabled on the site, that its secret id and secret value are "
            f"right, and that '{self.name}' belongs to the site."
        )

    def credentials_element(
        self, secret: str, now: Instant, person: ImpersonatedUser | None
    ) -> Element:
        claims = {
            "iss": self.client_id,
            "sub": person.name if person else self.name,
            "aud": "tableau",
            "jti": str(uuid.uuid4()),
            "exp": int(now + _JWT_LIFE_S),
            "scp": list(scopes.ALL),
        }
        headers = {"kid": self.secret_id, "iss": self.client_id}
        import jwt  # here, because it loads all of `cryptography`, which is slow

        return _credentials(None, jwt=jwt.encode(claims, secret, "HS256", headers))


def auth_for(given: Credentials) -> Auth:
    match given:
        case Token():
            return TokenAuth(given.name, given.read)
        case Password():
            return PasswordAuth(given.user, given.read)
        case ConnectedApp():
            return ConnectedAppAuth(given.user, given.read, given.client_id, given.secret_id)
        case _:
            assert_never(given)


def _credentials(person: ImpersonatedUser | None, /, **attributes: str) -> Element:
    impersonated = [wire.element("user", id=person.id)] if person else []
    return wire.element("credentials", *impersonated, **attributes)
