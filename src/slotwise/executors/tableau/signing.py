"""The three ways to prove who we are. Each reads its secret afresh for every sign-in."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, assert_never
from xml.etree.ElementTree import Element

from slotwise.config.tableau import ConnectedApp, Credentials, Password, Token
from slotwise.core.clock import MINUTE, Instant
from slotwise.executors.tableau import scopes, wire

PAUSE_S = MINUTE
_JWT_LIFE_S = 5 * MINUTE  # Tableau allows ten


class Person(NamedTuple):
    """Someone to sign in as. A connected app goes by the name, and impersonation by the id."""

    name: str
    id: str


@dataclass(frozen=True)
class Signer(ABC):
    has_one_session: ClassVar[bool] = False  # signing in ends its other session
    is_scoped: ClassVar[bool] = False
    pause_s: ClassVar[float] = PAUSE_S  # before what was refused is tried again

    name: str  # of the token, or else of the user
    read_secret: Callable[[], str] = field(repr=False)

    @abstractmethod
    def __str__(self) -> str: ...

    @property
    @abstractmethod
    def advice(self) -> str:
        """What to check when it is refused on every site."""

    @abstractmethod
    def proof(self, secret: str, now: Instant, person: Person | None) -> Element:
        """The `credentials` element, without its site. `now` is on Tableau's clock."""


class TokenSigner(Signer):
    has_one_session = True

    def __str__(self) -> str:
        return f"the token '{self.name}'"

    @property
    def advice(self) -> str:
        return (
            f"Check that {self} has not expired or been revoked, that its secret is right, and "
            "that its user belongs to the site."
        )

    def proof(self, secret: str, now: Instant, person: Person | None) -> Element:
        return _credentials(
            person, personalAccessTokenName=self.name, personalAccessTokenSecret=secret
        )


class PasswordSigner(Signer):
    pause_s = 5 * MINUTE  # wrong passwords lock an account

    def __str__(self) -> str:
        return f"the password of '{self.name}'"

    @property
    def advice(self) -> str:
        return (
            f"Check {self}, and that the user belongs to the site. An account with single "
            "sign-on or a second factor needs a token or a connected app."
        )

    def proof(self, secret: str, now: Instant, person: Person | None) -> Element:
        return _credentials(person, name=self.name, password=secret)


@dataclass(frozen=True)
class AppSigner(Signer):
    is_scoped = True

    client_id: str
    secret_id: str

    def __str__(self) -> str:
        return f"the connected app '{self.client_id}'"

    @property
    def advice(self) -> str:
        return (
            f"Check that {self} is enabled on the site, that its secret id and secret value are "
            f"right, and that '{self.name}' belongs to the site."
        )

    def proof(self, secret: str, now: Instant, person: Person | None) -> Element:
        claims = {
            "iss": self.client_id,
            "sub": person.name if person else self.name,
            "aud": "tableau",
            "jti": str(uuid.uuid4()),
            "exp": int(now + _JWT_LIFE_S),
            "scp": list(scopes.ALL),
        }
        headers = {"kid": self.secret_id, "iss": self.client_id}
        import jwt  # it loads all of `cryptography`, which only a connected app should cost

        return _credentials(None, jwt=jwt.encode(claims, secret, "HS256", headers))


def signer_for(given: Credentials) -> Signer:
    match given:
        case Token():
            return TokenSigner(given.name, given.read)
        case Password():
            return PasswordSigner(given.user, given.read)
        case ConnectedApp():
            return AppSigner(given.user, given.read, given.client_id, given.secret_id)
        case _:
            assert_never(given)


def _credentials(person: Person | None, /, **attributes: str) -> Element:
    impersonated = [wire.element("user", id=person.id)] if person else []
    return wire.element("credentials", *impersonated, **attributes)
