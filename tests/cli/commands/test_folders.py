"""The set-up as a folder of files: `check`, `apply`, `serve`, `--config` and `export --to`."""

import errno
import os
from pathlib import Path

import pytest

from slotwise.cli import setup_files
from tests.support.server import ServerProcess

pytestmark = pytest.mark.slow

SHARED = "environments:\n  etl: {type: local, slots: 1}\nschedules:\n  nightly: {daily: 02:30}\n"


def site(name, more=""):
    return f"sites:\n  {name}:\n    tasks:\n      t: {{environment: etl, command: x, {more}}}\n"


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def setup_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("setup/shared.yml", SHARED)
    write("setup/sites/fin.yaml", site("fin", "schedule: nightly"))
    write("setup/sites/HR.YAML", site("hr"))


FILES = ["setup/shared.yml", "setup/sites/HR.YAML", "setup/sites/fin.yaml"]


def test_check_needs_no_server_and_leaves_nothing_behind(slotwise, tmp_path):
    summary = "No problems in 3 files: 1 environment, 1 schedule, 2 sites, 2 tasks.\n"
    assert slotwise("check", "setup") == (0, summary, "")
    assert [path.name for path in tmp_path.iterdir()] == ["setup"]


def test_check_says_what_to_do_about_what_the_files_do_not_define(slotwise):
    ended = slotwise("check", "setup/sites/HR.YAML", "--json")
    [problem] = ended.json["problems"]
    assert (ended.code, problem["file"], problem["line"]) == (2, "setup/sites/HR.YAML", 4)
    assert ended.err.startswith("setup/sites/HR.YAML: line 4: sites.hr.tasks.t.environment: ")
    assert "apply --dry-run" in ended.err
    write("typo.yaml", "shedules:")
    assert "apply --dry-run" not in slotwise("check", "typo.yaml").err


def test_a_folder_means_its_yaml_files_once_each_and_nothing_hidden(slotwise):
    for name in (".github/ci.yml", "._a.yaml", "a.yaml~", "#a.yaml#", "a.yaml.orig", "~$a.yaml"):
        write(f"setup/{name}", "[")
    write("beside.yaml", "[")
    links = {".#a.yaml": "me@host.1", "sites/up": "../..", "sites/here": ".", "z.yml": "shared.yml"}
    for name, target in links.items():
        Path("setup", name).symlink_to(target)
    again = ("setup/sites/../shared.yml", "setup/sites/fin.yaml")
    assert slotwise("check", "setup", *again, "--json").json["files"] == FILES


def test_a_mounted_config_map_is_read_once(slotwise):
    Path("map").mkdir()
    Path("setup").rename("map/..2027_01_01")
    Path("map/..data").symlink_to("..2027_01_01")
    for name in ("shared.yml", "sites"):
        Path("map", name).symlink_to(f"..data/{name}")
    found = slotwise("check", "map", "--json").json["files"]
    assert found == [name.replace("setup", "map") for name in FILES]


@pytest.mark.parametrize(
    "make",
    [lambda path: path.symlink_to("gone"), lambda path: path.symlink_to(path.name), os.mkfifo],
    ids=["broken link", "link to itself", "pipe"],
)
def test_what_cannot_be_read_is_never_passed_over(slotwise, make):
    make(Path("setup/sites/odd.yaml"))
    ended = slotwise("check", "setup")
    assert (ended.code, ended.err.startswith("setup/sites/odd.yaml cannot be read: ")) == (2, True)


def test_a_subfolder_that_may_not_be_listed_is_never_passed_over(slotwise, monkeypatch):
    listing = Path.iterdir

    def refuse(path):  # since no mode keeps root out
        if path.name == "sites":
            raise OSError(errno.EACCES, "Permission denied")
        return listing(path)

    monkeypatch.setattr(Path, "iterdir", refuse)
    assert slotwise("check", "setup").err == "setup/sites cannot be read: Permission denied.\n"


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [("MAX_FILES", 2, "more than 2 files"), ("MAX_FILE_BYTES", 100, "and the files before it")],
)
def test_reading_stops_at_the_limits(slotwise, monkeypatch, limit, value, words):
    monkeypatch.setattr(setup_files, limit, value)
    assert words in slotwise("check", "setup").err


def test_config_takes_folders_and_may_be_repeated(slotwise):
    write("zone.yaml", "timezone: Asia/Tokyo")
    arguments = ("--config", "setup", "--config", "zone.yaml", "--count", 1)
    assert "02:30:00 JST" in slotwise("next", "nightly", *arguments).out


def test_apply_takes_a_folder_whole_or_not_at_all(slotwise, server):
    name = 'setup/sites/"é" 财;.yaml'
    Path(name).write_bytes(site("new", "schedule: nighty").encode("utf-16"))
    ended = slotwise("apply", "setup")
    assert (ended.code, server.get("/tasks")) == (2, [])
    assert ended.err.startswith("setup/sites/%22é%22 财;.yaml: line 4: sites.new.tasks.t.schedule")
    Path(name).unlink()
    assert slotwise("apply", "setup").out.endswith("Applied: 6 added.\n")

    write("empty/.gitkeep", "")
    assert "empty holds no .yaml" in slotwise("apply", "setup/shared.yml", "empty", "--prune").err
    assert len(server.get("/tasks")) == 2


def test_the_api_takes_named_files_as_a_form(server):
    def post(**options):
        return server.request("POST", "/setup?prune=true", **options)

    files = [("file", ("a.yaml", SHARED)), ("file", ("b/c.yaml", site("s", "schedule: no")))]
    [problem] = post(files=files).json()["error"]["problems"]
    assert (problem["file"], problem["line"]) == ("b/c.yaml", 4)
    assert len(post(files=files[:1]).json()) == 2
    assert post(files=files[:1], data={"file": site("s")}).status_code == 422
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    form["Authorization"] = f"Bearer {server.folder.read('token')}"
    for body in (b"", b"--b--\r\n", b"timezone: UTC"):
        assert post(headers=form, content=body).status_code in (400, 422)
    whole = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n{}\r\n--b\r\n'
    cut_short = whole + b'Content-Disposition: form-data; name="file"; filename="b"\r\n\r\nsites:'
    assert post(headers=form, content=cut_short).status_code == 400
    assert "etl" in server.request("GET", "/setup").text


def test_serve_takes_a_folder(tmp_path):
    server = ServerProcess(tmp_path / "home")
    try:
        server.start(tmp_path / "setup")
        assert [task["name"] for task in server.get("/tasks")] == ["fin/t", "hr/t"]
    finally:
        server.close()


def test_exporting_again_gives_the_set_up_as_it_is_now(slotwise, server):
    slotwise("apply", "setup")
    write("out/README.md", "Ours")
    write("out/.github/ci.yml", "on: push")
    assert slotwise("export", "--to", "out").out.endswith("out holds the set-up in 3 files.\n")
    assert slotwise("apply", "out", "--prune").out == "No changes.\n"

    fin = Path("out/sites/fin.yaml")
    fin.write_bytes(b"# Ask Ann\r\n" + fin.read_bytes().replace(b"\n", b"\r\n"))
    fin.chmod(0o600)
    before = contents("out")
    assert "None has changed." in slotwise("export", "--to", "out").out
    assert contents("out") == before

    server.apply(SHARED + site("fin", "retries: 3"), prune=True)
    assert slotwise("export", "--to", "out").out.splitlines()[:-1] == [
        "Wrote out/sites/fin.yaml",
        "Deleted out/sites/hr.yaml",
    ]
    assert (fin.read_text().startswith("# Ask Ann\n"), fin.stat().st_mode & 0o777) == (True, 0o600)
    assert before.keys() ^ contents("out").keys() == {Path("out/sites/hr.yaml")}
    assert slotwise("apply", "out", "--prune").out == "No changes.\n"


def test_export_leaves_a_folder_alone_if_it_holds_anyone_elses_yaml(slotwise, server):
    slotwise("apply", "setup")
    slotwise("export", "--to", "out")
    write("out/sites/copy.yaml", Path("out/sites/hr.yaml").read_text())
    server.apply("timezone: UTC")
    for folder, name in [("setup", "setup/sites/fin.yaml"), ("out", "out/sites/copy.yaml")]:
        before = contents(folder)
        ended = slotwise("export", "--to", folder)
        assert (ended.code, name in ended.err, contents(folder)) == (2, True, before)
    assert "not a folder" in slotwise("export", "--to", "setup/shared.yml").err


def test_an_export_that_cannot_be_finished_leaves_the_last_one_whole(slotwise, server, monkeypatch):
    slotwise("export", "--to", "out")
    before, writing = contents("out"), Path.write_bytes

    def fill_up(path, data):
        writing(path, data)
        if b"hr:" in data:
            raise OSError(errno.ENOSPC, "No space left on device")

    slotwise("apply", "setup")
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert "No space left" in slotwise("export", "--to", "out").err
    assert contents("out") == before
