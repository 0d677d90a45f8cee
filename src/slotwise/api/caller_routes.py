"""The routes that a client with the role `caller` may use. A new route is closed to it."""

from fastapi import Request

from slotwise.asgi.inputs import CallerDep
from slotwise.services import access

_OPEN = {
    "POST /loads",
    "POST /lineage",
    "POST /lineage/batch",
    "POST /triggers",
    "GET /runs/{run_id}",
    "GET /runs/{run_id}/result",
    "GET /runs/{run_id}/logs",
    "GET /me",
}


async def confine_callers(request: Request, caller: CallerDep) -> None:
    if f"{request.method} {request.scope['route'].path}" not in _OPEN:
        access.require_unconfined(caller)
