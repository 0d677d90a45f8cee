"""The admins' page of the nodes."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.services.operations import nodes
from slotwise.web.rendering import render

router = APIRouter()


@router.get("/admin/nodes")
def list_nodes(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    return render(request, "nodes.html", cluster=nodes.describe_cluster(backend, caller))
