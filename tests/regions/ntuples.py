"""A flat ntuple with scores and five regions, and the analysis that reads it."""

import json

import numpy as np
import pandas as pd
import yaml
from scipy.special import softmax

from tests.inference.sides import sides_of
from tests.tasks.law_runner import named_file

PROCESSES = ["S", "A", "B"]
REGIONS = ["main", "own", "top", "count", "check"]
# The share of each process in each region, and each process's expected events.
SHARES = np.array([[0.6, 0.37, 0.01, 0.01, 0.01], [0.1, 0.1, 0.55, 0.05, 0.2], [0.1, 0.1, 0.05, 0.55, 0.2]])
YIELDS = np.array([60.0, 3000.0, 2000.0])
EDGES = [0.1, 40, 90, 200]


def draw(rng, process):
    region = (rng.random((len(process), 1)) > SHARES[process].cumsum(axis=1)[:, :-1]).sum(axis=1)
    scores = softmax(1.5 * (1.5 * np.eye(3)[process] + rng.normal(size=(len(process), 3))), axis=1)
    columns = {"process": np.array(PROCESSES)[process], "region": np.array(REGIONS)[region]}
    columns |= {"mass": rng.exponential(50 + 20 * process), "tight": rng.random(len(process)) < 0.8}
    return pd.DataFrame(columns | dict(zip("sab", scores.T.astype(np.float32), strict=True)))


def simulation(seed, each=8000, fluctuating=False):
    """Only if the number of events fluctuates is a sum of squared weights exactly the variance of a yield."""
    rng = np.random.default_rng(seed)
    process = np.repeat(np.arange(3), rng.poisson(each, 3) if fluctuating else each)
    return draw(rng, process).assign(weight=YIELDS[process] / each * rng.normal(1, 0.6, len(process)))


def collisions(seed, factors):
    rng = np.random.default_rng(seed)
    events = draw(rng, np.repeat(np.arange(3), rng.poisson(YIELDS * factors))).drop(columns="process")
    return events.assign(run=1, event=np.arange(len(events)))


def configuration(**changes):
    config = {
        "processes": {"S": {"signal": True}, "A": {"floating": True}, "B": {"floating": True}},
        "classifier": {"scores": ["s", "a", "b"]},
        "selection": {"channels": {name: f"region == '{name}'" for name in REGIONS}},
        "datasets": {
            "simulation": {"files": "simulation.parquet", "process_column": "process", "weight": "weight"},
            "data": {"files": "data.parquet", "data": True},
        },
        "binning": {"method": "fisher", "k": 6},
        "regions": {
            "own": {"method": "kmeans", "k": 3},
            "top": {"control": True, "variable": "mass", "edges": EDGES, "label": "m [GeV]"},
            "count": {"control": True},
            "check": {"validation": True, "variable": "mass / 2", "edges": [10, 20, 50], "overflow": True},
        },
    }
    return yaml.safe_dump(config | changes, sort_keys=False)


def histograms_and_workspace(law, *arguments):
    folder = named_file(law.run("BuildHistograms", *arguments), ".json").parent
    return [json.loads((folder / name).read_text()) for name in ("histograms.json", "workspace.json")]


def sample_of(workspace, channel, name):
    """Its yields, and by name the sides of its uncertainties or the data of its other modifiers."""
    samples = next(each["samples"] for each in workspace["channels"] if each["name"] == channel)
    sample = next(each for each in samples if each["name"] == name)
    return sample["data"], {each["name"]: each["data"] for each in sample["modifiers"]} | sides_of(sample)


def counted(events, edges=EDGES, weight="weight", variable="mass"):
    return np.histogram(events.eval(variable), edges, weights=events.eval(weight) if weight else None)[0]
