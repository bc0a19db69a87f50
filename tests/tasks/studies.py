"""Small analyses for tests of the workflow."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from scipy.special import softmax


def small_demo(**changes):
    """Four of the demo's datasets and a tiny network."""
    config = {
        "luminosity": 0.01,
        "selection": "vh_bb",
        "processes": {"VH": {"signal": True}, "TT": {"norm_uncertainty": 0.1}, "WJets": {"norm_uncertainty": 0.15}},
        "datasets": {
            "WH": {"process": "VH", "cross_section": 0.26},
            "TT": {"cross_section": 831.8},
            "WJets": {"cross_section": 8700},
            "data": {"data": True},
        },
        "classifier": {"folds": 2, "layers": [16], "epochs": 3},
        "scan": {"k": [5, 20], "splits": 2},
        "bias_test": {"k": [20], "splits": 2},
        "simulation": {"events": 20_000},
    }
    return yaml.safe_dump(config | changes, sort_keys=False)


def write_scores(path, events=6000, seed=0, first_event=0):
    """Three processes with calibrated scores; returns the table as a data frame."""
    rng = np.random.default_rng(seed)
    process = rng.integers(0, 3, events)
    scores = softmax(1.5 * (1.5 * np.eye(3)[process] + rng.normal(size=(events, 3))), axis=1).astype(np.float32)
    columns = {
        "event": np.arange(events) + first_event,
        "process": np.array(["S", "A", "B"])[process],
        "weight": np.where(process == 0, 0.01, 0.5) * rng.normal(1, 0.6, events),
        "flavour": rng.integers(0, 2, events),
        **dict(zip("sab", scores.T, strict=True)),
    }
    pq.write_table(pa.table(columns), path)
    return pa.table(columns).to_pandas()


def own_scores(**changes):
    config = {
        "processes": {"S": {"signal": True}, "A": {"norm_uncertainty": 0.1}, "B": {"norm_uncertainty": 0.2}},
        "classifier": {"kind": "external", "scores": ["s", "a", "b"]},
        "datasets": {"all": {"files": "scores*.parquet", "process_column": "process", "weight": "weight"}},
        "scan": {"k": [5, 20], "splits": 2},
        "bias_test": {"k": [20], "splits": 2},
    }
    return yaml.safe_dump(config | changes, sort_keys=False)


def write_extensions(folder):
    """The files of docs/extending.md."""
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    for name, code in re.findall(r"in `(\w+\.py)`.*?```python\n(.*?)```", page, re.DOTALL):
        (folder / name).write_text(code)
