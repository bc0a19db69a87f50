"""How much does selecting cost beyond reading? Ours against a plain coffea script and uproot's bare read.

python -m benchmarks.selection_speed [PATTERN]    (files of the Pythia sample; default: all)
"""

import sys
import tempfile
import warnings
from pathlib import Path

import awkward as ak
import pyarrow.parquet as pq
import uproot

from analysis.config import load_config
from analysis.events.plan import make_plan
from analysis.events.readers.files import Chunk, find_files
from analysis.events.readers.opening import inspect_file
from analysis.events.select import select_chunk
from benchmarks.timing import best_time, data_folder, print_table
from tests.events.plain_coffea import plain_coffea

BRANCHES = [
    *("run", "luminosityBlock", "event", "genWeight", "MET_pt", "MET_phi", "HLT_IsoMu24", "HLT_Ele27_WPTight_Gsf"),
    *(f"{name}_{field}" for name in ("Jet", "Muon", "Electron") for field in ("pt", "eta", "phi", "mass")),
    *("Jet_btagDeepFlavB", "Jet_jetId", "Muon_charge", "Muon_tightId", "Muon_pfRelIso04_all"),
    *("Electron_charge", "Electron_cutBased", "Electron_pfRelIso03_all"),
]


def bare_read(path):
    with uproot.open(path) as file:
        return file["Events"].arrays(BRANCHES)


def peer(path, all_features):
    return ak.to_arrow_table(ak.zip(plain_coffea(path, all_features)), extensionarray=False)


def main(pattern="*"):
    warnings.simplefilter("ignore", RuntimeWarning)
    config = load_config(data_folder() / "pythia" / "analysis.yaml")
    work = [
        (make_plan(config, source), Chunk(file.path, content.fingerprint, 0, content.entries))
        for source in config.all_datasets.values()
        for file in find_files(source, config)
        if Path(file.path).match(pattern)
        for content in [inspect_file(file.path)]
    ]
    with tempfile.TemporaryDirectory() as folder:

        def written(table):  # with the options of SelectEvents
            pq.write_table(
                table, f"{folder}/events.parquet", compression="lz4", use_dictionary=False, write_statistics=False
            )

        steps = {
            "uproot, bare read of the same branches": lambda plan, chunk: bare_read(chunk.path),
            "clusterbin, select": select_chunk,
            "clusterbin, select and write Parquet": lambda plan, chunk: written(select_chunk(plan, chunk)),
            "plain coffea, the same 49 features, and write": lambda plan, chunk: written(peer(chunk.path, True)),
            "plain coffea, only 19 features, and write": lambda plan, chunk: written(peer(chunk.path, False)),
        }
        assert len(select_chunk(*work[0])) == len(peer(work[0][1].path, False))
        seconds = dict.fromkeys(steps, 0.0)
        for plan, chunk in work:  # in turn, so that a busy spell of the machine slows all alike
            for name, step in steps.items():
                seconds[name] += best_time(lambda: step(plan, chunk), repeats=3)  # noqa: B023
    events, bare = sum(chunk.stop for _, chunk in work), next(iter(seconds.values()))
    print(f"{events:,} events in {len(work)} files\n")
    rows = [(name, f"{each:.2f}", f"{each / bare:.2f}", f"{events / each:,.0f}") for name, each in seconds.items()]
    print_table(["step", "CPU seconds", "against the bare read", "events a second"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
