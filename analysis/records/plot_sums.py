"""The sums of weights behind the control plots."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_HEADER = ("processes", "directions")


@dataclass
class PlotSums:
    """Of one chunk or of one era, in the columns of its `Layout`. Collision data are a process without a name.

    Attributes:
        yields: Of shape (processes, columns), as are the `variances`.
        changes: For each of the `directions`, the varied sums less the nominal ones.
        passing: Which bins of the N-1 plots hold an event that passes all cuts.
        collisions: For the N-1 plots, the identity and the bin of each collision, as two datasets may share it.
    """

    processes: list[str]
    directions: list[str]
    yields: NDArray[np.float64]
    variances: NDArray[np.float64]
    changes: NDArray[np.float32]
    passing: NDArray[np.bool_]
    collisions: NDArray[np.uint64]

    def save(self, path: str | Path) -> None:
        arrays: dict[str, Any] = dict(vars(self))
        header = json.dumps({name: arrays.pop(name) for name in _HEADER})
        with open(path, "wb") as file:
            np.savez(file, header=np.array(header.encode()), **arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        with np.load(path) as archive:
            arrays = dict(archive)
        return cls(**json.loads(arrays.pop("header").item()), **arrays)
