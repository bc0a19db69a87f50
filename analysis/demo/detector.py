"""From particles to reconstructed objects: smearing, efficiencies, b-tagging, the trigger and the skim."""

import itertools

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from analysis.demo.kinematics import Floats
from analysis.demo.processes import BOTTOM, CHARM, ELECTRON, LIGHT, MUON, NEUTRINO, NOTHING, Particle, PdgIds

Columns = dict[str, np.ndarray]  # the fields of a collection, each of shape (particles, events)
Mask = NDArray[np.bool_]

JET_RADIUS = 0.4
MUON_MASS = 0.1057
# The codes of NanoAOD's `Jet_jetId` and `Electron_cutBased`.
TIGHT_JET_ID = 6
TIGHT_ELECTRON_ID, LOOSE_ELECTRON_ID = 4, 2
TRACKER_ETA = 2.5
SKIM_TAG = 0.25  # a little looser than the medium working point, 0.304
# The logit of the b-tag score is logistic. The medium working point keeps 84% of b, 19% of c and 1.2% of light jets.
TAG_CENTRE = {BOTTOM: 1.77, CHARM: -2.29, LIGHT: -4.1}
TAG_SCALE = {BOTTOM: 1.54, CHARM: 1.02, LIGHT: 0.745}


def reconstruct(rng: np.random.Generator, particles: list[Particle], skimmed: bool = True) -> ak.Array:
    """Return the events that pass the skim, or all if not `skimmed`, as records of NanoAOD branches and collections.

    The skim asks for a single-lepton trigger, two jets in the tracker, and a loose b tag.
    """
    leptons = _leptons(rng, _of_kind(particles, ELECTRON, MUON))
    isolation = leptons.pop("isolation")
    is_tight = leptons.pop("tight")
    is_muon = np.abs(leptons["pdgId"]) == MUON
    is_electron = np.abs(leptons["pdgId"]) == ELECTRON
    shape = is_muon.shape
    muons = leptons | {"mass": np.full(shape, MUON_MASS), "pfRelIso04_all": isolation, "tightId": is_tight}
    electron_id = np.where(is_tight, TIGHT_ELECTRON_ID, LOOSE_ELECTRON_ID)
    electrons = leptons | {"mass": np.zeros(shape), "pfRelIso03_all": isolation, "cutBased": electron_id}

    can_trigger = (isolation < 0.3) & (rng.random(shape) < 0.92)
    muon_trigger = (can_trigger & is_muon & (leptons["pt"] > 26)).any(axis=0)
    electron_trigger = (can_trigger & is_electron & (leptons["pt"] > 29)).any(axis=0)

    jets, momentum_error = _jets(rng, _of_kind(particles, LIGHT, CHARM, BOTTOM))
    neutrino_momentum = sum(particle.momentum[:2] * (particle.pdg_id == NEUTRINO) for particle in particles)
    met = neutrino_momentum - momentum_error + rng.normal(0, 15, momentum_error.shape)

    is_jet = (jets["pt"] > 20) & (np.abs(jets["eta"]) < 4.7)
    is_central = is_jet & (np.abs(jets["eta"]) < TRACKER_ETA)
    is_tagged = is_central & (jets["btagDeepFlavB"] > SKIM_TAG)
    skim = (muon_trigger | electron_trigger) & (is_central.sum(axis=0) >= 2) & is_tagged.any(axis=0)
    skim |= not skimmed
    return ak.Array(
        {
            "MET_pt": _stored(np.hypot(met[0], met[1])[skim]),
            "MET_phi": _stored(np.arctan2(met[1], met[0])[skim]),
            "HLT_IsoMu24": muon_trigger[skim],
            "HLT_Ele27_WPTight_Gsf": electron_trigger[skim],
            "Jet": _collection(jets, is_jet, skim),
            "Muon": _collection(muons, is_muon, skim),
            "Electron": _collection(electrons, is_electron, skim),
        }
    )


def _of_kind(particles: list[Particle], *kinds: int) -> list[Particle]:
    """Return the particles that can be of these kinds. Where one is not, it has no momentum and the id NOTHING."""
    chosen = []
    for particle in particles:
        unsigned_id = np.abs(particle.pdg_id)
        matches = np.logical_or.reduce([unsigned_id == kind for kind in kinds])
        if matches.any():
            chosen.append(particle._replace(momentum=particle.momentum * matches, pdg_id=particle.pdg_id * matches))
    return chosen


def _coordinates(momentum: Floats) -> tuple[Floats, Floats, Floats]:
    """Return pT, eta and phi, from four-vectors of shape (particles, 4, events)."""
    px, py, pz = momentum[:, :3].swapaxes(0, 1).astype(np.float32)
    pt = np.sqrt(px**2 + py**2)
    eta = np.arcsinh(pz / np.maximum(pt, 1e-6))
    return pt, eta, np.arctan2(py, px)


def _leptons(rng: np.random.Generator, particles: list[Particle]) -> Columns:
    """Return the measured leptons. One that is too soft or outside the tracker has the id NOTHING."""
    true_pt, eta, phi = _coordinates(np.array([particle.momentum for particle in particles]))
    pt = true_pt * rng.normal(1, 0.02, true_pt.shape)
    is_seen = (pt > 10) & (np.abs(eta) < TRACKER_ETA)
    pdg_id = np.array([particle.pdg_id for particle in particles]) * is_seen
    is_prompt = np.array([[particle.prompt] for particle in particles])
    mean_isolation = np.where(is_prompt, 0.03, 0.15)
    tight_efficiency = np.where(is_prompt, 0.93, 0.8)
    return {
        "pt": pt,
        "eta": eta,
        "phi": phi,
        "charge": -np.sign(pdg_id),
        "pdgId": pdg_id,
        "isolation": rng.exponential(mean_isolation, pt.shape),
        "tight": rng.random(pt.shape) < tight_efficiency,
    }


def _merge_close_partons(partons: list[Particle]) -> tuple[Floats, PdgIds, Mask]:
    """Return the true jets' momenta, their flavours, and which must be tagged.

    Of two partons within JET_RADIUS, the first takes the sum of the momenta and the heavier flavour. The second is left
    with no momentum and the flavour NOTHING.
    """
    momentum = np.array([parton.momentum for parton in partons])
    flavour = np.array([parton.pdg_id for parton in partons])
    n_events = flavour.shape[1]
    must_be_tagged = np.array([np.full(n_events, parton.tagged) for parton in partons])
    _, eta, phi = _coordinates(momentum)
    for first, second in itertools.combinations(range(len(partons)), 2):
        delta_eta = eta[first] - eta[second]
        delta_phi = np.pi - np.abs(np.pi - np.abs(phi[first] - phi[second]))
        close = np.flatnonzero(delta_eta**2 + delta_phi**2 < JET_RADIUS**2)
        both_exist = (flavour[first, close] != NOTHING) & (flavour[second, close] != NOTHING)
        merged = close[both_exist]  # the events in which these two become one jet

        momentum[first][:, merged] += momentum[second][:, merged]
        flavour[first, merged] = np.maximum(flavour[first, merged], flavour[second, merged])
        must_be_tagged[first, merged] |= must_be_tagged[second, merged]
        momentum[second][:, merged] = 0
        flavour[second, merged] = NOTHING
    return momentum, flavour, must_be_tagged


def _jets(rng: np.random.Generator, partons: list[Particle]) -> tuple[Columns, Floats]:
    """Return the measured jets, and the error of their summed (px, py), which the missing momentum inherits."""
    momentum, flavour, must_be_tagged = _merge_close_partons(partons)
    true_pt, true_eta, true_phi = _coordinates(momentum)
    shape = true_pt.shape

    out_of_cone = 0.85 * rng.random(shape) ** 5  # this share is radiated, but still seen by the missing momentum
    resolution = np.sqrt(0.07**2 + 1.1 / np.maximum(true_pt, 10))  # a constant and a stochastic term
    relative_error = rng.standard_normal(shape) * resolution
    pt = true_pt * (1 - out_of_cone) * (0.99 + relative_error)
    eta = true_eta + rng.normal(0, 0.03, shape)
    phi = (true_phi + rng.normal(np.pi, 0.03, shape)) % (2 * np.pi) - np.pi  # smeared, and wrapped into (-pi, pi)
    jets = {
        "pt": pt,
        "eta": eta,
        "phi": phi,
        "mass": pt * rng.uniform(0.03, 0.2, shape),
        "btagDeepFlavB": _tag_scores(rng, flavour, must_be_tagged) * (np.abs(true_eta) < TRACKER_ETA),
        "hadronFlavour": np.where(flavour == LIGHT, 0, flavour),
        "jetId": np.where(rng.random(shape) < 0.995, TIGHT_JET_ID, 0),
    }
    momentum_error = (momentum[:, :2] * relative_error[:, None]).sum(axis=0)
    return jets, momentum_error


def _tag_scores(rng: np.random.Generator, flavour: PdgIds, must_be_tagged: Mask) -> Floats:
    """Return each jet's b-tag score. That of a jet which must be tagged is drawn from above SKIM_TAG."""
    centre = _indexed_by_flavour(TAG_CENTRE)
    scale = _indexed_by_flavour(TAG_SCALE)

    # The share of the jets with a logit above x is 1 / (1 + exp((x - centre) / scale)). Draw it, and solve for x.
    skim_logit = np.log(SKIM_TAG / (1 - SKIM_TAG))
    skim_efficiency = 1 / (1 + np.exp((skim_logit - centre) / scale))
    max_share_above = np.where(must_be_tagged, skim_efficiency[flavour], 1)
    share_above = rng.uniform(1e-12, 1, flavour.shape) * max_share_above
    logit = centre[flavour] + scale[flavour] * np.log(1 / share_above - 1)
    return 1 / (1 + np.exp(-logit))


def _indexed_by_flavour(values: dict[int, float]) -> Floats:
    """Return the values as an array that a flavour indexes. Any other flavour gets the value of a light jet."""
    table = np.full(BOTTOM + 1, values[LIGHT])
    for flavour, value in values.items():
        table[flavour] = value
    return table


def _collection(columns: Columns, is_present: Mask, skim: Mask) -> ak.Array:
    """Return a list of records for each event of the skim, with the particles that are present by falling pT."""
    n_particles, n_events = is_present.shape
    counts = is_present[:, skim].sum(axis=0)

    # These arrays have a row for each event of the skim. Absent particles get a pT of zero, so they are sorted last.
    pt = (columns["pt"] * is_present)[:, skim].T
    particle = np.argsort(-pt, axis=1, kind="stable")
    event = np.flatnonzero(skim)[:, None]
    is_kept = np.arange(n_particles) < counts[:, None]

    flat_index = (particle * n_events + event)[is_kept]
    fields = {name: _stored(values.take(flat_index)) for name, values in columns.items()}
    return ak.unflatten(ak.zip(fields), counts)


def _stored(values: np.ndarray) -> np.ndarray:
    """Return the values in the type that NanoAOD has for their kind of number."""
    stored_types = {"f": np.float32, "i": np.int32, "b": np.bool_}
    return values.astype(stored_types[values.dtype.kind])
