"""Builds the application that serves the pages, with authentication in front of them."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from slotwise.asgi.errors import add_error_handler
from slotwise.services.backend import Backend
from slotwise.web.errors import error_page
from slotwise.web.middleware import PageAuthMiddleware
from slotwise.web.pages import (
    account,
    ad_hoc,
    audit,
    backups,
    banners,
    calendars,
    clients,
    compare,
    environments,
    freshness,
    handover,
    limits,
    nodes,
    now,
    pauses,
    runs,
    schedules,
    settings,
    setup_file,
    sign_in,
    sites,
    sources,
    task_forms,
    tasks,
    unused,
    users,
)
from slotwise.web.rendering import STATIC_FOLDER

_ROUTERS = (
    banners.router,
    now.router,
    pauses.router,
    runs.router,
    limits.router,
    ad_hoc.router,
    tasks.router,
    task_forms.router,
    calendars.router,
    schedules.router,
    sources.router,
    freshness.router,
    unused.router,
    environments.router,
    settings.router,
    setup_file.router,
    sites.router,
    handover.router,
    compare.router,
    sign_in.router,
    account.router,
    users.router,
    clients.router,
    audit.router,
    backups.router,
    nodes.router,
)


def create_pages(backend: Backend, *, demo: bool = False) -> FastAPI:
    pages = FastAPI(openapi_url=None, redirect_slashes=False)
    pages.state.backend, pages.state.demo = backend, demo
    pages.add_middleware(PageAuthMiddleware)
    add_error_handler(pages, error_page)
    pages.mount("/static", StaticFiles(directory=STATIC_FOLDER), name="static")
    for each in _ROUTERS:
        pages.include_router(each)
    return pages
