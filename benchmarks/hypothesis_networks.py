"""One network for ten mass points: how much worse is each limit than with a network of its own?

The networks are trained on the mass-scan example's simulation. An independent one, twice as large, is split in halves
at random: each half fits 25 fisher bins in turn, and the other fills them.
"""

import argparse
import dataclasses
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import yaml

from analysis.binning import make_binning
from analysis.classifiers import train
from analysis.classifiers.hypothesis_scores import ScoreView
from analysis.config import load_config
from analysis.config.hypothesis_views import with_classes_as_processes
from analysis.steps.training.train import known_features, training_set
from benchmarks.binning_quality import Events, expected_limit, filled
from benchmarks.timing import print_table
from tests.tasks.law_runner import ROOT, Law, named_file

EXAMPLE = ROOT / "analysis/demo/examples/mass-scan/analysis.yaml"


def simulated(law, simulation):
    law.write(yaml.safe_dump(yaml.safe_load(EXAMPLE.read_text()) | {"simulation": simulation}, sort_keys=False))
    config = with_classes_as_processes(load_config(law.folder / "analysis.yaml"))
    sample = pq.read_table(named_file(law.run("SampleEvents", "--workers", 1), ".parquet"))
    return config, training_set(config, sample, known_features(sample)[0], config.luminosity)


def one_signal(events, points):
    """These points as class 0, each with the same sum of weights, and the backgrounds after it."""
    events = events.take(~events.is_signal | np.isin(events.process, points))
    count = len(events.signals)
    totals = np.where(events.is_signal, np.bincount(events.process, events.weight)[events.process], 1)
    changes = {"processes": ["signal", *events.processes[count:]], "signals": [0], "weight": events.weight / totals}
    return dataclasses.replace(events, process=(events.process - count + 1).clip(0), **changes)


def with_mass(events, mass):
    features = np.column_stack([events.features, np.broadcast_to(mass, len(events.process))]).astype(np.float32)
    return dataclasses.replace(events, features=features, feature_names=[*events.feature_names, "hypothesis"])


def limit(scores, events, norm, splits):
    limits = []
    for fitting, filling in Events(scores, events.process, events.weight, norm).halves(splits):
        bins = make_binning("fisher", k=25, norm_uncertainty=norm).fit(fitting.scores, fitting.process, fitting.weight)
        sums = filled(bins.bins_, filling, bins.bins_.rule.cells(filling.scores), guard_again=True)
        limits.append(expected_limit(*sums, filling, mc_statistics=True))
    return np.mean(limits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the simulated events")
    parser.add_argument("--splits", type=int, default=2)
    arguments = parser.parse_args()
    law = Law(arguments.folder)
    config, events = simulated(law, {"events": 210_000})
    _, test = simulated(law, {"events": 420_000, "seed": 1})
    norm = (0, *(process.norm_uncertainty for process in config.processes.values() if not process.signal))
    names, points = list(config.hypotheses.points), events.signals
    masses = np.array(names, float)

    def trained(name, events, seed=0):
        start = time.process_time()
        model = train(config.classifier.model_copy(update={"seed": seed}), events, 0)
        print(f"trained {name} in {time.process_time() - start:.1f} s of CPU", flush=True)
        return model

    drawn = np.where(events.is_signal, events.process, np.random.default_rng(0).choice(points, len(events.process)))
    classes, union = trained("a class each", events), trained("union", one_signal(events, points))
    parametrised = trained("parametrised", one_signal(with_mass(events, masses[drawn]), points))
    rows = []
    for point, name in zip(points, names, strict=True):
        own, judged = trained(f"that of {name}", one_signal(events, [point])), one_signal(test, [point])
        judged = dataclasses.replace(judged, weight=judged.weight * np.where(judged.is_signal, 100, 1))
        scores = [
            own.predict(judged.features),
            ScoreView.of(config, name, classes.classes)(classes.predict(judged.features)),
            parametrised.predict(with_mass(judged, masses[point]).features),
            union.predict(judged.features),
        ]
        reference, *others = (limit(each, judged, norm, arguments.splits) for each in scores)
        rows.append([name, *(f"{each / reference:.3f}" for each in others)])
        print(rows[-1], flush=True)
    print_table(["mass", "a class for each / own", "parametrised / own", "union / own"], rows)


if __name__ == "__main__":
    main()
