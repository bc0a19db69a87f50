import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import uproot

from analysis.calorimeter.reading import read_hits
from analysis.config.calorimeter import HitColumns
from analysis.errors import AnalysisError

FLAT = {"event": [7, 7, 3], "x": [0.5, 1, 2], "y": [3.0, 4, 5], "layer": [1, 2, 1], "energy": [1.5, 2, 3]}
LISTS = {name: [values[:2], [], values[2:]] for name, values in FLAT.items()} | {"event": [7, 5, 3]}


def write(path, columns):
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(pa.table(columns), path)
    elif path.suffix == ".parquet":
        ak.to_parquet(ak.Array(columns), path)
    else:
        with uproot.recreate(path) as file:
            file.mktree("hits", {name: ak.Array(values) for name, values in columns.items()})
    return path


@pytest.mark.parametrize(
    ("suffix", "columns"), [("csv", FLAT), ("parquet", FLAT), ("root", FLAT), ("parquet", LISTS), ("root", LISTS)]
)
def test_every_format_and_layout_gives_the_same_hits(tmp_path, suffix, columns):
    hits = read_hits(write(tmp_path / f"hits.{suffix}", columns))
    assert {name: values.tolist() for name, values in vars(hits).items()} == FLAT


@pytest.mark.parametrize(("columns", "events"), [(FLAT, [0, 0, 0]), (LISTS, [0, 0, 2])])
def test_event_and_layer_may_be_absent(tmp_path, columns, events):
    hits = read_hits(write(tmp_path / "hits.parquet", columns), HitColumns(event=None, layer=None))
    assert (hits.event.tolist(), hits.layer.tolist()) == (events, [0, 0, 0])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (FLAT | {"y": [0, np.nan, 1]}, "'y' must be finite, but row 1"),
        (FLAT | {"energy": [0, 1, None]}, "'energy' must be finite, but row 2"),
        (FLAT | {"x": ["a", "b", "c"]}, "'x' must hold numbers"),
        (FLAT | {"event": [1, None, 2]}, "one event identifier"),
        (LISTS | {"x": [[1, 2], [], [np.inf]]}, "'x' must be finite, but row 2"),
        (LISTS | {"y": [[1], [2], [3]]}, "'y' must have one number for each hit"),
        (LISTS | {"layer": [1, 2, 3]}, "'layer' must have one number for each hit"),
        (LISTS | {"event": [7, 5, 7]}, "repeats an identifier"),
    ],
)
def test_bad_files(tmp_path, columns, message):
    with pytest.raises(AnalysisError, match=f"hits.parquet: .*{message}"):
        read_hits(write(tmp_path / "hits.parquet", columns))
