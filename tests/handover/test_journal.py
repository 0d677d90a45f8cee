import json
import os
import shutil
from pathlib import Path

import pytest

from slotwise.core.model.refusals import Refusal
from slotwise.handover.journal import CutoverJournal, CutoverStep

FIRST_VERSION = Path(__file__).with_name("journal-1.json")
NIGHTLY = "c9cff7f9-309c-4361-99ff-d4ba8c9f5467"


def test_a_journal_of_the_first_version_still_rolls_back(bench):
    schedule = bench.schedule(id=NIGHTLY, active=False)
    kept = json.loads(FIRST_VERSION.read_text())
    kept["connection"]["url"] = bench.tableau.url
    bench.journal_path.write_text(json.dumps(kept))

    bench.roll_back(schedule, with_server=False)

    assert schedule.active
    (piece,) = CutoverJournal.open(bench.journal_path).get(NIGHTLY).work
    assert str(piece) == "finance: the full refresh of 'Finance/Orders'"


def test_it_holds_no_secret(bench):
    bench.refresh(bench.schedule())
    bench.take()
    bench.cut_over()
    text = bench.journal_path.read_text()
    assert "slotwise.secret" in text
    assert bench.tableau.token.secret not in text


def test_a_write_that_fails_leaves_the_last_one_whole(tmp_path, monkeypatch):
    journal = CutoverJournal.open(shutil.copy(FIRST_VERSION, tmp_path / "journal.json"))

    def full(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Refusal, match="No space left"):
        journal.write(journal.get(NIGHTLY), CutoverStep.STOPPING)
    assert CutoverJournal.open(journal.path).get(NIGHTLY).step is CutoverStep.CUT_OVER


def test_nothing_is_suspended_if_the_journal_cannot_be_written(bench, tmp_path):
    bench.refresh(nightly := bench.schedule())
    bench.take()
    bench.journal_path = tmp_path / "missing" / "journal.json"
    with pytest.raises(Refusal, match="cannot be written"):
        bench.cut_over()
    assert nightly.active


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_opens_as_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / "journal.json"
    path.write_text(FIRST_VERSION.read_text(), encoding, newline="\r\n")
    assert CutoverJournal.open(path).contents == CutoverJournal.open(FIRST_VERSION).contents


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "later version"),
        ('"cut_over"', '"flying"', "damaged, at schedules"),
        ('"daily": "05:00"', '"daily": "never"', "damaged, at schedules"),
        ("slotwise-handover", "something-else", "not a journal"),
        ("{", "", "no JSON at line 2"),
        ('"schedules"', '"schedule"', "damaged, at schedules"),
        ('"version": 1', '"version": "one"', "damaged, at version"),
    ],
)
def test_one_that_cannot_be_trusted_is_refused_with_the_cause(tmp_path, old, new, cause):
    path = tmp_path / "journal.json"
    path.write_text(FIRST_VERSION.read_text().replace(old, new))
    with pytest.raises(Refusal, match=cause):
        CutoverJournal.open(path)


def test_one_of_another_tableau_is_not_added_to():
    with pytest.raises(Refusal, match="another Tableau"):
        CutoverJournal.open_for(FIRST_VERSION, "prod", {"url": "https://other.example.com"})
