"""Gives a rig the content and the counts that Tableau would, and asks how fresh things are."""

from collections import defaultdict
from datetime import UTC, datetime

from slotwise.core.constraints.base import Reader
from slotwise.core.freshness.answers import Freshness
from slotwise.core.freshness.expected import Expectations, Success
from slotwise.core.freshness.sentences import Sentences
from slotwise.core.lifecycle import content, ended_jobs, lineage
from slotwise.core.model.clock import DAY
from slotwise.core.model.content import (
    ContentKey,
    ContentLineage,
    ContentType,
    Count,
    ListedContent,
)
from slotwise.core.model.hosts import Host
from slotwise.core.model.jobs import JobOutcome, JobState, RemoteJob
from slotwise.core.model.lineage import Reading, RemoteContent, RemoteTable
from slotwise.core.model.setup import Kind
from slotwise.replay.forecast import forecast


def clock(instant):
    return instant and f"{datetime.fromtimestamp(instant, UTC):%H:%M}"


def refresh(name, **keys):
    """A task that refreshes the content of this name."""
    return {"environment": "prod", "datasource": name, **keys}


def _tables(names):
    return tuple(RemoteTable(it, Host("dw.example.com")) for it in names)


def _remote(names):
    return tuple(RemoteContent(it, it) for it in names)


class Site:
    """The content of the site `a` on `prod`. Each item's name is its id and its path too."""

    def __init__(self, rig):
        self.rig = rig
        self.listed, self.lineages, self.views = {}, {}, {}
        self._made_from = {}

    def add(self, name, kind="workbook", *, extract=False, reads=(), tables=(), **listed):
        """It reads other content and tables of `dw`: into its extract, or else live."""
        self.listed[name] = ListedContent(name, ContentType(kind), name, name, **listed)
        self.lineages[name] = ContentLineage(
            _remote([name] if extract else reads), () if extract else _tables(tables), tuple(reads)
        )
        self._made_from[name] = Reading(name, _tables(tables), _remote(reads))
        self.views[name] = 1
        return self

    def add_extract(self, name, **keys):
        return self.add(name, "datasource", extract=True, **keys)

    def read(self):
        """Have the engine learn all but the counts."""
        board = self._board()
        targets = ((name, task.target or "") for name, task in board.setup.tasks.items())
        found = {name: self._made_from.get(target.rpartition("/")[2]) for name, target in targets}
        lineage.learn(board, {name: it for name, it in found.items() if it})
        content.learn_list(board, "prod", "a", self.listed.values())
        content.learn_lineage(board, {self.key(name): it for name, it in self.lineages.items()})
        readings = content.readings_of(board, "prod", "a")
        readings.listed_at = readings.described_at = board.now
        self.rig.settle()
        return self

    def count(self, idle_days=0):
        """`idle_days` is how far back Tableau shows no use, which matters only the first time."""
        board, recent = self._board(), {idle_days * DAY: 0} if idle_days else {}
        counts = {name: n and Count((n,), recent) for name, n in self.views.items()}
        content.learn_counts(board, {self.key(name): it for name, it in counts.items()})
        content.readings_of(board, "prod", "a").counted_at = board.now
        self.rig.settle()

    def view(self, name):
        self.views[name] += 1
        self.count()

    def pass_days(self, days):
        """Each ends with a reading."""
        for _ in range(days):
            self.rig.wait(DAY)
            self.read().count()

    def others_job(self, task, began_at, ended_at):
        """Have the engine hear of a success that it did not start."""
        board, job = self._board(), RemoteJob("theirs", Kind.EXTRACT, task, began_at, began_at)
        outcome = JobOutcome(job, ended_at, JobState.SUCCEEDED)
        ended_jobs.teach(board, board.queues["prod"], task, outcome)
        self.rig.settle()

    def key(self, name):
        return ContentKey("prod", "a", name)

    def answer(self, name, board=None):
        """For a task or a chain by its full name, or else for content. It is from the store."""
        freshness = Freshness(board or self.rig.board())
        if "/" in name:
            return freshness.of_work(name)
        return freshness.of_content(freshness.board.content_map.by_key[self.key(name)])

    def state(self, name):
        return self.answer(name).state

    def says(self, name, hidden=()):
        """The explanation for a reader who may see all but the work and content in `hidden`."""
        board, successes = self.rig.board(), defaultdict(list)
        for run in forecast(self.rig.board(), DAY).runs:
            if run.is_done:
                successes[run.name].append(Success(run.start, run.end))
        expectations = Expectations(Freshness(board), successes.__getitem__)
        if "/" in name:
            about, expected_at = name, expectations.of_work(name)
        else:
            about = self.key(name)
            expected_at = expectations.of_content(board.content_map.by_key[about])
        reader = Reader(lambda it: it.name not in hidden)
        sentences = Sentences(board, reader, lambda it: it.key.id not in hidden, clock)
        return sentences.explain(self.answer(name, board), about, expected_at)

    def _board(self):
        self.rig.settle()  # so that its time is the rig's
        return self.rig.engine.board
