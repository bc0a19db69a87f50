"""Time real `law run` commands."""

import collections
import os
import re
import time
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    peak_gb: float  # of the largest process, so of the whole run with one worker
    log: str
    cpu_seconds: float  # of all its processes

    def task_seconds(self):
        """The time inside each kind of task, summed over its branches."""
        total = collections.Counter()
        for name, seconds in re.findall(r"^done  (\w+).*\(([\d.]+) s\)$", self.log, re.MULTILINE):
            total[name] += float(seconds)
        return total


def timed(law, task, *arguments):
    start = time.perf_counter()
    process = law.start(task, *arguments)
    log = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, log
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1e6, log, usage.ru_utime + usage.ru_stime)
