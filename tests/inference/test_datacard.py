import re

import numpy as np
import pytest
import uproot

from analysis.errors import AnalysisError
from analysis.inference import ChannelTemplates, Rate, Shape, build_workspace, write_datacard
from analysis.inference.models.root_histograms import Histogram, write_histograms
from tests.inference.asymptotic import upper_limit
from tests.inference.combine import assert_agrees_with_combine
from tests.inference.models import counting, modifier, odd_workspace, sample, workspace_of
from tests.inference.signed_models import COMBINE, MODELS, model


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
        sign = -1 if ["minus_one", "rateParam", channel, name, "-1"] in lines else 1
        modifiers = [modifier("normfactor", "mu")] * (int(ids[column]) <= 0)
        for label, kind, *cells in lines[10:]:
            if kind == "lnN" and cells[column] != "-":
                lo, hi = map(float, cells[column].split("/"))
                modifiers.append(modifier("normsys", label, {"lo": lo, "hi": hi}))
            if kind == "shape" and cells[column] != "-":
                varied = [file[f"{channel}/{name}_{label}{side}"].values() for side in ("Down", "Up")]
                lo, hi = (values.sum() / nominal.values().sum() for values in varied)
                modifiers.append(modifier("normsys", label, {"lo": lo, "hi": hi}))
                assert min(values.min() for values in varied) >= 0  # Combine would cut them off
                sides = {"lo_data": list(sign * varied[0] / lo), "hi_data": list(sign * varied[1] / hi)}
                modifiers.append(modifier("histosys", label, sides))
            if kind == "rateParam" and cells[:2] == [channel, name] and label != "minus_one":
                modifiers.append(modifier("normfactor", label))
            if kind == "autoMCStats" and label == channel and int(ids[column]) <= 0:
                assert not nominal.errors().any()  # or Combine would add to our signal's own parameter
            elif kind == "autoMCStats" and label == channel:
                modifiers.append(modifier("staterror", f"mc_{channel}", list(nominal.errors())))
        samples, _ = result.setdefault(channel, ([], file[f"{channel}/data_obs"].values()))
        assert nominal.values().min() >= 0
        samples.append(sample(name, sign * nominal.values(), *modifiers))
    return workspace_of(result)


def test_card_holds_the_same_model(tmp_path):
    write_datacard(odd_workspace(), tmp_path)
    theirs, ours = upper_limit(rebuild(*read_card(tmp_path))), upper_limit(odd_workspace())
    assert (theirs.observed, *theirs.expected) == pytest.approx((ours.observed, *ours.expected), rel=1e-3)


def test_card_follows_the_conventions(tmp_path):
    write_datacard(odd_workspace(), tmp_path / "new")
    lines, file = read_card(tmp_path / "new")
    assert lines[:3] == [["imax", "2"], ["jmax", "4"], ["kmax", "4"]]
    assert lines[3] == ["shapes", "*", "*", "shapes.root", "$CHANNEL/$PROCESS", "$CHANNEL/$PROCESS_$SYSTEMATIC"]
    assert lines[5] == ["observation", "235", "715"]
    assert lines[8] == ["process", "-1", "0", "1", "2", "3", "1", "2", "3"]
    assert ["lumi", "lnN", "0.97/1.04", "0.97/1.04", *"------"] in lines
    names = [*lines[4][1:], *lines[7][1:], *(line[0] for line in lines[10:])]
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) for name in names) and "data_obs" not in names
    assert set(file.classnames().values()) == {"TDirectory", "TH1D"}


def test_names_that_become_alike_stay_apart(tmp_path):
    yields = np.array([[1.0, 1], [5, -1], [5, 5], [1, 1], [1, 1]])
    processes = ["s", "t t", "t_t", "t_t_negative", "minus_one"]
    built = build_workspace([ChannelTemplates("bin", yields, 0 * yields)], processes, ["s"], mc_statistics=False)
    write_datacard(built.workspace, tmp_path)
    lines, _ = read_card(tmp_path)
    assert lines[7] == ["process", "s", "t_t_2", "t_t_negative_2", "t_t", "t_t_negative", "minus_one_2"]
    assert lines[-3:] == [
        ["minus_one", "rateParam", "bin_2", "t_t_negative_2", "-1"],
        ["nuisance", "edit", "freeze", "minus_one"],
        ["bin_2", "autoMCStats", "-1"],
    ]


@pytest.mark.parametrize(
    ("signal", "other", "up"),
    [
        ([5, 20, 9], [40, -10, 5], [50, -16, 9]),
        ([5, 20, 9], [-40, -10, -5], [-30, -16, -9]),
        ([30, 5, -20], [40, 10, 5], [50, 2, 1]),
        ([5, 20, 9], [30, -25, -5], [42, -30, -4]),
        ([5, 20, 9], [0, 0, 0], [0, 9, 4]),
        ([5, 20, 9], [0, 0, 0], [0, 0, 0]),
    ],
    ids=["a negative bin", "all negative", "a dip", "bins that cancel", "only a variation", "only an MC error"],
)
def test_signed_yields_become_positive_columns_of_the_same_model(tmp_path, signal, other, up):
    yields = np.array([signal, [300, 200, 100], other], float)
    up = np.array([*yields[:2], up])
    shapes = {"x": Shape(up, 2 * yields - up, 0 * up, 0 * up)}
    channel = ChannelTemplates("SR", yields, np.full((3, 3), 9.0), shapes)
    workspace = build_workspace([channel], "sab", "s", [Rate("b", 0.8, 1.3, "b")]).workspace
    write_datacard(workspace, tmp_path)
    theirs, ours = upper_limit(rebuild(*read_card(tmp_path))), upper_limit(workspace)
    # A column's total changes by 1 / 50 at most, so its log-normal factor is linear within half of that.
    keeps_total = abs(sum(other)) > 0
    assert theirs.expected == pytest.approx(ours.expected, rel=1e-4 if keeps_total else 0.01)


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


@pytest.mark.parametrize("name", MODELS)
def test_combine_finds_our_numbers_in_the_card(name):
    assert_agrees_with_combine(model(**MODELS[name]), COMBINE[name])
