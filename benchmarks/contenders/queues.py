"""pgqueuer and procrastinate: libraries, each with a small program of ours in `peers/`."""

import json
import subprocess
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.contenders.contender import Job
from benchmarks.contenders.peer import PROGRAMS, Peer


class Queue(Peer):
    _client: subprocess.Popen[bytes] | None = None

    def migrate(self) -> None:
        self._run(*self._program("migrate"))

    def start(self) -> None:
        self.log.write_text("")
        self._serve(*self._program("work"))
        self._wait_until(lambda: "ready" in self.log.read_text())

    def drain(self, jobs: Sequence[Job]) -> None:
        self._enqueue(jobs)
        self.sql("ANALYZE")
        self.harness.checkpoint()
        self.start()

    def prepare_trigger(self, job: Job) -> Callable[[], object]:
        self.start()
        return partial(self._enqueue, [job])

    def stop(self) -> None:
        if self._client:
            self._client.communicate()
            self._client = None
        super().stop()

    def _enqueue(self, jobs: Sequence[Job]) -> None:
        pipe = subprocess.PIPE
        self._client = self._client or self._launch(
            *self._program("enqueue"), stdin=pipe, stdout=pipe
        )
        self._client.stdin.write(json.dumps(jobs).encode() + b"\n")
        self._client.stdin.flush()
        if not self._client.stdout.readline():
            raise self._failure()

    def _program(self, verb: str) -> list[object]:
        return [self.programs / "python", PROGRAMS / f"{self.package}_program.py", verb]


class PgQueuer(Queue):
    name = package = "pgqueuer"


class Procrastinate(Queue):
    name = package = "procrastinate"
    jobs_per_round = 1000  # each of its starts reads the whole queue
