"""Routes for pausing, the switch, and the test message."""

from fastapi import APIRouter

from slotwise.api.inputs import Input, Names
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.core.model.state import Scope
from slotwise.services.operations import controls

router = APIRouter(tags=["controls"])


class Pausing(Input):
    scope: Scope = Scope.NAME
    names: Names


class Switching(Input):
    off: bool


class Addressed(Input):
    address: Name | None = None


@router.post("/pause")
def pause(backend: BackendDep, caller: CallerDep, body: Pausing) -> controls.Paused:
    """Pause work. Paused work is still queued, but does not start."""
    return controls.set_paused(backend, caller, body.scope, body.names, paused=True)


@router.post("/resume")
def resume(backend: BackendDep, caller: CallerDep, body: Pausing) -> controls.Paused:
    """Resume work. Resuming a task also lifts its suspension."""
    return controls.set_paused(backend, caller, body.scope, body.names, paused=False)


@router.get("/status")
def status(backend: BackendDep, caller: CallerDep) -> controls.ServerState:
    """Whether Slotwise is switched off, and which node leads."""
    return controls.server_state(backend, caller)


@router.put("/switch")
def switch(backend: BackendDep, caller: CallerDep, body: Switching) -> controls.ServerState:
    """Switch Slotwise off or on. While it is off nothing starts, but running work is tracked."""
    return controls.set_switch(backend, caller, off=body.off)


@router.post("/notifications/test")
def send_test(
    backend: BackendDep, caller: CallerDep, body: Addressed | None = None
) -> controls.Trial:
    """Send a message now, to an address or a channel, or else to the admins."""
    return controls.send_test(backend, caller, body.address if body else None)
