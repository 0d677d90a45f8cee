"""Random edits of one set-up, in its file and beside it, checked against a model.

The model knows nothing of documents or records. It follows each task by a number, and has
three tables of cells: what the file says, what it said when last applied, and what is in force.
"""

import json
import random
from collections import Counter

from slotwise.config.file.reader import read_file
from slotwise.config.keys import SETTINGS, Key

SITE, ETL, CHAIN = "fin", Key("environment", "etl"), Key("chain", "fin/all")
ZONE, STEPS, HOURS = ("settings", "timezone"), ("chain", "steps"), ("etl", "hours")
OWN_HOURS = ("etl", "own hours")
_CHOICES = {
    "timezone": [None, "Asia/Tokyo", "Europe/Berlin", "Africa/Cairo"],
    "hours": [1, 2, 3],
    "own hours": [None, 1, 2, 3],
    "enabled": [None, False],
    "retries": [None, 1, 2, 3],
    "A": [None, "x", "y", "z"],
}


def tasks_in(cells):
    return sorted(thing for thing, field in cells if field == "name" and cells[thing, field])


def task_key(cells, number):
    return Key("task", f"{SITE}/{cells[number, 'name']}")


def file_text(cells, old_names=()):
    def task(number):
        return {
            "environment": "etl",
            "command": f"job {number}",
            "enabled": cells.get((number, "enabled")),
            "retries": cells.get((number, "retries")),
            "env": {"KEPT": "1"} | ({"A": it} if (it := cells.get((number, "A"))) else {}),
            "renamed_from": dict(old_names).get(number),
        }

    own = {SITE: {"daily_hours": hours}} if (hours := cells.get(OWN_HOURS)) else None
    limits = {"default": {"daily_hours": cells[HOURS]}, "sites": own}
    site = {
        "tasks": {cells[it, "name"]: task(it) for it in tasks_in(cells)},
        "chains": {"all": {"steps": [cells[it, "name"] for it in cells[STEPS]]}},
    }
    environments = {"etl": {"type": "local", "slots": 4, "limits": limits}}
    top = {"timezone": cells.get(ZONE), "nodes": {"preferred": "a"}}
    return json.dumps({**top, "environments": environments, "sites": {SITE: site}})


def documents(cells):
    return read_file(file_text(cells).encode()).documents


class TwoEditors:
    """Drives a `target`, which has `save`, `rename`, `apply`, `restart` and `documents`."""

    def __init__(self, target, seed):
        self.target, self.random, self.seen = target, random.Random(seed), Counter()
        self.in_file = {HOURS: 1, STEPS: (0,)} | {(it, "name"): f"t{it}" for it in range(3)}
        self.old_names, self.last_number = {}, 2
        self.applied, self.in_force = dict(self.in_file), dict(self.in_file)
        assert not target.restart(file_text(self.in_file), "a", overwrite=False)

    def run(self, steps):
        for _ in range(steps):
            self.random.choice([self.edit_file, self.edit_beside] * 2 + [self.apply])()
            assert self.target.documents() == documents(self.in_force)

    def edit_file(self):
        cells, number = self.in_file, self.random.choice(tasks_in(self.in_file))
        action = self.random.choice(["set"] * 6 + ["add", "rename", "copy name"])
        if action == "add":
            self._add(cells)
        elif action == "set" and (changed := self._set(cells, number)) == ZONE:
            cells[changed] = cells[changed] or "UTC"  # leaving a setting out says nothing of it
        elif action != "set" and (number, "name") in self.applied:
            stored = self.in_force[number, "name"]
            cells[number, "name"] = (action == "copy name" and stored) or self._new_name()
            old = self.applied[number, "name"]
            self.old_names[number] = None if old == cells[number, "name"] else old

    def edit_beside(self):
        cells, number = self.in_force, self.random.choice(tasks_in(self.in_force))
        action = self.random.choice(["set"] * 6 + ["add", "rename", "delete"])
        key = task_key(cells, number)
        if action == "rename":
            cells[number, "name"] = self._new_name()
            self.target.rename(key, task_key(cells, number))
            return
        if action == "add":
            key = task_key(cells, self._add(cells))
        elif action == "set":
            thing, _ = self._set(cells, number)
            key = {"settings": SETTINGS, "etl": ETL, "chain": CHAIN}.get(thing, key)
        elif number not in cells[STEPS]:
            cells[number, "name"] = None
        self.target.save(key, documents(cells).get(key))

    def apply(self):
        overwrite = self.random.random() < 0.15
        text = file_text(self.in_file, self.old_names) + "\n# a comment" * self.random.randrange(3)
        if self.random.random() < 0.5:
            has_conflict = self.target.apply(text, overwrite=overwrite)
        else:
            has_conflict = self.target.restart(text, self.random.choice("ab"), overwrite=overwrite)
        expected = self._overwritten() if overwrite else self._merged()
        assert has_conflict == (expected is None)
        if expected is None:
            self.seen["conflict"] += 1
            return
        if not overwrite and expected not in (self.in_force, self.in_file):
            self.seen["merge"] += 1
        self.in_force, self.applied = expected, dict(self.in_file)

    def _merged(self):
        """Every edit of either side is in force, or else there must be a conflict."""
        result = dict(self.in_force)
        for cell in self.in_file:
            was, said, stored = (it.get(cell) for it in (self.applied, self.in_file, self.in_force))
            name = cell[0], "name"
            is_deleted = name in self.applied and self.in_force[name] is None
            if said != was and (is_deleted or stored not in (was, said)):
                return None
            result[cell] = said if said != was else stored
        return result if set(result[STEPS]) <= set(tasks_in(result)) else None

    def _overwritten(self):
        named = {thing for thing, _ in self.in_file} - {"settings"}
        return {it: v for it, v in self.in_force.items() if it[0] not in named} | self.in_file

    def _set(self, cells, number):
        cell = self.random.choice(
            [ZONE, HOURS, OWN_HOURS, STEPS, *((number, it) for it in ("enabled", "retries", "A"))]
        )
        if cell == STEPS:
            cells[cell] = tuple(self.random.choices(tasks_in(cells), k=self.random.randint(1, 2)))
        else:
            cells[cell] = self.random.choice(_CHOICES[cell[1]])
        return cell

    def _add(self, cells):
        name = self._new_name()
        cells[self.last_number, "name"] = name
        return self.last_number

    def _new_name(self):
        self.last_number += 1
        return f"t{self.last_number}"
