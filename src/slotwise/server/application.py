"""The web application: the probes, the metrics, the API and the pages."""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from anyio import to_thread
from fastapi import FastAPI, Response
from starlette.routing import Route

from slotwise.api import metrics
from slotwise.api.app import PREFIX, create_api
from slotwise.api.errors import error_reply, handle_errors
from slotwise.services.backend import Backend
from slotwise.web.app import create_pages

_THREADS = 100  # a request that changes something holds a thread until the leader commits it


def create_app(
    backend: Backend,
    why_not_ready: Callable[[], str | None],
    stopping: threading.Event,
    *,
    demo: bool = False,
    keeper: str = "",
) -> FastAPI:
    """Build the application. `why_not_ready` must not block, and `stopping` ends all waits."""
    app = FastAPI(openapi_url=None, lifespan=_lifespan)
    handle_errors(app)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> dict[str, str]:
        return {"status": "alive"}

    @app.api_route("/readyz", methods=["GET", "HEAD"], response_model=None)
    async def readyz() -> Response | dict[str, str]:
        cause = why_not_ready()
        return error_reply(503, "not_ready", cause) if cause else {"status": "ready"}

    app.router.routes.append(
        Route(metrics.PATH, metrics.create_metrics_app(backend, keeper), methods=["GET"])
    )
    app.mount(PREFIX, create_api(backend, stopping))
    app.mount("", create_pages(backend, demo=demo))
    return app


@asynccontextmanager
async def _lifespan(_app: FastAPI) -> AsyncIterator[None]:
    to_thread.current_default_thread_limiter().total_tokens = _THREADS
    yield
