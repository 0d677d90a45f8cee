import json
import sys
from typing import NamedTuple

import pytest

from slotwise.cli import main
from tests.support.server import Latch, in_process


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def slotwise(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, which is quicker than starting an interpreter."""
    own = ("SLOTWISE_URL", "SLOTWISE_TOKEN", "SLOTWISE_DB", "SLOTWISE_BACKUPS")
    for name in (*own, "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SLOTWISE_HOME", str(tmp_path / "home"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["slotwise", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main()
        return CommandResult(exit.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def server(tmp_path):
    with in_process(tmp_path / "home") as server:
        yield server


@pytest.fixture
def latch(tmp_path):
    latch = Latch(tmp_path)
    yield latch
    latch.open()
