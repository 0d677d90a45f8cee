"""Starting a command, and finding every process that came of it. Linux only.

A process can leave its parent, its group and its session, and clear its environment. What it
does keep is its resource limits. So each command starts with a random number, its mark, as its
soft limit on file locks: a limit that Linux passes on to children but has not enforced since 2.4.
"""

import ctypes
import os
import resource
import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

RLIMIT_LOCKS = 10
PR_SET_CHILD_SUBREAPER = 36
SPARE_FILES = 32  # for connections, the journal and /proc
MAX_LISTINGS = 5
CATCHABLE_SIGNALS = [int(n) for n in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]


class Process(NamedTuple):
    pid: int
    birth: int  # clock ticks since boot; tells apart two holders of one pid
    parent: int
    group: int
    session: int
    alive: bool


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def new_mark() -> int:
    return 1 << 62 | int.from_bytes(os.urandom(7))


def inspect(pid: int) -> Process | None:
    try:
        stat = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            fields = os.read(stat, 4096).rpartition(b")")[2].split()
        finally:
            os.close(stat)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    state, parent, group, session = fields[:4]
    # A process whose first thread has left shows as a zombie while its other threads work.
    alive = state not in b"ZX" or int(fields[17]) > 1
    return Process(pid, int(fields[19]), int(parent), int(group), int(session), alive)


class ProcessTable:
    """All processes, as they are now."""

    def __init__(self) -> None:
        self._by_pid: dict[int, Process] = {}
        self._by_mark: defaultdict[int, list[Process]] = defaultdict(list)
        # The children and the members of its session, by the pid of each process.
        self._followers: defaultdict[int, list[Process]] = defaultdict(list)
        # A process may fork and exit between being listed and being inspected, so list again.
        seen: set[int] = set()
        for _ in range(MAX_LISTINGS):
            pids = {int(name) for name in os.listdir("/proc") if name.isdigit()} - seen  # noqa: PTH208
            if not pids:
                break
            seen |= pids
            for process in filter(None, map(inspect, pids)):
                self._add(process)

    def _add(self, process: Process) -> None:
        self._by_pid[process.pid] = process
        self._followers[process.parent].append(process)
        self._followers[process.session].append(process)
        with suppress(OSError):  # it has gone, or is another user's
            self._by_mark[resource.prlimit(process.pid, RLIMIT_LOCKS)[0]].append(process)

    def tree(self, mark: int, known: Iterable[tuple[int, int]]) -> list[Process]:
        """A command's live processes.

        They are those with its mark, those in `known` as (pid, birth), and their children and
        sessions.
        """
        waiting = list(self._by_mark[mark])
        for pid, birth in known:
            if (process := self._by_pid.get(pid)) and process.birth == birth:
                waiting.append(process)
        found: set[Process] = set()
        while waiting:
            if (process := waiting.pop()) not in found:
                found.add(process)
                waiting += self._followers[process.pid]
        return [process for process in found if process.alive]


def signal_tree(tree: Sequence[Process], number: int) -> None:
    """Signal each process once. Going by group also reaches a child forked since the scan."""
    # A command has its own session, so no outsider can be in one of its groups.
    for group in {process.group for process in tree}:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def reap() -> Iterator[tuple[int, int]]:
    """The pid and exit status (or negated signal) of each child that has ended."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


class Spawner:
    """Starts commands. It changes this process's limits and folder, so no other thread may run."""

    def __init__(self) -> None:
        # Abandoned descendants come to us for reaping; a container's first process may not do it.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._usual_files, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
        self.max_commands = max_files - SPARE_FILES
        # posix_spawn refuses a descriptor above the usual limit, so pipes pass through these.
        self._low_fds = os.dup(0), os.dup(0)

    def spawn(
        self,
        program: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        mark: int,
        pipes: int,
    ) -> tuple[int, list[int]]:
        """Start a command in a session of its own. Gives its pid and the pipes of its output.

        Of two pipes, the first is its standard output and the second its standard error.
        """
        readers, low_fds = [], self._low_fds[:pipes]
        try:
            for low_fd in low_fds:
                reader, writer = os.pipe()
                readers.append(reader)
                os.set_blocking(reader, False)
                os.dup2(writer, low_fd, inheritable=False)
                os.close(writer)
            os.chdir(cwd)
            with (
                _soft_limit(RLIMIT_LOCKS, mark),
                _soft_limit(resource.RLIMIT_NOFILE, self._usual_files),
            ):
                pid = os.posix_spawn(
                    program,
                    list(argv),
                    env,
                    file_actions=[
                        (os.POSIX_SPAWN_DUP2, low_fds[0], 1),
                        (os.POSIX_SPAWN_DUP2, low_fds[-1], 2),
                    ],
                    setsid=True,
                    setsigdef=CATCHABLE_SIGNALS,
                )
        except BaseException:
            for reader in readers:
                os.close(reader)
            raise
        finally:
            os.chdir("/")
            for low_fd in low_fds:
                os.dup2(0, low_fd, inheritable=False)
        return pid, readers


@contextmanager
def _soft_limit(which: int, value: int) -> Iterator[None]:
    before = resource.getrlimit(which)
    try:
        resource.setrlimit(which, (value, before[1]))
    except (ValueError, OSError):  # a host may forbid the mark; ancestry and sessions remain
        yield
        return
    try:
        yield
    finally:
        resource.setrlimit(which, before)
