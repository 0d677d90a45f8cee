"""The commands that a keeper has started: their pipes and their exits."""

import errno
import os
import selectors
import time
from collections.abc import Callable
from functools import partial

from slotwise.executors.local import processes
from slotwise.executors.local.journal import Job
from slotwise.executors.local.ledger import Ledger, describe
from slotwise.executors.local.output import Output
from slotwise.executors.local.wire import Message

PIPE_BYTES = 1024 * 1024  # the most that a pipe can be made to hold, so one read empties it
SHORTAGES = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE}


class Child:
    def __init__(self, job: Job, pipe: int, output: Output) -> None:
        self.job = job
        self.pipe: int | None = pipe
        self.output = output
        self.status: int | None = None


class Commands:
    def __init__(
        self, ledger: Ledger, selector: selectors.BaseSelector, tell: Callable[[Job], None]
    ) -> None:
        self._ledger = ledger
        self._journal = ledger.journal
        self._selector = selector
        self._tell = tell
        self._spawner = processes.Spawner()
        self._buffer = memoryview(bytearray(PIPE_BYTES))
        self._unreaped: dict[int, Child] = {}
        self.children: dict[str, Child] = {}

    def probe(self) -> Message:
        if len(self.children) >= self._spawner.most_commands:
            return {"unable": "The limit on open files allows no more commands at once."}
        try:
            self._journal.open()
        except OSError as error:
            return _unwritable(error)
        return {"reply": None}

    def start(self, job_id: str, launch: Message, secrets: list[str]) -> Message:
        if job_id in self._journal.jobs:
            return {"reply": describe(self._journal.jobs[job_id])}
        if "unable" in (readiness := self.probe()):
            return readiness
        job = Job(
            id=job_id, boot=self._journal.boot, mark=processes.new_mark(), began_at=time.time()
        )
        try:
            self._journal.add(job)
        except OSError as error:
            return _unwritable(error)
        try:
            output = Output(secrets)
            pid, pipe = self._spawner.spawn(**launch, mark=job.mark)
        except (OSError, ValueError) as error:
            self._journal.forget([job_id])
            return _explain(launch["argv"][0], error)
        child = self.children[job_id] = self._unreaped[pid] = Child(job, pipe, output)
        self._selector.register(pipe, selectors.EVENT_READ, partial(self._read, child))
        leader = processes.inspect(pid)
        self._journal.update(job, pid=pid, known=[(pid, leader.birth)] if leader else [])
        return {"reply": describe(job)}

    def cancel(self, job_id: str, grace_s: float) -> None:
        self.reap()  # a command that has already ended keeps its result
        job = self._journal.jobs.get(job_id)
        if job and job.state == "running" and job.kill_at is None:
            self._journal.update(job, kill_at=time.monotonic() + grace_s)
            self._ledger.watched.add(job_id)

    def reap(self) -> None:
        for pid, status in processes.reap():
            if child := self._unreaped.pop(pid, None):
                child.status = status
                if child.job.kill_at is None:
                    self._end(child.job)

    def sweep(self) -> None:
        emptied = self._ledger.sweep()
        self.reap()
        for job in emptied:
            self._end(job)

    def _end(self, job: Job) -> None:
        if child := self.children.pop(job.id, None):
            # Take what is there, without waiting: a background process may hold the pipe open.
            self._read(child)
            self._close(child)
            child.output.feed(b"", final=True)
            self._ledger.end(job, child.status, child.output.text())
        else:
            self._ledger.end(job)
        self._tell(job)

    def _read(self, child: Child) -> None:
        if child.pipe is None:
            return
        try:
            size = os.readv(child.pipe, [self._buffer])
        except BlockingIOError:
            return
        if size:
            child.output.feed(bytes(self._buffer[:size]))
        else:
            self._close(child)

    def _close(self, child: Child) -> None:
        if child.pipe is not None:
            self._selector.unregister(child.pipe)
            os.close(child.pipe)
            child.pipe = None


def _unwritable(error: OSError) -> Message:
    return {"unable": f"Cannot write to the state folder: {error.strerror}."}


def _explain(program: str, error: OSError | ValueError) -> Message:
    if isinstance(error, ValueError):
        return {"refused": "The command or its env holds a character that no program can be given."}
    hint = {
        errno.ENOEXEC: " A script needs a first line such as #!/bin/sh.",
        errno.ENOENT: " If it is a script, check its #! line, and that it has Unix line ends.",
    }.get(error.errno or 0, "")
    fault = "unable" if error.errno in SHORTAGES else "refused"
    return {fault: f"Cannot run {program!r}: {error.strerror}.{hint}"}
