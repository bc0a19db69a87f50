"""Cards give the likelihood and the results of Combine v10.6.0."""

import json
import tarfile
from dataclasses import replace

import numpy as np
import pytest

from analysis.inference import best_fit, fit_parameters, read_datacard, with_asimov_data
from analysis.inference.engine.likelihood import Likelihood
from analysis.inference.engine.profile import Profile
from analysis.inference.models.reader import read_model
from tests.inference.asymptotic import discovery_significance, upper_limit
from tests.inference.cards.generated import scattered_values, write_generated_card

pytestmark = pytest.mark.filterwarnings("ignore::analysis.inference.RangeWarning")

SHARED_CARDS = [
    "realistic-counting-experiment",
    "realistic-multi-channel",
    "datacard-2-template-analysis",
    "datacard-4-abcd",
    "datacard-5-multi-signal",
    "template-analysis_shapeInterp",
    "template-analysis_shapeNInterp",
    "templ_datacard_largeYields",
    "test-edit",
    "signal_region",
    "datacard_part3",
]
# By the seed and the options of autoMCStats: Combine's negative log-likelihood at four points, less that at a fifth;
# then its observed and its median limit.
GENERATED = {
    (0, "0", "10"): ([6.4883, 9.2859, 3.7295, 3.4726], [0.6280, 0.7379]),
    (1, "10 1", "-1"): ([16.0714, 2.4129, 8.1016, 5.2546], [0.7663, 0.6573]),
    (2, "30 0 2", "5"): ([7.4848, 6.0038, 4.5000, 1.9584], [0.3264, 0.4385]),
}


def combines_results(shared_data, name):
    return json.loads((shared_data / "datacards" / "combine.json").read_text())[f"{name}.txt"]


def assert_same_limits(workspace, combine):
    limit = upper_limit(workspace)
    assert limit.observed == pytest.approx(combine["observed"], rel=0.01)
    assert limit.expected[1:4] == pytest.approx(combine["expected"][1:4], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHARED_CARDS)
def test_a_shared_card_gives_combines_results(shared_data, name):
    combine = combines_results(shared_data, name)
    workspace = read_datacard(shared_data / "datacards" / f"{name}.txt", combine.get("mass"))
    assert_same_limits(workspace, combine)
    assert discovery_significance(workspace).observed == pytest.approx(combine["significance"], abs=2e-3)
    mu = best_fit(workspace).mu
    if name == "realistic-counting-experiment":
        # Its minimum lies where the one bin expects nothing. Combine stops at another point of that edge, higher up.
        ours, theirs = (fit_parameters(workspace, {"mu": value}).deviance for value in (mu, combine["mu"]))
        assert ours < theirs - 0.01
    else:
        assert mu == pytest.approx(combine["mu"], abs=0.03 * min(combine["mu_up"], -combine["mu_down"]))


@pytest.mark.slow
def test_the_vhbb_card_gives_combines_limits(shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_CACHE", str(tmp_path))
    with tarfile.open(shared_data / "datacards" / "vhbb.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    assert_same_limits(read_datacard(tmp_path / "vhbb" / "vhbb.txt"), combines_results(shared_data, "vhbb"))


@pytest.mark.parametrize("options", GENERATED, ids=str)
def test_a_generated_card_has_combines_likelihood(tmp_path, options):
    differences, limits = GENERATED[options]
    workspace = read_datacard(write_generated_card(tmp_path, *options))
    model = read_model(workspace)
    nlls = Likelihood(model, model.data)(np.array([scattered_values(model, point) for point in range(5)])).nlls
    assert nlls[1:] - nlls[0] == pytest.approx(differences, abs=3e-4)
    limit = upper_limit(workspace)
    assert [limit.observed, limit.expected[2]] == pytest.approx(limits, rel=0.01)


def counting_card(folder, observed, *lines):
    text = f"bin SR\nobservation {observed}\nbin SR SR\nprocess s b\nprocess 0 1\nrate 2 10\n"
    (folder / "card.txt").write_text(text + "\n".join(lines))
    return read_datacard(folder / "card.txt")


def test_a_parameter_of_the_card_may_be_called_mu(tmp_path):
    workspace = counting_card(tmp_path, 19, "mu rateParam SR b 1.5", "mu param 1.5 0.1")
    assert fit_parameters(workspace).values == pytest.approx({"mu": 2, "mu_": 1.5}, abs=1e-4)


def test_asimov_data_take_a_sideband_at_its_count(tmp_path):
    workspace = with_asimov_data(counting_card(tmp_path, 19, "side gmN 20 - 0.5"), mu=1.0)
    assert workspace["observations"][0]["data"] == pytest.approx([12])
    assert fit_parameters(workspace).errors["side"] == pytest.approx(20**0.5, rel=1e-3)


def test_a_negative_signal_that_would_run_away_stops_where_a_bin_is_empty(tmp_path):
    workspace = read_datacard(write_generated_card(tmp_path, 0, "0", "10"))
    model = read_model(workspace).with_mu_between(-1.5, 10)
    assert Profile(model, model.data).best().mu == -1.5  # as in Combine, with that range
    walled = replace(model, slopes_below_zero=None)
    fit = fit_parameters(workspace)
    assert fit.values["mu"] == pytest.approx(Profile(walled, model.data).best().mu, abs=1e-3)
    assert fit.values["mu"] > -1
