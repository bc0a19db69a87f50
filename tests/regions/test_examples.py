"""The examples of `clusterbin init`, made small, up to their report."""

import pytest
import yaml
from pytest import approx

from tasks.cli import init

pytestmark = pytest.mark.slow
SMALL = {
    "classifier": {"folds": 2, "layers": [16], "epochs": 3},
    "scan": {"k": [5], "methods": ["fisher"], "splits": 2},
    "bias_test": {"k": [5], "splits": 2},
}


def report(law, example, *arguments):
    """Gives the configuration that was run."""
    init(law.folder, example)
    config = yaml.safe_load((law.folder / "analysis.yaml").read_text())
    config |= {} if config.get("classifier") == "none" else SMALL
    config["plots"] = config.get("plots", {}) | {"control_plots": False, "templates": 2}
    config |= {"luminosity": 0.05, "simulation": config["simulation"] | {"events": 100_000}}
    law.write(yaml.safe_dump(config, sort_keys=False))
    law.run("Report", "--k", 5, *arguments)
    (page,) = law.output.glob("Report/*/report.html")
    assert all(name in page.read_text() for name in config["regions"])
    return config


def test_the_vh_search_finds_the_normalisations_of_its_pseudo_data(law):
    config = report(law, "vh")
    fitted = {each["name"]: each for each in law.result("FitRegions", "--k", 5)["parameters"]}
    for process, truth in config["simulation"]["normalisations"].items():
        assert fitted[f"mu_{process}"]["value"] == approx(truth, abs=2.5 * fitted[f"mu_{process}"]["error"])
        assert fitted[f"mu_{process}"]["error"] < 0.2


def test_the_top_pair_measurement_finds_its_cross_section(law):
    config = report(law, "ttbar", "--unblind")
    fit = law.result("FitSignalStrength", "--k", 5, "--unblind")
    error = (fit["high"] - fit["low"]) / 2
    assert error < 0.35 and fit["mu"] == approx(1, abs=2.5 * error)
    impacts = law.result("ComputeImpacts", "--k", 5, "--unblind")
    assert {each["name"] for each in impacts["parameters"]} >= set(config["uncertainties"])
