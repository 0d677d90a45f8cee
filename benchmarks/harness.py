"""The database and folders that the measures share, and helpers to time and report them."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.postgres import Postgres
from tests.support.waiting import eventually

SLOTS = 16
SITES = [f"site{number}" for number in range(100)]


@dataclass(frozen=True)
class Harness:
    postgres: Postgres
    folder: Path
    venvs: Path

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def checkpoint(self) -> None:
        """Flush earlier writes to disk, so that they do not slow what is timed next."""
        self.postgres.execute("CHECKPOINT")


@dataclass(frozen=True)
class Verdict:
    """A measured value, with the target that it should meet."""

    measure: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    is_optional: bool = False  # missing it does not fail the benchmark

    @property
    def is_met(self) -> bool:
        return self.value <= self.at_most if self.at_least is None else self.value >= self.at_least

    def __str__(self) -> str:
        bound = f"at most {self.at_most}" if self.at_least is None else f"at least {self.at_least}"
        word = "met" if self.is_met else "not reached" if self.is_optional else "MISSED"
        return f"{self.measure:62} {self.value:9.3f}  {bound:14} {word}"


def print_row(name: str, *cells: str | float) -> None:
    def format_cell(cell: str | float) -> str:
        if isinstance(cell, str):
            return cell
        return f"{cell:,.0f}" if cell >= 100 or isinstance(cell, int) else f"{cell:.3g}"

    print(f"  {name:40}", *(f"{format_cell(cell):>12}" for cell in cells), flush=True)


def timed_s(action: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    action()
    return time.perf_counter() - began_s


def wait_until(check: Callable[[], object], timeout_s: float = 300, every_s: float = 0.02) -> None:
    eventually(check, timeout_s, every_s)
