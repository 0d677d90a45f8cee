import pytest

from slotwise.config import imported
from slotwise.config.errors import ConfigError
from slotwise.config.file.reader import read_file
from slotwise.config.keys import Key
from slotwise.config.merging.plan import plan
from slotwise.config.planning import plan_edit

FILE = """\
environments:
  etl: {type: local, slots: 1}
sites:
  finance:
    tasks:
      a:
        environment: etl
        command: load
        imported: {environment: prod, schedule: s, id: one}
"""
A, B, C = (Key("task", f"finance/{name}") for name in "abc")
STORED = read_file(FILE.encode()).documents
TASK = STORED[A]


def test_a_file_of_the_first_release_reads_as_if_it_had_no_digests():
    old = FILE.replace("id: one", "id: one, source: 1a, digest: 2b, addresses: {ann: a@b.org}")
    assert read_file(old.encode()).documents == STORED


@pytest.mark.parametrize("current", [{}, STORED])
def test_a_second_task_with_an_id_is_refused_at_its_line(current):
    second = FILE[FILE.index("      a:") :].replace(" a:", " b:")
    with pytest.raises(ConfigError) as error:
        plan(current, read_file((FILE + second).encode()), prune=False)
    [problem] = error.value.problems
    assert (problem.line, problem.path[-3:]) == (13, ("b", "imported", "id"))
    assert 'the task "finance/a" has this id too' in problem.cause


@pytest.mark.parametrize(
    "edits",
    [
        {B: TASK},
        {Key("chain", "finance/b"): {"steps": ["a"], "imported": TASK["imported"]}},
        {Key("site", "sales"): {}, Key("task", "sales/a"): TASK},
        {A: None, B: TASK, C: TASK},
    ],
)
def test_an_edit_may_not_give_an_id_twice(edits):
    with pytest.raises(ConfigError, match="has this id too"):
        plan_edit(STORED, edits)


@pytest.mark.parametrize(
    "edits",
    [
        {A: None, B: TASK},
        {B: TASK | {"imported": TASK["imported"] | {"environment": "other"}}},
        {A: TASK | {"imported": None}, B: TASK},
    ],
)
def test_an_id_may_move_and_another_tableau_may_have_it_too(edits):
    assert len(plan_edit(STORED, edits)) == len(edits)


def test_a_stored_pair_may_be_edited_and_renamed_but_not_added_to():
    pair = {**STORED, B: TASK}
    for edits in (
        {Key("environment", "etl"): {"type": "local", "slots": 2}},
        {B: TASK | {"retries": 1}},
        {B: None, C: TASK},
    ):
        assert len(plan_edit(pair, edits)) == len(edits)
    with pytest.raises(ConfigError, match="has this id too"):
        plan_edit(pair, {C: TASK})


def test_each_task_is_looked_at_only_a_few_times(monkeypatch):
    looks, tableau_id = [], imported.tableau_id
    monkeypatch.setattr(imported, "tableau_id", lambda body: looks.append(1) or tableau_id(body))
    tasks = {
        Key("task", f"finance/{n}"): TASK | {"imported": TASK["imported"] | {"id": str(n)}}
        for n in range(200)
    }
    plan_edit(STORED, tasks)
    assert len(tasks) < len(looks) < 10 * len(tasks)
