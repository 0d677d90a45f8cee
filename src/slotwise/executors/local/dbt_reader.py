"""The process that reads a command's dbt results, so that a large manifest burdens no other.

Each call of dbt replaces the results of the one before, so it looks at them while the command runs.
"""

import json
import select
import sys
from pathlib import Path

from pydantic import BaseModel

from slotwise.core.model.loads import Report
from slotwise.dbt import artifacts
from slotwise.dbt.artifacts import DbtError, Invocation
from slotwise.dbt.loads import report_of

LOOK_EVERY_S = 0.1  # dbt takes seconds to start
MAX_ANSWER_MB = 20


class Answer(BaseModel):
    """It waits in the keeper's journal, perhaps for a later version of the server."""

    report: Report | None = None
    problem: str = ""
    if_it_succeeded: str = ""  # a problem only then, since a failure is told anyway


def stamp_of(target: Path) -> list[int] | None:
    """What changes when the results are written. No clock is compared with the file's."""
    try:
        stat = (target / artifacts.RESULTS).stat()
    except OSError:
        return None
    return [stat.st_ino, stat.st_mtime_ns, stat.st_size]


class Follower:
    def __init__(self, folder: Path, stamp: list[int] | None) -> None:
        self._folder = folder
        self._stamp = stamp  # of the results that were last seen
        self._invocations: dict[str | None, Invocation] = {}
        self._error: DbtError | None = None  # of those results, which may be half written

    def look(self) -> None:
        target = artifacts.target_in(self._folder)
        if (stamp := stamp_of(target)) in (self._stamp, None):
            return
        self._stamp, self._error = stamp, None
        try:
            found = artifacts.read_results(target)
            self._invocations[found.metadata.invocation_id] = found
        except DbtError as error:
            self._error = error

    def answer(self, source: str) -> Answer:
        self.look()
        target, invocations = artifacts.target_in(self._folder), [*self._invocations.values()]
        if self._error:
            return Answer(problem=str(self._error))
        if not invocations:
            return Answer(if_it_succeeded=f"The command wrote no {target / artifacts.RESULTS}.")
        try:
            report = report_of(invocations, artifacts.read_manifest(target), source)
        except DbtError as error:
            return Answer(problem=str(error))
        if all(it.builds_nothing for it in invocations):
            doubt = f"The results in {target} are only of calls of dbt that build nothing."
            return Answer(report=report, if_it_succeeded=doubt)
        return Answer(report=report)


def main() -> None:
    """Takes the folder, the source and the stamp from before the command as arguments."""
    folder, source, stamp = sys.argv[-3:]
    follower = Follower(Path(folder), json.loads(stamp))
    while not select.select([sys.stdin], [], [], LOOK_EVERY_S)[0]:
        follower.look()
    text = follower.answer(source).model_dump_json(exclude_defaults=True).encode()
    if len(text) > MAX_ANSWER_MB * 1_000_000:
        problem = f"The loads come to more than {MAX_ANSWER_MB} MB. Split the command in two."
        text = Answer(problem=problem).model_dump_json().encode()
    sys.stdout.buffer.write(text)
