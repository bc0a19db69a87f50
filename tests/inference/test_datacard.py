import re

import numpy as np
import pytest
import uproot

from analysis.errors import AnalysisError
from analysis.inference import ChannelTemplates, Shape, build_workspace, write_datacard
from analysis.inference.root_histograms import Histogram, write_histograms
from tests.inference.asymptotic import upper_limit
from tests.inference.models import counting, modifier, odd_workspace, sample, workspace_of


def read_card(folder):
    lines = [line.split() for line in (folder / "datacard.txt").read_text().splitlines() if not line.startswith("--")]
    return lines, uproot.open(folder / "shapes.root")


def rebuild(lines, file):
    """The card as a workspace, read by the rules of Combine's documentation."""
    (_, *channels), (_, *names), (_, *ids), (_, *rates) = lines[6:10]
    result = {}
    for column, (channel, name) in enumerate(zip(channels, names, strict=True)):
        nominal = file[f"{channel}/{name}"]
        assert float(rates[column]) == pytest.approx(nominal.values().sum()) and float(rates[column]) > 0
        modifiers = [modifier("normfactor", "mu")] * (int(ids[column]) <= 0)
        for label, kind, *cells in lines[10:]:
            if kind == "lnN" and cells[column] != "-":
                lo, hi = map(float, cells[column].split("/"))
                modifiers.append(modifier("normsys", label, {"lo": lo, "hi": hi}))
            if kind == "shape" and cells[column] != "-":
                varied = [file[f"{channel}/{name}_{label}{side}"].values() for side in ("Down", "Up")]
                lo, hi = (values.sum() / nominal.values().sum() for values in varied)
                modifiers.append(modifier("normsys", label, {"lo": lo, "hi": hi}))
                modifiers.append(
                    modifier("histosys", label, {"lo_data": list(varied[0] / lo), "hi_data": list(varied[1] / hi)})
                )
            if kind == "rateParam" and cells[:2] == [channel, name]:
                modifiers.append(modifier("normfactor", label))
            if kind == "autoMCStats" and label == channel and int(ids[column]) <= 0:
                assert not nominal.errors().any()  # or Combine would add to our signal's own parameter
            elif kind == "autoMCStats" and label == channel:
                modifiers.append(modifier("staterror", f"mc_{channel}", list(nominal.errors())))
        samples, _ = result.setdefault(channel, ([], file[f"{channel}/data_obs"].values()))
        samples.append(sample(name, nominal.values(), *modifiers))
    return workspace_of(result)


def test_card_holds_the_same_model(tmp_path):
    write_datacard(odd_workspace(), tmp_path)
    theirs, ours = upper_limit(rebuild(*read_card(tmp_path))), upper_limit(odd_workspace())
    assert (theirs.observed, *theirs.expected) == pytest.approx((ours.observed, *ours.expected), rel=1e-3)


def test_card_follows_the_conventions(tmp_path):
    write_datacard(odd_workspace(), tmp_path / "new")
    lines, file = read_card(tmp_path / "new")
    assert lines[:3] == [["imax", "2"], ["jmax", "3"], ["kmax", "4"]]
    assert lines[3] == ["shapes", "*", "*", "shapes.root", "$CHANNEL/$PROCESS", "$CHANNEL/$PROCESS_$SYSTEMATIC"]
    assert lines[5] == ["observation", "235", "715"]
    assert lines[8] == ["process", "-1", "0", "1", "2", "1", "2"]
    assert ["lumi", "lnN", "0.97/1.04", "0.97/1.04", "-", "-", "-", "-"] in lines
    names = [*lines[4][1:], *lines[7][1:], *(line[0] for line in lines[10:])]
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) for name in names) and "data_obs" not in names
    assert set(file.classnames().values()) == {"TDirectory", "TH1D"}


def test_names_that_become_alike_stay_apart_and_variations_keep_a_yield(tmp_path):
    yields = np.ones((3, 2))
    shapes = {"gone": Shape(2 * yields, 0 * yields, 0 * yields, 0 * yields)}
    built = build_workspace(
        [ChannelTemplates("bin", yields, yields, shapes)], ["s", "t t", "t_t"], ["s"], mc_statistics=False
    )
    write_datacard(built.workspace, tmp_path)
    lines, file = read_card(tmp_path)
    assert lines[7] == ["process", "s", "t_t_2", "t_t"]
    assert 0 < file["bin_2/t_t_goneDown"].values().sum() < 1e-3
    assert not any("autoMCStats" in line for line in lines)


def test_a_process_without_yield_hands_on_its_error_and_its_variations(tmp_path):
    yields, up = np.array([[1.0, 2], [30, 10], [0, 0]]), np.array([[1.0, 2], [30, 10], [0, 4]])
    channel = ChannelTemplates("SR", yields, np.full((3, 2), 0.5), {"x": Shape(up, yields, 0 * up, 0 * up)})
    write_datacard(build_workspace([channel], "sab", "s").workspace, tmp_path)
    lines, file = read_card(tmp_path)
    assert lines[7] == ["process", "s", "a"]
    assert (file["SR/a"].variances().tolist(), file["SR/a_xUp"].values().tolist()) == (pytest.approx([1, 1]), [30, 14])


def test_refuses_what_a_card_cannot_hold(tmp_path):
    with pytest.raises(AnalysisError, match="shapesys 'error'"):
        write_datacard(counting([1.0], [5.0], [5.0], modifier("shapesys", "error", [1.0])), tmp_path)


@pytest.mark.parametrize("name", ["top", "long" * 100])
def test_our_histograms_are_uproots_to_the_byte(tmp_path, name):
    values, variances = np.array([1.5, 0.0, 7.0]), np.array([0.25, 0.0, 3.0])
    with (tmp_path / "ours.root").open("wb") as file:
        write_histograms(file, "ours.root", [("channel", [Histogram(name, values, variances)])])
    with uproot.recreate(tmp_path / "theirs.root", compression=None) as file:
        axis = uproot.writing.identify.to_TAxis("xaxis", "bin", 3, 0.0, 3.0)
        file[f"channel/{name}"] = uproot.writing.identify.to_TH1x(
            None, "", np.pad(values, 1), values.sum(), 0, 0, 0, 0, np.pad(variances, 1), axis
        )
    ours, theirs = (uproot.open(tmp_path / f"{each}.root") for each in ("ours", "theirs"))
    assert ours.keys() == theirs.keys()
    assert ours.file.streamers.keys() == theirs.file.streamers.keys()
    chunks = [file["channel"].key(name).get_uncompressed_chunk_cursor()[0] for file in (ours, theirs)]
    assert bytes(chunks[0].raw_data) == bytes(chunks[1].raw_data)
