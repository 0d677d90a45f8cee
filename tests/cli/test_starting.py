import json
import os
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml

from slotwise.config.file.json_schema import json_schema
from slotwise.config.file.reader import read_file
from slotwise.config.merging.plan import plan
from tests.test_docs import EXAMPLES


def slotwise(*arguments, python=(), **options):
    command = [sys.executable, *python, "-m", "slotwise", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_the_starter_applies_as_it_is_and_with_its_examples_uncommented(tmp_path):
    assert slotwise("init", cwd=tmp_path).returncode == 0
    text = (tmp_path / "slotwise.yaml").read_text()
    body = text[text.index("timezone:") :]
    uncommented = re.sub(r"(?m)^( *)# ", r"\1", body)
    names = [
        {change.key.name for change in plan({}, read_file(each.encode()), prune=False)}
        for each in (text, uncommented)
    ]
    assert names[1] - names[0] == {"prod", "erp", "default/orders", "default/morning"}
    jsonschema.validate(yaml.safe_load(uncommented), json.loads(slotwise("schema").stdout))


def test_init_never_overwrites(tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")
    result = slotwise("init", "mine.yaml", cwd=tmp_path)
    assert (result.returncode, (tmp_path / "mine.yaml").read_text()) == (2, "mine")
    assert "File exists" in result.stderr


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_schema_accepts_every_example(name):
    as_json = json.dumps(yaml.safe_load(EXAMPLES[name]), default=str)  # editors take dates as text
    jsonschema.validate(json.loads(as_json), json_schema())


@pytest.mark.parametrize(
    "text",
    [
        "enviroments: {}",
        "environments: {etl: {type: local, slots: 1, url: x}}",
        "environments: {etl: {type: local, slots: 1, policy: quickest}}",
        "sites: {a: {tasks: {t: {environment: etl}}}}",
        "sites: {a: {tasks: {t: {environment: etl, command: x, retrys: 2}}}}",
        "sites: {a: {chains: {c: {steps: [{task: t, stop: false}]}}}}",
    ],
)
def test_the_schema_marks_a_wrong_key_or_choice(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), json_schema())


def test_help_imports_no_server():
    imported = slotwise("--help", python=["-X", "importtime"]).stderr
    assert "slotwise.cli" in imported
    assert not re.findall(r"\| +(fastapi|sqlalchemy|pydantic|uvicorn|httpx)$", imported, re.M)


def test_the_shell_completes_commands():
    asked = {"_SLOTWISE_COMPLETE": "complete_bash", "COMP_WORDS": "slotwise re", "COMP_CWORD": "1"}
    offered = slotwise(env=os.environ | asked).stdout.split()
    assert sorted(offered) == ["replay", "restore", "resume", "retry"]
