"""The section `nuisances`."""

import numpy as np
import pytest
from pydantic import ValidationError

from analysis.errors import AnalysisError
from analysis.inference import fix_parameters
from analysis.records.yields import BinnedYields, ChannelYields
from analysis.steps.fits.fit import FitInput
from analysis.systematics.naming import parameter_groups
from tests.inference.sides import sides_of
from tests.systematics.test_uncertainties import CHANNELS, DOWN, UP, YIELDS, analysis, built, modifiers

SHAPE = {"x": {"weight": {"up": "a", "down": "b"}}}
RATE = {"x": {"rate": {"up": 0.21, "down": -0.1}}}


def top_in(result, channel=0):
    return sides_of(result.workspace["channels"][channel]["samples"][1])


@pytest.mark.parametrize("uncertainties", [SHAPE, RATE])
@pytest.mark.parametrize("split", ["era", "channel", ["process", "channel"]])
def test_a_split_is_that_of_the_entry(uncertainties, split):
    edited = built(uncertainties=uncertainties, nuisances={"x*": {"split": split}})
    assert edited == built(uncertainties={"x": uncertainties["x"] | {"split": split}})


@pytest.mark.parametrize("option", ["shape_only", "symmetrise"])
def test_an_option_is_that_of_the_entry(option):
    edited = built(uncertainties=SHAPE, nuisances={"x": {option: True}})
    assert edited == built(uncertainties={"x": SHAPE["x"] | {option: True}})


def test_only_what_an_edit_covers_changes():
    edits = {"x": {"rename": "y", "channels": "mu", "eras": "2017"}, "*": {"drop": True, "processes": "W"}}
    found = set(modifiers(built(uncertainties=RATE, nuisances=edits), "normsys"))
    names = {channel.name: "y" if channel == ("2017", "mu") else "x" for channel in CHANNELS}
    assert found == {(channel, process, name) for channel, name in names.items() for process in ("S", "TT")}


def test_one_name_makes_one_parameter():
    uncertainties = SHAPE | {"lumi": {"rate": 0.1, "split": "era"}}
    result = built(uncertainties=uncertainties, nuisances={"lumi_*": {"rename": "x"}})
    for channel in range(len(CHANNELS)):
        (sides,) = top_in(result, channel).values()
        assert sides["hi_data"] == pytest.approx(1.1 * (YIELDS[1] + UP[1]))


def test_free_factors_are_split_and_dropped():
    factors = {"top": {"processes": "TT"}, "w": {"processes": "W"}}
    result = built(normalisations=factors, nuisances={"mu_top": {"split": "era"}, "mu_w": {"drop": True}})
    assert set(modifiers(result, "normfactor")) == {(c.name, "TT", f"mu_top_{c.era}") for c in CHANNELS}


@pytest.mark.parametrize(
    ("edit", "down", "up"),
    [
        ({"scale": 0.5}, 0.9**0.5, 1.1),
        ({"symmetrise": True}, (0.9 / 1.21) ** 0.5, (1.21 / 0.9) ** 0.5),
        ({"rate_only": True}, 0.9, 1.21),
    ],
)
def test_edits_of_a_rate(edit, down, up):
    sides = top_in(built(uncertainties=RATE, nuisances={"x": edit}))["x"]
    assert sides == {"lo_data": pytest.approx(down * YIELDS[1]), "hi_data": pytest.approx(up * YIELDS[1])}


def test_a_rate_has_no_shape():
    assert top_in(built(uncertainties=RATE, nuisances={"x": {"shape_only": True}})) == {}


def test_the_rate_of_a_shape():
    sides = top_in(built(uncertainties=SHAPE, nuisances={"x": {"rate_only": True}}))["x"]
    for side, change in ("hi_data", UP), ("lo_data", DOWN):
        assert sides[side] == pytest.approx(YIELDS[1] * (1 + change[1].sum() / YIELDS[1].sum()))


def test_a_doubled_shape_lies_where_the_parameter_was_two():
    import pyhf

    plain = pyhf.Workspace(built(uncertainties=SHAPE).workspace).model()
    doubled = pyhf.Workspace(built(uncertainties=SHAPE, nuisances={"x": {"scale": 2}}).workspace).model()

    def expected(model, value):
        values = model.config.suggested_init()
        values[model.config.par_slice("x").start] = value
        return np.array(model.expected_actualdata(values))

    assert expected(doubled, -1) == pytest.approx(expected(plain, -2))


def test_groups_follow_the_edits():
    uncertainties = {"a": {"rate": 0.1, "group": "theory"}, "b": {"rate": 0.1}, "pdf": {"hessian": "w[0:3]"}}
    edits = {"a": {"rename": "c"}, "b": {"split": "era", "group": "beam"}}
    config = analysis(uncertainties=uncertainties, nuisances=edits)
    groups = parameter_groups(config, ["c", "b_2016", "pdf", "pdf_2"])
    assert groups == {"theory": ["c"], "beam": ["b_2016"], "pdf": ["pdf", "pdf_2"]}


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"X": {"drop": True}}, "nuisances.X: no uncertainty or free factor matches this; did you mean 'x'"),
        ({"x": {"split": "era"}, "x_e": {"drop": True}}, "nuisances.x_e: no uncertainty"),
        ({"x": {"drop": True, "channels": "tau"}}, "no event into 'tau'"),
        ({"x": {"rename": "mu"}}, "'mu'.*choose another"),
        ({"x": {"shape_only": True, "rate_only": True}}, "nothing is left"),
    ],
)
def test_refused(edits, message):
    with pytest.raises((AnalysisError, ValidationError), match=message):
        built(uncertainties=RATE, nuisances=edits)


def test_a_pattern_fixes_every_nuisance_parameter_that_it_matches():
    workspace = built(uncertainties={"mud": {"rate": 0.1, "split": "era"}, "x": {"rate": 0.1}}).workspace
    settings = fix_parameters(workspace, {"mu*": 1, "mud_2017": -1})["measurements"][0]["config"]["parameters"]
    assert {entry["name"]: entry["inits"] for entry in settings if "fixed" in entry} == {
        "mud_2016": [1],
        "mud_2017": [-1],
    }
    with pytest.raises(AnalysisError, match=r"no parameter 'y\*'"):
        fix_parameters(workspace, {"y*": 0})


@pytest.mark.parametrize(
    ("masked", "left"),
    [(["e"], ["2016_mu", "2017_mu"]), (["2016_*"], ["2017_e", "2017_mu"]), (["m?", "2017_e"], ["2016_e"])],
)
def test_a_mask_takes_patterns_and_a_region_in_all_eras(masked, left):
    channels = {channel.name: ChannelYields([], [], None, [], category=channel.category) for channel in CHANNELS}
    histograms = BinnedYields("kmeans", 2, 8, 0, [], [], True, [], channels)
    edited = FitInput(built().workspace, histograms, masked=masked).edited()
    assert [channel["name"] for channel in edited["channels"]] == left
    with pytest.raises(AnalysisError, match="no channel 'u' to mask"):
        FitInput(built().workspace, histograms, masked=["u"]).edited()
