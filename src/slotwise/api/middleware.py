"""Checks the token and the size of every API request before its body is parsed."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from slotwise.api.errors import error_response
from slotwise.asgi.bodies import limit_body, replay_body
from slotwise.asgi.zipped import unzip
from slotwise.config.errors import ConfigError
from slotwise.config.fields.bounded import check_collections
from slotwise.config.file.parser import MAX_FILE_BYTES
from slotwise.services import access
from slotwise.services.access import Unauthenticated
from slotwise.services.backend import Backend
from slotwise.services.loads.limits import MAX_REPORT_BYTES
from slotwise.services.people.clients import authenticate
from slotwise.store.db.database import DatabaseDown

MAX_BODY_BYTES = 2 * 1024 * 1024
_MAX_UPLOAD_BYTES = {"/setup": MAX_FILE_BYTES, "/restore": 16 * 2**30}
_REPORT_PATHS = ("/api/v1/loads", "/api/v1/lineage", "/api/v1/lineage/batch")
_FORM_BYTES = 10 * 2**20  # room in an upload for its files' names, and the lines between the files


def is_multipart(headers: Headers) -> bool:
    return headers.get("content-type", "").lower().startswith("multipart/form-data")


class ApiAuthMiddleware:
    """Authenticates requests. It runs before the router, so no route can be added without it."""

    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app = app
        self._backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        try:
            caller = await run_in_threadpool(authenticate, self._backend, token)
            upload_bytes = _MAX_UPLOAD_BYTES.get(scope["path"].rpartition("/api/v1")[2])
            if upload_bytes and is_multipart(headers):
                upload_bytes += _FORM_BYTES
            max_bytes = (
                upload_bytes if upload_bytes and access.may_administer(caller) else MAX_BODY_BYTES
            )
            if scope["path"].endswith(_REPORT_PATHS) and access.may_report(caller):
                max_bytes = MAX_REPORT_BYTES
            too_large = f"The request is larger than {max_bytes // 2**20} MB."
            if int(headers.get("content-length", 0)) > max_bytes:
                raise HTTPException(413, too_large)
            receive = limit_body(receive, max_bytes, too_large)
            if not upload_bytes:
                body = await Request(scope, receive).body()
                if body and headers.get("content-encoding", "").lower() == "gzip":
                    body = await run_in_threadpool(unzip, body, max_bytes)
                check_collections(body)
                receive = replay_body(body, receive)
        except ClientDisconnect:
            return
        except (Unauthenticated, DatabaseDown, HTTPException, ConfigError) as error:
            await error_response(error)(scope, receive, send)
        else:
            await self._app({**scope, "user": caller}, receive, send)
