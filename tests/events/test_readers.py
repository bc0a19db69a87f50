import gzip
import os
import shutil
import socket

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from analysis.errors import AnalysisError
from analysis.events.readers.files import find_files
from analysis.events.readers.opening import inspect_file, read_columns
from tests.events.helpers import configure, nano_columns, select, write_root

CSV = "x,kind,n\n1.5,S,1\n,B,2\n-2e1,B,3\n"


def nested(columns):
    groups = {}
    for name, values in columns.items():
        prefix, _, member = name.partition("_")
        groups.setdefault(prefix, {})[member] = values
    return {name: each[""] if "" in each else ak.zip(each) for name, each in groups.items()}


def write(folder, form, columns):
    if form == "TTree":
        return write_root(folder / "a: é.root", columns)
    columns = nested(columns) if "nested" in form else columns
    if "Parquet" in form:
        ak.to_parquet(ak.Array(columns), folder / "a.parquet", row_group_size=7, extensionarray=False)
        return folder / "a.parquet"
    with uproot.recreate(folder / "b.root") as file:
        file.mkrntuple("Events", ak.Array(columns))
    return folder / "b.root"


@pytest.mark.parametrize("form", ["RNTuple", "nested RNTuple", "Parquet", "nested Parquet"])
def test_every_format_gives_the_same_events(tmp_path, form):
    columns, dataset = nano_columns(30), {"cross_section": 1, "unskimmed": True}
    (tmp_path / "mine.py").write_text("from analysis.events.vh_bb import vh_bb")  # through NanoEvents
    expected = select(configure(tmp_path, {"files": write(tmp_path, "TTree", columns), **dataset}))[0]
    path = write(tmp_path, form, columns)
    for selection in ("vh_bb", "mine.py:vh_bb"):
        assert select(configure(tmp_path, {"files": path, **dataset}, selection=selection), chunk_size=17)[0].equals(
            expected
        )
    assert read_columns(path, ["Jet_pt"], start=5, stop=16)["Jet_pt"].tolist() == columns["Jet_pt"][5:16].tolist()
    path = write(tmp_path, form, {name: values[:0] for name, values in columns.items()})
    assert select(configure(tmp_path, {"files": path, **dataset}))[0].schema.equals(expected.schema)


@pytest.mark.parametrize("form", ["RNTuple", "Parquet"])
def test_records_within_records(tmp_path, form):
    jets = [[{"p4": {"pt": pt, "eta": 1}, "hits": [pt]} for pt in event] for event in ([10.0, 20.0], [], [5.0])]
    event = [{"met": {"pt": pt}, "tracks": [{"d": pt}] * n, "n": n} for n, pt in enumerate([1.0, 2.0, 3.0])]
    columns = {"Jets": ak.Array(jets), "Event": ak.Array(event), "Event_n": np.array([7, 8, 9])}
    expected = {
        "sum(Jets.p4.pt)": [30, 0, 5],
        "sum(Jets_p4_eta)": [2, 0, 1],
        "Event.met.pt": [1, 2, 3],
        "sum(Event.tracks.d)": [0, 2, 6],
        "Event.n": [0, 1, 2],
        "Event_n": [7, 8, 9],
    }
    for rows in (3, 0):
        path = write(tmp_path, form, {name: values[:rows] for name, values in columns.items()})
        config = configure(tmp_path, {"files": path, "weight": 1}, selection={"features": list(expected)})
        table = select(config, chunk_size=2)[0]
        for name, values in expected.items():
            assert table[f"feature:{name}"].to_pylist() == values[:rows]


def test_a_link_to_another_file_of_the_same_size_and_time_is_noticed(tmp_path):
    stats = []
    for name in "ab":
        (tmp_path / name).write_text(f"x\n{len(stats)}")
        os.utime(tmp_path / name, (1, 1))
        (tmp_path / "link.csv").unlink(missing_ok=True)
        (tmp_path / "link.csv").symlink_to(name)
        config = configure(tmp_path, {"files": "link.csv", "weight": 1})
        stats += find_files(config.all_datasets["d"], config)
    assert stats[0][:3] == stats[1][:3]
    assert stats[0] != stats[1]


def test_parquet_types(tmp_path):
    columns = {
        "n": pa.array([1, None]),
        "fixed": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
        "lists": pa.array([None, [1.0, None]]),
        "kind": pa.array(["a", "b"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    found = {name: each.tolist() for name, each in read_columns(tmp_path / "a.parquet", columns).items()}
    np.testing.assert_equal(
        found, {"n": [1, np.nan], "fixed": [[1, 2], [3, 4]], "lists": [[], [1, np.nan]], "kind": ["a", "b"]}
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r").rstrip(),
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace("x,kind", "X,Kind"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", "),
        "\n# a title, with a comma\n" + CSV.replace("1\n", "1\n\n,,\n,,\n"),
        CSV.replace("kind", '"kind"').replace("S", '"S"'),
        CSV.replace("\n", ",\n"),
        CSV.replace("\n,", "\n#N/A,"),
        CSV.replace("\n,", "\n nan ,"),
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    found = {name: each.tolist() for name, each in read_columns(tmp_path / "a.csv.gz", ["x", "kind", "n"]).items()}
    np.testing.assert_equal(found, {"x": [1.5, np.nan, -20], "kind": ["S", "B", "B"], "n": [1, 2, 3]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"My events\n" + CSV.encode(), "remove any title"),
        (b"My events,,\n" + CSV.encode(), "line 1: .*remove any title"),
        (CSV.encode() + b"\n1,2\n", "line 6: 2 values separated by ',', but line 1 names 3"),
        (b"1,2\n3,4\n", "must name the columns"),
        (CSV.replace("x", "xx").encode(), "no column 'x'; did you mean 'xx'"),
        (CSV.replace("kind", "x").encode(), "several columns are named 'x'"),
        (CSV.encode("utf-16"), "not UTF-8"),
        (b"", "empty"),
        (b"kind,x\nS,1\nB,2\nTotal,3\n\n", "'Total', would count as an event"),
        (b"x;n\n1,5;2\n", "such as '1,5'; write numbers with a decimal point"),
    ],
)
def test_csv_that_cannot_be_trusted(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(AnalysisError, match=rf"a\.csv.*{message}"):
        select(configure(tmp_path, {"files": "a.csv", "weight": 1}, selection={"features": "x"}))


@pytest.mark.parametrize("form", ["TTree", "RNTuple", "Parquet"])
def test_identity_follows_the_content_and_damage_is_named(tmp_path, form):
    path = write(tmp_path, form, {"x": np.arange(5000.0)})
    copy = shutil.copy(path, tmp_path / f"copy{path.suffix}")
    before = inspect_file(path)
    assert inspect_file(copy) == before
    assert before.entries == 5000
    if form == "TTree":
        with uproot.update(copy) as file:
            file.mktree("Runs", {"genEventSumw": np.ones(1)})
        assert inspect_file(copy).fingerprint != before.fingerprint
    assert inspect_file(write(tmp_path, form, {"x": np.arange(5000.0) + 1})).fingerprint != before.fingerprint
    content = path.read_bytes()
    for damaged in (content[:-20], content[:60], b"", b"<html>"):
        copy.write_bytes(damaged)
        with pytest.raises(AnalysisError, match=copy.name):
            inspect_file(copy)


def test_a_damaged_basket_is_named(tmp_path):
    path = write_root(tmp_path / "a.root", {"x": np.arange(5000.0)})
    with uproot.open(path) as file:
        middle = int(file["Events/x"].member("fBasketSeek")[0]) + 500
    content = path.read_bytes()
    path.write_bytes(content[:middle] + bytes(100) + content[middle + 100 :])
    with pytest.raises(AnalysisError, match=r"a\.root: cannot read column 'x'"):
        read_columns(path, ["x"])


def found(folder, *entries):
    config = configure(folder, {"files": list(entries), "weight": 1})
    return [os.path.relpath(file.path, folder) for file in find_files(config.all_datasets["d"], config)]


def test_file_lists(tmp_path, monkeypatch):
    folder = tmp_path / "my [données]"
    (folder / "sub/deep").mkdir(parents=True)
    for name in ("a.root", "b[1].root", "sub/c.root", "sub/deep/d.root", "sub/notes.log", "sub/._c.root"):
        (folder / name).write_text(name)
    (folder / "link.root").symlink_to("a.root")
    (folder / "sub/list.txt").write_bytes("\ufeff# mine\r\n c.root \r\n\r\n../a.*\r\n".encode())
    monkeypatch.setenv("SAMPLES", str(folder / "sub"))
    assert found(folder, "*.root", "./a.root", "b[1].root") == ["a.root", "b[1].root"]
    assert (
        found(folder, "sub")
        == found(folder, "sub/**/*.root")
        == found(folder, "$SAMPLES")
        == ["sub/c.root", "sub/deep/d.root"]
    )
    assert found(folder, "sub/list.txt") == ["a.root", "sub/c.root"]
    with pytest.raises(
        AnalysisError, match=r"line \d+: datasets.d.files: no file matches 'A.root'.*did you mean 'a.root'"
    ):
        found(folder, "a.root", "A.root")
    (folder / "sub/c.root").rename(folder / "sub/c.csv")
    with pytest.raises(AnalysisError, match=r"list\.txt is read as a list of files; line 2: no file matches"):
        found(folder, "sub/list.txt")
    with pytest.raises(AnalysisError, match="holds CSV and ROOT files"):
        found(folder, "sub")
    (folder / "a.root").unlink()
    with pytest.raises(AnalysisError, match=r"No such file.*link\.root"):
        found(folder, "*.root")


def test_a_dead_server(tmp_path):
    with socket.socket() as reserved:  # ours, and not listening
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(AnalysisError, match="does not answer"):
            found(tmp_path, f"root://127.0.0.1:{reserved.getsockname()[1]}//store/*.root")


@pytest.mark.parametrize(
    "url",
    [
        "root://127.0.0.1:1//eos/a.root?authz=SECRET/x",
        "root://127.0.0.1:1//eos/*.root?xrd.wantprot=unix&authz=SECRET",
        "https://127.0.0.1:1/a.root?token=SECRET",
        "root://me:SECRET@127.0.0.1:1//a.root",
    ],
)
def test_a_token_in_a_url_is_refused_and_not_shown(tmp_path, monkeypatch, url):
    monkeypatch.setattr(socket, "create_connection", lambda *_: pytest.fail("the URL was used"))
    monkeypatch.setenv("URL", url)
    (tmp_path / "list.txt").write_text(url)
    for entry in (url, "$URL", "list.txt"):
        with pytest.raises(AnalysisError, match="BEARER_TOKEN_FILE") as raised:
            found(tmp_path, entry)
        assert "SECRET" not in str(raised.value)
