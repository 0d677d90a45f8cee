"""The interface of a scheduler under test, and the code that starts and stops its processes."""

import os
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Self

import psutil

from benchmarks.harness import SITES, Harness, wait_until

TRIVIAL = ["true"]
ENDLESS = ["sleep", "600"]
BLOCKED = "blocked"  # the site whose one slot an endless job holds
_INHERITED = ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH")


class Job(NamedTuple):
    site: str
    command: list[str]


class Span(NamedTuple):
    site: str
    began_at: float
    ended_at: float


def trivial_jobs(count: int) -> list[Job]:
    """Make jobs that end at once, spread over the sites in rotation."""
    return [Job(SITES[number % len(SITES)], TRIVIAL) for number in range(count)]


class Contender(ABC):
    """A scheduler under test, with a new database, 16 slots, and a limit of 1 for each site."""

    name: ClassVar[str]
    jobs_per_round: ClassVar[int] = 5000
    rounds: ClassVar[int] = 3

    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        self.folder = harness.new_folder()
        self.database = harness.postgres.new_database()
        self.variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self.log = self.folder / "log"
        self._servers: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.harness.postgres.drop_database(self.database.rpartition("/")[2])

    @abstractmethod
    def migrate(self) -> None:
        """Create the scheduler's tables."""

    @abstractmethod
    def start(self) -> None:
        """Start the scheduler, and return once it is ready for work."""

    @abstractmethod
    def drain(self, jobs: Sequence[Job]) -> None:
        """Queue all the jobs, in order, and only then let them start."""

    @abstractmethod
    def spans(self) -> list[Span]:
        """Return the start and end of each command that has succeeded."""

    @abstractmethod
    def prepare_trigger(self, job: Job) -> Callable[[], object]:
        """Start the scheduler, and return a function that triggers the job as a client would."""

    def sql(self, statement: str) -> Any:
        return self.harness.postgres.execute(statement, self.database)

    def succeeded(self) -> int:
        return len(self.spans())

    def processes(self) -> list[psutil.Process]:
        """Return the scheduler's processes and all their descendants."""
        found = []
        for root in self._roots():
            with suppress(psutil.NoSuchProcess):
                found += [root, *root.children(recursive=True)]
        return found

    def stop(self) -> None:
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for server in self._servers:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # any forked since they were listed
            server.wait()
        self._servers.clear()

    def _roots(self) -> list[psutil.Process]:
        return [psutil.Process(server.pid) for server in self._servers if server.poll() is None]

    def _serve(self, *command: object) -> None:
        self._servers.append(self._launch(*command))

    def _launch(self, *command: object, **streams: Any) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            return subprocess.Popen(
                list(map(str, command)),
                env=self.variables,
                cwd=self.folder,
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **streams},
            )

    def _run(self, *command: object) -> None:
        if self._launch(*command).wait():
            raise self._failure()

    def _wait_until(self, check: Callable[[], object], every_s: float = 0.02) -> None:
        def check_alive() -> object:
            if any(server.poll() is not None for server in self._servers):
                raise self._failure()
            return check()

        wait_until(check_alive, every_s=every_s)

    def _failure(self) -> RuntimeError:
        return RuntimeError(f"{self.name} failed:\n{self.log.read_text()[-4000:]}")
