from collections import Counter
from pathlib import Path

from slotwise.config.file.export import export
from slotwise.config.file.reader import read_file
from slotwise.config.merging.plan import plan
from slotwise.core.model.clock import DAY, HOUR
from slotwise.replay.estate import generate, history_csv

EXAMPLE = Path(__file__).parents[2] / "examples" / "history.csv"


def test_the_example_history_is_what_the_generator_gives():
    assert EXAMPLE.read_text().splitlines() == history_csv(generate()).splitlines()
    assert EXAMPLE.stat().st_size < 400_000


def test_an_estate_is_a_valid_set_up_and_depends_on_its_seed_alone():
    documents = generate(2).documents()
    changes = plan({}, read_file(export(documents).encode()), prune=False)
    assert {change.key: change.after for change in changes} == documents
    assert generate(2) == generate(2)
    assert generate(2).usual_s != generate(3).usual_s


def test_work_peaks_at_five_and_deadlines_get_the_morning_chains_through_it():
    estate = generate()
    with_deadlines, without = (
        estate.play(estate.documents(deadlines=it), 3) for it in (True, False)
    )
    assert Counter(run.queued_at % DAY // HOUR for run in without).most_common(1)[0][0] == 5
    deadlines = {(run.name, run.due_at): run.ready_by for run in with_deadlines if run.progress}

    def missed(runs):
        return sum(run.ended_at > deadlines[run.name, run.due_at] for run in runs if run.progress)

    assert missed(with_deadlines) < missed(without)
