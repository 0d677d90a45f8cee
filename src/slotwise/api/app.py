"""The web application: the two probes, and the API behind its gate."""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio import to_thread
from fastapi import FastAPI, Response, Security
from fastapi.security import HTTPBearer

from slotwise.api import controls, definitions, forecast, overview, runs
from slotwise.api.errors import ErrorReply, handle_errors, reply
from slotwise.api.gate import Gate
from slotwise.services.backend import Backend

PREFIX = "/api/v1"
_THREADS = 100  # a change holds one until the leader has committed it


def create_app(
    backend: Backend, trouble: Callable[[], str | None], stopping: threading.Event
) -> FastAPI:
    """`trouble` says, without blocking, why the node is not ready. `stopping` ends all waits."""
    app = FastAPI(openapi_url=None, lifespan=_lifespan)
    handle_errors(app)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> dict[str, str]:
        return {"status": "alive"}

    @app.api_route("/readyz", methods=["GET", "HEAD"], response_model=None)
    async def readyz() -> Response | dict[str, str]:
        cause = trouble()
        return reply(503, "not_ready", cause) if cause else {"status": "ready"}

    app.mount(PREFIX, _create_api(backend, stopping))
    return app


def _create_api(backend: Backend, stopping: threading.Event) -> FastAPI:
    api = FastAPI(
        title="Slotwise",
        version=version("slotwise"),
        docs_url=None,  # these two pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        dependencies=[Security(HTTPBearer(auto_error=False))],  # the gate checks; this documents
        responses={"default": {"model": ErrorReply, "description": "An error"}},
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.backend, api.state.stopping = backend, stopping
    api.add_middleware(Gate, backend)
    handle_errors(api)
    for area in (runs, overview, forecast, definitions, controls):
        api.include_router(area.router)
    return api


@asynccontextmanager
async def _lifespan(_app: FastAPI) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = _THREADS
    yield
