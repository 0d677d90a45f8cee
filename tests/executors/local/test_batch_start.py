import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Refused, Unreachable
from tests.executors.contract import outcome


def test_a_command_that_is_refused_does_not_keep_those_beside_it_from_starting(harness, tmp_path):
    script = tmp_path / "no-first-line"
    script.write_text("true")
    script.chmod(0o700)
    commands = (["echo", "one"], ["no-such-program"], [str(script)], ["echo", "two"])
    attempts = [harness.command(command) for command in commands]
    one, missing, unrunnable, two = harness.executor.start_together(attempts, lambda: True)
    assert isinstance(missing, Refused) and "not on the PATH" in str(missing)
    assert isinstance(unrunnable, Refused) and "#!" in str(unrunnable)
    assert (one.attempt_id, two.attempt_id) == (attempts[0].id, attempts[3].id)
    ends = [outcome(harness.executor, attempts[at]) for at in (0, 3)]
    assert [end.output for end in ends] == ["one\n", "two\n"]


def test_a_node_that_no_longer_leads_starts_none_of_them(harness):
    attempts = [harness.succeeding(), harness.succeeding()]
    with pytest.raises(Unreachable):
        harness.executor.start_together(attempts, lambda: False)
    assert {seen.state for seen in harness.executor.poll(attempts).statuses} == {JobState.GONE}
