"""Runs for tests that drive a part of the core directly."""

from itertools import count

from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Trigger

_ids = count(1)


def waiting_run(name, at=0.0, kind=Kind.EXTRACT, **particulars):
    site = name.partition("/")[0]
    particulars = {"arrived_at": at, "waiting_since": at, **particulars}
    return Run(next(_ids), name, site, kind, "prod", Trigger.API, at, **particulars)
