import os
import shlex
import signal
from contextlib import suppress

import psutil
import pytest

from slotwise.core.model.setup import Kind
from slotwise.executors.local.executor import LocalExecutor
from tests.executors.contract import FINAL, new_attempt, outcome, start
from tests.support.keepers import is_keeper_alive
from tests.support.waiting import eventually


class LocalHarness:
    def __init__(self, tmp_path):
        self.folder = tmp_path / "commands"
        self.executor = LocalExecutor(self.folder)
        self._gates = tmp_path
        self._attempts = []

    def restart(self, **options):
        self.executor.close()
        self.executor = LocalExecutor(self.folder, **options)

    def command(self, command, **work):
        self._attempts.append(new_attempt(Kind.COMMAND, {"command": command, **work}))
        return self._attempts[-1]

    def succeeding(self):
        return self.command(["true"])

    def failing(self, text):
        return self.command(f"echo {shlex.quote(text)} >&2; exit 3")

    def blocked(self, before=":", after=":", env=None):
        gate = self._gates / f"gate-{len(self._attempts)}"
        os.mkfifo(gate)
        script = f'{before}; read _ < "$GATE"; {after}'
        return self.command(script, env={"GATE": str(gate), **(env or {})})

    def release(self, attempt):
        def opened():
            with suppress(OSError):  # until the command is reading
                return os.open(attempt.work["env"]["GATE"], os.O_WRONLY | os.O_NONBLOCK)

        gate = eventually(opened)
        os.write(gate, b"\n")
        os.close(gate)

    def run(self, command, **work):
        return outcome(self.executor, start(self.executor, self.command(command, **work)))

    def first_line(self, attempt):
        eventually(lambda: "\n" in self.executor.logs(attempt))
        return self.executor.logs(attempt).splitlines()[0]

    def keeper(self):
        return psutil.Process(int(self.run("echo $PPID").output))

    def kill_keeper(self):
        self.keeper().send_signal(signal.SIGKILL)
        self.await_no_keeper()

    def await_no_keeper(self):
        eventually(lambda: not is_keeper_alive(self.folder))

    def clean_up(self):
        self.restart(grace_s=0)
        statuses = self.executor.poll(self._attempts).statuses
        for attempt, status in zip(self._attempts, statuses, strict=True):
            if status.state not in FINAL:
                self.executor.cancel(attempt)
        self.executor.close()
        self.await_no_keeper()


@pytest.fixture
def harness(tmp_path):
    harness = LocalHarness(tmp_path)
    yield harness
    harness.clean_up()
