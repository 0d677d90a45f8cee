"""The admins' page of the nodes."""

from fastapi import APIRouter, Request, Response

from slotwise.services.operations import nodes
from slotwise.web.inputs import TheBackend, TheCaller
from slotwise.web.rendering import render

router = APIRouter()


@router.get("/admin/nodes")
def list_nodes(request: Request, backend: TheBackend, caller: TheCaller) -> Response:
    return render(request, "nodes.html", cluster=nodes.cluster(backend, caller))
