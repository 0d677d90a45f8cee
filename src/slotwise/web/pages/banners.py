"""Serves the banners alone, so that open pages can poll for them."""

from fastapi import APIRouter, Request, Response

from slotwise.web.rendering import render

router = APIRouter()


@router.get("/banners")
def banners(request: Request) -> Response:
    return render(request, "banners.html")
