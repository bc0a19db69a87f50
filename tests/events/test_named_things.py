"""Names in the configuration that only running a selection in Python can check."""

import pytest

from analysis.events.bookkeeping.summary import expand_features
from analysis.events.readers.files import find_files
from analysis.steps.selection.check_inputs import check_dataset, distinct_problems, unknown_names
from tests.events.helpers import configure, nano_columns, write_root


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"uncertainties": {"u": {"rate": 0.1, "channels": "1mu_1b"}}, "classifier": {"features": "subset"}}, None),
        ({"uncertainties": {"u": {"rate": 0.1, "channels": "1muon_1b"}}}, "no channel '1muon_1b'; did you mean '1mu"),
        ({"classifier": {"features": ["bb_mass", "b_jets", "leptons[0].pt"]}}, None),
        ({"regions": {"top": {"control": True}}}, "no channel 'top'; it has 1e_1b, 1e_2b, "),
        ({"classifier": {"features": "bb_mas"}}, "classifier.features: the selection has no feature or set 'bb_mas'"),
        ({"comparison": {"feature_sets": "met"}}, "'met' that this key takes"),
        (
            {"classifier": {"kind": "onnx", "model": "unused.root", "features": "subset", "scores": "p"}},
            "'subset' that",
        ),
        ({"comparison": {"feature_sets": "lowlevel"}}, "did you mean 'low-level'"),
        ({"comparison": {"feature_sets": {"mine": ["met", "mett"]}}}, "no feature or set 'mett'"),
    ],
)
def test_the_check_knows_the_selections_names(tmp_path, keys, message):
    dataset = {"files": write_root(tmp_path / "unused.root", nano_columns(20)), "weight": 1}
    config = configure(tmp_path, dataset, selection_options={"categories": True}, **keys)
    checks = [check_dataset(config, source, find_files(source, config)) for source in config.all_datasets.values()]
    assert [message in problem for problem in unknown_names(config, checks)] == ([True] if message else [])


def test_a_problem_of_several_datasets_is_given_once(tmp_path):
    for name in ("a.root", "unused.root"):
        write_root(tmp_path / name, nano_columns(20))
    config = configure(tmp_path, {"files": "a.root", "weight": 1}, selection={"features": "nothing"})
    checks = [check_dataset(config, source, find_files(source, config)) for source in config.all_datasets.values()]
    (problem,) = distinct_problems(checks)
    assert problem.startswith(f"d: {tmp_path / 'a.root'}: feature 'nothing'")
    assert problem.endswith("(likewise in B)")


@pytest.mark.parametrize(("variable", "problems"), [("bb_mass / MET_pt", 0), ("bb_mas", 1)])
def test_the_check_tries_the_variables_of_plots(tmp_path, variable, problems):
    dataset = {"files": write_root(tmp_path / "a.root", nano_columns(20)), "weight": 1}
    config = configure(tmp_path, dataset, plots={"variables": {"mine": variable}})
    check = check_dataset(config, config.all_datasets["d"], find_files(config.all_datasets["d"], config))
    assert ["plots.variables.mine" in problem for problem in check.problems] == [True] * problems


def test_features_and_sets_mix():
    sets = {"pair": ["b", "a"], "c": ["a"]}
    assert expand_features(["pair", "c", "a"], ["a", "b", "c"], sets, "") == ["b", "a", "c"]
    assert expand_features(None, ["a", "b"], sets, "") == ["a", "b"]
