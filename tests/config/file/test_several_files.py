import jsonschema
import pytest
import yaml

from slotwise.config.errors import ConfigError
from slotwise.config.file import parser, reader
from slotwise.config.file.json_schema import json_schema
from slotwise.config.file.reader import read_files
from slotwise.config.file.source import NamedFile
from slotwise.config.keys import SETTINGS, Key
from slotwise.config.merging.plan import plan

SHARED = "timezone: UTC\nenvironments:\n  etl: {type: local, slots: 1}\n"


def tasks(**more_keys):
    rows = (f"      {n}: {{environment: etl, command: x, {it}}}\n" for n, it in more_keys.items())
    return "sites:\n  fin:\n    tasks:\n" + "".join(rows)


def chain(name, more=""):
    return f"sites:\n  fin:\n    chains:\n      {name}: {{steps: [t], {more}}}\n"


def read(**texts):
    return read_files([NamedFile(name, text.encode()) for name, text in texts.items()])


def refused(current=None, prune=False, **texts):
    with pytest.raises(ConfigError) as caught:
        plan(current or {}, read(**texts), prune=prune)
    return str(caught.value).splitlines()


def test_a_site_and_the_settings_may_be_spread_over_files():
    notify = "timezone:\npurge: true\nsites:\n  fin:\n    notify: [a@example.com]\n"
    source = read(a=SHARED, b=tasks(t=""), c=notify, d=chain("c"), e="# nothing yet\n")
    assert source.documents[SETTINGS].keys() == {"timezone", "purge"}
    assert source.documents[Key("site", "fin")] == {"notify": ["a@example.com"]}
    assert {key.section: source.file_of(key) for key in source.documents} == {
        "settings": ("a", 1),
        "environment": ("a", 3),
        "site": ("c", 5),
        "task": ("b", 4),
        "chain": ("d", 4),
    }
    assert source.file_of(SETTINGS, "purge") == ("c", 2)
    assert source.file_of(Key("task", "fin/other")) is None


@pytest.mark.parametrize(
    ("first", "second", "start", "line"),
    [
        (SHARED, "environments: {' etl': {type: local, slots: 2}}", "1: environments. etl", 3),
        (SHARED, "\ntimezone: UTC", "2: timezone", 1),
        ("\npurge: false", "purge: true", "1: purge", 2),
        (tasks(s="", t=""), tasks(t=""), "4: sites.fin.tasks.t", 5),
        (tasks(t=""), chain("t"), "4: sites.fin.chains.t", 4),
        ("\nsites: {fin: {notify: []}}", "sites: {fin: {notify: []}}", "1: sites.fin.notify", 2),
    ],
)
def test_what_is_given_twice_is_refused_with_both_places(first, second, start, line):
    [message] = refused(a=first, b=second)
    assert message.startswith(f"b: line {start}: ")
    assert f"already given on line {line} of a." in message


def test_the_errors_of_every_file_are_reported_together():
    lines = refused(a="\n\nshedules:\n", b="a: [\n", c="[]", d=tasks(t="retries: x"))
    assert [line[:9] for line in lines] == ["a: line 3", "b: line 2", "c: line 1", "d: line 4"]


def test_a_wrong_reference_is_reported_in_the_file_that_holds_it():
    notify = "sites:\n  fin:\n    notify: [chat]\n"
    lines = refused(a=SHARED, b=tasks(t="schedule: no"), c=notify, d="\naccess: {tableau: x}")
    assert [line[:9] for line in lines] == ["b: line 4", "c: line 3", "d: line 2"]


def test_a_problem_in_a_stored_definition_blames_no_file_of_several():
    current = read(a=SHARED, b=tasks(t="")).documents
    spark = "environments: {etl: {type: spark, slots: 1, url: 'http://a:1', ui_url: 'http://a:2'}}"
    assert refused(current, a=spark, b="")[0].startswith("sites.fin.tasks.t.environment: ")
    assert refused(current, a=spark)[0].startswith("a: sites.fin.tasks.t.environment: ")


def test_empty_files_prune_nothing():
    current = read(a=SHARED).documents
    assert "would delete everything" in refused(current, prune=True, a="", b="# soon")[0]
    assert plan(current, read(a="# soon", b=SHARED, c="{}"), prune=True) == []
    with pytest.raises(ConfigError, match=r"^b: line 1: the file is empty"):
        read(a=SHARED, b="\n").check_prunable()


def test_a_file_copied_from_markdown_is_told_so():
    assert "Take out the lines of ```" in refused(a=f"```yaml\n{SHARED}```\n")[0]


@pytest.mark.parametrize(
    ("module", "limit", "value", "words"),
    [
        (reader, "MAX_FILES", 2, "more than 2 files"),
        (reader, "MAX_FILE_BYTES", 100, "MB in all"),
        (parser, "MAX_VALUES", 20, "this and the files before it hold more than 20"),
    ],
)
def test_the_limits_hold_for_the_total(monkeypatch, module, limit, value, words):
    monkeypatch.setattr(module, limit, value)
    assert read(a=tasks(a=""))
    [message] = refused(a=tasks(a=""), b=tasks(b=""), c=tasks(c=""))
    assert words in message


def test_large_files_are_read_whole(monkeypatch):
    monkeypatch.setattr(parser, "SAMPLE_VALUES", 10)
    many = tasks(**{f"t{number}": f"renamed_from: o{number}" for number in range(100)})
    source = read(a=many, b=SHARED)
    assert (len(source.renames), source.file_of(Key("task", "fin/t99"))) == (100, ("a", 103))


def test_a_file_name_is_safe_to_print_and_to_store():
    assert read(**{"a\0\x1b\udcff": SHARED}).file_of(SETTINGS).file == r"a\x00\x1b\udcff"
    assert "at most 1,000 characters" in refused(**{"a" * 1001: SHARED})[0]


def test_a_rename_is_an_instruction_and_is_not_stored():
    texts = tasks(t="renamed_from: ' 007'", u="renamed_from: null"), chain("c", "renamed_from: d")
    source = read(a=texts[0], b=texts[1])
    assert source.renames == {
        Key("task", "fin/t"): Key("task", "fin/007"),
        Key("chain", "fin/c"): Key("chain", "fin/d"),
    }
    assert source.documents == read(a=tasks(t="", u=""), b=chain("c")).documents
    for text in texts:
        jsonschema.validate(yaml.safe_load(text), json_schema())


@pytest.mark.parametrize(
    ("first", "keys", "words"),
    [
        ("", "renamed_from: t", "the task's own name"),
        ("", "renamed_from: hr/old", "renamed only within its site"),
        ("", "renamed_from: [a, b]", "expected text"),
        ("", "renamed_form: old", 'Did you mean "renamed_from"?'),
        (tasks(old=""), "renamed_from: old", '"old" is still defined on line 4 of a.'),
        (chain("old"), "renamed_from: old", '"old" is still defined on line 4 of a.'),
        (tasks(u="renamed_from: o"), "renamed_from: o", '"o" is already renamed on line 4 of a.'),
    ],
)
def test_a_rename_that_cannot_be_meant_is_refused(first, keys, words):
    [message] = refused(a=first, b=tasks(t=f"\n        {keys}"))
    assert message.startswith("b: line 5: sites.fin.tasks.t.renamed_f")
    assert words in message
