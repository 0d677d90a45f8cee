"""The Set-up file page and the audit log give an edit in the words of its form."""

import pytest
from bs4 import BeautifulSoup

from slotwise.config.keys import SETTINGS, Key
from tests.support.editing import ADMIN, change
from tests.support.server import in_process

FILE = """
timezone: UTC
environments:
  etl: {type: local, slots: 4, limits: {default: {daily_hours: 9}}}
schedules:
  night: {daily: "02:00", days: [mon, tue]}
  close: {monthly: "03:00", days: [last]}
sites:
  hr: {}
  fin:
    tasks:
      load: {environment: etl, command: load, retries: 2}
      next: {environment: etl, command: next}
    chains:
      all: {steps: [load]}
"""
LOAD = Key("task", "fin/load")
LIMITS = {"default": {"daily_hours": 9}, "sites": {"fin": {"daily_hours": 3}}}
STEPS = [{"tasks": ["load", "next"], "stop_on_failure": False}]
EDITS = [
    (LOAD, {"enabled": False}, ["Enabled", "Yes", "No"]),
    (LOAD, {"priority": 50}, ["Priority", "Automatic", "50"]),
    (Key("task", "fin/next"), {"env": {"A": ""}}, ["Variables: A", "not set", "(empty)"]),
    (LOAD, {"retries": 0}, ["Retries", "2", "0"]),
    (
        LOAD,
        {"env": {"PIN": {"secret_env": "HOME"}}},
        ["Variables: PIN", "not set", "Environment variable HOME"],
    ),
    (
        Key("chain", "fin/all"),
        {"steps": STEPS},
        ["Steps", "1. load", "1. load and next (on failure, go on)"],
    ),
    (Key("schedule", "night"), {"days": None}, ["Days", "Mon, Tue", "All"]),
    (Key("schedule", "night"), {"daily": "04:00"}, ["Daily at", "02:00", "04:00"]),
    (LOAD, {"command": "go"}, ["Command", "load (through the shell)", "go (through the shell)"]),
    (Key("schedule", "close"), {"days": ["1", "last"]}, ["Days", "last", "1, last"]),
    (Key("environment", "etl"), {"limits": LIMITS}, ["Daily hours of fin", "not set", "3"]),
    (SETTINGS, {"purge": {"after": "90d"}}, ["Delete runs older than", "not set", "90d"]),
    (SETTINGS, {"purge": {"after": "90d"}}, ["Deleting old runs", "not set", "Yes"]),
]


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("records") / "home") as server:
        server.request("POST", "/setup", files=[("file", ("all.yaml", FILE))]).raise_for_status()
        for key, values, _ in EDITS:
            change(server, ADMIN, key, **values)
        yield server.as_user("root", admin=True)


def differences(page):
    rows = BeautifulSoup(page.text, "html.parser").select("#differences tbody tr")
    return [[cell.get_text(strip=True) for cell in row.select("td")[:3]] for row in rows]


def test_a_difference_reads_as_in_the_form(admin):
    assert sorted(differences(admin.get("/admin/file"))) == sorted(row for *_, row in EDITS)


def test_a_sites_differences_include_its_limits(admin):
    assert ["Daily hours of fin", "not set", "3"] in differences(admin.get("/admin/file?site=fin"))
    assert differences(admin.get("/admin/file?site=hr")) == []


def test_the_audit_log_reads_as_in_the_form(admin):
    text = BeautifulSoup(admin.get("/admin/audit").text, "html.parser").get_text()
    for *_, (label, before, after) in EDITS:
        assert f"{label}: {before} → {after}" in text
    assert "Environment: etl" in text and "(not set)" not in text


def test_settings_name_no_one_file_since_each_key_may_have_its_own(admin):
    assert "<code>all.yaml</code>" in admin.get("/tasks/fin/load/edit").text
    assert "This comes from a set-up file." in admin.get("/admin/settings").text
