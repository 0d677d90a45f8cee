"""Translates the Tableau client's errors into those of the executor protocol.

The Tableau and subscription executors use the client's errors inside, and translate them only as
they return to the engine.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from slotwise.executors.protocol import Refused, Throttled, Unanswered, Unreachable
from slotwise.tableau.errors import (
    TableauRefused,
    TableauThrottled,
    TableauUnanswered,
    TableauUnreachable,
)


@contextmanager
def as_executor_errors() -> Iterator[None]:
    try:
        yield
    except TableauUnreachable as error:
        raise Unreachable(str(error)) from error
    except TableauRefused as error:
        raise Refused(str(error)) from error
    except TableauUnanswered as error:
        raise Unanswered(str(error)) from error
    except TableauThrottled as error:
        raise Throttled(str(error), error.wait_s) from error
