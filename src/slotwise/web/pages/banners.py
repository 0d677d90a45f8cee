"""The banners by themselves, for every open page to keep its own up to date."""

from fastapi import APIRouter, Request, Response

from slotwise.web.rendering import render

router = APIRouter()


@router.get("/banners")
def banners(request: Request) -> Response:
    return render(request, "banners.html")
