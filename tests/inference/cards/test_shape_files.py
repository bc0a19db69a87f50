"""Finding and reading the histograms of a datacard, and storing what was read."""

import os

import numpy as np
import pytest
import uproot
from uproot.writing.identify import to_TAxis, to_TH1x

from analysis.errors import AnalysisError
from analysis.inference import read_datacard
from analysis.inference.models.cards import reading
from analysis.inference.models.cards.loading import load_datacard
from analysis.inference.models.cards.record import LogNormal
from analysis.inference.models.cards.th1_files import TH1File
from tests.inference.cards.examples import HISTOGRAMS, SHAPES, write_card, write_shapes


def test_a_card_with_shapes(tmp_path):
    path = write_card(tmp_path, SHAPES + "nuisance edit rename jes scale")
    (channel,) = load_datacard(path, mass=125).channels
    signal, top = channel.processes
    assert channel.counts.tolist() == [55, 28, 14] and channel.mc_statistics[:3] == (0, False, 1)
    assert (signal.rate, signal.shapes, signal.log_normals[1]) == (10, [], LogNormal("tag", 1 / 1.2, 1.2))
    assert top.variances.tolist() == [5, 3, 1]
    shapes = [(shape.parameter, shape.scale, shape.down.tolist(), shape.up.tolist()) for shape in top.shapes]
    assert shapes == [("scale", 0.5, [51, 28, 8], [50, 33, 13]), ("tag", 1, [47, 30, 11], [54, 30, 9])]
    assert load_datacard(path, mass=125.5).channels[0].processes[0].rate == 7


def test_keywords_in_the_names_of_files_and_of_the_users_own(tmp_path):
    plain = read_datacard(write_card(tmp_path, SHAPES), 125)
    for systematic in ("", "jesUp", "jesDown", "tagUp", "tagDown"):
        write_shapes(tmp_path / f"SR_2018_{systematic}.root")
    path = write_card(tmp_path, SHAPES.replace("shapes.root", "$CHANNEL_$ERA_$SYSTEMATIC.root"))
    assert read_datacard(path, 125, {"ERA": "2018"}) == plain
    with pytest.raises(AnalysisError, match=r"line 4: the keyword \$ERA has no value"):
        read_datacard(path, 125)

    before = reading.DatacardFiles(path, 125, {"ERA": "2018"}).fingerprint
    write_shapes(tmp_path / "SR_2018_jesUp.root", top_jesUp=[1, 2, 3])
    assert reading.DatacardFiles(path, 125, {"ERA": "2018"}).fingerprint != before


def test_a_csv_file_gives_what_the_root_file_gives(tmp_path):
    rows = ["channel,process,systematic,bin,sum_w,sum_ww"]
    for name, values in HISTOGRAMS.items():
        process, systematic = name.split("_") if name.startswith("top_") else (name, "nominal")
        rows += [f"SR,{process},{systematic},{index},{value},{value / 10}" for index, value in enumerate(values)]
    (tmp_path / "shapes.csv").write_text("\n".join(rows))
    plain = read_datacard(write_card(tmp_path, SHAPES), 125)
    text = SHAPES.replace(".root", ".csv").replace("/", ":").replace("_$", ":$")
    assert read_datacard(write_card(tmp_path, text), 125) == plain


@pytest.mark.parametrize("compression", [None, uproot.ZLIB(1), uproot.LZMA(1), uproot.LZ4(1), uproot.ZSTD(1)], ids=str)
def test_histograms_of_each_type_are_those_that_uproot_reads(tmp_path, compression):
    with uproot.recreate(tmp_path / "all.root", compression=compression) as file:
        for name, number_type in {"D": ">f8", "F": ">f4", "I": ">i4", "S": ">i2", "C": "i1"}.items():
            axis = to_TAxis("xaxis", "a title", 40, 0, 1, fXbins=np.linspace(0, 1, 41) ** 2)
            for cycle in (1, 2):
                squares = np.arange(42.0) if name in "DI" else np.array([], ">f8")
                contents = (cycle * np.arange(-5, 37)).astype(number_type)
                file[f"a/b/{name}"] = to_TH1x(name, "t" * 300, contents, 0, 0, 0, 0, 0, squares, axis)
        file["plane"] = np.histogram2d([1], [1])
    ours = TH1File(str(tmp_path / "all.root"))
    with uproot.open(tmp_path / "all.root") as file:
        for name in ("a/b/D", "a/b/F", "a/b/I", "a/b/S", "a/b/C", "a/b/D;2"):
            theirs = file[name if ";" in name else f"{name};1"]  # ROOT reads the cycle that is listed first
            values, variances = ours.get(name, with_variances=True)
            assert values.tolist() == theirs.values().tolist()
            assert variances.tolist() == np.abs(theirs.variances()).tolist()  # as ROOT's errors
    assert ours.get("a/c/D", False) is None and ours.get("a/b/D/E", False) is None
    with pytest.raises(AnalysisError, match="is a TH2D"):
        ours.get("plane", False)


def test_histograms_that_root_wrote_are_those_that_uproot_reads(shared_data):
    paths = [path for path in (shared_data / "datacards").glob("*.root") if "parametric" not in path.name]
    assert len(paths) >= 5
    for path in paths:
        ours = TH1File(str(path))
        with uproot.open(path) as file:
            for name in file.keys(filter_classname="TH1*", cycle=False)[:5]:
                values, variances = ours.get(name, with_variances=True)
                theirs = file[next(key for key in file if key.startswith(f"{name};"))]  # the cycle listed first
                assert values.tolist() == theirs.values().tolist()
                assert np.nan_to_num(variances).tolist() == theirs.variances().tolist()  # uproot hides a NaN


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"top_jesDown": None}, r"line 13: .*shapes.root has no histogram 'SR/top_jesDown'; did you mean"),
        ({"top_tagDown": None}, "line 14: .*no histogram 'SR/top_tagDown'"),
        ({"top_jesUp": [1, 2]}, "line 13: .*has 2 bins, not 3"),
        ({"top_jesUp": [0, 0, 0]}, "line 13: .*holds 0 events"),
        ({"top_jesUp": [1, np.nan, 1]}, "line 4: .*not a finite number"),
        ({"top": [50, 30, 20]}, "line 11: the rate of top .* is 90, but .* holds 100"),
        ({"sig125": [0, 0, 0]}, "line 11: .*make its rate 0"),
        ({"data_obs": [1, 2]}, "line 4: .*data_obs has 2 bins"),
        ({"data_obs": [1, 2, -1]}, "line 4: .*negative"),
    ],
)
def test_a_bad_histogram_is_named(tmp_path, changes, message):
    with pytest.raises(AnalysisError, match=message):
        load_datacard(write_card(tmp_path, SHAPES, **changes), 125)


def test_what_is_no_card_or_lacks_a_mass_is_named(tmp_path):
    path = write_card(tmp_path, SHAPES)
    for other, message in (path, "line 5: .*--mass"), (tmp_path / "shapes.root", "ROOT file"), (tmp_path, "directory"):
        with pytest.raises(AnalysisError, match=message):
            read_datacard(other)


def test_a_stored_workspace_is_used_until_anything_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_CACHE", str(tmp_path / "cache"))
    path = write_card(tmp_path, SHAPES)
    first = read_datacard(path, 125)
    assert not (tmp_path / "cache").exists()

    monkeypatch.setattr(reading, "LARGE_CARD", 1)
    assert read_datacard(path, 125) == first
    (stored,) = (tmp_path / "cache/datacards").iterdir()
    inode = stored.stat().st_ino
    assert read_datacard(path, 125) == first and stored.stat().st_ino == inode

    stored.write_bytes(stored.read_bytes().replace(b"55.0", b"56.0"))
    assert read_datacard(path, 125) == first
    assert read_datacard(path, 125.5) != first

    before = (tmp_path / "shapes.root").stat()
    write_shapes(tmp_path / "shapes.root", data_obs=[55, 28, 15])
    os.utime(tmp_path / "shapes.root", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_datacard(path, 125)["observations"][0]["data"] == [55, 28, 15]
    assert read_datacard(write_card(tmp_path, SHAPES.replace("1.1  1.1", "1.1  1.2")), 125) != first

    monkeypatch.setenv("CLUSTERBIN_CACHE", path)  # nothing can be written there
    assert read_datacard(write_card(tmp_path, SHAPES), 125) == first


def test_a_file_that_changes_after_its_fingerprint_is_refused(tmp_path):
    files = reading.DatacardFiles(write_card(tmp_path, SHAPES), 125)
    write_shapes(tmp_path / "shapes.root", data_obs=[1, 2, 3])
    with pytest.raises(AnalysisError, match="changed during this run"):
        files.workspace()
