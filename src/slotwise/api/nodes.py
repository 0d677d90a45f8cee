"""The route that lists the nodes."""

from fastapi import APIRouter

from slotwise.api.inputs import TheBackend, TheCaller
from slotwise.services.operations import nodes

router = APIRouter(tags=["nodes"])


@router.get("/nodes")
def list_nodes(backend: TheBackend, caller: TheCaller) -> list[nodes.NodeView]:
    """The leader, the standbys, and the nodes that stopped or fell silent in the last week."""
    return nodes.cluster(backend, caller).nodes
