import shutil
import subprocess
from pathlib import Path

import pytest

from slotwise.dbt import read_report

DBT = Path(__file__).parents[2] / ".venv-dbt" / "bin" / "dbt"
ENV = {"PATH": f"{DBT.parent}:/usr/bin:/bin", "DO_NOT_TRACK": "1"}


class Project:
    """A copy of the project beside this file, with its own DuckDB database."""

    def __init__(self, folder):
        self.folder = shutil.copytree(Path(__file__).parent / "project", folder)
        self.env = ENV | {"HOME": str(folder)}

    def dbt(self, *arguments, status=0):
        """Call dbt, and read what is then in its target folder."""
        done = subprocess.run(
            [DBT, *arguments], cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return read_report(self.folder / "target", "wh")


@pytest.fixture
def project(tmp_path):
    if not DBT.exists():
        pytest.skip("dbt is not installed. Run `make test-dbt`.")
    return Project(tmp_path / "shop")
