"""Hashing and checking passwords, with a bound on the work that strangers can cause."""

import secrets
import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from slotwise.config.errors import refusal

LEAST_CHARS = 12
MOST_CHARS = 256
_LEAST_DIFFERENT_CHARS = 5

_hasher = PasswordHasher()
_hashing = threading.BoundedSemaphore(2)  # each takes 64 MB


def hashed(password: str, name: str) -> str:
    if not LEAST_CHARS <= len(password) <= MOST_CHARS:
        cause = f"a password has from {LEAST_CHARS} to {MOST_CHARS} characters"
        raise refusal(cause, at=("password",))
    if len(set(password)) < _LEAST_DIFFERENT_CHARS or password.casefold() == name.casefold():
        raise refusal("this password is too easy to guess", "Try a few words.", at=("password",))
    with _hashing:
        return _hasher.hash(_as_bytes(password))


def matches(password: str, stored: str | None) -> bool:
    """As slow for a name that has no password, or the time taken would tell which names do."""
    with _hashing:
        try:
            return _hasher.verify(stored or _decoy(), _as_bytes(password))
        except VerificationError:
            return False


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_bytes())


def _as_bytes(password: str) -> bytes:
    """Keyboards differ in how they spell an accent."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
