import awkward as ak
import numpy as np
import pytest
import uproot
from scipy import stats

from analysis.demo.plan import SimulatedFile, planned_files
from analysis.demo.samples import SAMPLES
from analysis.demo.simulate import write_file

GENERATOR_BRANCHES = {"genWeight", "scaleWeightUp", "scaleWeightDown", "Jet_hadronFlavour"}


def written(folder, planned):
    write_file(planned, folder / planned.name)
    return uproot.open(folder / planned.name)


def simulated(folder, name, entries, seed=1):
    return written(folder, SimulatedFile(name, f"{name}_{seed}.root", entries, seed, False, {name: entries}))


def observables(events):
    leptons = ak.concatenate([events.Muon_pt, events.Electron_pt], axis=1)
    values = events.MET_pt, ak.max(leptons, axis=1), events.Jet_pt[:, 0], ak.sum(events.Jet_btagDeepFlavB, axis=1)
    return [np.asarray(value) for value in values]


def test_branches_are_those_of_the_pythia_sample(tmp_path, shared_data):
    ours, reference = simulated(tmp_path, "TT", 50), uproot.open(shared_data / "pythia" / "TT_1.root")
    assert ours.classnames() == reference.classnames()
    assert ours["Events"].typenames().items() >= reference["Events"].typenames().items()
    assert set(ours["Runs"].keys()) == set(reference["Runs"].keys())


@pytest.mark.parametrize("name", SAMPLES)
def test_files_are_well_formed(tmp_path, name):
    events = simulated(tmp_path, name, 700)["Events"].arrays()
    assert len(events) == len(np.unique(events.event)) == 700
    assert all(ak.all(np.isfinite(events[field])) for field in events.fields)
    assert ak.all(events.Jet_pt[:, :-1] >= events.Jet_pt[:, 1:])
    assert ak.all(np.abs(events.Jet_phi) <= np.float32(np.pi))
    assert ak.all((events.Jet_btagDeepFlavB >= 0) & (events.Jet_btagDeepFlavB <= 1))
    assert ak.mean(events.genWeight < 0) == pytest.approx(SAMPLES[name].negative_fraction, abs=0.05)


def test_the_seed_alone_decides_the_events(tmp_path):
    first, again, other = (simulated(tmp_path, "ZH", 300, seed)["Events"].arrays() for seed in (1, 1, 2))
    assert ak.array_equal(first, again)
    assert not set(first.event.tolist()) & set(other.event.tolist())
    assert ak.all(first.MET_phi != other.MET_phi)


def test_muon_pairs_have_opposite_charges_and_the_z_mass(tmp_path):
    events = simulated(tmp_path, "DY", 2000)["Events"].arrays(cut="nMuon == 2")
    pt, eta, phi = (np.asarray(events[f"Muon_{name}"]).T for name in ("pt", "eta", "phi"))
    mass = np.sqrt(2 * pt[0] * pt[1] * (np.cosh(eta[0] - eta[1]) - np.cos(phi[0] - phi[1])))
    assert np.median(mass) == pytest.approx(91.19, abs=0.5)
    assert ak.all(ak.sum(events.Muon_charge, axis=1) == 0)


@pytest.mark.parametrize("entries", [0, 3])
def test_pseudo_data_have_no_generator_information(tmp_path, entries):
    data = written(tmp_path, SimulatedFile("data", "data.root", entries, 5, True, {"WH": 0, "TT": entries}))
    assert data.keys(cycle=False) == ["Events"]
    assert data["Events"].num_entries == entries
    assert set(data["Events"].keys()) == set(simulated(tmp_path, "TT", 5)["Events"].keys()) - GENERATOR_BRANCHES


def test_pseudo_data_agree_with_the_weighted_simulation(tmp_path, demo):
    strength = 500  # a tenth of the events
    config = demo(simulation={"events": 80_000, "signal_strength": strength})
    values, weights = [], []
    for planned in planned_files(config):
        file = written(tmp_path, planned)
        events = file["Events"].arrays()
        assert len(events) == planned.entries
        if planned.data:
            data = observables(events)
            continue
        dataset = config.datasets[planned.dataset]
        scale = 1000 * dataset.cross_section * config.luminosity / file["Runs/genEventSumw"].array()[0]
        values.append(observables(events))
        weights.append(np.asarray(events.genWeight) * scale * (strength if dataset.process == "VH" else 1))
    weight = np.concatenate(weights)
    assert len(data[0]) == pytest.approx(weight.sum(), abs=3 * np.sqrt(weight.sum() + (weight**2).sum()))
    for observed, value in zip(data, np.concatenate(values, axis=1), strict=True):
        edges = np.quantile(value, np.linspace(0, 1, 21))
        counts = np.histogram(observed, edges)[0]
        expected, variance = (np.histogram(value, edges, weights=weight**power)[0] for power in (1, 2))
        assert stats.chi2.sf(((counts - expected) ** 2 / (expected + variance)).sum(), 20) > 0.001
