"""Makes up the jobs that people started in Tableau itself during the demo's week."""

import uuid
from collections.abc import Iterator
from random import Random

from slotwise.core.model.clock import HOUR, Instant
from slotwise.core.model.jobs import EndedJob, JobState, RemoteJob
from slotwise.core.model.setup import Kind
from slotwise.replay.estate import ENVIRONMENT

_CONTENT = (
    ("sales", "Sandbox", Kind.EXTRACT, 420),
    ("sales", "Territory planning", Kind.EXTRACT, 95),
    ("finance", "Month-end close (draft)", Kind.EXTRACT, 240),
    ("marketing", "Clean survey answers", Kind.FLOW, 150),
    ("operations", "Depot overview", Kind.SUBSCRIPTION, 12),
)
_RESULTS = {JobState.SUCCEEDED: 17, JobState.FAILED: 2, JobState.CANCELLED: 1}


def past_jobs(since: Instant, until: Instant) -> Iterator[EndedJob]:
    random, at = Random(1), since
    while (at := round(at + random.expovariate(1 / HOUR))) < until - HOUR / 2:
        site, title, kind, usual_s = random.choice(_CONTENT)
        began_at = at + random.randrange(90)
        job = RemoteJob(str(uuid.UUID(int=random.getrandbits(128))), kind, title, at, began_at)
        [result] = random.choices(list(_RESULTS), list(_RESULTS.values()))
        ended_at = began_at + round(usual_s * random.uniform(0.7, 1.4))
        yield EndedJob(ENVIRONMENT, site, job, ended_at, result)
