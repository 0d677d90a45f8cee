"""The on-off switch, and sending a test message."""

from slotwise.messages.send_test import send_test_message
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import View
from slotwise.store.audit import AuditEvent
from slotwise.store.cluster.requests import SetSwitch
from slotwise.store.stored_state import load_switch


class ServerState(View):
    switched_off: bool
    leader: str | None


# The result of sending a test message.
class Trial(View):
    message: str


def set_switch(backend: Backend, caller: Caller, *, off: bool) -> ServerState:
    access.require_admin(caller, "switch Slotwise off or on")
    backend.ask(caller, SetSwitch(off), [AuditEvent(caller.name, "switch", "off" if off else "on")])
    return server_state(backend, caller)


def server_state(backend: Backend, caller: Caller) -> ServerState:
    """Return the switch and the leader. Any caller may read them, to learn why nothing starts."""
    with backend.database.read() as connection:
        switch = load_switch(connection)
    return ServerState(switched_off=switch.off, leader=backend.leader())


def send_test(backend: Backend, caller: Caller, address: str | None) -> Trial:
    access.require_admin(caller, "send a test message")
    return Trial(message=send_test_message(backend.documents(), address))
