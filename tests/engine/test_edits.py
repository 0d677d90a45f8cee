from slotwise.core.clock import HOUR
from tests.support.rig import extract

SPARE = {"environment": "spare", "command": "true"}
ONE_HOUR = {"spare": {"type": "local", "slots": 1, "limits": {"default": {"daily_hours": 1}}}}


def test_deleting_an_environment_and_adding_it_again_gives_a_site_no_fresh_hours(rig):
    rig.apply({"a/one": SPARE}, environments=ONE_HOUR)
    rig.worlds["spare"].takes_s["a/one"] = HOUR
    rig.trigger("a/one")
    rig.wait(2 * HOUR)
    rig.apply({"a/other": extract()})
    rig.apply({"a/one": SPARE}, environments=ONE_HOUR)
    assert rig.state(rig.trigger("a/one")) == "cancelled:daily_limit"


def test_hours_that_end_in_the_step_that_deletes_their_environment_are_stored(rig):
    rig.apply({"a/one": SPARE}, environments=ONE_HOUR)
    rig.trigger("a/one")
    rig.post(rig.edit_for({"a/other": extract()}))
    rig.now += 60
    rig.settle(read_inbox=True)
    rig.apply({"a/one": SPARE}, environments=ONE_HOUR)
    assert rig.used_s("a", "spare") == 60
