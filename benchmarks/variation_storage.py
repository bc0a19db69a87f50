"""Our packing of variations against Parquet's own encodings, on the simulated top pairs of a small study.

python -m benchmarks.variation_storage
"""

import tempfile
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.binning import KMeansBinning
from analysis.steps.likelihood.histograms import Histograms
from analysis.steps.scoring import stored_variations as packing
from analysis.steps.scoring.batches import Batch, Labels, Scored
from benchmarks.timing import best_time, print_table
from tests.tasks.law_runner import Law
from tests.tasks.studies import small_demo

REPEATS = 9
CROSS_SECTIONS = {"WH": 0.26, "TT": 832, "ST": 80, "ttH": 0.5, "WJets": 8700, "DY": 960, "VV": 80, "QCD": 8000}


def both_sides(expression, size):
    return {"up": expression.format(1 + size), "down": expression.format(1 - size)}


UNCERTAINTIES = {
    "all_jets": {"shift": {"Jet_pt": both_sides("Jet_pt * {}", 0.02)}},
    "small": {"shift": {"Jet_pt": both_sides("Jet_pt * {}", 0.002)}},
    "forward": {"shift": {"Jet_pt": both_sides("Jet_pt * where(abs(Jet_eta) > 2.1, {}, 1)", 0.02)}},
    "smooth": {"weight": both_sides("{} ** (MET_pt / 100)", 0.02)},
    "rare": {"weight": both_sides("where(MET_pt > 120, {}, 1)", 0.03)},
}


def varied_top_pairs(folder):
    """Return the nominal events, their labels, and the directions of each uncertainty."""
    law = Law(folder)
    config = small_demo(
        processes={name: {"signal": name == "WH"} for name in CROSS_SECTIONS},
        datasets={name: {"cross_section": size} for name, size in CROSS_SECTIONS.items()},
        classifier={"folds": 2, "max_events": 30_000, "epochs": 6},
        simulation={"events": 150_000},
        uncertainties={name: entry | {"processes": "TT"} for name, entry in UNCERTAINTIES.items()},
    )
    law.write(config)
    law.run("VaryEvents", "--workers", 1)

    labels = Labels(list(CROSS_SECTIONS), [""])
    (scored,) = law.output.glob("ScoreEvents/chunks/TT_*.parquet")
    nominal = Scored.of(pq.read_table(scored), labels)
    uncertainties = []
    for path in law.output.glob("VaryEvents/chunks/TT_*.parquet"):
        table = pq.read_table(path)
        uncertainties.append({name: packing.unpack(table, name, nominal, labels) for name in packing.headers(table)})
    return nominal, labels, uncertainties


def parquet_file(table, **options):
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, use_dictionary=False, write_statistics=False, **options)
    return buffer.getvalue()


def write_ours(directions, nominal, labels):
    rows = [packing.pack(name, varied, nominal, labels) for name, varied in directions.items()]
    return parquet_file(packing.packed_table(rows), compression="lz4")


def read_ours(table, nominal, labels):
    return [packing.unpack(table, name, nominal, labels) for name in table["direction"].to_pylist()]


def write_lists(encoding, directions, nominal, labels):
    """The same differences as Parquet's lists, with a row for each direction."""
    rows = [packing.to_arrays(varied, nominal) for varied in directions.values()]
    columns, encodings = {}, {}
    for name, dtype in packing.ARRAY_TYPES.items():
        arrays = [row[name] for row in rows]
        offsets = np.cumsum([0, *map(len, arrays)])
        kind = pa.large_list(pa.field("element", pa.from_numpy_dtype(dtype), nullable=False))
        columns[name] = pa.LargeListArray.from_arrays(offsets, np.concatenate(arrays), kind)
        encodings[f"{name}.list.element"] = "BYTE_STREAM_SPLIT" if dtype is np.float64 else encoding
    return parquet_file(pa.table(columns), compression="zstd", column_encoding=encodings)


def read_lists(table, nominal, labels):
    directions = []
    for row in range(len(table)):
        arrays = {name: table[name][row].values.to_numpy() for name in table.column_names}
        directions.append(packing.from_arrays(arrays, nominal, labels, labels))
    return directions


def measure(write, read, nominal, labels, uncertainties):
    """Return the megabytes, and the milliseconds to write, to read, and to read and fill 25 bins."""
    alternating = np.arange(len(nominal)) % 2  # k-means does not look at the processes
    bins = KMeansBinning(k=25).fit(nominal.scores, alternating).bins_

    def write_all():
        return [write(directions, nominal, labels) for directions in uncertainties]

    def read_all():
        for content in files:
            table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
            yield from read(table, nominal, labels)

    def fill_all():
        histograms = Histograms.empty(len(labels.processes), bins.n_bins)
        for varied in read_all():
            histograms.fill(Batch(nominal, {"direction": varied}, repeated=True), bins.predict)

    files = write_all()
    steps = write_all, lambda: list(read_all()), fill_all
    milliseconds = [f"{1000 * best_time(step, repeats=REPEATS):.0f}" for step in steps]
    return [f"{sum(map(len, files)) / 1e6:.2f}", *milliseconds]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        events = varied_top_pairs(scratch)
    formats = {
        "ours": (write_ours, read_ours),
        "Parquet, byte-stream split": (partial(write_lists, "BYTE_STREAM_SPLIT"), read_lists),
        "Parquet, delta": (partial(write_lists, "DELTA_BINARY_PACKED"), read_lists),
    }
    rows = [[name, *measure(write, read, *events)] for name, (write, read) in formats.items()]
    print(f"{len(events[0]):,} events, {2 * len(UNCERTAINTIES)} directions")
    print_table(["format", "MB", "write, ms", "read, ms", "read and fill, ms"], rows)


if __name__ == "__main__":
    main()
