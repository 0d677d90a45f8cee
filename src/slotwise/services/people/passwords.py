"""Hashes and checks passwords, with a limit on the memory that sign-in attempts can take."""

import secrets
import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from slotwise.config.errors import config_error

MIN_CHARS = 12
MAX_CHARS = 256
_MIN_DIFFERENT_CHARS = 5

_hasher = PasswordHasher()
_hashing = threading.BoundedSemaphore(2)  # each takes 64 MB


def hash_password(password: str, name: str) -> str:
    if not MIN_CHARS <= len(password) <= MAX_CHARS:
        cause = f"a password has from {MIN_CHARS} to {MAX_CHARS} characters"
        raise config_error(cause, at=("password",))
    if len(set(password)) < _MIN_DIFFERENT_CHARS or password.casefold() == name.casefold():
        raise config_error(
            "this password is too easy to guess", "Try a few words.", at=("password",)
        )
    with _hashing:
        return _hasher.hash(_as_bytes(password))


def verify_password(password: str, stored: str | None) -> bool:
    """Check a password. It takes as long with no stored hash, so timing reveals no account."""
    with _hashing:
        try:
            return _hasher.verify(stored or _dummy_hash(), _as_bytes(password))
        except VerificationError:
            return False


@cache
def _dummy_hash() -> str:
    return _hasher.hash(secrets.token_bytes())


def _as_bytes(password: str) -> bytes:
    """Normalise the password, since keyboards encode accents in different ways."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
