"""A scripted mail server."""

from concurrent.futures import Executor, Future
from contextlib import contextmanager

from slotwise.messages.failures import Deferred, MailServerDown, Refused

ADMIN = "admin@example.com"


class MailServer:
    def __init__(self, world):
        self._faults, self._auditor = world.faults, world.auditor

    @contextmanager
    def session(self, _settings):
        if self._faults.strikes("mail server down"):
            raise MailServerDown("The connection was refused.")
        yield self._send

    def _send(self, address, message):
        faults = self._faults
        held = self._auditor.notices_in(message)
        faults.boundary("before a call")
        if faults.strikes("mail deferred"):
            raise Deferred("The mailbox is full.")
        if address != ADMIN and faults.strikes("mail refused"):
            raise Refused("There is no such mailbox.")
        self._auditor.mail_taken(address, message, held)
        faults.boundary("after a call")
        if faults.strikes("mail taken but reported failed"):
            raise MailServerDown("The connection was cut.")


class InTurn(Executor):
    """Stands in for the courier's pool of real threads, whose order no seed could fix."""

    def __init__(self, *_arguments, **_options):
        pass

    def submit(self, work, /, *arguments):
        done = Future()
        done.set_result(work(*arguments))
        return done
