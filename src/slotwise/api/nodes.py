"""The route that lists the nodes."""

from fastapi import APIRouter

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.services.operations import nodes

router = APIRouter(tags=["nodes"])


@router.get("/nodes")
def list_nodes(backend: BackendDep, caller: CallerDep) -> list[nodes.NodeView]:
    """The leader, the standbys, and the nodes that stopped or went silent in the last week."""
    return nodes.describe_cluster(backend, caller).nodes
