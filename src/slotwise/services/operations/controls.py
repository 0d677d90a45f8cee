"""Pausing, resuming, the on-off switch, and sending a test message."""

from collections.abc import Mapping, Sequence

from slotwise.core.model.state import Pause, Scope
from slotwise.messages.send_test import send_test_message
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import View
from slotwise.store.audit import AuditEvent
from slotwise.store.cluster.requests import SetPaused, SetSwitch
from slotwise.store.stored_state import load_switch


class Paused(View):
    scope: Scope
    names: list[str]
    paused: bool


class ServerState(View):
    switched_off: bool
    leader: str | None


# The result of sending a test message.
class Trial(View):
    message: str


def set_paused(
    backend: Backend, caller: Caller, scope: Scope, typed: Sequence[str], *, paused: bool
) -> Paused:
    verb = "pause" if paused else "resume"
    sites = _names_to_change(backend, caller, scope, typed, verb)
    audit_events = (
        AuditEvent(caller.name, verb, name, site, scope) for name, site in sites.items()
    )
    backend.ask(caller, SetPaused(scope, tuple(sites), paused), audit_events)
    return Paused(scope=scope, names=list(sites), paused=paused)


def is_site_paused(backend: Backend, caller: Caller, site: str) -> bool:
    pauses = backend.snapshots.latest().board.pauses
    return access.knows_site(caller, site) and Pause(Scope.SITE, site) in pauses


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


def _names_to_change(
    backend: Backend, caller: Caller, scope: Scope, typed: Sequence[str], verb: str
) -> Mapping[str, str | None]:
    """Return the names to pause or resume, each with its site, after checking access."""
    setup = backend.setup()
    match scope:
        case Scope.ENVIRONMENT:
            access.require_admin(caller, f"{verb} an environment")
            for name in typed:
                names.require_environment(setup, name)
            return dict.fromkeys(typed)
        case Scope.SOURCE:
            access.require_admin(caller, f"{verb} a source")
            return dict.fromkeys(typed)
        case Scope.SITE:
            for site in typed:
                names.require_site(setup, caller, site)
                access.require_manager(caller, site, verb)
            return {site: site for site in typed}
        case Scope.NAME:
            wanted = names.expand(setup, caller, typed)
            for work in wanted:
                access.require_change(caller, work, verb)
            return {work.name: work.site for work in wanted}
