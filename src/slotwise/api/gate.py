"""What every API request passes before a byte of its body is read: a token, and a cap on size."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slotwise.api.errors import error_response
from slotwise.config.reading import MAX_FILE_BYTES
from slotwise.services.access import Stranger
from slotwise.services.backend import Backend
from slotwise.services.people.clients import authenticate
from slotwise.store.database import DatabaseDown

MAX_BODY_BYTES = 2 * 1024 * 1024
_ADMINS_UPLOADS = {"/setup": MAX_FILE_BYTES, "/restore": 16 * 2**30}


class Gate:
    """It stands before the router, so that no route can be added without it."""

    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app = app
        self._backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        try:
            caller = await run_in_threadpool(authenticate, self._backend, token)
            larger = _ADMINS_UPLOADS if caller.is_admin else {}
            most_bytes = larger.get(scope["path"].rpartition("/api/v1")[2], MAX_BODY_BYTES)
            _check_size(int(headers.get("content-length", 0)), most_bytes)
        except (Stranger, DatabaseDown, HTTPException) as error:
            await error_response(error)(scope, receive, send)
        else:
            await self._app({**scope, "user": caller}, _capped(receive, most_bytes), send)


def _capped(receive: Receive, most_bytes: int) -> Receive:
    """A body sent in chunks does not say how long it is."""
    received_bytes = 0

    async def counting() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        _check_size(received_bytes, most_bytes)
        return message

    return counting


def _check_size(size_bytes: int, most_bytes: int) -> None:
    if size_bytes > most_bytes:
        raise HTTPException(413, f"The request is larger than {most_bytes // 2**20} MB.")
