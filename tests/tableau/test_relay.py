"""Nodes of different releases relay to each other, so the names of errors must not change."""

from unittest.mock import Mock

import pytest

from slotwise.tableau import errors
from slotwise.tableau.relay import RelayedSite, handle_request


@pytest.mark.parametrize(
    ("raised", "kind", "received"),
    [
        (errors.BadReply, "BadReply", errors.BadReply),
        (errors.NoReply, "Unreachable", errors.TableauUnreachable),
        (errors.CredentialsRefused, "Unreachable", errors.TableauUnreachable),
        (errors.TableauRefused, "Refused", errors.TableauRefused),
        (errors.TableauUnanswered, "Unanswered", errors.TableauUnanswered),
    ],
)
def test_an_error_is_relayed_under_its_stored_name(raised, kind, received):
    leader, answers = Mock(call=Mock(side_effect=raised("No."))), []

    def ask(question):
        answers.append(handle_request(leader, question))
        return answers[-1]

    with pytest.raises(errors.TableauError) as caught:
        RelayedSite("finance", ask).get("show a job", "/jobs/1", repr)
    assert answers == [{"message": "No.", "kind": kind}]
    assert (type(caught.value), str(caught.value)) == (received, "No.")
