"""The loads of a command with `watches` or `writes: {dbt}`, from what its keeper has kept."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from slotwise.config.loads import DbtSpec
from slotwise.core.model.jobs import JobState
from slotwise.core.model.loads import Load, Report, Way
from slotwise.dbt.artifacts import target_in
from slotwise.executors.local.dbt_reader import Answer, stamp_of
from slotwise.executors.local.output import MAX_LINE_CHARS
from slotwise.executors.local.wire import Message

MAX_VERSION_CHARS = 200
READER_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from slotwise.executors.local.dbt_reader import main; main()"
)
NOT_KEPT = (
    "The keeper of commands kept no loads of it. A keeper from before an upgrade cannot, and is "
    "replaced once no command is running."
)
NO_ANSWER = (
    "The process that reads dbt's results was killed, failed or took too long. "
    "Report them with `slotwise loaded --dbt`."
)
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")  # as psql and sqlcmd end a result


def are_wanted(work: Mapping[str, Any]) -> bool:
    return bool(work.get("watches")) or isinstance(work.get("writes"), Mapping)


def reader_for(spec: DbtSpec) -> Message:
    """How the keeper is to start the reader. Call this just before the command starts."""
    modules = json.dumps([str(Path(entry).absolute()) for entry in sys.path])
    stamp = json.dumps(stamp_of(target_in(Path(spec.dbt))))
    python = [sys.executable, "-I", "-X", "utf8"]
    return {
        "argv": [*python, "-c", READER_PROGRAM, modules, spec.dbt, spec.source, stamp],
        # Some builds of Python cannot load without this.
        "env": {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}},
    }


def found_in(job: Message) -> tuple[Report | None, str]:
    """A command's report, and why its loads are unknown if they are."""
    kept, has_succeeded = job.get("loads"), job["state"] == JobState.SUCCEEDED
    if not kept or job["state"] == JobState.RUNNING:
        return None, ""
    if "watches" in kept:
        return _watched(kept["watches"], kept["line"]) if has_succeeded else (None, "")
    try:
        answer = Answer.model_validate_json(kept["answer"])
    except ValidationError:
        return None, NO_ANSWER
    return answer.report, answer.problem or (answer.if_it_succeeded if has_succeeded else "")


def _watched(table: str, line: str) -> tuple[Report | None, str]:
    if not line:
        return None, f"The command printed no version of {table} on its standard output."
    if len(line) > MAX_LINE_CHARS:
        return None, f"The command's last line has more than {MAX_LINE_CHARS:,} characters."
    if _ROW_COUNT.fullmatch(line):
        return None, f"The command's last line is {line}, not a version. Print the value alone."
    if len(line) > MAX_VERSION_CHARS:  # cutting it could hide a change
        digest = hashlib.sha256(line.encode()).hexdigest()[:16]
        line = f"{line[: MAX_VERSION_CHARS - len(digest) - 1]}…{digest}"
    return Report((Load(table, version=line),), Way.WATCHES), ""
