"""Another scheduler, in a virtual environment of its own."""

import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from benchmarks.contenders.contender import BLOCKED, Contender, Span
from benchmarks.harness import SITES, SLOTS, Harness

PROGRAMS = Path(__file__).parents[1] / "peers"


class Peer(Contender):
    package: ClassVar[str]

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self.programs = harness.venvs / self.name.lower() / "bin"
        self._spans = self.folder / "spans"
        self._spans.touch()
        self.variables |= {
            "PATH": f"{self.variables['PATH']}:{self.programs}",
            "PYTHONPATH": str(PROGRAMS),
            "DO_NOT_TRACK": "1",
            "OTEL_SDK_DISABLED": "true",
            "BENCH_DATABASE": self.database,
            "BENCH_SITES": " ".join([*SITES, BLOCKED]),
            "BENCH_SLOTS": str(SLOTS),
            "BENCH_SPANS": str(self._spans),
        }

    @classmethod
    def install(cls, venvs: Path) -> str:
        """Install the pinned packages unless they are already there, and return the version."""
        venv, pins = venvs / cls.name.lower(), PROGRAMS / f"{cls.name.lower()}.txt"
        installed = venv / pins.name
        if not installed.exists() or installed.read_text() != pins.read_text():
            print(f"Installing {cls.name} in {venv}", flush=True)
            subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
            subprocess.run([venv / "bin/pip", "install", "--quiet", "-r", pins], check=True)
            installed.write_text(pins.read_text())
        return re.search(rf"^{cls.package}==(.+)", pins.read_text(), re.MULTILINE)[1]

    def succeeded(self) -> int:
        return self._spans.read_bytes().count(b"\n")

    def spans(self) -> list[Span]:
        lines = map(str.split, self._spans.read_text().split("\n")[:-1])
        return [Span(site, float(began_at), float(ended_at)) for site, began_at, ended_at in lines]


Peers = Sequence[type[Peer]]
