"""MET after the jets have been corrected, smeared or varied.

CMS's type-1 MET is the raw one minus, for each jet that counts, its fully corrected pT less its pT corrected for
pile-up alone. Muons need no correction, so only the rest of a jet takes part.
"""

import functools
import warnings
from collections.abc import Callable

import numpy as np

from analysis.errors import AnalysisError
from analysis.events.corrections.jet_calibration import SOFT_JETS, USUAL_RHO, JetCalibration, StoredJets
from analysis.events.readers.event_file import Column
from analysis.events.selection import InputWarning
from analysis.events.variations import JetChange

PUPPI_MET = ("PuppiMET",)
PARTICLE_FLOW_MET = ("MET", "PFMET")  # one thing, which NanoAOD v15 has renamed
LEAST_PT = 15  # GeV, of a jet that counts
MOST_EM_FRACTION = 0.9
NEEDED_TO_REBUILD = (
    *("Jet_muonSubtrFactor", "Jet_chEmEF", "Jet_neEmEF"),
    *(f"{SOFT_JETS}_{field}" for field in ("rawPt", "eta", "phi", "area", "muonSubtrFactor")),
)


class MissingMomentum:
    """The collections of MET in one chunk. A vector in the transverse plane is an array of x and y here.

    Args:
        calibration: That of the collection `Jet`.
    """

    def __init__(self, calibration: JetCalibration) -> None:
        self._calibration = calibration
        self._energy = calibration.energy
        self._stored = calibration.jets.columns
        self._collections = self._energy.met
        if self._collections is None:
            self._collections = [*PARTICLE_FLOW_MET, *PUPPI_MET]
        for met in self._energy.met or ():
            if f"{met}_pt" not in self._stored or f"{met}_phi" not in self._stored:
                raise AnalysisError(f"jets.met: the file lacks {met}_pt or {met}_phi")

    def columns(self, change: JetChange | None, jet_pt: np.ndarray) -> dict[str, Callable[[], Column]]:
        """Return, for each column of MET, a function that gives its new values.

        Stored variations such as PuppiMET_ptUnclusteredUp move too, or a shift to them would undo the correction.

        Args:
            change: The variation; None for the nominal jets.
            jet_pt: The final pT of each `Jet` under it.
        """

        @functools.cache
        def displacement(met: str) -> np.ndarray:
            return self._displacement(met, change, jet_pt)

        @functools.cache
        def moved(met: str, suffix: str) -> dict[str, np.ndarray]:
            pt = np.asarray(self._stored[f"{met}_pt{suffix}"])
            phi = np.asarray(self._stored[f"{met}_phi{suffix}"])
            return _displaced(pt, phi, displacement(met))

        def column(met: str, field: str, suffix: str) -> np.ndarray:
            return moved(met, suffix)[field]

        columns: dict[str, Callable[[], Column]] = {}
        for met, suffix in self._stored_versions:
            for field in ("pt", "phi"):
                columns[f"{met}_{field}{suffix}"] = functools.partial(column, met, field, suffix)
        return columns

    @functools.cached_property
    def _stored_versions(self) -> list[tuple[str, str]]:
        """Each collection with each ending that both its pt and its phi have: none, "UnclusteredUp" and so on."""
        versions = []
        for met in self._collections or ():
            suffixes = [name.removeprefix(f"{met}_pt") for name in self._stored if name.startswith(f"{met}_pt")]
            versions += [(met, suffix) for suffix in suffixes if f"{met}_phi{suffix}" in self._stored]
        return versions

    def _displacement(self, met: str, change: JetChange | None, jet_pt: np.ndarray) -> np.ndarray:
        """The new MET of each event minus the stored one."""
        if self._energy.correction:
            if met in self._made_of_these_jets:
                return self._rebuilt(met, change, jet_pt) - self._stored_vector(met)
            if met in (*PUPPI_MET, *PARTICLE_FLOW_MET):
                message = (
                    f"{met} is made of other jets than those of {self._energy.correction}, so it cannot be rebuilt "
                    f"and only follows their change; CMS uses {self._made_of_these_jets[0]} with these jets"
                )
                warnings.warn(message, InputWarning, stacklevel=1)
        return -self._hard_jets.vector_sum(jet_pt - self._calibration.stored_pt)

    @functools.cached_property
    def _made_of_these_jets(self) -> tuple[str, ...]:
        """The names of the MET whose type-1 correction comes from `Jet`. The jets of the other are not in NanoAOD."""
        correction = str(self._energy.correction).lower()
        if "puppi" in correction:
            return PUPPI_MET
        if "chs" in correction:
            return PARTICLE_FLOW_MET
        # NanoAOD gave the energy density its new name when it went over to PUPPI jets.
        return PUPPI_MET if USUAL_RHO[0] in self._stored else PARTICLE_FLOW_MET

    def _rebuilt(self, met: str, change: JetChange | None, jet_pt: np.ndarray) -> np.ndarray:
        """Return the raw missing momentum minus what the corrections add to the jets."""
        needed = [f"Raw{met}_pt", f"Raw{met}_phi", *NEEDED_TO_REBUILD]
        absent = [name for name in needed if name not in self._stored]
        if absent:
            raise AnalysisError(
                f"jets.correction: {met} must be rebuilt from the raw one, but the file lacks {', '.join(absent)}; "
                "keep these columns in the file, or leave the jets as they were corrected"
            )
        hard, soft = self._hard_jets, self._soft_jets
        hard_sum = hard.vector_sum(jet_pt - hard.calibration.pileup_corrected_pt)
        soft_sum = soft.vector_sum(soft.calibration.pt(change) - soft.calibration.pileup_corrected_pt)
        return self._stored_vector(f"Raw{met}") - hard_sum - soft_sum

    def _stored_vector(self, met: str) -> np.ndarray:
        return _vector(np.asarray(self._stored[f"{met}_pt"]), np.asarray(self._stored[f"{met}_phi"]))

    @functools.cached_property
    def _hard_jets(self) -> "_JetsInMet":
        return _JetsInMet(self._calibration)

    @functools.cached_property
    def _soft_jets(self) -> "_JetsInMet":
        """Only those that the new correction lifts over the threshold, so that the others need not be varied."""
        jets = StoredJets(self._stored, SOFT_JETS)
        counts_in_met = _counts_in_met(self._calibration.of(jets))
        return _JetsInMet(self._calibration.of(jets.only(counts_in_met)))


class _JetsInMet:
    """A collection of jets, with the share and the direction in which each enters MET."""

    def __init__(self, calibration: JetCalibration) -> None:
        self.calibration = calibration
        jets = calibration.jets
        share = 1 - _field_or_zero(jets, "muonSubtrFactor")
        phi = jets.precise("phi") + _field_or_zero(jets, "muonSubtrDeltaPhi")  # NanoAOD v15 has the latter
        self._per_gev = np.where(_counts_in_met(calibration), _vector(share, phi), 0)

    def vector_sum(self, pt: np.ndarray) -> np.ndarray:
        """Return each event's sum over the jets that count, of the part of `pt` that is not muons."""
        jets = self.calibration.jets
        components = np.nan_to_num(pt) * self._per_gev
        return np.array([np.bincount(jets.event, component, jets.columns.length) for component in components])


def _counts_in_met(calibration: JetCalibration) -> np.ndarray:
    """Which jets count. As in CMSJMECalculators, neither the smearing nor a variation changes that."""
    jets = calibration.jets
    pt_without_muons = calibration.corrected_pt * (1 - _field_or_zero(jets, "muonSubtrFactor"))
    if jets.collection == SOFT_JETS:
        em_fraction = _field_or_zero(jets, "EmEF")  # since NanoAOD v15
    else:
        em_fraction = _field_or_zero(jets, "chEmEF") + _field_or_zero(jets, "neEmEF")
    return (pt_without_muons > LEAST_PT) & (em_fraction < MOST_EM_FRACTION)


def _field_or_zero(jets: StoredJets, field: str) -> np.ndarray:
    return jets.precise(field) if field in jets else np.zeros(len(jets.event))


def _vector(pt: np.ndarray, phi: np.ndarray) -> np.ndarray:
    phi = phi.astype(np.float64, copy=False)
    return pt * np.array([np.cos(phi), np.sin(phi)])


def _displaced(pt: np.ndarray, phi: np.ndarray, displacement: np.ndarray) -> dict[str, np.ndarray]:
    """The pt and phi of a vector after a displacement. One that does not move keeps its very values."""
    x, y = _vector(pt, phi) + displacement
    stays = (displacement == 0).all(axis=0)
    new_pt = np.sqrt(x * x + y * y).astype(pt.dtype)
    new_phi = np.arctan2(y, x).astype(phi.dtype)
    return {"pt": np.where(stays, pt, new_pt), "phi": np.where(stays, phi, new_phi)}
