"""Routes for the set-up as a file."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from slotwise.api.inputs import Input, TheBackend, TheCaller
from slotwise.services import definitions

router = APIRouter(tags=["setup"])

_YAML_BODY = {"required": True, "content": {"application/yaml": {"schema": {"type": "string"}}}}


class Yaml(Response):
    media_type = "application/yaml"


class Applying(Input):
    dry_run: bool = False
    prune: bool = False


@router.get("/setup", response_class=Yaml)
def export(backend: TheBackend, caller: TheCaller) -> str:
    """The whole set-up, as a file that applies again with no difference."""
    return definitions.export_file(backend, caller)


@router.post("/setup", openapi_extra={"requestBody": _YAML_BODY})
async def apply(
    request: Request, backend: TheBackend, caller: TheCaller, query: Annotated[Applying, Query()]
) -> list[definitions.ChangeView]:
    """Apply a file, whole or not at all. `prune` deletes what it leaves out."""
    try:
        data = await request.body()
    except ClientDisconnect:
        raise HTTPException(400, "The file did not arrive whole.") from None
    return await run_in_threadpool(
        definitions.apply_file, backend, caller, data, prune=query.prune, dry_run=query.dry_run
    )
