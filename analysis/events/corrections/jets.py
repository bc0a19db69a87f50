"""The energy of jets: its correction, smearing and variations, with the jets' order and MET following."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from analysis.errors import AnalysisError
from analysis.events.corrections.files import stored_correction
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.objects import Objects
from analysis.events.random_numbers import mix, uniform
from analysis.events.readers.columns import ChunkColumns
from analysis.events.readers.event_file import Column, FileError
from analysis.events.variations import JetChange, JetEnergy

USUAL_MET = ("MET", "PFMET", "PuppiMET")
USUAL_RHO = ("Rho_fixedGridRhoFastjetAll", "fixedGridRhoFastjetAll")
INPUT_COLUMNS = {"JetEta": "Jet_eta", "JetPhi": "Jet_phi", "JetA": "Jet_area"}
NEEDED_COLUMNS = {
    "correction": ("Jet_rawFactor",),
    "resolution": ("Jet_genJetIdx", "GenJet_pt", "GenJet_eta", "GenJet_phi"),
}
MATCH_DELTA_R, MATCH_SIGMAS = 0.2, 3
LEAST_ENERGY = 0.01  # GeV; smearing must not turn a jet round
MET_LEAST_PT, MET_MOST_EM_FRACTION = 15, 0.9  # the jets that enter the type-1 correction of MET


class JetCorrector:
    """The jets of one chunk. What the variations share is computed once.

    Args:
        energy: The nominal treatment.
        stored: The columns as the file has them.
        event_ids: Gives the id of each event, which seeds the smearing.
    """

    def __init__(self, energy: JetEnergy, stored: ChunkColumns, event_ids: Callable[[], np.ndarray]) -> None:
        for key, needed in NEEDED_COLUMNS.items():
            if getattr(energy, key) and (absent := [name for name in needed if name not in stored]):
                raise AnalysisError(
                    f"jets.{key} needs {', '.join(absent)}, which the file lacks; 'sources' alone vary the jets as "
                    "they are stored"
                )
        self._energy, self._stored, self._event_ids = energy, stored, event_ids
        self._jets = Objects.of(stored, {"pt": "Jet_pt"})
        self._stored_pt = self._jets["pt"].astype(np.float64)
        self._positions = self._jets.ranks
        self._uncertainty = functools.lru_cache(maxsize=1)(self._source)  # the two sides follow each other

    def columns(self, change: JetChange | None = None) -> dict[str, Callable[[], Column]]:
        """For each column that changes, a function that gives it.

        Args:
            change: The variation; None for the nominal jets.
        """
        pt = self._varied_pt(change) if change else self._nominal_pt
        if (bad := np.isfinite(self._stored_pt) & ~(pt >= 0)).any():
            entry = self._stored.start + self._jets.event[bad][0]
            raise AnalysisError(f"jets: the corrected pT is {pt[bad][0]:g} in entry {entry}")
        order = self._order(pt)
        derived: dict[str, Callable[[], Column]] = {}
        for name in self._stored:
            if name.startswith("Jet_") and (kind := self._stored.number_type(name)) and kind.is_list:
                derived[name] = functools.partial(self._jet_column, name, pt, order)
            elif name.endswith("_jetIdx") and not name.startswith(("Fat", "Gen")):
                derived[name] = functools.partial(self._jet_indices, name, order)
        return derived | self._met_columns(pt)

    def _flat(self, name: str) -> np.ndarray:
        values, counts = ops.flat(ops.lists(self._stored[name], name))
        if not np.array_equal(counts, self._jets.counts):
            raise AnalysisError(f"{name} and Jet_pt differ in length")
        return values

    def _evaluate(self, name: str, pt: np.ndarray, flow: str, systematic: str = "nom") -> np.ndarray:
        try:
            correction = stored_correction(self._energy.file, name)
            if systematic != "nom" and "systematic" not in correction.types:
                raise AnalysisError(
                    f"{name} has no input 'systematic', so it cannot be varied; name a 'resolution_factor' that has "
                    "one, or do without the uncertainty by 'resolution_uncertainty: null'"
                )
            given = {"JetPt": pt, "systematic": systematic}
            inputs: Any = {key: given[key] if key in given else self._input(key) for key in correction.types}
            return correction.evaluate(inputs, len(pt), flow)
        except FileError:
            raise
        except AnalysisError as error:
            raise AnalysisError(f"jets: {error}") from None

    def _input(self, name: str) -> np.ndarray:
        if name in INPUT_COLUMNS:
            return self._flat(INPUT_COLUMNS[name])
        rho = self._energy.rho or next((each for each in USUAL_RHO if each in self._stored), USUAL_RHO[0])
        per_event = {"Rho": rho, "run": "run"}
        if name not in per_event:
            raise AnalysisError(f"the input {name!r} is none of JetPt, {', '.join([*INPUT_COLUMNS, *per_event])}")
        return Scope(self._stored, self._stored.length).per_event(per_event[name], name.lower())[self._jets.event]

    @functools.cached_property
    def _raw_pt(self) -> np.ndarray:
        return self._stored_pt * (1 - self._flat("Jet_rawFactor").astype(np.float64))

    @functools.cached_property
    def _corrected_pt(self) -> np.ndarray:
        name = self._energy.correction
        return self._raw_pt * self._evaluate(name, self._raw_pt, "nearest") if name else self._stored_pt

    @functools.cached_property
    def _nominal_pt(self) -> np.ndarray:
        return self._smeared_pt("nom") if self._energy.resolution else self._corrected_pt

    def _source(self, name: str) -> np.ndarray:
        return self._evaluate(name, self._nominal_pt, "clamped")  # beyond their bins, the files have -999

    def _varied_pt(self, change: JetChange) -> np.ndarray:
        if change.source is None:
            return self._smeared_pt(change.side)
        sign = 1 if change.side == "up" else -1
        return self._nominal_pt * np.maximum(1 + sign * self._uncertainty(change.source), 0)

    def _smeared_pt(self, systematic: str) -> np.ndarray:
        """Scale the distance to a matching generated jet; give any other jet a random share of the lacking width."""
        pt = self._corrected_pt
        factor = self._evaluate(str(self._energy.resolution_factor), pt, "nearest", systematic)
        distance, noise = self._fluctuations
        change = np.where(np.isnan(distance), noise * np.sqrt(np.maximum(factor**2 - 1, 0)), distance * (factor - 1))
        return np.maximum(pt + change, LEAST_ENERGY / np.cosh(self._flat("Jet_eta")))

    @functools.cached_property
    def _fluctuations(self) -> tuple[np.ndarray, np.ndarray]:
        """In GeV: each jet's distance to its generated jet, NaN if none matches, and a draw from its resolution."""
        pt, index = self._corrected_pt, self._flat("Jet_genJetIdx")
        width = pt * self._evaluate(str(self._energy.resolution), pt, "clamped")
        generated = Objects.of(self._stored, {name: f"GenJet_{name}" for name in ("pt", "eta", "phi")})
        has_one = np.flatnonzero((index >= 0) & (index < generated.counts[self._jets.event]))
        partner = generated.take(generated.starts[self._jets.event[has_one]] + index[has_one])
        eta, phi = self._flat("Jet_eta")[has_one], self._flat("Jet_phi")[has_one]
        is_near = ops.FUNCTIONS["delta_r"](eta, phi, partner["eta"], partner["phi"]) < MATCH_DELTA_R
        distance = np.full(len(pt), np.nan)
        distance[has_one] = np.where(is_near, pt[has_one] - partner["pt"], np.nan)
        distance[np.abs(distance) >= MATCH_SIGMAS * width] = np.nan
        return distance, width * jet_noise(self._event_ids()[self._jets.event], self._positions)

    def _order(self, pt: np.ndarray) -> np.ndarray:
        """By falling pT. Where the nominal jets are the file's, an event that has them in another order keeps that."""
        jets = self._jets
        if not (self._energy.correction or self._energy.resolution) and len(unsorted := self._unsorted_events):
            pt = np.where(np.isin(jets.event, unsorted), -self._positions, pt)
        return Objects(jets.events, jets.event, {"pt": pt, "index": np.arange(len(pt))}).sorted_by("pt")["index"]

    @functools.cached_property
    def _unsorted_events(self) -> np.ndarray:
        return self._jets.event[1:][~(np.diff(self._stored_pt) <= 0) & (self._positions[1:] > 0)]

    def _jet_column(self, name: str, pt: np.ndarray, order: np.ndarray) -> Column:
        stored = values = self._flat(name)
        if name in ("Jet_pt", "Jet_mass"):
            values = stored * np.where(self._stored_pt > 0, pt / self._stored_pt, 1)
        elif name == "Jet_rawFactor":
            values = np.where(pt == self._stored_pt, stored, 1 - self._raw_pt / pt)
        return self._jets.as_lists(values.astype(stored.dtype, copy=False)[order])

    def _jet_indices(self, name: str, order: np.ndarray) -> Column:
        """A column such as Muon_jetIdx, pointing at the same jets in their new order."""
        index, counts = ops.flat(ops.lists(self._stored[name], name))
        event, new_position = np.repeat(np.arange(len(counts)), counts), np.empty_like(order)
        new_position[order] = self._positions
        moved, points = index.copy(), (index >= 0) & (index < self._jets.counts[event])
        moved[points] = new_position[self._jets.starts[event[points]] + index[points]]
        return ops.unflat(moved, counts)

    @functools.cached_property
    def _share_in_met(self) -> np.ndarray:
        """The x and y by which MET changes for each GeV that a jet gains. The muons in a jet are not corrected."""

        def fraction(name: str) -> Any:
            return self._flat(name).astype(np.float64) if name in self._stored else 0.0

        share, phi = 1 - fraction("Jet_muonSubtrFactor"), self._flat("Jet_phi").astype(np.float64)
        counted = self._corrected_pt * share > MET_LEAST_PT
        counted &= fraction("Jet_chEmEF") + fraction("Jet_neEmEF") < MET_MOST_EM_FRACTION
        return np.where(counted, -share * np.array([np.cos(phi), np.sin(phi)]), 0)

    def _met_columns(self, pt: np.ndarray) -> dict[str, Callable[[], Column]]:
        """Stored variations such as PuppiMET_ptUnclusteredUp move too, or a shift to them would undo the correction."""

        @functools.cache
        def change() -> list[np.ndarray]:
            gain = np.nan_to_num(pt - self._stored_pt)
            return [self._jets.total(gain * share) for share in self._share_in_met]

        @functools.cache
        def moved(*names: str) -> dict[str, np.ndarray]:
            stored = [np.asarray(self._stored[name]) for name in names]
            size, angle = (each.astype(np.float64) for each in stored)
            x, y = size * np.cos(angle) + change()[0], size * np.sin(angle) + change()[1]
            stays = (change()[0] == 0) & (change()[1] == 0)
            return {
                name: np.where(stays, old, new.astype(old.dtype))
                for name, old, new in zip(names, stored, (np.sqrt(x * x + y * y), np.arctan2(y, x)), strict=True)
            }

        def column(name: str, pair: tuple[str, str]) -> np.ndarray:
            return moved(*pair)[name]

        return {name: functools.partial(column, name, pair) for pair in self._met_pairs for name in pair}

    @functools.cached_property
    def _met_pairs(self) -> list[tuple[str, str]]:
        for met in self._energy.met or ():
            if f"{met}_pt" not in self._stored or f"{met}_phi" not in self._stored:
                raise AnalysisError(f"jets.met: the file lacks {met}_pt or {met}_phi")
        prefixes = tuple(f"{met}_pt" for met in (USUAL_MET if self._energy.met is None else self._energy.met))
        pairs = [(name, name.replace("_pt", "_phi", 1)) for name in self._stored if name.startswith(prefixes)]
        return [pair for pair in pairs if pair[1] in self._stored]


def jet_noise(event_id: np.ndarray, position: np.ndarray) -> np.ndarray:
    """A standard normal number for each jet, the same in any chunking and in every variation.

    Args:
        event_id: The id of each jet's event.
        position: Each jet's place in its event, as the file stores it.
    """
    seed = mix(event_id ^ mix(position))
    radius = np.sqrt(-2 * np.log1p(-uniform(seed, "jet smearing, radius")))
    return radius * np.cos(2 * np.pi * uniform(seed, "jet smearing, angle"))
