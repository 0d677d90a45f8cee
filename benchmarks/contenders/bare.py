"""The baseline: how fast one Python process can start commands with no scheduler at all."""

import os
import shutil
import time

from benchmarks.contenders.contender import TRIVIAL
from benchmarks.harness import SLOTS


def starts_per_s(count: int) -> float:
    program = shutil.which(TRIVIAL[0])
    began_s = time.perf_counter()
    for number in range(count + SLOTS):
        if number >= SLOTS:
            os.wait()
        if number < count:
            os.posix_spawn(program, TRIVIAL, {})
    return count / (time.perf_counter() - began_s)
