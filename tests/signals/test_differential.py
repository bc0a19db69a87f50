"""A signal that is split by a generator-level variable, and its cross sections."""

import numpy as np
import pytest
import yaml

from analysis.config.loader import from_content
from analysis.errors import AnalysisError
from analysis.records import CrossSectionsRecord
from analysis.systematics.reading import listed_systematics
from tests.signals import spectra
from tests.tasks.law_runner import Law, named_file

HARDER = 110.0


def with_differential(**changes):
    content = spectra.configuration()
    content["processes"]["H"]["differential"] |= changes
    return content


def test_each_bin_becomes_a_process_with_a_parameter():
    config = from_content(with_differential(edges=["-.inf", -2.5, 0, ".inf"]), "analysis.yaml")
    parts = ["H_minf_m2p5", "H_m2p5_0", "H_0_inf"]
    assert config.signal_names == [*parts, "H"]
    assert (
        [config.processes[part].scale for part in parts] == list(config.parameters) == [f"mu_{name}" for name in parts]
    )
    assert config.processes["H"].scale is None


def test_an_uncertainty_that_names_the_process_reaches_its_bins():
    uncertainties = {"trigger": {"rate": 0.02, "processes": "H"}, "sizes": {"rate": {"processes": {"H": 0.1}}}}
    trigger, sizes = listed_systematics(from_content(spectra.configuration(uncertainties=uncertainties), "a.yaml"))
    assert trigger.processes == ["H", *spectra.PARTS]
    assert sizes.rate.processes == dict.fromkeys(["H", *spectra.PARTS], 0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": [0, 200, 100]}, "differential.edges: the edges must rise"),
        ({"edges": [0, "nan"]}, "not a number"),
        ({"prediction": [1.0]}, "one cross section for each of the 3 bins"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises(AnalysisError, match=message):
        from_content(with_differential(**changes), "analysis.yaml")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    law = Law(tmp_path_factory.mktemp("differential"))
    rng = np.random.default_rng(0)
    simulation = {}
    for name in spectra.CROSS_SECTIONS:
        simulation[name] = spectra.events(rng, name, 60_000).assign(genWeight=rng.normal(1, 0.5, 60_000))
        simulation[name].to_parquet(law.folder / f"{name}.parquet")
    spectra.collisions(rng, HARDER, within_bins=False).to_parquet(law.folder / "data.parquet")
    theory = {"weight": {"up": "1 + true_pt / 1000"}, "processes": "H", "keep_yield": True}
    law.write(yaml.safe_dump(spectra.configuration(uncertainties={"theory": theory}), sort_keys=False))
    return law, simulation["H"]


@pytest.mark.slow
def test_an_altered_spectrum_comes_back_beside_the_generators(study):
    law, signal = study
    log = law.run("MeasureCrossSections", "--unblind", "--calculator", "asymptotic")
    record = CrossSectionsRecord.load(named_file(log, "cross_sections.json"))
    spectrum = record.spectra["H"]

    generated = np.histogram(signal.true_pt, spectra.EDGES, weights=signal.genWeight)[0]
    predictions = spectra.CROSS_SECTIONS["H"] * generated / signal.genWeight.sum()
    assert [truth_bin.prediction for truth_bin in spectrum.bins] == pytest.approx(predictions)
    for truth_bin, truth in zip(spectrum.bins, spectra.in_bins(HARDER), strict=True):
        low, high = truth_bin.interval_95
        assert low < truth < high
    assert spectrum.bins[-1].interval_95[0] > predictions[-1]

    selected = signal[signal.triggered & (signal.pt > 40)]
    efficiencies = np.histogram(selected.true_pt, spectra.EDGES, weights=selected.genWeight)[0] / generated
    assert np.sum(spectrum.response["inclusive"], axis=1) == pytest.approx(efficiencies)
    assert record.correlation[0][1] < -0.05  # neighbours share events


@pytest.mark.slow
def test_a_weight_that_keeps_the_yield_keeps_that_of_each_bin(study):
    law, signal = study
    samples = {sample["name"]: sample for sample in law.result("BuildHistograms")["channels"][0]["samples"]}
    first = signal[(signal.true_pt >= 50) & (signal.true_pt < 100)]
    selected = first[first.triggered & (first.pt > 40)]
    all_mean, selected_mean = (
        np.average(1 + part.true_pt / 1000, weights=part.genWeight) for part in (first, selected)
    )
    (rate,) = (
        entry for entry in samples["H_50_100"]["modifiers"] if (entry["name"], entry["type"]) == ("theory", "normsys")
    )
    assert rate["data"]["hi"] == pytest.approx(selected_mean / all_mean, abs=1e-6)


@pytest.mark.slow
def test_a_skim_needs_the_predictions(study):
    law, _ = study
    content = spectra.configuration()
    content["datasets"]["H"] |= {"unskimmed": False, "sum_of_weights": 120_000}
    law.write(yaml.safe_dump(content, sort_keys=False), "skim.yaml")
    options = ("--config", "skim.yaml", "--calculator", "asymptotic")
    assert "the files of 'H' lack some of the generated events" in law.fail("MeasureCrossSections", *options)
