"""The workspace of a polynomial against sums of the events' own weights, through the workflow."""

import luigi
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import tasks
from analysis.inference.engine.likelihood import Yields
from analysis.inference.models.reader import read_model
from tests.tasks.law_runner import Law

EDGES = [0.5, 1, 1.5, 2.5, 6]
CUT = 0.7


def weight_at(c, events):
    return (1 + c * events["a"]) ** 2 + (0.2 * c) ** 2


class Study:
    """Two eras, with points at 0 and 1 from weights on one dataset, and at -2 from weights or from another dataset."""

    def __init__(self, folder, has_own_dataset, value, is_signal=True, **changes):
        rng = np.random.default_rng(0)
        self.folder = folder
        self.has_own_dataset = has_own_dataset
        self.events = {}
        for name in "S", "Sminus", "B":
            x = rng.exponential(1.2, 3000)
            events = {"x": x, "a": x * rng.uniform(-0.3, 0.5, len(x)), "w": rng.normal(0.1, 0.07, len(x))}
            events["list"] = np.transpose([weight_at(c, events) for c in (0, 1, -2)]).tolist()
            pq.write_table(pa.table(events), folder / f"{name}.parquet")
            self.events[name] = events

        points = [{"at": {"c": c}, "weight": f"list[{index}]"} for index, c in enumerate((0, 1, -2))]
        names = ["S", "B"]
        if has_own_dataset:
            points[2]["datasets"] = "Sminus"
            names.append("Sminus")
        datasets = {name: {"files": f"{name}.parquet", "weight": "w", "process": name[0]} for name in names}
        config = {
            "parameters": {"c": {"value": value, "range": [-5, 5]}, "kappa": {"value": 1, "range": [0, 3]}},
            "processes": {
                "S": {"signal": is_signal, "polynomial": points, "scale": "kappa**2"},
                "B": {"signal": not is_signal},
            },
            "eras": {"early": {"datasets": datasets}, "late": {"datasets": datasets}},
            "classifier": "none",
            "selection": {"cuts": [f"x > {CUT}"]},
            "regions": {"inclusive": {"variable": "x", "edges": EDGES}},
            "uncertainties": {
                "rate": {"rate": 0.1, "processes": "S"},
                "tilt": {"weight": {"up": "1 + 0.2 * a", "down": "1 - 0.1 * a"}},
                "stretch": {"shift": {"x": {"up": "x * 1.1", "down": "x * 0.9"}}, "eras": "late"},
            },
            "fit": {"smooth_shapes": False},
            "batch": {"chunk_size": 1600},
        }
        (folder / "analysis.yaml").write_text(yaml.safe_dump(config | changes, sort_keys=False))

    def build(self):
        task = tasks.BuildHistograms(config=str(self.folder / "analysis.yaml"))
        assert luigi.build([task], workers=1)
        self.workspace = task.output()["workspace"].load()
        self.model = read_model(self.workspace)
        return self

    def predicted(self, **values):
        start = zip(self.model.names, self.model.parameters.start, strict=True)
        return Yields(self.model, np.array([values.get(*pair) for pair in start])).parts.sum(axis=0)

    def signal_weights(self, c):
        """By dataset, from Lagrange's formula."""
        if not self.has_own_dataset:
            return {"S": weight_at(c, self.events["S"])}
        shares = {0: (c - 1) * (c + 2) / -2, 1: c * (c + 2) / 3, -2: c * (c - 1) / 6}
        return {
            "S": shares[0] * weight_at(0, self.events["S"]) + shares[1] * weight_at(1, self.events["S"]),
            "Sminus": shares[-2] * weight_at(-2, self.events["Sminus"]),
        }

    def histogram(self, factors, tilt=0.0, stretch=1.0, power=1):
        total = 0
        for name, factor in factors.items():
            events = self.events[name]
            x = events["x"] * stretch
            weight = events["w"] * factor * (1 + tilt * events["a"]) * (x > CUT)
            total = total + np.histogram(x, EDGES, weights=weight**power)[0]
        return total


@pytest.fixture(autouse=True)
def output(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERBIN_OUTPUT", str(tmp_path / "output"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("has_own_dataset", "value", "is_signal"), [(False, 0, True), (True, 0, True), (True, 0.3, False)]
)
def test_every_uncertainty_reaches_every_value(tmp_path, has_own_dataset, value, is_signal):
    study = Study(tmp_path, has_own_dataset, value, is_signal).build()
    for c in -2, 0, 0.4, 3:

        def truth(rate=1.0, tilt=0.0, late_stretch=1.0, c=c):
            factors = {name: 1.2**2 * rate * weight for name, weight in study.signal_weights(c).items()} | {"B": 1}
            by_era = [study.histogram(factors, tilt, stretch) for stretch in (1, late_stretch)]
            return pytest.approx(np.concatenate(by_era), rel=1e-5)

        at = {"c": c, "kappa": 1.2}
        assert study.predicted(**at) == truth()
        assert study.predicted(**at, rate=1) == truth(rate=1.1)
        assert study.predicted(**at, tilt=1) == truth(tilt=0.2)
        assert study.predicted(**at, tilt=-1) == truth(tilt=-0.1)
        assert study.predicted(**at, stretch=1) == truth(late_stretch=1.1)
        assert study.predicted(**at, stretch=-1) == truth(late_stretch=0.9)

    asimov = np.concatenate([observation["data"] for observation in study.workspace["observations"]])
    assert asimov == pytest.approx(study.predicted(c=value, kappa=1))


@pytest.mark.slow
@pytest.mark.parametrize("has_own_dataset", [False, True])
def test_the_mc_error_is_that_of_the_events_weights_at_each_value(tmp_path, has_own_dataset):
    study = Study(tmp_path, has_own_dataset, value=0, uncertainties={}).build()
    modes = [name for name in study.model.names if name.startswith("mc_statistics_signal")]
    for c in -2, 0, 0.7:
        changes = np.array([study.predicted(c=c, **{mode: 1}) - study.predicted(c=c) for mode in modes])
        variance_of_total = 2 * study.histogram(study.signal_weights(c), power=2).sum()
        assert np.sum(changes.sum(axis=1) ** 2) == pytest.approx(variance_of_total, rel=0.05)


@pytest.mark.slow
def test_weights_that_follow_no_polynomial_are_refused(tmp_path):
    weights = ["list[0]", "list[1]", "list[2]", "1", "2", "0.5"]
    points = [{"at": {"c": c}, "weight": weight} for c, weight in enumerate(weights)]
    processes = {"S": {"signal": True, "polynomial": points, "scale": "kappa"}, "B": {}}
    Study(tmp_path, False, 0, processes=processes)
    assert "no polynomial of degree 4" in Law(tmp_path).fail("SelectEvents")
