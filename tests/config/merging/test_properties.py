from collections import Counter

from slotwise.config.merging.plan import MergeConflicts
from tests.config.merging.stored import Stored
from tests.support.two_editors import TwoEditors


class Target:
    def __init__(self):
        self._stored = Stored()
        self.save, self.rename = self._stored.save, self._stored.rename

    def documents(self):
        return self._stored.current

    def apply(self, text, overwrite):
        try:
            self._stored.serve(text, overwrite=overwrite)
        except MergeConflicts:
            return True
        return False

    def restart(self, text, _node, overwrite):
        return self.apply(text, overwrite)


def test_each_edit_is_in_force_or_reported_as_a_conflict():
    seen = Counter()
    for seed in range(30):
        editors = TwoEditors(Target(), seed)
        editors.run(50)
        seen += editors.seen
    assert min(seen["merge"], seen["conflict"]) > 30
