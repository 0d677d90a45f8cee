import re
from pathlib import Path

import pytest

from slotwise.config.file.reader import read_file
from slotwise.config.merging.plan import plan
from slotwise.core.model.status import TRANSITIONS, Reason, Status

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": block
    for page in PAGES
    for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
} | {file.name: file.read_text() for file in sorted((ROOT / "examples").glob("*.yaml"))}


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_yaml_example_applies_to_an_empty_database(name):
    assert plan({}, read_file(EXAMPLES[name].encode()), prune=False)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_page_on_runs_has_every_reason_and_the_transitions_of_the_code():
    text = (ROOT / "docs" / "runs.md").read_text()
    assert all(f"`{reason}`" in text for reason in Reason)
    table = text.partition("| From | To |")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(\w+)`", line) for line in table.splitlines()[2:]]
    assert {Status(row[0]): set(row[1:]) for row in rows} == {
        status: set(onward) for status, onward in TRANSITIONS.items() if onward
    }


def test_every_module_that_the_page_on_architecture_names_exists():
    text = (ROOT / "docs" / "architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", text)
    places = (ROOT, ROOT / "src" / "slotwise")
    assert paths
    assert [path for path in paths if not any((it / path).exists() for it in places)] == []
