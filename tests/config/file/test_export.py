import json
import random
import re

import pytest

from slotwise.config.file.export import export
from slotwise.config.file.reader import read_file, read_files
from slotwise.config.file.source import NamedFile
from slotwise.config.file.split import split
from slotwise.config.keys import Key
from slotwise.config.merging.plan import plan
from slotwise.config.planning import plan_edit
from tests.config.files import ESTATE, applied, changed

NAME_PARTS = [
    *[
        "null",
        "~",
        "<<",
        "=",
        "true",
        "no",
        "007",
        "1.10",
        "1e3",
        "05:00",
        "-",
        "---",
        "é",
        "名前",
        "😀",
        "<script>",
        "=1+1",
        "[a]",
        "{b}",
        "'c'",
        '"d"',
    ],
    *["#e", "&f", "!g", "%h", "@i", "`j", "|", ">", ",", "\\", "a:"],
    "a: b",
    "a #b",
    "a\u00a0b",
    "\ufeff",
    "long " * 12 + "name",
]
TEXT_PARTS = [*NAME_PARTS, *"\n\t\r\x1b\x85\u2028\x7f */?", "", "  ", " \n ", "word  " * 40]


def random_edits(rng):
    def name():
        return "".join(rng.choices(NAME_PARTS, k=rng.choice([1, 1, 3])))

    def text():
        return "".join(rng.choices(TEXT_PARTS, k=rng.choice([1, 1, 5])))

    site, environment, schedule, task, flow = name(), name(), name(), name(), f"f{name()}f"
    limits = {"default": rng.choice([{}, "none"]), "sites": {site: {"daily_hours": "none"}}}
    return {
        Key("site", site): {},
        Key("environment", environment): {"type": "local", "slots": 2, "limits": limits},
        Key("schedule", schedule): {"every": f"{rng.randint(1, 86400)}s", "between": "18:00-5:00"},
        Key("task", f"{site}/{task}"): {
            "environment": environment,
            "schedule": schedule,
            "command": rng.choice([["x", text(), text()], f"{text()}x".replace("\u00a0", "")]),
            "env": {name().replace("=", "_"): text()},
            "description": text(),
            "owner": name(),
            "timeout": f"{rng.randint(1, 10**9)}ms",
        },
        Key("task", f"{site}/{flow}"): {
            "environment": "prod",
            "flow": name(),
            "outputs": [name(), name()],
            "parameters": {name(): text()},
        },
        Key("chain", f"{site}/chain"): {
            "steps": [task, [task, flow], {"task": task, "stop_on_failure": False}]
        },
    }


@pytest.mark.parametrize("seed", range(4))
def test_an_export_applies_again_with_no_difference(seed):
    rng, estate = random.Random(seed), applied(ESTATE)
    for _ in range(75):
        documents = changed(estate, plan_edit(estate, random_edits(rng)))
        assert plan(documents, read_file(export(documents).encode()), prune=True) == []


def test_an_export_does_not_depend_on_the_order_of_stored_keys():
    documents = applied(ESTATE)
    shuffled = {
        key: json.loads(json.dumps(body, sort_keys=True))
        for key, body in reversed(documents.items())
    }
    assert export(shuffled) == export(documents)


def test_nothing_exports_as_a_file_of_nothing():
    assert applied(export({})) == {}


def read_split(documents):
    texts = split(export(documents).encode())
    return read_files([NamedFile(name, text.encode()) for name, text in texts.items()])


@pytest.mark.parametrize("seed", range(2))
def test_a_split_export_holds_the_same_documents(seed):
    rng, estate = random.Random(seed), applied(ESTATE)
    for _ in range(75):
        documents = changed(estate, plan_edit(estate, random_edits(rng)))
        assert read_split(documents).documents == documents


@pytest.mark.parametrize("script", ["a\nb", "a\n\n\n", "\n a\n", " a\nb \n", "a\n---\n# b\n\tc"])
def test_a_script_keeps_its_spaces_and_line_ends(script):
    task = {"environment": "e", "command": ["sh", script]}
    documents = {Key("site", "s"): {}, Key("task", "s/t"): task}
    assert read_split(documents).documents == documents


def test_each_site_gets_a_file_whose_name_is_safe_and_distinct_on_any_system():
    odd = ["CON", "nul", "com1", "aux.b", ".hidden", "...", "-a", "a\\b", "c:", "a.", "a b", "a-b"]
    alike = ["hr", "HR", "Hr", "é", "e", "财" * 200, "财" * 199, "x" * 200, "x" * 199]
    sites = [*odd, *alike, "shared", "FinanceEU"]
    source = read_split({Key("site", site): {} for site in sites})
    files = {site: source.file_of(Key("site", site)).file for site in sites}
    assert len(set(files.values())) == len(sites)
    for name in files.values():
        assert re.fullmatch(r"sites/[a-z0-9][a-z0-9_-]{0,80}\.yaml", name)
        assert not re.match(r"sites/(con|nul|aux|com1)\.", name)
    assert (files["hr"], files["FinanceEU"]) == ("sites/hr.yaml", "sites/financeeu.yaml")
    assert files["CON"] in read_split({Key("site", "CON"): {}}).names


def test_a_changed_key_changes_one_line_of_one_file():
    before, after = (
        {f"{name} {line}" for name, text in texts.items() for line in text.splitlines()}
        for estate in (ESTATE, ESTATE.replace("timeout: 90m", "timeout: 90m, enabled: false"))
        for texts in [split(export(applied(estate)).encode())]
    )
    assert [line.split() for line in before ^ after] == [
        ["sites/finance.yaml", "enabled:", "false"]
    ]
