import os
import shutil
from pathlib import Path

import pytest

from slotwise.executors.local.folders import WorkingFolders
from slotwise.executors.protocol import Refused


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    for name in ("state/backups", "state/dbt", "data/project", "tmp"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to("state")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))


@pytest.fixture
def folders(tmp_path):
    return WorkingFolders(tmp_path / "link", [tmp_path / "link/backups", tmp_path / "data"])


@pytest.mark.parametrize(
    ("servers", "named"),
    [
        *((servers, None) for servers in ("state", "link", "state/dbt", "data")),
        *(("state", named) for named in (".", "~", "dbt/..", "backups", "../data")),
    ],
)
def test_a_command_is_kept_away_from_slotwises_files(
    folders, tmp_path, monkeypatch, servers, named
):
    monkeypatch.chdir(tmp_path / servers)
    monkeypatch.setenv("HOME", str(tmp_path / "state"))
    spare = Path(folders.working(named))
    assert (spare.parent, spare.stat().st_mode & 0o777) == (tmp_path / "tmp", 0o700)


@pytest.mark.parametrize(
    ("servers", "named", "expected"),
    [(".", None, "."), ("data/project", None, "data/project"), ("state", "dbt", "state/dbt")],
)
def test_the_servers_folder_counts_wherever_that_is_safe(
    folders, tmp_path, monkeypatch, servers, named, expected
):
    monkeypatch.chdir(tmp_path / servers)
    assert folders.working(named) == str(tmp_path / expected)
    assert not list((tmp_path / "tmp").iterdir())


def test_a_full_path_is_taken_at_its_word(folders, tmp_path):
    assert folders.working(str(tmp_path / "state")) == str(tmp_path / "state")


def test_only_a_home_in_the_state_folder_is_replaced(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "data/project")
    assert folders.home(str(tmp_path / "link")) == str(tmp_path / "data/project")
    assert folders.home(str(tmp_path)) == str(tmp_path)


def test_the_spare_folder_lasts_over_a_restart_and_is_made_anew_if_it_goes(
    folders, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path / "state")
    first = folders.working(None)
    assert WorkingFolders(tmp_path / "state").working(None) == first
    shutil.rmtree(first)
    second = folders.working(None)
    shutil.rmtree(second)
    Path(second).symlink_to(tmp_path / "state")
    assert os.path.realpath(folders.working(None)).startswith(str(tmp_path / "tmp"))


def test_with_no_safe_folder_at_all_nothing_starts(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "state")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "state"))
    with pytest.raises(Refused, match="Start the server in another folder"):
        folders.working(None)
