"""The columns of a chunk after its jets have been corrected, smeared or varied: the jets, their order and MET."""

import functools
from collections.abc import Callable

import numpy as np

from analysis.errors import AnalysisError
from analysis.events.corrections.files import stored_correction
from analysis.events.corrections.jet_calibration import JETS, JetCalibration, StoredJets
from analysis.events.corrections.missing_momentum import MissingMomentum
from analysis.events.expressions import operations as ops
from analysis.events.objects import Objects
from analysis.events.readers.columns import ChunkColumns
from analysis.events.readers.event_file import Column
from analysis.events.variations import JetChange, JetEnergy

NEEDED_COLUMNS = {
    "correction": ("Jet_rawFactor",),
    "resolution": ("Jet_genJetIdx", "GenJet_pt", "GenJet_eta", "GenJet_phi"),
}


class JetCorrector:
    """The jets of one chunk. What the variations share is computed once.

    Args:
        energy: The nominal treatment.
        stored: The columns as the file has them.
        event_ids: Gives the id of each event, which seeds the smearing.
    """

    def __init__(self, energy: JetEnergy, stored: ChunkColumns, event_ids: Callable[[], np.ndarray]) -> None:
        for key, needed in NEEDED_COLUMNS.items():
            absent = [name for name in needed if name not in stored]
            if getattr(energy, key) and absent:
                raise AnalysisError(
                    f"jets.{key} needs {', '.join(absent)}, which the file lacks; 'sources' alone vary the jets as "
                    "they are stored"
                )
        self._energy = energy
        self._stored = stored
        self._jets = StoredJets(stored, JETS)
        self._calibration = JetCalibration(energy, self._jets, event_ids)
        self._met = MissingMomentum(self._calibration)

    def columns(self, change: JetChange | None = None) -> dict[str, Callable[[], Column]]:
        """Return, for each column that changes, a function that gives its new values.

        Args:
            change: The variation; None for the nominal jets.
        """
        pt = self._calibration.pt(change)
        is_broken = np.isfinite(self._calibration.stored_pt) & ~(pt >= 0)
        if is_broken.any():
            entry = self._stored.start + self._jets.event[is_broken][0]
            raise AnalysisError(f"jets: the corrected pT is {pt[is_broken][0]:g} in entry {entry}")

        order = self._order(pt)
        columns = self._met.columns(change, pt)
        for name in self._stored:
            if name.startswith("Jet_"):
                number_type = self._stored.number_type(name)
                if number_type and number_type.is_list:
                    columns[name] = functools.partial(self._jet_column, name.removeprefix("Jet_"), pt, order)
            elif name.endswith("_jetIdx") and not name.startswith(("Fat", "Gen")):
                columns[name] = functools.partial(self._jet_indices, name, order)
        return columns

    def refuse_other_runs(self, find_wanted: Callable[[], np.ndarray]) -> None:
        """Raise an error if an event is of a run that the correction does not cover.

        Args:
            find_wanted: Says which events belong to the dataset. The runs of the others do not matter.
        """
        if not self._energy.correction:
            return
        correction = stored_correction(self._energy.file, self._energy.correction)
        covered = correction.covered_runs({})
        if covered is None:
            return
        runs = np.asarray(self._stored["run"])
        is_uncovered = covered.lacks(runs)
        if is_uncovered.any():
            is_uncovered &= find_wanted()
        if is_uncovered.any():
            raise AnalysisError(
                f"jets: {correction.name} in {self._energy.file} covers {covered}, but not the run "
                f"{runs[is_uncovered][0]:.0f}; name a correction that does, or leave the run out with the "
                "'golden_json' or the dataset's 'cut'"
            )

    def _order(self, pt: np.ndarray) -> np.ndarray:
        """The jets' indices by falling pT within each event."""
        jets = self._jets
        nominal_is_stored = not (self._energy.correction or self._energy.resolution)
        if nominal_is_stored and len(self._unsorted_events):
            # Where the file has another order, so has the nominal selection, and a variation must keep it.
            pt = np.where(np.isin(jets.event, self._unsorted_events), -jets.positions, pt)
        numbered = Objects(self._stored.length, jets.event, {"pt": pt, "index": np.arange(len(pt))})
        return numbered.sorted_by("pt")["index"]

    @functools.cached_property
    def _unsorted_events(self) -> np.ndarray:
        falls = np.diff(self._calibration.stored_pt) <= 0
        in_same_event = self._jets.positions[1:] > 0
        return self._jets.event[1:][in_same_event & ~falls]

    def _jet_column(self, field: str, pt: np.ndarray, order: np.ndarray) -> Column:
        stored_pt = self._calibration.stored_pt
        values = stored = self._jets[field]
        if field in ("pt", "mass"):
            values = stored * np.where(stored_pt > 0, pt / stored_pt, 1)
        elif field == "rawFactor":
            values = np.where(pt == stored_pt, stored, 1 - self._calibration.raw_pt / pt)
        return self._jets.whole_collection.as_lists(values.astype(stored.dtype, copy=False)[order])

    def _jet_indices(self, name: str, order: np.ndarray) -> Column:
        """A column such as Muon_jetIdx, pointing at the same jets in their new order."""
        jets = self._jets.whole_collection
        new_position = np.empty_like(order)
        new_position[order] = self._jets.positions

        old_index, counts = ops.flat(ops.lists(self._stored[name], name))
        event = np.repeat(np.arange(len(counts)), counts)
        has_jet = (old_index >= 0) & (old_index < jets.counts[event])
        new_index = old_index.copy()
        new_index[has_jet] = new_position[jets.starts[event[has_jet]] + old_index[has_jet]]
        return ops.unflat(new_index, counts)
