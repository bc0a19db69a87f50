import numpy as np
import pytest

from analysis.inference import Rate, build_workspace, postfit_yields
from analysis.inference.results.propagation import Propagation
from tests.inference.models import PROCESSES, modifier, sample, search_templates, search_workspace, signal, workspace_of


def test_before_the_fit_rates_add_linearly_and_mc_errors_in_quadrature():
    templates = search_templates(4)
    rates = [Rate("top", 1 / 1.1, 1.1, ["TT", "ST"])]
    before = Propagation.before_fit(build_workspace([templates], PROCESSES, ["VH"], rates).workspace)
    values, errors = before.total(PROCESSES[1:], np.array([0, 0, -1, 1]))
    for group, bins in enumerate(([0, 1], [3])):
        top, variance = templates.yields[1:3, bins].sum(), templates.variances[1:, bins].sum()
        assert values[group] == pytest.approx(templates.yields[1:, bins].sum())
        assert errors[group] == pytest.approx(np.sqrt((np.log(1.1) * top) ** 2 + variance), rel=1e-3)


def test_each_process_has_its_own_mc_error_as_in_a_fit_with_a_factor_for_each():
    variances = np.array([12.0, 100.0])
    rare, common = (modifier("staterror", "mc", [error]) for error in np.sqrt(variances))
    workspace = workspace_of(
        {"all": ([signal([1]), sample("rare", [6], rare), sample("common", [994], common)], [1000])}
    )
    before = Propagation.before_fit(workspace)
    covariance = np.linalg.inv(np.diag(1 / variances) + 1 / 1000)  # of the two yields, once the data measure their sum
    for known, expected in ((before, variances), (before.after_fit(workspace, ["all"], mu=0), covariance.diagonal())):
        errors = [known.total([name], np.array([0]))[1][0] for name in ("rare", "common")]
        assert errors == pytest.approx(np.sqrt(expected))


def test_single_bins_after_the_fit_are_those_of_postfit_yields():
    workspace = search_workspace(12, shapes=3, mu=20)
    (channel,) = postfit_yields(workspace).channels
    after = Propagation.before_fit(workspace).after_fit(workspace, ["all"])
    np.testing.assert_allclose(after.total(PROCESSES, np.arange(12)), [channel.total, channel.total_error], rtol=1e-6)
    np.testing.assert_allclose(after.total(["TT"], np.arange(12))[0], channel.samples["TT"], rtol=1e-6)


def test_a_control_region_gives_a_free_background_its_poisson_error_everywhere():
    free = modifier("normfactor", "mu_top")
    workspace = workspace_of(
        {
            "search": ([signal([1, 2]), sample("top", [10, 30], free), sample("other", [5, 5])], [99, 99]),
            "control": ([sample("top", [100, 100], free)], [150, 250]),
        }
    )
    after = Propagation.before_fit(workspace).after_fit(workspace, ["control"], mu=0)
    regions = np.array([0, 0, 1, 1])
    np.testing.assert_allclose(after.total(["top"], regions), [[80, 400], [4, 20]], rtol=1e-4)
    np.testing.assert_allclose(after.total(["other"], regions), [[10, 0], [0, 0]])
    assert after.with_mu(1).total(["signal"], regions)[0].tolist() == [3, 0]
