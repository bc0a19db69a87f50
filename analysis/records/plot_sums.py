"""The sums of weights behind the control plots."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from analysis.records.plotted_events import PlottedEvents

_HEADER = ("processes", "directions", "rivals")
_SAMPLES = ("selected", "rejected")


@dataclass
class PlotSums:
    """Of one chunk or of one era, in the columns of its `Layout`. Collision data are a process without a name.

    Attributes:
        yields: Of shape (processes, columns), as are the `variances`.
        changes: For each of the `directions`, the varied sums less the nominal ones.
        passing: Which bins of the N-1 plots hold an event that passes all cuts.
        collisions: For the N-1 plots, the identity and the bin of each collision, as two datasets may share it.
        selected: While blind, a sample of the prediction's selected events.
        rejected: The same for the events that fail just one cut.
        rivals: The other hypotheses whose signals these samples hold.
    """

    processes: list[str]
    directions: list[str]
    yields: NDArray[np.float64]
    variances: NDArray[np.float64]
    changes: NDArray[np.float32]
    passing: NDArray[np.bool_]
    collisions: NDArray[np.uint64]
    selected: PlottedEvents | None = None
    rejected: PlottedEvents | None = None
    rivals: list[str] = field(default_factory=list)

    def save(self, path: str | Path) -> None:
        """Write the arrays to an .npz file, with the lists of names as JSON in its `header`."""
        arrays: dict[str, Any] = dict(vars(self))
        header = json.dumps({name: arrays.pop(name) for name in _HEADER})
        for sample in _SAMPLES:
            events = arrays.pop(sample)
            if events is not None:
                arrays |= {f"{sample}.{name}": array for name, array in vars(events).items()}
        with open(path, "wb") as file:
            np.savez(file, header=np.array(header.encode()), **arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Return the sums in a file that `save` has written."""
        with np.load(path) as archive:
            arrays = dict(archive)
        for sample in _SAMPLES:
            if f"{sample}.weight" in arrays:
                parts = {part.name: arrays.pop(f"{sample}.{part.name}") for part in fields(PlottedEvents)}
                arrays[sample] = PlottedEvents(**parts)
        header = json.loads(arrays.pop("header").item())
        return cls(**header, **arrays)
