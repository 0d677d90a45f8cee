"""What ties a task, chain or schedule to Tableau's. Only one may be tied to each id."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from slotwise.config.errors import Problem, quoted
from slotwise.config.fields.model import Model
from slotwise.config.fields.values import Line, Name
from slotwise.config.keys import WORK_SECTIONS, Body, Documents, Key
from slotwise.config.work import Content, content_of

# Files that release 0.1.0 wrote have these. The database now keeps them: see `ImportRecord`.
_IGNORED_KEYS = ("source", "digest", "addresses")


class Imported(Model):
    """Where in Tableau a task or chain was imported from."""

    environment: Name
    schedule: Line  # the id of the schedule in Tableau
    id: Line
    # The id counts only while the task names this path, so that an edit of the task takes effect.
    path: Content | None = None
    content_id: Content | None = None

    @classmethod
    def _expand_shorthand(cls, raw: Any) -> Any:
        if not isinstance(raw, Mapping):
            return raw
        return {key: value for key, value in raw.items() if key not in _IGNORED_KEYS}


class ImportedSchedule(Model):
    """Which of Tableau's schedules a schedule takes its times from."""

    environment: Name
    id: Line


class TableauId(NamedTuple):
    """Identifies a task, a linked task, a subscription or a schedule in one Tableau."""

    environment: str
    id: str


def tableau_id(body: Body) -> TableauId | None:
    imported = body.get("imported")
    return TableauId(imported["environment"], imported["id"]) if imported else None


def content_id(body: Body) -> str | None:
    """The id of the content that a task follows, wherever that is moved in Tableau."""
    imported = body.get("imported", {})
    return imported.get("content_id") if imported.get("path") == content_of(body) else None


def with_ties_of(stored: Body, key: Key, body: Body) -> Body:
    """`body`, with the ids that a sync has added to the stored definition.

    A file that lacks them, such as one from release 0.1.0, does not mean to take them out.
    """
    if "imported" not in stored:
        return body
    if key.section == "schedule":
        return {"imported": stored["imported"]} | body
    if tableau_id(body) != tableau_id(stored) or "content_id" in body["imported"]:
        return body
    return body | {"imported": stored["imported"] | body["imported"]}


def keys_by_tableau_id(documents: Documents) -> dict[TableauId, list[Key]]:
    found = defaultdict(list)
    for key, body in documents.items():
        if id := tableau_id(body):
            found[id].append(key)
    return dict(found)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:10]


def digest_of(body: Body) -> str:
    """A digest of a definition, leaving out the schedule's name, which Slotwise chooses."""
    return digest({key: it for key, it in body.items() if key not in ("imported", "schedule")})


class ImportedIdChecker:
    """Refuses a second task or chain for one of Tableau's ids, since both would fire.

    A database may already hold several. Those may be edited and renamed, but not added to.
    """

    def __init__(self, current: Documents, merged: Documents) -> None:
        self._current = current
        self._merged = merged

    def problems(self, key: Key) -> Iterator[Problem]:
        if not self._takes_id(key) or (first := self._firsts.get(key)) is None:
            return
        cause = f"the {first.section} {quoted(first.name)} has this id too"
        hint = "In a copy, take out `imported`."
        if key.section in WORK_SECTIONS:
            cause += ", so both would fire"
            hint = f"Keep one of them. To rename it, use `renamed_from`. {hint}"
        yield Problem(("imported", "id"), None, cause, hint)

    def _takes_id(self, key: Key) -> bool:
        return tableau_id(self._merged[key]) not in (None, tableau_id(self._current.get(key, {})))

    @cached_property
    def _firsts(self) -> dict[Key, Key]:
        """For each definition that is one too many, the one that had its id first."""
        before, firsts = keys_by_tableau_id(self._current), dict[Key, Key]()
        for id, keys in keys_by_tableau_id(self._merged).items():
            keys.sort(key=self._takes_id)
            firsts |= dict.fromkeys(keys[len(before.get(id, ())) or 1 :], keys[0])
        return firsts
