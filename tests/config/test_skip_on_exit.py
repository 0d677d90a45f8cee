import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.fields.model import validate_as
from slotwise.config.work import CommandWork


def read(statuses):
    return validate_as(CommandWork, {"command": "load", "skip_on_exit": statuses}).body()


@pytest.mark.parametrize("typed", [[99, 3, 99], ["3", "99"], "99, 3"])
def test_statuses_are_stored_in_one_form(typed):
    assert read(typed)["skip_on_exit"] == [3, 99]


@pytest.mark.parametrize("status", [0, -15, "SIGTERM", 137, 256, True])
def test_success_and_signals_are_refused(status):
    with pytest.raises(ConfigError, match="signal"):
        read([status])
