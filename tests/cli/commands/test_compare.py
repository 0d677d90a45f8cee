import pytest

from tests.support.past_days import imported_after_two_days

pytestmark = pytest.mark.slow


def test_compare_gives_the_verdict_first_and_then_the_details(slotwise, server, tmp_path):
    with imported_after_two_days(server, tmp_path):
        text = slotwise("tableau", "compare").out
        found = slotwise("tableau", "compare", "--site", "finance", "--days", 1, "--json").json
    assert text.startswith("Slotwise would have differed from Tableau in 2 firings of 1 task")
    for part in (
        "prod has 1 slot",
        "Only in Slotwise:",
        "Tasks that would get slower:",
        "0s -> 10m",
    ):
        assert part in text
    assert (found["on_both_sides"], found["slower_tasks"][0]["name"]) == (2, "finance/B")


def test_compare_refuses_too_many_days_and_a_site_with_nothing_imported(slotwise, server, tmp_path):
    with imported_after_two_days(server, tmp_path):
        server.apply("sites: {hr: {}}")
        for options, says in (
            (("--days", 29), "28"),
            (("--site", "nowhere"), "There is no site"),
            (("--site", "hr"), "Nothing is imported"),
        ):
            ended = slotwise("tableau", "compare", *options)
            assert (ended.code != 0, ended.out, says in ended.err) == (True, "", True), ended.err


def test_the_forecast_names_the_option_that_shows_imported_work(slotwise, server, tmp_path):
    with imported_after_two_days(server, tmp_path):
        assert (
            "3 of the imported tasks and chains. Add --as-if-cut-over" in slotwise("forecast").err
        )
        as_if = slotwise("forecast", "--as-if-cut-over", "--json")
    assert (len(as_if.json), as_if.err) == (3, "")
