from pydantic import Field

from slotwise.config.environments.limits import SiteLimitsSpec
from slotwise.core.model.setup import SiteLimits


def test_none_lifts_the_limits_of_the_default():
    default = SiteLimitsSpec.model_validate({"concurrent": {"extract": 2}, "daily_hours": 5})
    assert SiteLimitsSpec.model_validate("none").with_default(default) == SiteLimits()


def test_none_also_lifts_a_limit_that_is_added_to_the_model():
    class WithAnotherLimit(SiteLimitsSpec):
        longest_run_s: int | str | None = Field(default=None, alias="longest_run")

    assert WithAnotherLimit.model_validate("none").longest_run_s == "none"
