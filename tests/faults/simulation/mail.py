"""A scripted mail server."""

from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

from slotwise.messages.errors import (
    ConnectionEnded,
    Deferred,
    MailServerDown,
    MessageRefused,
    SenderRefused,
    SlowToConfirm,
    UnclearRefusal,
    Unconfirmed,
)

ADMIN = "admin@example.com"
_TEMPORARY_ERRORS = (Deferred, SenderRefused, UnclearRefusal)


class MailServer:
    def __init__(self, world):
        self._faults, self._auditor = world.faults, world.auditor
        self._rng, self._loop = world.rng, world.loop

    @contextmanager
    def session(self, _settings):
        if self._faults.strikes("mail server down"):
            raise MailServerDown("The connection was refused.")
        yield partial(self._send, SimpleNamespace(is_open=True))

    def _send(self, connection, address, message):
        faults = self._faults
        if not connection.is_open:
            raise ConnectionEnded("The connection is closed.")
        held = self._auditor.notices_in(message)
        faults.boundary("before a call")
        if faults.strikes("mail deferred"):
            connection.is_open = self._rng.random() < 0.5
            raise self._rng.choice(_TEMPORARY_ERRORS)("Not now.")
        if address != ADMIN and faults.strikes("mail refused"):
            raise MessageRefused("There is no such mailbox.")
        self._auditor.mail_taken(address, message, held)
        faults.boundary("after a call")
        if faults.strikes("mail taken but reported failed"):
            connection.is_open = False
            late = _LateAnswer(self._loop, self._rng.choice([3, 40, 900]))
            raise self._rng.choice([Unconfirmed("The connection was cut."), SlowToConfirm(late)])


class _LateAnswer:
    def __init__(self, loop, after_s):
        self._loop, self._comes_at = loop, loop.now + after_s
        self._is_open = True

    def has_come(self):
        assert self._is_open
        return self._loop.now >= self._comes_at

    def read(self):
        assert self.has_come()
        self.close()

    def close(self):
        self._is_open = False


class InlineExecutor(Executor):
    """Replaces the message sender's thread pool, whose order a seed could not control."""

    def __init__(self, *_arguments, **_options):
        pass

    def submit(self, work, /, *arguments):
        done = Future()
        done.set_result(work(*arguments))
        return done
