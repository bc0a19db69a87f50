"""What do ten mass points cost, against one? The mass-scan example, from its simulated files to the limits."""

import argparse
import resource
from pathlib import Path

import yaml

from benchmarks.hypothesis_networks import EXAMPLE
from benchmarks.runs import timed
from benchmarks.timing import print_table
from tests.tasks.law_runner import Law


def with_one_point(config):
    shown, points = config["hypotheses"]["shown"], config["hypotheses"]["points"]
    others = set(points.values()) - {points[shown]}
    datasets = {name: each for name, each in config["datasets"].items() if name not in others}
    return config | {"datasets": datasets, "hypotheses": {"points": {shown: points[shown]}}}


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an empty one, for the outputs")
    folder, config, rows = parser.parse_args().folder, yaml.safe_load(EXAMPLE.read_text()), []
    for name, content in ("one", with_one_point(config)), ("ten", config):
        (folder / name).mkdir()
        law = Law(folder / name)
        law.write(yaml.safe_dump(content, sort_keys=False))
        law.run("SimulateEvents", "--workers", 1)
        start = cpu_seconds()
        run = timed(law, "ScanHypotheses", "--workers", 1)
        seconds, tasks = cpu_seconds() - start, run.task_seconds()
        shares = ", ".join(f"{task} {time / run.seconds:.0%}" for task, time in tasks.most_common(6))
        rows.append([name, f"{seconds:.1f}", shares])
    print(run.log[run.log.index("95% CL") :])
    print_table(["points", "CPU seconds", "shares of the wall time"], rows)


if __name__ == "__main__":
    main()
