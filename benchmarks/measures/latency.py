"""Milliseconds from a client's trigger to its command running, when idle."""

import random
import time
from collections.abc import Iterator
from statistics import median, quantiles

from benchmarks.bench import SITES, Bench, Verdict, row
from benchmarks.contenders.contender import Contender, Job
from benchmarks.contenders.ours import Slotwise
from benchmarks.contenders.peer import Peers
from benchmarks.witness import Witness

WARM_UPS = 2
TRIGGERS = 30
RESTS_S = (0.1, 0.2)
# Airflow takes a while to finish a run, and looks for new ones each second.
AIRFLOW_TRIGGERS = 11
AIRFLOW_RESTS_S = (1.0, 2.0)


def measure(bench: Bench, peers: Peers) -> Iterator[Verdict]:
    row("", "p50", "p90")
    medians = {}
    for kind in (Slotwise, *peers):
        with kind(bench) as contender:
            delays_ms = _delays_ms(contender)
        medians[kind.name] = median(delays_ms)
        row(kind.name, medians[kind.name], quantiles(delays_ms, n=10, method="inclusive")[-1])
    if "Airflow" in medians:
        ratio = medians[Slotwise.name] / medians["Airflow"]
        yield Verdict("Trigger to start, p50 ÷ Airflow's", ratio, at_most=0.05)


def _delays_ms(contender: Contender) -> list[float]:
    is_airflow = contender.name == "Airflow"
    count, rests_s = (AIRFLOW_TRIGGERS, AIRFLOW_RESTS_S) if is_airflow else (TRIGGERS, RESTS_S)
    witness, draw, delays_ms = Witness(contender.folder), random.Random(1), []
    contender.migrate()
    trigger = contender.on_call(Job(SITES[0], witness.command))
    for _ in range(WARM_UPS + count):
        time.sleep(draw.uniform(*rests_s))  # uneven, so as not to fall in step with a poll
        delays_ms.append(1000 * witness.delay_s(trigger))
    return delays_ms[WARM_UPS:]
