"""How long does every task take, on a small input and on one ten times as large?

The search is the VH example with other events, two signal strengths and a further shift.
"""

import json
import tempfile

import numpy as np
import yaml

from benchmarks.runs import timed
from benchmarks.timing import print_table
from tasks.core.project import DEMO_CONFIG
from tests.inference.models import modifier, patchset_of, sample, workspace_of
from tests.tasks.law_runner import Law

EVENTS = 80_000
SCALES = (1, 10)
EXAMPLES = DEMO_CONFIG.with_name("examples")
AFTER_THE_REPORT = (
    "CheckInputs",
    "ComputeInterval",
    "ComputePostfit",
    "ScanLikelihood",
    "WriteDatacard",
    "ExportModel",
    "TrainBDT",
    "TrainSVM",
    "Freeze",
)


def write(law, config):
    law.write(yaml.safe_dump(config, sort_keys=False))


def search(law, scale):
    config = yaml.safe_load((EXAMPLES / "vh/analysis.yaml").read_text())
    law.write((EXAMPLES / "vh/selection.py").read_text(), "selection.py")
    config["simulation"] |= {"events": EVENTS * scale, "seed": 7}
    del config["processes"]["VH"]
    for name in ("WH", "ZH"):
        config["processes"][name], config["datasets"][name]["process"] = {"signal": True}, name
    config["uncertainties"]["muons"] = {"shift": {"Muon_pt": {"up": "Muon_pt * 1.01", "down": "Muon_pt * 0.99"}}}
    write(law, config | {"strengths": ["WH", "ZH"]})
    yield ("Report",)
    yield from ((task,) for task in AFTER_THE_REPORT)
    yield "GoodnessOfFit", "--unblind"
    yield "ComputeLimit", "--calculator", "toys", "--toys", 2_000 * scale, "--jobs", 2
    write(law, config | {"strengths": ["WH", "ZH"], "frozen": "frozen"})
    yield ("CheckFrozen",)


def comparison(law, scale):
    config = yaml.safe_load(DEMO_CONFIG.read_text())
    write(law, config | {"simulation": {"events": EVENTS * scale // 4, "seed": 7}})
    yield ("CompareClassifiers",)


def mass_scan(law, scale):
    config = yaml.safe_load((EXAMPLES / "mass-scan/analysis.yaml").read_text())
    write(law, config | {"simulation": {"events": EVENTS * scale // 2, "seed": 7}})
    yield ("ScanHypotheses",)


def patchset(law, scale):
    rng, yields = np.random.default_rng(7), np.geomspace(300, 3, 8)
    errors = modifier("normsys", "rate", {"lo": 0.9, "hi": 1.1}), modifier("staterror", "mc", list(0.1 * yields))
    background = workspace_of({"SR": ([sample("b", yields, *errors)], rng.poisson(yields).tolist())})
    signals = {mass: rng.uniform(0, 5, 8).tolist() for mass in range(5 * scale)}
    law.write(json.dumps(background), "background.json")
    law.write(json.dumps(patchset_of(background, signals)), "patches.json")
    yield "ComputePatchsetLimits", "--workspace", "background.json", "--patchset", "patches.json"


def calorimeter(law, scale):
    write(law, {"calorimeter": {"simulation": {"events": 100 * scale, "seed": 7}}})
    yield from (("ClusterHits",), ("PileupStudy",))


def task_seconds(scale):
    """Each task's time in the first command that runs it."""
    found = {}
    for study in (search, comparison, mass_scan, patchset, calorimeter):
        with tempfile.TemporaryDirectory() as folder:
            for command in study(law := Law(folder), scale):
                run = timed(law, *command, "--workers", 1)
                found |= {name: seconds for name, seconds in run.task_seconds().items() if name not in found}
                found.setdefault(f"all of `law run {command[0]}`", run.seconds)
    return found


def main():
    small, large = map(task_seconds, SCALES)
    rows = ([name, f"{small[name]:.1f}", f"{large[name]:.1f}"] for name in sorted(large, key=large.get, reverse=True))
    print_table(["seconds", "small", "large"], rows)


if __name__ == "__main__":
    main()
