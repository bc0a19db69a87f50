"""Each projection against the real analysis with that change."""

import math

import pandas as pd
import pytest

from tests.tasks.law_runner import Law
from tests.tasks.studies import own_scores, write_scores

pytestmark = pytest.mark.slow
FIXED_BINS = {"inclusive": {"variable": "s", "edges": [0, 0.1, 0.3, 0.5, 0.7, 1]}}


def study(folder, **changes):
    law = Law(folder)
    write_scores(folder / "scores.parquet")
    law.write(own_scores(regions=FIXED_BINS, fit={"model_variances": False}, **changes))
    return law


def projected(record, luminosity=1, simulation=1, process=None, systematics=True):
    wanted = {"luminosity": luminosity, "simulation": simulation, "process": process, "systematics": systematics}
    (projection,) = [entry for entry in record["projections"] if entry["scenario"] == wanted]
    return projection


def median(law, *settings):
    options = [word for setting in settings for word in ("--set", setting)]
    return law.result("ComputeLimit", "--calculator", "asymptotic", *options)["expected"][2]


def rewrite_events(folder, copies, weight_factor, only=None):
    """Copies of an event, each of a lower weight, are more simulation with the same yields."""
    events = write_scores(folder / "scores.parquet")
    is_copied = events["process"].isin([only] if only else ["S", "A", "B"])
    copied = events[is_copied].assign(weight=events["weight"] * weight_factor / copies)
    events = pd.concat([events[~is_copied], *[copied] * copies], ignore_index=True)
    events.assign(event=events.index).to_parquet(folder / "scores.parquet")


def test_limits_are_those_of_the_changed_analysis(tmp_path):
    law = study(tmp_path)
    record = law.result("ComputeProjections", "--luminosities", "3x")
    today = median(law)

    def relative(**scenario):
        return pytest.approx(projected(record, **scenario)["limit"] / projected(record)["limit"], rel=1e-3)

    assert projected(record)["limit"] == pytest.approx(today, rel=0.03)  # within which the formulae are kept
    assert median(law, "fit.mc_statistics=false") / today == relative(simulation=None)
    no_rates = [f"processes.{name}.norm_uncertainty=0" for name in "AB"]
    assert median(law, *no_rates) / today == relative(systematics=False)
    rewrite_events(tmp_path, copies=4, weight_factor=1, only="A")
    assert median(law) / today == relative(simulation=4, process="A")
    rewrite_events(tmp_path, copies=1, weight_factor=3)
    assert median(law) / today == relative(luminosity=3)
    rewrite_events(tmp_path, copies=3, weight_factor=3)
    assert median(law) / today == relative(luminosity=3, simulation=3)


def test_a_measurement_without_systematics_improves_with_the_root_of_the_luminosity(tmp_path):
    law = study(tmp_path, parameters={"kappa": {"value": 1, "range": [-50, 50]}})
    settings = ["--set", "processes.S.scale=kappa"]
    settings += ["--set", "processes.A.norm_uncertainty=0", "--set", "processes.B.norm_uncertainty=0"]
    record = law.result("ComputeProjections", "--luminosities", "100x", *settings)
    measured = law.result("MeasureParameters", "--calculator", "asymptotic", *settings)
    ((low, high),) = measured["parameters"]["kappa"]["interval_68"]
    today = projected(record)["errors"]["kappa"]
    assert today == pytest.approx((high - low) / 2, rel=0.01)
    later = projected(record, luminosity=100, simulation=100)["errors"]["kappa"]
    assert later == pytest.approx(today / math.sqrt(100), rel=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--luminosities", "lots"], "'lots' is not a number"),
        (["--luminosities", "0x"], "give a positive number"),
        (["--luminosities", "300"], "give a multiple such as 2x"),
        (["--more-simulation", "0"], "give a positive number"),
    ],
)
def test_a_wrong_option_gets_one_message(tmp_path, options, cause):
    assert cause in study(tmp_path).fail("ComputeProjections", *options)
