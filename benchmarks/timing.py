"""What every benchmark needs: a clock, a table and the samples."""

import itertools
import os
import sys
import time
from pathlib import Path


def best_time(function, repeats=5, clock=time.process_time):
    """The shortest of several runs, in seconds of CPU time unless another clock is given."""
    times = []
    for _ in range(repeats):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def print_table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def data_folder():
    return Path(os.environ.get("CLUSTERBIN_TEST_DATA") or sys.exit("set CLUSTERBIN_TEST_DATA")).absolute()
