"""Routes that export and apply the set-up as a file."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from slotwise.api.inputs import Input
from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.services.setup import definitions

router = APIRouter(tags=["setup"])

_YAML_BODY = {"required": True, "content": {"application/yaml": {"schema": {"type": "string"}}}}


class YamlResponse(Response):
    media_type = "application/yaml"


class ApplyQuery(Input):
    dry_run: bool = False
    prune: bool = False


@router.get("/setup", response_class=YamlResponse)
def export(backend: BackendDep, caller: CallerDep) -> str:
    """The whole set-up, as a file that can be applied again without changing anything."""
    return definitions.export_file(backend, caller)


@router.post("/setup", openapi_extra={"requestBody": _YAML_BODY})
async def apply(
    request: Request, backend: BackendDep, caller: CallerDep, query: Annotated[ApplyQuery, Query()]
) -> list[definitions.ChangeView]:
    """Apply a file, whole or not at all. `prune` deletes what it leaves out."""
    try:
        data = await request.body()
    except ClientDisconnect:
        raise HTTPException(400, "The file did not arrive whole.") from None
    return await run_in_threadpool(
        definitions.apply_file, backend, caller, data, prune=query.prune, dry_run=query.dry_run
    )
