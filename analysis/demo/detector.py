"""From particles to reconstructed objects: smearing, efficiencies, b-tagging, the trigger and the skim."""

import itertools

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from analysis.demo.kinematics import Floats
from analysis.demo.processes import BOTTOM, CHARM, ELECTRON, LIGHT, MUON, NEUTRINO, NOTHING, Particle

Columns = dict[str, np.ndarray]  # each of shape (particles, events)

JET_RADIUS = 0.4
TIGHT_JET_ID, TIGHT_ELECTRON_ID, LOOSE_ELECTRON_ID = 6, 4, 2
TRACKER_ETA = 2.5
SKIM_TAG = 0.25  # a little looser than the medium working point, 0.304
# The logit of the b-tag score is logistic. The medium working point keeps 84% of b, 19% of c and 1.2% of light jets.
TAG_CENTRE = {BOTTOM: 1.77, CHARM: -2.29, LIGHT: -4.1}
TAG_SCALE = {BOTTOM: 1.54, CHARM: 1.02, LIGHT: 0.745}


def reconstruct(rng: np.random.Generator, particles: list[Particle]) -> ak.Array:
    """The events with a trigger, two jets and a loose b tag, as records of NanoAOD branches and collections."""
    leptons = _leptons(rng, _of_kind(particles, ELECTRON, MUON))
    muon, electron = (np.abs(leptons["pdgId"]) == kind for kind in (MUON, ELECTRON))
    fires = (leptons["isolation"] < 0.3) & (rng.random(muon.shape) < 0.92)
    muon_trigger = (fires & muon & (leptons["pt"] > 26)).any(axis=0)
    electron_trigger = (fires & electron & (leptons["pt"] > 29)).any(axis=0)

    jets, mismeasured = _jets(rng, _of_kind(particles, LIGHT, CHARM, BOTTOM))
    neutrinos = sum(particle.momentum[:2] * (particle.pdg_id == NEUTRINO) for particle in particles)
    met = neutrinos - mismeasured + rng.normal(0, 15, mismeasured.shape)

    found = (jets["pt"] > 20) & (np.abs(jets["eta"]) < 4.7)
    central = found & (np.abs(jets["eta"]) < TRACKER_ETA)
    tagged = central & (jets["btagDeepFlavB"] > SKIM_TAG)
    skim = (muon_trigger | electron_trigger) & (central.sum(axis=0) >= 2) & tagged.any(axis=0)

    isolation, tight = leptons.pop("isolation"), leptons.pop("tight")
    muons = leptons | {"mass": np.full(muon.shape, 0.1057), "pfRelIso04_all": isolation, "tightId": tight}
    electron_id = np.where(tight, TIGHT_ELECTRON_ID, LOOSE_ELECTRON_ID)
    electrons = leptons | {"mass": np.zeros(muon.shape), "pfRelIso03_all": isolation, "cutBased": electron_id}
    return ak.Array(
        {
            "MET_pt": _stored(np.hypot(met[0], met[1])[skim]),
            "MET_phi": _stored(np.arctan2(met[1], met[0])[skim]),
            "HLT_IsoMu24": muon_trigger[skim],
            "HLT_Ele27_WPTight_Gsf": electron_trigger[skim],
            "Jet": _collection(jets, found, skim),
            "Muon": _collection(muons, muon, skim),
            "Electron": _collection(electrons, electron, skim),
        }
    )


def _of_kind(particles: list[Particle], *kinds: int) -> list[Particle]:
    """The particles that can be of these kinds, blanked in the events where they are not."""
    chosen = []
    for particle in particles:
        match = np.logical_or.reduce([np.abs(particle.pdg_id) == kind for kind in kinds])
        if match.any():
            chosen.append(particle._replace(momentum=particle.momentum * match, pdg_id=particle.pdg_id * match))
    return chosen


def _coordinates(momentum: Floats) -> tuple[Floats, Floats, Floats]:
    """pT, eta and phi from an array of shape (particles, 4, events)."""
    px, py, pz = momentum[:, :3].swapaxes(0, 1).astype(np.float32)
    pt = np.sqrt(px**2 + py**2)
    return pt, np.arcsinh(pz / np.maximum(pt, 1e-6)), np.arctan2(py, px)


def _leptons(rng: np.random.Generator, particles: list[Particle]) -> Columns:
    pt, eta, phi = _coordinates(np.array([particle.momentum for particle in particles]))
    pt = pt * rng.normal(1, 0.02, pt.shape)
    pdg_id = np.array([particle.pdg_id for particle in particles]) * ((pt > 10) & (np.abs(eta) < TRACKER_ETA))
    prompt = np.array([[particle.prompt] for particle in particles])
    return {
        "pt": pt,
        "eta": eta,
        "phi": phi,
        "charge": -np.sign(pdg_id),
        "pdgId": pdg_id,
        "isolation": rng.exponential(np.where(prompt, 0.03, 0.15), pt.shape),
        "tight": rng.random(pt.shape) < np.where(prompt, 0.93, 0.8),
    }


def _jets(rng: np.random.Generator, partons: list[Particle]) -> tuple[Columns, Floats]:
    """One jet a parton or group of close partons, and by how much the jets' summed (px, py) is mismeasured."""
    momentum = np.array([parton.momentum for parton in partons])
    flavour = np.array([parton.pdg_id for parton in partons])
    forced = np.array([np.full(flavour.shape[1], parton.tagged) for parton in partons])
    _, eta, phi = _coordinates(momentum)
    for first, second in itertools.combinations(range(len(partons)), 2):
        delta_phi = np.pi - np.abs(np.pi - np.abs(phi[first] - phi[second]))
        close = np.flatnonzero((eta[first] - eta[second]) ** 2 + delta_phi**2 < JET_RADIUS**2)
        close = close[(flavour[first, close] != NOTHING) & (flavour[second, close] != NOTHING)]
        momentum[first][:, close] += momentum[second][:, close]
        flavour[first, close] = np.maximum(flavour[first, close], flavour[second, close])
        forced[first, close] |= forced[second, close]
        momentum[second][:, close], flavour[second, close] = 0, NOTHING

    pt, eta, phi = _coordinates(momentum)
    out_of_cone = 0.85 * rng.random(pt.shape) ** 5  # radiated, but still seen by the missing momentum
    error = rng.standard_normal(pt.shape) * np.sqrt(0.07**2 + 1.1 / np.maximum(pt, 10))
    pt = pt * (1 - out_of_cone) * (0.99 + error)
    jets = {
        "pt": pt,
        "eta": eta + rng.normal(0, 0.03, pt.shape),
        "phi": (phi + rng.normal(np.pi, 0.03, pt.shape)) % (2 * np.pi) - np.pi,
        "mass": pt * rng.uniform(0.03, 0.2, pt.shape),
        "btagDeepFlavB": _tag_scores(rng, flavour, forced) * (np.abs(eta) < TRACKER_ETA),
        "hadronFlavour": np.where(flavour == LIGHT, 0, flavour),
        "jetId": np.where(rng.random(pt.shape) < 0.995, TIGHT_JET_ID, 0),
    }
    return jets, (momentum[:, :2] * error[:, None]).sum(axis=0)


def _tag_scores(rng: np.random.Generator, flavour: NDArray[np.int64], forced: NDArray[np.bool_]) -> Floats:
    centre, scale = (
        np.array([table.get(kind, table[LIGHT]) for kind in range(BOTTOM + 1)]) for table in (TAG_CENTRE, TAG_SCALE)
    )
    skim_efficiency = 1 / (1 + np.exp((np.log(SKIM_TAG / (1 - SKIM_TAG)) - centre) / scale))
    tail = rng.uniform(1e-12, 1, flavour.shape) * np.where(forced, skim_efficiency[flavour], 1)
    return 1 / (1 + np.exp(-centre[flavour] - scale[flavour] * np.log(1 / tail - 1)))


def _collection(columns: Columns, present: NDArray[np.bool_], skim: NDArray[np.bool_]) -> ak.Array:
    """Lists of records in order of falling pT."""
    counts = present[:, skim].sum(axis=0)
    order = np.argsort(-(columns["pt"] * present)[:, skim].T, axis=1, kind="stable")
    flat = (order * len(skim) + np.flatnonzero(skim)[:, None])[np.arange(len(present)) < counts[:, None]]
    return ak.unflatten(ak.zip({name: _stored(values.take(flat)) for name, values in columns.items()}), counts)


def _stored(values: np.ndarray) -> np.ndarray:
    return values.astype({"f": np.float32, "i": np.int32, "b": np.bool_}[values.dtype.kind])
