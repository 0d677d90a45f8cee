"""The job that every peer runs. This folder's programs run in the peers' own environments.

A peer gets the quickest way to start a command, the one that bare spawning uses.
"""

import asyncio
import os
import shutil
import time
from functools import cache

DATABASE = os.environ["BENCH_DATABASE"]
SITES = os.environ["BENCH_SITES"].split()
SLOTS = int(os.environ["BENCH_SLOTS"])

_spans = os.open(os.environ["BENCH_SPANS"], os.O_WRONLY | os.O_APPEND)
_program = cache(shutil.which)


def run(site: str, command: list[str]) -> None:
    _finish(site, *_spawn(command))


async def run_async(site: str, command: list[str]) -> None:
    began_at, pid = _spawn(command)
    loop, ended, pidfd = asyncio.get_running_loop(), asyncio.Event(), os.pidfd_open(pid)
    loop.add_reader(pidfd, ended.set)
    await ended.wait()
    loop.remove_reader(pidfd)
    os.close(pidfd)
    _finish(site, began_at, pid)


def _spawn(command: list[str]) -> tuple[float, int]:
    return time.time(), os.posix_spawn(_program(command[0]), command, {})


def _finish(site: str, began_at: float, pid: int) -> None:
    if status := os.waitpid(pid, 0)[1]:
        raise ChildProcessError(status)
    os.write(_spans, f"{site} {began_at} {time.time()}\n".encode())
