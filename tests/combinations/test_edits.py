"""The edits of `nuisances` on finished workspaces give what one would have written by hand."""

import copy

import numpy as np
import pyhf
import pytest

from analysis.errors import AnalysisError
from analysis.inference import fit_parameters, read_datacard
from analysis.inference.models.spec import read_spec
from analysis.systematics.workspace_edits import edit_nuisances
from tests.combinations.test_joining import LUMI, settings_of
from tests.inference.models import counting, modifier, sample, signal, workspace_of

RATE = modifier("normsys", "jes", {"lo": 0.8, "hi": 1.1})
SHAPE = modifier("histosys", "jer", {"lo_data": [36, 54], "hi_data": [50, 70]})
CARD = """imax 1
jmax 2
kmax *
bin a
observation 130
bin a a a
process s b c
process 0 1 2
rate 10 {b} 50
"""


def two_eras():
    channels = {}
    for name in ("ee_2017", "mm_2017", "ee_2018"):
        errors = modifier("staterror", f"stat_{name}", [1, 1])
        channels[name] = [signal([2, 9], RATE), sample("TT", [40, 60], RATE, SHAPE, errors)], [45, 70]
    return workspace_of(channels, [{"name": "jes", "bounds": [[-3, 3]]}])


def background_modifiers(workspace):
    return workspace["channels"][0]["samples"][1]["modifiers"]


@pytest.mark.parametrize(
    ("edit", "names"),
    [
        ({"split": "channel"}, {"jes_ee_2017", "jes_mm_2017", "jes_ee_2018"}),
        ({"split": ["process", "era"]}, {"jes_2017_signal", "jes_2017_TT", "jes_2018_signal", "jes_2018_TT"}),
        ({"rename": "late", "eras": 2018}, {"jes", "late"}),
        ({"rename": "muons", "channels": "mm_*", "processes": "TT"}, {"jes", "muons"}),
        ({"drop": True}, set()),
    ],
)
def test_new_parameters_keep_the_range_of_the_old_one(edit, names):
    original = two_eras()
    before = copy.deepcopy(original)
    edited = edit_nuisances(original, {"j?s": edit})
    assert original == before
    assert {name for name, kind in pyhf.Workspace(edited).modifiers if kind == "normsys"} == names
    assert settings_of(edited) == {name: {"name": name, "bounds": [[-3, 3]]} for name in names}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"scale": 2}, [[0.64, 1.21], [[32, 48], [60, 80]]]),
        ({"symmetrise": True}, [[1.375**-0.5, 1.375**0.5], [[33, 52], [47, 68]]]),
        ({"shape_only": True}, [[[40, 60], [50 / 1.2, 70 / 1.2]]]),
        ({"rate_only": True}, [[0.8, 1.1], [0.9, 1.2]]),
    ],
)
def test_sizes(edit, expected):
    *changed, errors = background_modifiers(edit_nuisances(two_eras(), {"*": edit}))
    assert errors == modifier("staterror", "stat_ee_2017", [1, 1])
    for found, sides in zip(changed, expected, strict=True):
        np.testing.assert_allclose(list(found["data"].values()), sides)


def test_two_uncertainties_of_one_sample_become_one():
    other = modifier("normsys", "jes2", {"lo": 0.5, "hi": 2})
    workspace = counting([1, 1], [40, 60], [40, 60], RATE, other, SHAPE, SHAPE | {"name": "jer2"})
    rate, shape = background_modifiers(edit_nuisances(workspace, {"je*": {"rename": "jets"}}))
    assert rate == modifier("normsys", "jets", {"lo": 0.4, "hi": 2.2})
    assert shape == modifier("histosys", "jets", {"lo_data": [32, 48], "hi_data": [60, 80]})


def test_pyhf_refuses_a_renamed_lumi_modifier_that_we_still_fit():
    workspace = counting([10], [50], [55], modifier("lumi", "lumi"), parameters=[LUMI])
    edited = edit_nuisances(workspace, {"lumi": {"rename": "lumi_atlas"}})
    assert edited["version"] != workspace["version"]
    assert fit_parameters(edited).errors["mu"] == pytest.approx(fit_parameters(workspace).errors["mu"])


@pytest.mark.parametrize(
    ("lines", "nuisances", "by_hand", "b"),
    [
        ("u lnN - 1.1 0.9/1.2", {"u": {"scale": 2}}, "u lnN - 1.21 0.81/1.44", 60),
        ("u lnN - 1.1 1.2", {"u": {"split": "process"}}, "u_b lnN - 1.1 -\nu_c lnN - - 1.2", 60),
        ("u gmN 20 - 3 -\nv lnN - - 1.1", {"u": {"drop": True}}, "v lnN - - 1.1", 60),
        ("u rateParam a b 2\nu param 2 0.1\nv lnN - - 1.1", {"u": {"drop": True}}, "v lnN - - 1.1", 120),
        (
            "f rateParam a b @0*@0 u\nu param 1 0.1",
            {"u": {"rename": "w"}},
            "f rateParam a b @0*@0 w\nw param 1 0.1",
            60,
        ),
        ("f rateParam a b @0*@0 u\nu param 2 0.1\nv lnN - - 1.1", {"u": {"drop": True}}, "v lnN - - 1.1", 240),
    ],
)
def test_an_edited_datacard_fits_as_one_that_was_edited_by_hand(tmp_path, lines, nuisances, by_hand, b):
    (tmp_path / "card.txt").write_text(CARD.format(b=60) + lines)
    (tmp_path / "by_hand.txt").write_text(CARD.format(b=b) + by_hand)
    edited = fit_parameters(edit_nuisances(read_datacard(tmp_path / "card.txt"), nuisances))
    expected = fit_parameters(read_datacard(tmp_path / "by_hand.txt"))
    for name, value in expected.values.items():
        assert (edited.values[name], edited.errors[name]) == pytest.approx((value, expected.errors[name]), abs=2e-3)


def test_the_groups_of_a_datacard_follow_the_edits(tmp_path):
    (tmp_path / "card.txt").write_text(CARD.format(b=60) + "u lnN - 1.1 1.2\nv lnN 1.1 - -\ntheory group = u")
    edited = edit_nuisances(read_datacard(tmp_path / "card.txt"), {"u": {"split": "process"}, "v": {"group": "rest"}})
    assert read_spec(edited).groups == {"theory": ["u_b", "u_c"], "rest": ["v"]}


@pytest.mark.parametrize(
    ("nuisances", "words"),
    [
        ({"jess": {"drop": True}}, "nuisances.jess: no uncertainty or free factor matches this; did you mean 'jes'"),
        ({"stat_*": {"drop": True}}, "no uncertainty or free factor matches"),
        ({"jes": {"drop": True, "processes": "TTT"}}, "'TTT' is none of the processes; did you mean 'TT'"),
        ({"jes": {"dorp": True}}, "nuisances.jes.dorp: unknown key; did you mean 'drop'"),
        ({"jes": {"rename": "mu"}}, "'mu'"),
    ],
)
def test_mistakes(nuisances, words):
    with pytest.raises(AnalysisError, match=words):
        edit_nuisances(two_eras(), nuisances)
