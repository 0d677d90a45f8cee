"""The random secrets that stand for a client, a session or a link."""

import hashlib
import secrets


def new_token() -> str:
    return f"slotwise_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    """A token is too random to guess, so it needs none of a password hash's slowness."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
