"""A toy search with two mass peaks, whose scores know nothing of the mass, so that plots can tell more than the fit."""

import numpy as np
import pandas as pd

SIGNAL_MASSES = {"low": 125, "high": 165}
YIELDS = {"low": 300, "high": 200, "top": 30_000, "fakes": 12_000}
# The shares of events with 0, 1 and 2 tags.
SIGNAL_TAGS, BACKGROUND_TAGS = [0.02, 0.38, 0.6], [0.4, 0.3, 0.3]
FAKE_FACTOR = 0.15 / 1.35  # the fakes' isolation is flat up to 1.5


def draw(process, size, rng):
    """Events of one process, with weights that add up to its yield."""
    is_signal = process in SIGNAL_MASSES
    events = pd.DataFrame(
        {
            "tags": rng.choice(3, size, p=SIGNAL_TAGS if is_signal else BACKGROUND_TAGS),
            "mass": rng.normal(SIGNAL_MASSES[process], 2, size) if is_signal else rng.uniform(100, 200, size),
            "met": rng.gamma(4 if is_signal else 2, 30, size),
            "iso": rng.uniform(0, 1.5 if process == "fakes" else 0.15, size),
            "phi": rng.uniform(0, 1, size),
            "weight": YIELDS[process] / size,
        }
    )
    for name in SIGNAL_MASSES:
        shape = (3, 1) if name == process else (2, 1.2) if is_signal else (1, 2)
        events[f"score_{name}"] = rng.beta(*shape, size).astype(np.float32)
    if process == "top":
        events.loc[rng.random(size) < 0.03, "iso"] += 0.15
    events.loc[rng.random(size) < 0.01, "met"] = np.nan  # so that the selection has something to remark on
    return events


def collisions(rng):
    """Data without a signal."""
    parts = [draw(process, rng.poisson(YIELDS[process]), rng) for process in ("top", "fakes")]
    return pd.concat(parts, ignore_index=True).sample(frac=1, random_state=0, ignore_index=True)


def write_simulation(folder, rng):
    for process, size in {"low": 10_000, "high": 10_000, "top": 60_000}.items():
        draw(process, size, rng).to_parquet(folder / f"{process}.parquet", index=False)


def write_data(folder, events):
    """Two primary datasets, which share a third of the collisions. The index is the event number."""
    numbered = events.drop(columns="weight").assign(run=1, event=events.index)
    numbered[numbered.event % 3 != 0].to_parquet(folder / "data_a.parquet", index=False)
    numbered[numbered.event % 3 != 1].to_parquet(folder / "data_b.parquet", index=False)
