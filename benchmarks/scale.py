"""How do time and memory grow with the events, the workers and the files?

python -m benchmarks.scale [scores] [nanoaod] [workers] [files]    (default: all; needs 20 GB of temporary disk)
"""

import os
import signal
import sys
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks.runs import timed
from benchmarks.timing import data_folder, print_table
from tasks.core.project import DEMO_CONFIG
from tests.tasks.law_runner import Law
from tests.tasks.studies import own_scores, write_scores

EVENTS_PER_FILE = 1_000_000


def write_many_scores(law, events):
    """The scores sample, drawn again and again with a little noise and new event numbers."""
    source = pq.read_table(data_folder() / "scores/fit.parquet")
    source = source.set_column(1, "process", source["process"].dictionary_encode())
    rng = np.random.default_rng(0)
    for first in range(0, events, EVENTS_PER_FILE):
        table = source.take(rng.integers(len(source), size=EVENTS_PER_FILE))
        scores = np.array([column.to_numpy() for column in table.columns[3:]])
        scores *= 1 + 0.1 * rng.random(scores.shape, np.float32)
        columns = {
            "event": np.arange(first, first + EVENTS_PER_FILE),
            "process": table["process"],
            "weight": table["weight"].to_numpy() * np.float32(len(source) / events),
            **dict(zip(table.column_names[3:], scores / scores.sum(0), strict=True)),
        }
        pq.write_table(pa.table(columns), law.folder / f"{first}.parquet", use_dictionary=["process"])
    law.write((data_folder() / "scores/analysis.yaml").read_text().replace("fit.parquet", '"*.parquet"'))


def scores():
    rows = []
    for events in (10_000_000, 100_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_many_scores(law := Law(folder), events)
            runs = [timed(law, "ScoreEvents"), timed(law, "ComputeLimit", "--workers", 1)]
            rows.append([f"{events:,}", *(f"{run.seconds:.0f} s, {run.peak_gb:.2f} GB" for run in runs)])
    print_table(["scored events", "reading them (two workers)", "bins, histograms and limit (one worker)"], rows)


def large_demo(folder, events):
    config = yaml.safe_load(DEMO_CONFIG.read_text())
    config["simulation"]["events"] = events
    (law := Law(folder)).write(yaml.safe_dump(config, sort_keys=False))
    law.run("SimulateEvents")
    return law


def nanoaod():
    runs = {}
    for events in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            runs[f"{events:,} events"] = timed(large_demo(folder, events), "Report", "--workers", 2)
    by_task = [run.task_seconds() for run in runs.values()]
    rows = [[name, *(f"{each[name]:.1f} s" for each in by_task)] for name, _ in by_task[-1].most_common(10)]
    rows.append(["wall time, two workers", *(f"{run.seconds:.0f} s" for run in runs.values())])
    rows.append(["largest process", *(f"{run.peak_gb:.2f} GB" for run in runs.values())])
    print_table(["task", *runs], rows)


def workers():
    with tempfile.TemporaryDirectory() as folder:
        law = large_demo(folder, 10_000_000)
        law.write((law.folder / "analysis.yaml").read_text() + "classifier: {max_events: 20000}\n")
        law.run("TrainDNN")
        rows = []
        for task in ("SelectEvents", "ScoreEvents"):
            seconds = []
            for count in (1, 2):
                law.run(task, "--remove-output", "0,a")
                seconds.append(timed(law, task, "--workers", count).seconds)
            rows.append([task, *(f"{each:.1f} s" for each in seconds), f"{seconds[0] / seconds[1]:.2f}"])
    print_table(["10 million events", "one worker", "two workers", "ratio"], rows)


def files():
    with tempfile.TemporaryDirectory() as folder:
        (law := Law(folder)).write(own_scores())
        for index in range(5000):
            write_scores(law.folder / f"scores_{index}.parquet", 20, seed=index, first_event=20 * index)
        steps = {
            "first `Report --print-status 0`, which makes the manifest": ("Report", "--print-status", 0),
            "`Report --print-status 0`": ("Report", "--print-status", 0),
            "`SelectEvents --print-status 0`": ("SelectEvents", "--print-status", 0),
        }
        rows = [[name, f"{timed(law, *command).seconds:.1f} s"] for name, command in steps.items()]
        rows.append(["`Report`, until the selection starts", f"{until_selection(law):.1f} s"])
    print_table(["5,000 files", "time"], rows)


def until_selection(law):
    start, process = time.perf_counter(), law.start("Report")
    next(line for line in process.stdout if "chunks to do" in line)
    seconds = time.perf_counter() - start
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    return seconds


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scores, nanoaod, workers, files)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
