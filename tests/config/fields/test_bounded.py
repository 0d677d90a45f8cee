"""A set-up with very many errors costs little more to refuse than one with a few."""

import json

import pytest
from pydantic import ValidationError

from slotwise.config.environments.limits import LimitsSpec
from slotwise.config.errors import MAX_PROBLEMS
from slotwise.config.file import parser, reader
from slotwise.config.tasks import ChainSpec
from slotwise.config.work import CommandWork
from tests.config.files import ESTATE, file, refused

MANY = [f"n{number}" for number in range(1000)]


@pytest.mark.parametrize(
    ("model", "body"),
    [
        (CommandWork, {"command": "true", "env": {name: [] for name in MANY}}),
        (ChainSpec, {"steps": [{} for _ in MANY]}),
        (LimitsSpec, {"sites": {name: {"daily_hours": "x"} for name in MANY}}),
    ],
)
def test_validation_stops_once_there_are_more_errors_than_are_shown(model, body):
    with pytest.raises(ValidationError) as caught:
        model.model_validate(body)
    assert caught.value.error_count() == MAX_PROBLEMS + 1


def test_errors_far_apart_in_a_long_mapping_are_each_reported():
    env = dict.fromkeys(MANY, "") | {"n3": [], "n999": []}
    task = {"environment": "e", "command": "true", "env": env}
    rows = refused(json.dumps({"sites": {"s": {"tasks": {"t": task}}}})).splitlines()
    assert [row.split(": ")[1].rpartition(".")[2] for row in rows] == ["n3", "n999"]


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(parser, "SAMPLE_VALUES", 10)


def tasks_file(last="environment: e, command: *long"):
    """A file in which each task's required keys come after its long values."""
    env = ", ".join(f"{name}: x" for name in MANY[:100])
    first = f"env: {{{env}}}, command: &long [{', '.join(MANY[:100])}], environment: e"
    bodies = [first, *["environment: e, command: *long"] * 98, last]
    rows = (f"      t{number}: {{{body}}}\n" for number, body in enumerate(bodies))
    return "sites:\n  s:\n    tasks:\n" + "".join(rows)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"timezone: [{'[], ' * 1000}]", "line 1: timezone: expected text"),
        ("schedules:\n" + "".join(f"  {name}: {{}}\n" for name in MANY), "more problems"),
        (tasks_file() + "shedules:\n", 'line 104: shedules: unknown key. Did you mean "sch'),
        (tasks_file("]"), "line 103: not valid YAML"),
    ],
    ids=["lists", "documents", "last key", "syntax"],
)
def test_a_large_wrong_file_is_refused_without_being_built(small_sample, monkeypatch, text, words):
    monkeypatch.delattr(reader, "parse")
    assert words in refused(text)
    assert len(str(parser.parse_sample(f"[{'[], ' * 1000}]".encode())[0])) < 1000


@pytest.mark.parametrize("text", [ESTATE, tasks_file()], ids=["estate", "long values"])
def test_a_large_file_is_read_whole(request, text):
    whole = file(text).documents
    request.getfixturevalue("small_sample")
    assert file(text).documents == whole


def test_an_error_that_the_sample_leaves_out_is_still_found(small_sample):
    assert refused(tasks_file("environment: e")).startswith("line 103: sites.s.tasks.t99: ")
