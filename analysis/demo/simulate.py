"""Write one planned file of the demo as a NanoAOD-layout skim."""

from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from analysis.demo.detector import reconstruct
from analysis.demo.plan import SEED_BITS, SimulatedFile
from analysis.demo.processes import Collisions, generate
from analysis.demo.samples import Recipe, recipe_of

COLLISIONS_AT_ONCE = 10_000  # they stay in the processor's cache
SIMULATION_RUN, DATA_RUN = 1, 300_000
EVENTS_PER_LUMINOSITY_BLOCK = 1000


def write_file(planned: SimulatedFile, path: str | Path) -> None:
    """Simulate one of the `planned_files`, and write it to `path`."""
    rng = np.random.default_rng(planned.seed)
    skims = [_skim(rng, sample, entries, planned.data) for sample, entries in planned.composition.items()]
    events = ak.concatenate(skims)
    del skims  # frees their memory
    if planned.data:
        events = events[rng.permutation(planned.entries)]
        events["Jet"] = ak.without_field(events["Jet"], "hadronFlavour")

    branches = _event_identifiers(planned)
    for name in events.fields:
        branches[name] = events[name]
    trees = {"Events": branches}
    if not planned.data:
        (sample,) = planned.composition  # only pseudo-data are a mixture
        recipe = recipe_of(sample)
        weights = _generator_weights(rng, recipe, planned.entries)
        branches["genWeight"] = weights
        branches.update(_scale_weights(events))
        trees["Runs"] = _runs(recipe, weights)

    with uproot.recreate(Path(path), compression=uproot.ZSTD(1)) as file:
        for name, tree in trees.items():
            types = {branch: ak.type(values).content for branch, values in tree.items()}
            file.mktree(name, types).extend(tree)


def _skim(rng: np.random.Generator, sample: str, entries: int, data: bool) -> ak.Array:
    """Return so many events of a sample that pass its skim. Without a skim, simulated ones have their truth too."""
    is_skimmed = recipe_of(sample).is_skimmed
    parts: list[ak.Array] = []
    n_passed = 0
    while not parts or n_passed < entries:  # even no events need one part, which gives the branches their types
        collisions = Collisions(rng, min(COLLISIONS_AT_ONCE, 100 + 4 * entries))
        generate(sample, collisions)
        passed = reconstruct(rng, collisions.particles, is_skimmed)
        if not (is_skimmed or data):
            for branch, values in collisions.truth.items():
                passed[branch] = values.astype(np.float32)
        parts.append(passed)
        n_passed += len(passed)
    return ak.concatenate(parts)[:entries]


def _event_identifiers(planned: SimulatedFile) -> dict[str, np.ndarray]:
    """Return the branches `run`, `luminosityBlock` and `event`."""
    index = np.arange(planned.entries, dtype=np.uint64)
    # With the seed in its upper bits, an event's number is unique across files, datasets and eras.
    first_event = np.uint64(planned.seed << (64 - SEED_BITS))
    return {
        "run": np.full(planned.entries, DATA_RUN if planned.data else SIMULATION_RUN, np.uint32),
        "luminosityBlock": (index // EVENTS_PER_LUMINOSITY_BLOCK + 1).astype(np.uint32),
        "event": first_event + index,
    }


def _generator_weights(rng: np.random.Generator, recipe: Recipe, entries: int) -> np.ndarray:
    """Return weights of mean 1. They do not depend on the event, so unweighted pseudo-data follow the same model."""
    sign = np.where(rng.random(entries) < recipe.negative_fraction, -1, 1)
    mean_sign = 1 - 2 * recipe.negative_fraction
    size = rng.lognormal(-(recipe.weight_spread**2) / 2, recipe.weight_spread, entries)  # of mean 1
    return (sign / mean_sign * size).astype(np.float32)


def _scale_weights(events: ak.Array) -> dict[str, np.ndarray]:
    """Return two factors on the weight that tilt the jets' summed pT, as a change of the QCD scales does."""
    summed_pt = ak.to_numpy(ak.sum(events["Jet", "pt"], axis=1)).clip(min=1)  # without a skim there may be no jet
    tilt = (summed_pt / np.float32(250)) ** np.float32(0.05)
    return {"scaleWeightUp": tilt, "scaleWeightDown": 1 / tilt}


def _runs(recipe: Recipe, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return the tree `Runs`, with the sums before the skim. An event that fails it counts with a weight of 1."""
    n_generated = len(weights) / recipe.skim_fraction
    return {
        "run": np.array([SIMULATION_RUN], np.uint32),
        "genEventCount": np.array([round(n_generated)], np.int64),
        "genEventSumw": np.array([weights.sum(dtype=np.float64) + n_generated - len(weights)]),
    }
