"""Builds the API's application, with authentication in front of every route."""

import threading
from importlib.metadata import version

from fastapi import Depends, FastAPI, Security
from fastapi.security import HTTPBearer

from slotwise.api import (
    accounts,
    activity,
    backups,
    choices,
    compare,
    controls,
    definitions,
    doctor,
    editing,
    freshness,
    handover,
    loads,
    nodes,
    openlineage,
    overview,
    runs,
    sources,
    verify,
)
from slotwise.api.caller_routes import confine_callers
from slotwise.api.errors import ErrorReply, handle_errors
from slotwise.api.middleware import ApiAuthMiddleware
from slotwise.services.backend import Backend

PREFIX = "/api/v1"


def create_api(backend: Backend, stopping: threading.Event) -> FastAPI:
    api = FastAPI(
        title="Slotwise",
        version=version("slotwise"),
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        dependencies=[
            Security(HTTPBearer(auto_error=False)),  # only for the OpenAPI document
            Depends(confine_callers),
        ],
        responses={"default": {"model": ErrorReply, "description": "An error"}},
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.backend, api.state.stopping = backend, stopping
    api.add_middleware(ApiAuthMiddleware, backend)
    handle_errors(api)
    for area in (
        runs,
        overview,
        sources,
        loads,
        openlineage,
        freshness,
        activity,
        definitions,
        editing,
        choices,
        controls,
        handover,
        compare,
        doctor,
        verify,
        accounts,
        backups,
        nodes,
    ):
        api.include_router(area.router)
    return api
