"""Files that are not NanoAOD: ATLAS-style trees, Parquet from pandas, and large files."""

import gzip
import os
import shutil
import tempfile
from unittest.mock import Mock

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import uproot

from analysis.errors import AnalysisError
from analysis.events.readers import arrow_files, csv_files
from analysis.events.readers.opening import inspect_file, open_file, read_columns
from analysis.events.readers.root_files import TTreeFile
from tests.events.helpers import column, configure, select


def lists(values, dtype):
    return ak.values_astype(ak.Array(values), dtype)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ntuples")
    with uproot.recreate(folder / "a.root") as file:
        file.mktree("reco/nominal", {"pt": np.ones(1)})  # an older cycle
        branches = {
            "pt": lists([[50, 40, 2.4], [], [20]], "float32"),
            "tagged": lists([[0, 0, 1], [], [1]], "int8"),
            "real_flag": lists([[0, 0, 1], [], [1]], "float32"),
            "order": lists([[2, 0, 1], [], [0]], "uint8"),
            "score": lists([[-999, -99.9, 0.5], [], [-999]], "float32"),
            "n": np.uint8([3, 0, 1]),
        }
        file.mktree("reco/nominal", branches)
    columns = {
        "x": [1.0, 2.0, -1.0],
        "pt": [[50.0, 40.0], [], None],
        "flags": [[None, True], [], []],
        "never": [[], [], []],
        "label": [b"S", b"B", None],
        "unlabelled": [None] * 3,
    }
    pq.write_table(pa.table(columns), folder / "a.parquet")
    return folder


def feature(folder, name, expression, placeholders=(-999, -99.9)):
    placeholders = placeholders if isinstance(placeholders, dict) else list(placeholders)
    config = configure(
        folder, {"files": name, "weight": 1}, selection={"features": {"f": expression}}, placeholders=placeholders
    )
    table, cutflow = select(config)
    return column(table, "feature:f"), list(cutflow.warnings)


@pytest.mark.parametrize(
    ("name", "expression", "expected"),
    [
        ("a.root", "sum(pt[tagged != 0])", [2.4, 0, 20]),
        ("a.root", "pt[order][0]", [2.4, np.nan, 20]),
        ("a.root", "count(order < 999)", [3, 0, 1]),
        ("a.root", "where(n > 0, n, 999) + min(n, 300)", [6, 999, 2]),
        ("a.root", "count(where(tagged, pt, 0) == 2.4)", [1, 0, 0]),
        ("a.root", "count(isnan(score))", [2, 0, 1]),
        ("a.root", "pt[argmax(score)]", [2.4, np.nan, np.nan]),
        ("a.root", "min(score) > 0", [1, 0, 0]),
        ("a.parquet", "sum(pt[flags]) + count(flags)", [41, 0, 0]),
        ("a.parquet", "sum(never) + count(never > 5) + fill(never[0], 7)", [7, 7, 7]),
        ("a.parquet", "label == 'S'", [1, 0, 0]),
        ("a.parquet", "unlabelled == 'S'", [0, 0, 0]),
    ],
)
def test_values(folder, name, expression, expected):
    np.testing.assert_equal(feature(folder, name, expression)[0], np.float32(expected))


@pytest.mark.parametrize("expression", ["sum(pt[tagged])", "sum(pt[order & 2])", "count(tagged)", "count(real_flag)"])
def test_flags_stored_as_numbers_are_not_mistaken_for_positions_or_objects(folder, expression):
    with pytest.raises(AnalysisError, match="flag != 0"):
        feature(folder, "a.root", expression)


def test_members_of_two_objects_are_not_confused():
    branches = [(path, Mock(**{"member.return_value": ["leaf"]})) for path in ("muon/pt", "jet/pt", "jet/tag")]
    for path, branch in branches:  # uproot cannot write split objects
        branch.name = path.rpartition("/")[2]
    tree = Mock(num_entries=0, **{"items.return_value": branches})
    assert list(TTreeFile("a.root", {"tree": tree}, "tree").names) == ["muon.pt", "jet.pt", "tag"]


def test_words_after_a_space_in_csv(tmp_path):
    (tmp_path / "a.csv").write_text("n, passed, x\n1, true, NA\n2, False, 3\n")
    found = {name: each.tolist() for name, each in read_columns(tmp_path / "a.csv", ["passed", "x"]).items()}
    np.testing.assert_equal(found, {"passed": [True, False], "x": [np.nan, 3]})


@pytest.mark.parametrize("weight", ["where(x == -1, 5, x)", "where(absent, 5, 1) * fill(x, 1)", "own"])
def test_a_weight_can_ask_for_a_placeholder(folder, weight):
    selection = {"define": {"absent": "x < 0", "own": "x * (x > 0)", "x": "where(x < 0, 5, x)"}, "features": "x"}
    if weight != "own":
        del selection["define"]["x"]
    config = configure(folder, {"files": "a.parquet", "weight": weight}, selection=selection, placeholders=-1)
    assert column(select(config)[0], "event_weight").tolist() == [1, 2, 5]


def test_a_placeholder_names_a_column_or_a_feature(folder):
    values, warnings = feature(folder, "a.parquet", "x", {"f": -1, "xx": -1})
    np.testing.assert_equal(values, [1, 2, np.nan])
    assert warnings == ["placeholders: 'xx' is no column or feature; did you mean 'x'?"]


@pytest.mark.parametrize("group", [7, 1000])
def test_parquet_in_batches(tmp_path, monkeypatch, group):
    monkeypatch.setattr(arrow_files, "BATCH_ROWS", 5)
    columns = {"n": list(range(50)), "list": [[n] * (n % 3) for n in range(50)], "label": list("ab" * 25)}
    table = pa.table(columns | {"label": pa.array(columns["label"]).dictionary_encode()})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=group)
    for start, stop in [(0, 1), (5, 10), (6, 22), (14, 14), (49, 50), (0, 50)]:
        found = read_columns(tmp_path / "a.parquet", columns, start=start, stop=stop)
        assert {name: each.tolist() for name, each in found.items()} == {n: c[start:stop] for n, c in columns.items()}


@pytest.mark.parametrize(("name", "end"), [("a.csv", "\n"), ("a.csv", "\r"), ("a.csv.gz", "\r\n")])
def test_a_csv_file_is_parsed_once(tmp_path, monkeypatch, name, end):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 101)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    # Only the last rows show that x is real, the label text, and that the flag may be empty.
    rows = [f'{n},{n},007,true,"a{end}b"' for n in range(200)] + ["", ",,,,", "200, ,ttbar,,c", "201,0.5,S,false,d"]
    content = end.join(["n,x,label,flag,note", *rows]).encode()
    (path := tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    expected = {
        "n": np.arange(202),
        "x": np.array([*range(200), np.nan, 0.5]),
        "label": np.array(["007"] * 200 + ["ttbar", "S"], object),
        "flag": np.array([1.0] * 200 + [np.nan, 0]),
    }
    entries, identity = inspect_file(path)
    assert entries == 202
    monkeypatch.delattr(pyarrow.csv, "open_csv")
    for start, stop in [(0, 0), (0, 9), (100, 110), (195, 202), (202, 202)]:
        with open_file(path, fingerprint=identity) as file:
            for key, values in expected.items():
                np.testing.assert_array_equal(file.read(key, start, stop), values[start:stop], strict=True)


def test_csv_errors_beyond_the_first_block(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 31)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    start, path = b"# title\r\nx,y\r\n" + b"1,2\r\n" * 40, tmp_path / "a.csv"
    for rest, message in [
        (b"3\r\n", "line 43: 1 values"),
        (b"1,2\n" * 3000 + b"\xe9,1", "Row #3043: .*UTF8"),
        (b"1" * 99 + b",1", "straddl"),
    ]:
        path.write_bytes(start + rest)
        with pytest.raises(AnalysisError, match=message):
            inspect_file(path)
    path.write_bytes(start)
    identity = inspect_file(path).fingerprint
    path.write_bytes(start[:-10])
    shutil.rmtree(next(tmp_path.glob("clusterbin-csv-*")))  # as on another machine
    with pytest.raises(AnalysisError, match="has changed"):
        open_file(path, fingerprint=identity)


def test_conversions_that_are_no_longer_used_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"{name}\n1\n")
        kept = inspect_file(tmp_path / f"{name}.csv").fingerprint
    (folder,) = tmp_path.glob("clusterbin-csv-*")
    (folder / "killed").mkdir()
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    monkeypatch.delattr(pyarrow.csv, "open_csv")
    assert read_columns(tmp_path / "b.csv", ["b"])["b"].tolist() == [1]
    assert [path.name.partition("_")[0] for path in folder.iterdir()] == [kept]


@pytest.mark.parametrize("text", ["x,y", "x,y\n", "# a title\nx,y\n\n"])
def test_a_csv_file_without_rows(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_columns(tmp_path / "a.csv", ["x"])["x"].tolist() == []
