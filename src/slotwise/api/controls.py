"""Routes for pausing, the switch, and the test message."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from slotwise.api.inputs import Input, Names
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.core.model.state import Scope
from slotwise.services import pauses
from slotwise.services.operations import controls

router = APIRouter(tags=["controls"])


class Resuming(Input):
    scope: Scope = Scope.NAME
    names: Names


class Pausing(Resuming):
    until: str | None = Field(
        default=None, description="A duration, a time of day or a time; UTC if it has no zone"
    )
    reason: str | None = Field(
        default=None, description=f"One line of at most {pauses.MAX_REASON_CHARS} characters"
    )


class PauseQuery(Input):
    site: Name | None = None


class Switching(Input):
    off: bool


class Addressed(Input):
    address: Name | None = None


@router.post("/pause")
def pause(backend: BackendDep, caller: CallerDep, body: Pausing) -> pauses.Paused:
    """Pause work. It is still queued, but does not start. Pausing again replaces end and reason."""
    return pauses.pause(backend, caller, body.scope, body.names, body.until, body.reason)


@router.post("/resume")
def resume(backend: BackendDep, caller: CallerDep, body: Resuming) -> pauses.Paused:
    """Resume work. That also lifts a task's suspension, and has a source that is down tried now."""
    return pauses.resume(backend, caller, body.scope, body.names)


@router.get("/pauses")
def list_pauses(
    backend: BackendDep, caller: CallerDep, query: Annotated[PauseQuery, Query()]
) -> list[pauses.PauseRow]:
    """The pauses in force that cover work which the caller may see, the widest first."""
    return pauses.list_pauses(backend, caller, query.site)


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
