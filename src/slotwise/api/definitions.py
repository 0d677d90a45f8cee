"""Routes that export and apply the set-up as a file."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from slotwise.api.inputs import Input
from slotwise.api.middleware import is_multipart
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.errors import config_error
from slotwise.config.file.reader import MAX_FILES
from slotwise.config.file.source import NamedFile
from slotwise.services.setup import comparison, differences, files
from slotwise.services.setup.definitions import ChangeView

router = APIRouter(tags=["setup"])

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}, "minItems": 1}
_FORM = {"type": "object", "properties": {"file": _FILES}, "required": ["file"]}
_BODY = {
    "required": True,
    "content": {
        "application/yaml": {"schema": {"type": "string"}},
        "multipart/form-data": {"schema": _FORM},
    },
}


class YamlResponse(Response):
    media_type = "application/yaml"


class ApplyQuery(Input):
    dry_run: bool = False
    prune: bool = False
    overwrite: bool = False
    explain: bool = False


class DifferencesQuery(Input):
    site: Name | None = None
    after: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=100, ge=1, le=differences.MAX_DESCRIBED)


@router.get("/setup", response_class=YamlResponse)
def export(backend: BackendDep, caller: CallerDep) -> str:
    """The whole set-up, as a file that can be applied again without changing anything."""
    return files.export_file(backend, caller)


@router.post("/setup", openapi_extra={"requestBody": _BODY})
async def apply(
    request: Request, backend: BackendDep, caller: CallerDep, query: Annotated[ApplyQuery, Query()]
) -> list[ChangeView | files.KeptView | files.EffectView]:
    """Apply a file, or several as one, whole or not at all. `prune` deletes what they leave out.

    Send one file as the body, or any number of named files as a form. Edits made in other ways
    stay, unless `overwrite` is set. `explain` lists them too, and the large effects of a dry run.
    """
    try:
        uploaded = await _uploaded_files(request)
    except ClientDisconnect:
        raise HTTPException(400, "The file did not arrive whole.") from None
    return await run_in_threadpool(
        files.apply_files,
        backend,
        caller,
        uploaded,
        prune=query.prune,
        overwrite=query.overwrite,
        dry_run=query.dry_run,
        explain=query.explain,
    )


@router.get("/setup/differences")
def list_differences(
    backend: BackendDep, caller: CallerDep, query: Annotated[DifferencesQuery, Query()]
) -> comparison.DifferencesView:
    """Where the set-up differs from what files last said. `after` skips that many."""
    return comparison.list_differences(backend, caller, query.site, query.after, query.limit)


async def _uploaded_files(request: Request) -> list[NamedFile]:
    body = await request.body()
    if not is_multipart(request.headers):
        return [NamedFile("", body)]
    # The parser would drop an unfinished file in silence, and `prune` would delete what it defines.
    if not body.rstrip().endswith(b"--"):
        raise HTTPException(400, "The form did not arrive whole.")
    async with request.form(max_files=MAX_FILES) as form:
        parts = [part for _, part in form.multi_items()]
        uploads = [part for part in parts if isinstance(part, UploadFile)]
        if not uploads or len(uploads) < len(parts):
            hint = "Send each as `curl -F file=@NAME` does."
            raise config_error("the form must hold files with names, and nothing else", hint)
        return [NamedFile(upload.filename or "", await upload.read()) for upload in uploads]
