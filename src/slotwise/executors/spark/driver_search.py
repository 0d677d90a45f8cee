"""Finds the driver that a start made, when its reply was lost.

A master takes no idempotency key, and lists drivers with no name. But a worker begins a driver's
log with its launch command, which holds every Spark setting, and so our marker. If a driver could
be ours and cannot be read yet, the search raises, since a guess might follow or kill another's.
"""

import re
import time
from collections.abc import Collection

from slotwise.config.work import SparkWork
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.executors.protocol import Attempt, Unanswered, Unreachable
from slotwise.executors.spark import submission
from slotwise.executors.spark.logs import WorkerClient
from slotwise.executors.spark.wire import Driver, MasterListing

CLOCK_MARGIN_S = 10.0
# For this long after a start, a master that shows no sign of a restart is taken to have had none.
TRUST_SHORT_MEMORY_S = 5 * MINUTE


def find_driver(
    attempt: Attempt, claimed: Collection[str], listing: MasterListing, workers: WorkerClient
) -> Driver | None:
    since = attempt.sent_at - CLOCK_MARGIN_S
    main_class = submission.main_class(SparkWork.model_validate(attempt.work))
    doubt = ""
    for driver in listing.drivers.values():
        is_recent = listing.instant(driver.submitted_ms) >= since
        if is_recent and driver.main_class == main_class and driver.id not in claimed:
            try:
                if submission.marker(attempt) in _launch_command(driver, listing, workers):
                    return driver
            except Unreachable as error:
                doubt = f"{driver.id} may be its driver. {error}"
    if not doubt and not _lists_all_since(listing, since):
        doubt = "The master no longer lists every driver since then."
    if doubt:
        raise Unanswered(f"The reply to its start was lost. {doubt}")
    return None


def _launch_command(driver: Driver, listing: MasterListing, workers: WorkerClient) -> str:
    """The driver's launch command. It is empty if the driver ended without ever running.

    Starting such a driver again repeats no work.
    """
    command = None
    if worker := listing.workers.get(driver.worker_id):
        command = workers.launch_command(worker, driver.id)
    elif driver.worker_id != "None":
        raise Unreachable("Its worker has left the cluster.")
    if command is None and driver.state not in ("KILLED", "ERROR"):
        raise Unreachable("That can be told only from the log of a driver that has begun.")
    return command or ""


def _lists_all_since(listing: MasterListing, since: Instant) -> bool:
    """Whether the master still lists every driver since then.

    It numbers its drivers from 0, so a gap shows that it has dropped some.
    """
    earlier: list[int] = []
    later: list[int] = []
    for driver in sorted(listing.drivers.values(), key=lambda it: (it.submitted_ms, it.id)):
        if not (number := re.search(r"\d+$", driver.id)):
            return False
        is_later = listing.instant(driver.submitted_ms) >= since
        (later if is_later else earlier).append(int(number[0]))
    # A restarted master recovers drivers that still run, but no count and no ended application.
    has_stayed_up = (earlier and later) or any(
        listing.instant(each.began_ms + each.duration_ms) < since for each in listing.ended
    )
    if not has_stayed_up and time.time() - since > TRUST_SHORT_MEMORY_S:
        return False
    first = earlier[-1] + 1 if earlier else 0
    return later == list(range(first, first + len(later)))
