"""Write one planned file of the demo as a NanoAOD-layout skim."""

from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from analysis.demo.detector import reconstruct
from analysis.demo.plan import SEED_BITS, SimulatedFile
from analysis.demo.processes import Collisions, generate
from analysis.demo.samples import Recipe, recipe_of

BATCH = 10_000  # collisions drawn at once: they stay in the processor's cache
SIMULATION_RUN, DATA_RUN = 1, 300_000
EVENTS_PER_BLOCK = 1000


def write_file(planned: SimulatedFile, path: str | Path) -> None:
    """Simulate one file.

    Args:
        planned: What it holds, from `planned_files`.
        path: Where to write it.
    """
    rng = np.random.default_rng(planned.seed)
    events = ak.concatenate([_skim(rng, name, count) for name, count in planned.composition.items()])
    if planned.data:
        events = events[rng.permutation(planned.entries)]
        events["Jet"] = ak.without_field(events["Jet"], "hadronFlavour")
    index = np.arange(planned.entries, dtype=np.uint64)
    branches = {
        "run": np.full(planned.entries, DATA_RUN if planned.data else SIMULATION_RUN, np.uint32),
        "luminosityBlock": (index // EVENTS_PER_BLOCK + 1).astype(np.uint32),
        "event": np.uint64(planned.seed << (64 - SEED_BITS)) + index,  # unique across files, datasets and eras
        **{name: events[name] for name in events.fields},
    }
    trees = {"Events": branches}
    if not planned.data:
        (recipe,) = map(recipe_of, planned.composition)
        weights = _generator_weights(rng, recipe, planned.entries)
        branches |= {"genWeight": weights, **_scale_weights(events)}
        trees["Runs"] = _runs(recipe, weights)
    with uproot.recreate(Path(path), compression=uproot.ZSTD(1)) as file:
        for name, tree in trees.items():
            file.mktree(name, {branch: ak.type(values).content for branch, values in tree.items()}).extend(tree)


def _skim(rng: np.random.Generator, name: str, entries: int) -> ak.Array:
    batches: list[ak.Array] = []
    while not batches or sum(map(len, batches)) < entries:
        collisions = Collisions(rng, min(BATCH, 100 + 4 * entries))
        generate(name, collisions)
        batches.append(reconstruct(rng, collisions.particles))
    return ak.concatenate(batches)[:entries]


def _generator_weights(rng: np.random.Generator, recipe: Recipe, entries: int) -> np.ndarray:
    """Weights of mean 1. They do not depend on the event, so unweighted pseudo-data follow the same model."""
    sign = np.where(rng.random(entries) < recipe.negative_fraction, -1, 1) / (1 - 2 * recipe.negative_fraction)
    return (sign * rng.lognormal(-(recipe.weight_spread**2) / 2, recipe.weight_spread, entries)).astype(np.float32)


def _scale_weights(events: ak.Array) -> dict[str, np.ndarray]:
    """Factors on the weight that tilt the jets' summed pT, as a change of the QCD scales does."""
    tilt = (ak.to_numpy(ak.sum(events["Jet", "pt"], axis=1)) / np.float32(250)) ** np.float32(0.05)
    return {"scaleWeightUp": tilt, "scaleWeightDown": 1 / tilt}


def _runs(recipe: Recipe, weights: np.ndarray) -> dict[str, np.ndarray]:
    """The sums before the skim; each event outside it counts with the mean weight."""
    generated = len(weights) / recipe.skim_fraction
    return {
        "run": np.array([SIMULATION_RUN], np.uint32),
        "genEventCount": np.array([round(generated)], np.int64),
        "genEventSumw": np.array([weights.sum(dtype=np.float64) + generated - len(weights)]),
    }
