"""Exit codes, and the error that ends a command with one."""

from enum import IntEnum


class ExitCode(IntEnum):
    SUCCEEDED = 0
    FAILED = 1  # the work ran, and failed; `--exit-code` found a difference; or not fresh
    REFUSED = 2  # bad usage, file, name or token
    UNAVAILABLE = 3  # no server, no leader, or switched off
    TIMED_OUT = 4  # the wait ended, and the work goes on
    NOT_RUN = 5  # cancelled or skipped
    LOST = 6  # nobody knows whether the work was done


class CommandError(Exception):
    """An expected error, which is shown as its message and never as a traceback."""

    def __init__(self, message: str, code: ExitCode = ExitCode.REFUSED) -> None:
        super().__init__(message)
        self.code = code
