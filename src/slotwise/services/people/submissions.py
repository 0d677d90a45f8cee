"""Records each posted form for all nodes, so that it takes effect once.

An answer may hold a token, a link or a cookie. So it is encrypted, with a secret that follows from
the browser's cookie and the form as it was posted. The database holds neither of those.
"""

import hmac
import secrets
from enum import Enum, auto

from slotwise.core.model.clock import HOUR
from slotwise.services.backend import Backend
from slotwise.services.people.sessions import SESSION_S
from slotwise.store.accounts import submissions as stored

ANSWER_KEPT_S = HOUR
_NONCE_BYTES = 12


class NoAnswer(Enum):
    """Why a submission has no answer to give."""

    NOT_POSTED = auto()
    AT_WORK = auto()  # or its node has stopped
    NOT_KEPT = auto()


class Submission:
    """One form, with the values that one browser posted."""

    def __init__(self, backend: Backend, browser: str, address: str, body: bytes) -> None:
        # Here, so that a node whose pages nobody uses does not spend memory on it.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        digest = hmac.digest(browser.encode(), f"{address}\n".encode() + body, "sha512")
        self._database = backend.database
        self._key, self._cipher = digest[:32].hex(), AESGCM(digest[32:])

    def claim(self) -> bool:
        """Return whether this request is the first, and so is the one to do the work."""
        now = self._database.now()
        with self._database.write() as transaction:
            stored.purge(transaction, now, ANSWER_KEPT_S, SESSION_S)
            return stored.add(transaction, self._key, now)

    def release(self) -> None:
        """Let the form be tried again, since nothing was done."""
        with self._database.write() as transaction:
            stored.remove(transaction, self._key)

    def finish(self, answer: bytes | None) -> None:
        """Keep the answer. None says that the work broke off, and may have taken effect."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, answer, None) if answer else stored.NO_ANSWER
        with self._database.write() as transaction:
            stored.set_answer(transaction, self._key, sealed)

    def answer(self) -> bytes | NoAnswer:
        now = self._database.now()
        with self._database.read() as connection:
            found = stored.find(connection, self._key)
        if found is None:
            return NoAnswer.NOT_POSTED
        if found.answer == stored.NO_ANSWER or found.posted_at <= now - ANSWER_KEPT_S:
            return NoAnswer.NOT_KEPT
        if found.answer is None:
            return NoAnswer.AT_WORK
        return self._cipher.decrypt(found.answer[:_NONCE_BYTES], found.answer[_NONCE_BYTES:], None)
