"""A stored set-up with its file records, edited as the services would, with no server."""

import pytest

from slotwise.config.keys import Key
from slotwise.config.merging.bases import FileHistory
from slotwise.config.merging.differences import differences, in_no_file
from slotwise.config.merging.plan import MergeConflicts, plan_file
from slotwise.config.merging.records import follow_edits
from slotwise.config.planning import edits_of, plan_edit
from slotwise.config.renaming import plan_rename
from tests.config.files import file


def without_none(mapping):
    return {key: it for key, it in mapping.items() if it is not None}


def summary(found):
    return [(it.key.name, ".".join(it.path), it.problem or it.stored) for it in found]


class Stored:
    def __init__(self):
        self.current, self.records, self.served = {}, {}, {}

    def apply(self, text, name="", served=None, **options):
        history = FileHistory(self.records, served=served)
        plan = plan_file(self.current, history, file(text, name), **options)
        self._commit(plan.changes, plan.record_edits)
        return plan

    def serve(self, text, **options):
        plan = self.apply(text, served=self.served, **options)
        self.served = file(text).documents
        return plan

    def conflicts(self, text, **options):
        with pytest.raises(MergeConflicts) as caught:
            self.apply(text, **options)
        return summary(caught.value.conflicts)

    def save(self, key, body):
        changes = plan_edit(self.current, {key: body})
        self._commit(changes, follow_edits(self.records, changes))

    def change(self, key, **values):
        self.save(key, without_none(self.current[key] | values))

    def rename(self, old, new):
        changes = plan_rename(self.current, old, new)
        self._commit(changes, follow_edits(self.records, changes))

    def differences(self):
        return summary(differences(self.current, self.records))

    def in_no_file(self):
        return [(it.key.name, *it.path) for it in in_no_file(self.current, self.records)]

    def tasks(self):
        return sorted(key.name for key in self.current if key.section == "task")

    def _commit(self, changes, record_edits):
        self.current = without_none(self.current | edits_of(changes))
        self.records = without_none(self.records | record_edits)


def task(name):
    return Key("task", f"fin/{name}")
