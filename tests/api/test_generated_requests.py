"""Schemathesis makes requests from the OpenAPI document, both valid and not."""

import json
import logging
import os
import subprocess
import sys

import pytest

from tests.support.sealed import CHAIN, ENVIRONMENT, SCHEDULE, SITE, TASK, USER, sealed_server

pytestmark = pytest.mark.slow

SEED = os.environ.get("SCHEMATHESIS_SEED", "1")
EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "10")

# Half of all texts name something that exists, so that requests get past the first look-up.
CONFIG = f"""
[dictionaries.names]
values = {json.dumps([SITE, TASK, CHAIN, ENVIRONMENT, SCHEDULE, USER, f"{SITE}/{TASK}", "UTC"])}

[generation.dictionaries]
string = {{ dictionary = "names", probability = 0.5 }}

# Tableau refuses to sign in to a site that it does not have, and that is passed on as 503.
[[operations]]
include-path-regex = "^/content"
checks.not_a_server_error.expected-statuses = ["2xx", "4xx", "503"]
"""
HOOKS = """
import schemathesis

schemathesis.serializer.alias("application/zip", "application/octet-stream")
"""
VARIABLES = {"SCHEMATHESIS_HOOKS": "hooks", "PYTHONHASHSEED": "0", "no_proxy": "*"}


def test_no_generated_request_causes_a_server_error(tmp_path, database_url, caplog):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    (tmp_path / "hooks.py").write_text(HOOKS)
    with sealed_server(tmp_path, database_url) as server:
        api = f"{server.folder.read('url')}/api/v1"
        options = {
            "url": api,
            "header": f"Authorization: Bearer {server.folder.read('token')}",
            "checks": "not_a_server_error",
            "phases": "coverage,fuzzing",
            "seed": SEED,
            "max-examples": EXAMPLES,
            "max-redirects": 0,
            "generation-database": "none",
            "generation-with-security-parameters": "false",
            "suppress-health-check": "all",
            "warnings": "off",
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api}/openapi.json"]
        done = subprocess.run(
            [*command, *(f"--{name}={value}" for name, value in options.items())],
            cwd=tmp_path,
            env=os.environ | VARIABLES,
            capture_output=True,
            text=True,
        )
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        assert server.get("/audit", action="retry"), "No request reached the leader."
    assert not [it.getMessage() for it in caplog.records if it.levelno >= logging.ERROR]
