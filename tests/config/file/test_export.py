import json
import random

import pytest

from slotwise.config.file.export import export
from slotwise.config.file.reader import read_file
from slotwise.config.keys import Key
from slotwise.config.planning import plan, plan_edit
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
