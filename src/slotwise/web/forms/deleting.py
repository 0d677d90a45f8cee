"""Deletes a document of the set-up from a page, after a second look if one is called for."""

from functools import partial

from fastapi import Request, Response

from slotwise.config.keys import Key
from slotwise.config.planning import Change
from slotwise.core.model.refusals import Conflict
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import editing, effects
from slotwise.web.forms import documents
from slotwise.web.forms.confirming import unconfirmed
from slotwise.web.forms.fields import FormValues, first_value
from slotwise.web.rendering import redirect, render

_EDITED = "Someone has changed it since you opened the page, and their change is deleted with it."


def delete(
    request: Request,
    backend: Backend,
    caller: Caller,
    key: Key,
    typed: FormValues,
    *,
    page: str,
    home: str,
) -> Response:
    """Deletes the document that `page` shows, and leads to `home`.

    The button posts the `version` that its page showed, so that no newer edit goes unnoticed.
    """
    body, version = editing.read_document(backend, caller, key)
    change = Change(key, body, None)
    show = partial(
        render, request, "editing/delete.html", status_code=409, name=key.name, back=page
    )
    try:
        documents.delete(backend, caller, key, version, dry_run=True)
    except Conflict as refusal:
        return show(refusal=str(refusal))
    found = effects.large_effects(backend, caller, [change])
    seen = first_value(typed, "version")
    if seen not in ("", version):
        found.insert(0, effects.Effect(kind="edited", subject=version, count=0, text=_EDITED))
    if confirmation := unconfirmed(change, found, typed):
        return show(refusal=None, confirmation=confirmation, version=seen or version)
    documents.delete(backend, caller, key, version)
    return redirect(request, home, flash=f"Deleted {key.name}.")
