"""Routes that read, save and delete one document of the set-up at a time."""

import re
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Query, Response

from slotwise.api.inputs import Input
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.keys import SETTINGS, WORK_SECTIONS, Key
from slotwise.core.model.refusals import Outdated
from slotwise.services.setup import editing, renaming
from slotwise.services.setup.definitions import ChangeView

router = APIRouter(tags=["editing"])

_Section = Literal["environment", "calendar", "source", "schedule", "site", "task", "chain"]


class DryRunQuery(Input):
    dry_run: bool = False


class RenameBody(Input):
    name: Name  # the new one, without its site


async def _version(if_match: Annotated[str | None, Header()] = None) -> str | None:
    """Reads If-Match. Weak ETags are accepted, since a compressing proxy marks ours as weak."""
    if if_match is None:
        return None
    if not (match := re.fullmatch(r'(?:W/)?"?([0-9]+)"?', if_match)):
        raise HTTPException(400, "If-Match takes the one ETag that reading the document gave.")
    return match[1]


_Version = Annotated[str | None, Depends(_version)]
_DryRun = Annotated[DryRunQuery, Query()]


def _add_routes(section: str, path: str, key_in_path: Any) -> None:
    key_dependency = Depends(key_in_path)

    @router.get(path, name=f"read_{section}")
    def read(
        backend: BackendDep,
        caller: CallerDep,
        key: Annotated[Key, key_dependency],
        response: Response,
    ) -> dict[str, Any]:
        """Read the document, with the same keys as in the file. The ETag is its version."""
        body, version = editing.read_document(backend, caller, key)
        response.headers["ETag"] = f'"{version}"'
        return body

    @router.put(path, name=f"save_{section}")
    def save(
        backend: BackendDep,
        caller: CallerDep,
        key: Annotated[Key, key_dependency],
        body: Annotated[dict[str, Any], Body()],
        version: _Version,
        query: _DryRun,
    ) -> list[ChangeView]:
        """With If-Match, replace that version of the document whole. Without it, create one."""
        try:
            return editing.save_document(backend, caller, key, body, version, query.dry_run)
        except Outdated as error:
            raise HTTPException(412, str(error)) from None
        except editing.NameTaken:
            hint = "To replace it, send its ETag as If-Match."
            raise HTTPException(409, f"That name is taken. {hint}") from None

    @router.delete(path, name=f"delete_{section}")
    def delete(
        backend: BackendDep,
        caller: CallerDep,
        key: Annotated[Key, key_dependency],
        version: _Version,
        query: _DryRun,
    ) -> list[ChangeView]:
        """Delete the document, unless it is still in use. If-Match is optional."""
        try:
            return editing.delete_document(backend, caller, key, version, query.dry_run)
        except Outdated as error:
            raise HTTPException(412, str(error)) from None


def _add_rename_route(section: str, path: str, key_in_path: Any) -> None:
    @router.post(f"{path}/rename", name=f"rename_{section}")
    def rename(
        backend: BackendDep,
        caller: CallerDep,
        key: Annotated[Key, Depends(key_in_path)],
        body: RenameBody,
        query: _DryRun,
    ) -> list[ChangeView]:
        """Give it another name in its site. It keeps its runs and its state, and chains follow."""
        return renaming.rename(backend, caller, key, body.name, query.dry_run)


def _add_section(section: _Section) -> None:
    async def shared(name: Name) -> Key:
        return Key(section, name)

    async def of_site(site: Name, name: Name) -> Key:
        return Key(section, f"{site}/{name}")

    if section in WORK_SECTIONS:
        path = f"/{section}s/{{site}}/{{name}}"
        _add_routes(section, path, of_site)
        _add_rename_route(section, path, of_site)
    else:
        _add_routes(section, f"/{section}s/{{name}}", shared)


_add_routes("settings", "/settings", lambda: SETTINGS)
for _section in get_args(_Section):
    _add_section(_section)
