"""The pT of one collection of jets: corrected, smeared and varied with the corrections of a jet_jerc file."""

import copy
import functools
import re
from collections.abc import Callable
from typing import Self

import numpy as np

from analysis.errors import AnalysisError
from analysis.events.corrections.files import Flow, stored_correction, stored_corrections
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.objects import Objects
from analysis.events.random_numbers import mix, uniform
from analysis.events.readers.columns import ChunkColumns
from analysis.events.readers.event_file import FileError
from analysis.events.variations import JetChange, JetEnergy

JETS = "Jet"
SOFT_JETS = "CorrT1METJet"  # those that were under 15 GeV when the file was made; it keeps them for MET's sake
FIRST_SOFT_POSITION = 1000  # so that a soft jet never draws the noise of a hard one

USUAL_RHO = ("Rho_fixedGridRhoFastjetAll", "fixedGridRhoFastjetAll")
FIELD_OF_INPUT = {"JetEta": "eta", "JetPhi": "phi", "JetA": "area"}
PILEUP_LEVEL = re.compile(r"L1(?!L2)")  # L1FastJet or L1RC, among the parts of a compound correction
MATCH_DELTA_R = 0.2
MATCH_SIGMAS = 3
LEAST_ENERGY = 0.01  # GeV; smearing must not turn a jet round


class StoredJets:
    """The jets of one collection in a chunk, as flat arrays: `jets["eta"]` has a value for each jet.

    Args:
        columns: The chunk as the file has it.
        collection: `JETS` or `SOFT_JETS`.
    """

    def __init__(self, columns: ChunkColumns, collection: str) -> None:
        self.columns = columns
        self.collection = collection
        self._pt_column = "Jet_pt" if collection == JETS else f"{collection}_rawPt"
        self.whole_collection = Objects.of(columns, {"pt": self._pt_column})
        self._rows: np.ndarray | slice = slice(None)
        self.event = self.whole_collection.event
        self.positions = self.whole_collection.ranks

    def __contains__(self, field: str) -> bool:
        return f"{self.collection}_{field}" in self.columns

    def __getitem__(self, field: str) -> np.ndarray:
        name = f"{self.collection}_{field}"
        values, counts = ops.flat(ops.lists(self.columns[name], name))
        if not np.array_equal(counts, self.whole_collection.counts):
            raise AnalysisError(f"{name} and {self._pt_column} differ in length")
        return values[self._rows]

    def precise(self, field: str) -> np.ndarray:
        """Return a field in double precision."""
        return self[field].astype(np.float64)

    def only(self, chosen: np.ndarray) -> Self:
        """Return those of the whole collection for which `chosen` is true."""
        jets = copy.copy(self)
        jets._rows = np.flatnonzero(chosen)
        jets.event = self.event[chosen]
        jets.positions = self.positions[chosen]
        return jets


class JetCalibration:
    """The pT of some jets after each step. What the variations share is computed once.

    Args:
        energy: The nominal treatment.
        jets: The jets as the file has them.
        event_ids: Gives the id of each event of the chunk, which seeds the smearing.
    """

    def __init__(self, energy: JetEnergy, jets: StoredJets, event_ids: Callable[[], np.ndarray]) -> None:
        self.energy = energy
        self.jets = jets
        self._event_ids = event_ids
        self._uncertainty = functools.lru_cache(maxsize=1)(self._evaluate_source)  # the two sides follow each other

    def of(self, jets: StoredJets) -> "JetCalibration":
        """Return the same calibration for other jets of the chunk."""
        return JetCalibration(self.energy, jets, self._event_ids)

    @functools.cached_property
    def stored_pt(self) -> np.ndarray:
        return self.jets.precise("pt")

    @functools.cached_property
    def raw_pt(self) -> np.ndarray:
        if self.jets.collection == SOFT_JETS:
            return self.jets.precise("rawPt")
        return self.stored_pt * (1 - self.jets.precise("rawFactor"))

    @functools.cached_property
    def corrected_pt(self) -> np.ndarray:
        """The pT after the new correction, or the stored one if there is none."""
        if not self.energy.correction:
            return self.stored_pt
        return self.raw_pt * self._evaluate(self.energy.correction, self.raw_pt, "nearest")

    @functools.cached_property
    def pileup_corrected_pt(self) -> np.ndarray:
        """The pT after the new correction's first level alone, which takes the pile-up away."""
        levels = stored_correction(self.energy.file, self.energy.correction).part_names
        if not levels or not PILEUP_LEVEL.search(levels[0]):
            return self.raw_pt
        return self.raw_pt * self._evaluate(levels[0], self.raw_pt, "nearest")

    def pt(self, change: JetChange | None) -> np.ndarray:
        """Return the final pT under a variation, or with None the nominal one."""
        if change is None:
            return self._nominal_pt
        if change.source is None:
            return self._smeared_pt(change.side)
        sign = 1 if change.side == "up" else -1
        return self._nominal_pt * np.maximum(1 + sign * self._uncertainty(change.source), 0)

    @functools.cached_property
    def _nominal_pt(self) -> np.ndarray:
        return self._smeared_pt("nom") if self.energy.resolution else self.corrected_pt

    def _evaluate_source(self, name: str) -> np.ndarray:
        return self._evaluate(name, self._nominal_pt, "clamped")  # beyond their bins, the files have -999

    def _smeared_pt(self, side: str) -> np.ndarray:
        """Scale the distance to a matching generated jet; give any other jet a random share of the lacking width."""
        factor = self._resolution_factor(side)
        distance = self._distance_to_generated
        scaled = distance * (factor - 1)
        random = self._noise * np.sqrt(np.maximum(factor**2 - 1, 0))
        pt = self.corrected_pt + np.where(np.isnan(distance), random, scaled)
        return np.maximum(pt, LEAST_ENERGY / np.cosh(self.jets["eta"]))

    def _resolution_factor(self, side: str) -> np.ndarray:
        """The ratio of the resolution in data to that in simulation; `side` is "nom", "up" or "down"."""
        name = str(self.energy.resolution_factor)
        if side == "nom":
            return self._evaluate(name, self.corrected_pt, "nearest")

        # Files since mid-2026 keep the factor's relative uncertainty in a correction of its own.
        corrections = stored_corrections(self.energy.file)
        uncertainty_name = name.replace("ScaleFactor", "SFUncertainty")
        if uncertainty_name != name and uncertainty_name in corrections:
            uncertainty = self._evaluate(uncertainty_name, self.corrected_pt, "clamped")
            sign = 1 if side == "up" else -1
            return self._resolution_factor("nom") * (1 + sign * uncertainty)

        if name in corrections and "systematic" not in corrections[name].types:
            raise AnalysisError(
                f"jets.resolution_factor: {name} cannot be varied: it has no input 'systematic', and "
                f"{self.energy.file} has no correction of the same name with SFUncertainty for ScaleFactor"
            )
        return self._evaluate(name, self.corrected_pt, "nearest", side)

    @functools.cached_property
    def _width(self) -> np.ndarray:
        """The resolution of the simulation, in GeV."""
        return self.corrected_pt * self._evaluate(str(self.energy.resolution), self.corrected_pt, "clamped")

    @functools.cached_property
    def _noise(self) -> np.ndarray:
        """A draw from each jet's resolution, in GeV; zero within `unsmeared_eta`."""
        positions = self.jets.positions
        if self.jets.collection == SOFT_JETS:
            positions = positions + FIRST_SOFT_POSITION
        noise = self._width * jet_noise(self._event_ids()[self.jets.event], positions)
        if self.energy.unsmeared_eta:
            low, high = self.energy.unsmeared_eta
            abs_eta = np.abs(self.jets["eta"])
            noise[(low < abs_eta) & (abs_eta < high)] = 0
        return noise

    @functools.cached_property
    def _distance_to_generated(self) -> np.ndarray:
        """By how many GeV each jet lies above its generated jet; NaN if none matches."""
        generated = Objects.of(self.jets.columns, {"pt": "GenJet_pt", "eta": "GenJet_eta", "phi": "GenJet_phi"})
        jet_index, generated_index = self._possible_matches(generated)
        partners = generated.take(generated_index)
        eta = self.jets["eta"][jet_index]
        phi = self.jets["phi"][jet_index]
        delta_r = ops.delta_r(eta, phi, partners["eta"], partners["phi"])
        delta_pt = self.corrected_pt[jet_index] - partners["pt"]
        matches = (delta_r < MATCH_DELTA_R) & (np.abs(delta_pt) < MATCH_SIGMAS * self._width[jet_index])

        # Generated jets lie 0.4 apart, so at most one is within 0.2 of a jet.
        distance = np.full(len(self.corrected_pt), np.nan)
        distance[jet_index[matches]] = delta_pt[matches]
        return distance

    def _possible_matches(self, generated: Objects) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a jet and a generated jet, as their indices. A soft jet names none, so any of its event may do."""
        event = self.jets.event
        if self.jets.collection == SOFT_JETS:
            in_same_event = Objects(generated.events, generated.event, {"index": np.arange(len(generated.event))})
            pairs = in_same_event.in_events(event)
            return pairs.event, pairs["index"]
        position = self.jets["genJetIdx"]
        jet_index = np.flatnonzero((position >= 0) & (position < generated.counts[event]))
        return jet_index, generated.starts[event[jet_index]] + position[jet_index]

    def _evaluate(self, name: str, pt: np.ndarray, flow: Flow, side: str = "nom") -> np.ndarray:
        """The value of one of the file's corrections for each jet, at this pT."""
        try:
            correction = stored_correction(self.energy.file, name)
            inputs = {input_name: self._input(input_name, pt, side) for input_name in correction.types}
            return correction.evaluate(inputs, len(pt), flow)
        except FileError:
            raise
        except AnalysisError as error:
            raise AnalysisError(f"jets: {error}") from None

    def _input(self, name: str, pt: np.ndarray, side: str) -> np.ndarray | str:
        """Return the values of the input that a jet correction calls `name`, for jets with this pT."""
        if name == "JetPt":
            return pt
        if name == "systematic":
            return side
        if name in FIELD_OF_INPUT:
            return self.jets[FIELD_OF_INPUT[name]]

        columns = self.jets.columns
        if name == "Rho":
            stored_rho = [rho for rho in USUAL_RHO if rho in columns]
            expression = self.energy.rho or (stored_rho or USUAL_RHO)[0]
        elif name == "run":
            expression = "run"
        else:
            raise AnalysisError(f"the input {name!r} is none of JetPt, {', '.join(FIELD_OF_INPUT)}, Rho, run")
        return Scope(columns, columns.length).per_event(expression, name.lower())[self.jets.event]


def jet_noise(event_id: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Return a standard normal number for each jet, the same in any chunking and in every variation.

    Args:
        event_id: The id of each jet's event.
        position: Each jet's place in its event, as the file stores it.
    """
    seed = mix(event_id ^ mix(position))
    # The Box-Muller transform of two uniform numbers.
    radius = np.sqrt(-2 * np.log1p(-uniform(seed, "jet smearing, radius")))
    return radius * np.cos(2 * np.pi * uniform(seed, "jet smearing, angle"))
