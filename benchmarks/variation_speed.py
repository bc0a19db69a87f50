"""What does selecting one more direction of a shift cost? Ours against a coffea loop that reads once too.

python -m benchmarks.variation_speed [PATTERN]    (files of the Pythia sample; default: all)
"""

import sys
import time
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
from analysis.config.uncertainties import Uncertainty

from analysis.config import load_config
from analysis.config.corrections import Jets
from analysis.events.plan import make_plan
from analysis.events.readers.files import Chunk, find_files
from analysis.events.readers.opening import inspect_file
from analysis.events.vary import vary_chunk
from analysis.systematics import plan_variations
from benchmarks.selection_speed import bare_read
from benchmarks.timing import best_time, data_folder, print_table
from tests.events.plain_coffea import read_events, select_events

SIZES = (0.01, 0.03)
SHIFTED = (("Jet", "pt"), ("Jet", "mass"), ("MET", "pt"))


def ours(config, name, chunk):
    source = config.all_datasets[name]
    for events in vary_chunk(make_plan(config, source), chunk, plan_variations(config, source).values()):
        yield len(events.entry)


def coffea_loop(path):
    events = read_events(path)
    yield len(select_events(events)["met"])
    for factor in (1 + sign * size for size in SIZES for sign in (1, -1)):
        shifted = events
        for collection, field in SHIFTED:
            values = ak.values_astype(ak.values_astype(events[collection, field], np.float64) * factor, np.float32)
            shifted = ak.with_field(shifted, values, (collection, field))
        yield len(select_events(shifted)["met"])


def further_direction(directions):
    """The mean CPU time of the directions after the nominal one, and how many events each selects."""
    next(directions)
    start = time.process_time()
    counts = list(directions)
    return (time.process_time() - start) / len(counts), counts


def main(pattern="*"):
    warnings.simplefilter("ignore", RuntimeWarning)
    config = load_config(data_folder() / "pythia" / "analysis.yaml")

    def uncertain(change):
        return config.model_copy(update={"uncertainties": {str(size): Uncertainty(**change(size)) for size in SIZES}})

    def scaled(column, size):
        return {"up": f"{column} * {1 + size}", "down": f"{column} * {1 - size}"}

    jerc = Jets(
        file=str(data_folder() / "public/corrections/jet_jerc_Summer22_V3.json.gz"),
        sources="Summer22_22Sep2023_V3_MC_Regrouped_*_2022_AK4PFPuppi",
    )
    configs = {
        "jets and MET scaled": uncertain(lambda s: {"shift": {c: scaled(c, s) for c in map("_".join, SHIFTED)}}),
        "a source of a jet_jerc file": config.model_copy(update={"jets": jerc}),
        "a varied weight": uncertain(lambda size: {"weight": scaled("MET_pt / 50", size)}),
    }
    bare, seconds = 0.0, dict.fromkeys([*configs, "the same jets and MET in a coffea loop"], 0.0)
    for name, source in config.all_datasets.items():
        for path in (file.path for file in find_files(source, config) if Path(file.path).match(pattern)):
            chunk = Chunk(path, path, 0, inspect_file(path).entries)
            bare += best_time(lambda: bare_read(path), repeats=2)  # noqa: B023
            runs = [
                further_direction(each)
                for each in [*(ours(c, name, chunk) for c in configs.values()), coffea_loop(path)]
            ]
            assert runs[0][1] == runs[-1][1]
            seconds = {step: total + run[0] for (step, total), run in zip(seconds.items(), runs, strict=True)}
    rows = [
        (name, f"{each:.2f}", f"{each / bare:.2f}") for name, each in {"uproot, bare read": bare, **seconds}.items()
    ]
    print_table(["one further direction", "CPU seconds", "against the bare read"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
