from html.parser import HTMLParser
from zoneinfo import ZoneInfo

import pytest

from slotwise.core.model.setup import Environment, Policy
from slotwise.replay.history.reader import read_history
from slotwise.replay.report.page import render_page
from slotwise.replay.report.study import Study
from tests.support.histories import PLAIN_COLUMNS, rush_hours, table


class Page(HTMLParser):
    """The tags and attributes of a report, and the text of each section."""

    def __init__(self, data, policies=tuple(Policy), zone="UTC", name="jobs.csv"):
        super().__init__()
        self.names, self.sections, self._section = set(), {"": ""}, ""
        history = read_history(data)
        study = Study(history.jobs, Environment("prod", "tableau", 1), policies)
        self.html = render_page(study, history, name, ZoneInfo(zone))
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        self.names |= {tag, *dict(attrs)}
        if tag == "section":
            self._section = dict(attrs)["id"]
            self.sections[self._section] = ""

    def handle_data(self, data):
        self.sections[self._section] += "".join(f"{word} " for word in data.split())


def test_each_section_has_its_figures():
    sections = Page(rush_hours() + b"s,t,soon,1\n", zone="Europe/Berlin").sections
    assert "45m 45s 1h 2m 1h 2m 0" in sections["policies"]
    assert "06:00 12 45m 45s 16m 15s −64%" in sections["hours"]
    assert "finance 3 0s 2m" in sections["sites"]
    assert "long Site: finance 3 1h 0s 2m +2m" in sections["slower"]
    assert "fifo needs 2." in sections["slots"]
    assert "no start times" in sections["likeness"]
    assert 'submitted_at is not a time line 14 ("soon") 1' in sections["history"]


def test_names_stay_text_and_the_page_fetches_nothing():
    name = "<script src=x>{0}</script><img onerror=y>"
    page = Page(rush_hours(name, name) + table(["s", "t", name, 1]), name=name)
    assert all(name in page.sections[it] for it in ("sites", "slower", "history"))
    assert not page.names & {"script", "img", "link", "src", "onerror"}
    assert not any(sign in page.html for sign in ("http:", "https:", "url(", "@import"))


@pytest.mark.parametrize("policies", [[Policy.ADAPTIVE], list(Policy)])
def test_a_history_of_one_job_that_never_waited_makes_a_page(policies):
    row = ["s", "t", "2027-03-01T05:00Z", 0, "2027-03-01T05:00Z"]
    sections = Page(table([*PLAIN_COLUMNS, "started_at"], row), policies).sections
    assert "100% of the waits right" in sections["likeness"]
    assert ("slower" in sections) == (len(policies) > 1)
