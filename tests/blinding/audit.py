"""How well mu could be read from all that a blind analysis puts out.

The audit has two halves. `declared_counts` finds the numbers that the results give as data, and rebuilds from plain
pandas which events each counts. `information` says what their best sum or difference tells of mu. The other half shows
that there is nothing else: `with_disguised_signal` adds a signal that leaves these counts as they are, and then no
file, page or line on the terminal may change.
"""

import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from analysis.binning.bins import Bins

WORKING_FOLDERS = {"chunks", "manifests", ".checksums"}
# Checksums and fingerprints, which change with any input, and the time of day.
NO_NUMBERS = re.compile(rb"(?<![0-9a-zA-Z.])[0-9a-f]{8,}(?![0-9a-zA-Z])|\d{4}-\d\d-\d\d[T ][\d:.+-]+")


class Counts(NamedTuple):
    """One histogram: `bins_of` gives each event's bin or -1, and `data` is None where a bin is hidden."""

    bins_of: Callable[[pd.DataFrame], np.ndarray]
    data: list[float | None]
    kind: str  # "own" for the bins of a control or validation region, "fit" for those of a signal region, or "plot"
    origin: str


class Reader:
    """Rebuilds the histograms of an output folder from the configuration, without clusterbin's selection."""

    def __init__(self, config, output):
        self.config, self.output = config, output
        self.cuts, self.channels = config["selection"]["cuts"], config["selection"]["channels"]

    def passes(self, events, expression):
        return events.assign(**self.config["selection"].get("define", {})).eval(expression).to_numpy()

    def in_channel(self, events, channel):
        return np.all([self.passes(events, text) for text in [*self.cuts.values(), self.channels[channel]]], axis=0)

    def scores(self, events, path):
        """Those of the hypothesis that a result's folder is named after."""
        score = events["score_high" if path.parent.name.startswith("high_") else "score_low"].to_numpy()
        return np.column_stack([score, 1 - score])

    def cells(self, events, path, edges):
        scores = self.scores(events, path)
        return scores.argmax(axis=1) * (len(edges) - 1) + clipped_bins(scores.max(axis=1), edges)

    def load(self, pattern):
        return [(path, json.loads(path.read_text())) for path in sorted(self.output.glob(pattern))]

    def fit_bins(self):
        for path, record in self.load("BuildHistograms/*/histograms.json"):
            label = path.parent.name.rpartition("_")[0]
            _, fitted = self.load(f"ClusterScores/{label}_*/bins.json")[0]
            for channel, described in record["channels"].items():

                def bins_of(events, path=path, channel=channel, fitted=fitted["channels"][channel]):
                    if fitted["bins"]:
                        bins = Bins.from_dict(fitted["bins"]).predict(self.scores(events, path)).astype(int)
                    elif fitted["edges"]:
                        values = events[self.config["regions"][channel]["variable"]]
                        bins = pd.cut(values, fitted["edges"], right=False, labels=False).fillna(-1).astype(int)
                    else:
                        bins = 0
                    return np.where(self.in_channel(events, channel), bins, -1)

                kind = "fit" if described["kind"] == "signal" else "own"
                yield Counts(bins_of, described["data"], kind, f"{label} {channel}")

    def highest_scores(self, path, edges, data):
        regions = self.config["regions"]
        searched = [name for name in self.channels if not {"control", "validation"} & set(regions.get(name, {}))]

        def bins_of(events):
            is_searched = np.any([self.in_channel(events, name) for name in searched], axis=0)
            return np.where(is_searched, self.cells(events, path, edges), -1)

        return Counts(bins_of, data, "plot", "scores")

    def in_sideband(self, events, path, channel):
        _, plan = self.load("PlanDistributions/*/plan.json")[0]
        if fixed := plan.get("fixed_sidebands", {}).get(channel):
            values = events[self.config["regions"][channel]["variable"]]
            inside = values.between(fixed["edges"][0], fixed["edges"][-1])
            return inside & np.array(fixed["is_sideband"])[clipped_bins(values, fixed["edges"])]
        return np.array(plan["sidebands"][channel])[self.cells(events, path, plan["score_edges"])]

    def control_plot(self, path, region, plot):
        def bins_of(events):
            counted = self.in_channel(events, region["name"])
            if region["sideband"]:
                counted &= self.in_sideband(events, path, region["name"])
            return np.where(counted, clipped_bins(events[plot["name"]], plot["edges"]), -1)

        return Counts(bins_of, plot["data"], "plot", f"{region['name']} {plot['name']}")

    def n_minus_one_plot(self, cut, plot):
        def bins_of(events):
            as_wanted = [self.passes(events, text) != (name == cut) for name, text in self.cuts.items()]
            return np.where(np.all(as_wanted, axis=0), clipped_bins(events[plot["name"]], plot["edges"]), -1)

        return Counts(bins_of, plot["data"], "plot", f"cut {cut}")

    def plots(self):
        for path, record in self.load("EvaluateScores/*/performance.json"):
            yield self.highest_scores(path, record["stacks"]["edges"], record["stacks"]["data"])
        for path, record in self.load("CompareDistributions/*/distributions.json"):
            data = [count for plot in record["scores"] for count in plot["data"]]
            yield self.highest_scores(path, record["scores"][0]["edges"], data)
            for region in record["regions"]:
                yield from (self.control_plot(path, region, plot) for plot in region["variables"])
            for cut, plots in record["cuts"].items():
                yield from (self.n_minus_one_plot(cut, plot) for plot in plots)


def clipped_bins(values, edges):
    return np.where(np.isnan(values), -1, np.searchsorted(edges[1:-1], values, side="right"))


def declared_counts(config, output, collisions):
    """All histograms of data in the results. Each visible count must be that of the events it is taken to count."""
    reader = Reader(config, output)
    histograms = [*reader.fit_bins(), *reader.plots()]
    for histogram in showing_data(histograms):
        shown = [count for count in histogram.data if count is not None]
        assert membership([histogram], collisions).sum(axis=0).tolist() == shown, histogram.origin
    return histograms


def showing_data(histograms):
    return [histogram for histogram in histograms if any(count is not None for count in histogram.data)]


def membership(histograms, events):
    """A row for each event and a column for each visible count, with 1 where the count holds the event."""
    parts = [sparse.csr_array((len(events), 0))]
    for histogram in showing_data(histograms):
        bins = histogram.bins_of(events)
        rows = np.flatnonzero(bins >= 0)
        matrix = sparse.csr_array((np.ones(len(rows)), (rows, bins[rows])), (len(events), len(histogram.data)))
        parts.append(matrix[:, [index for index, count in enumerate(histogram.data) if count is not None]])
    return sparse.hstack(parts, format="csr")


def information(histograms, signal, background):
    """1 / variance of mu from the best linear combination of all visible counts, which are Poisson and may overlap."""
    excess = membership(histograms, signal).T @ signal.weight.to_numpy()
    counted = membership(histograms, background)
    covariance = (counted.T @ sparse.diags_array(background.weight.to_numpy()) @ counted).toarray()
    return excess @ np.linalg.pinv(covariance, rcond=1e-10, hermitian=True) @ excess


def readable_share(histograms, fit_label, signal, background):
    """What all counts tell beyond the regions that are never blinded, over what one fit's signal regions would."""
    own = [histogram for histogram in histograms if histogram.kind == "own"]
    unblinded = []
    for histogram in histograms:
        if histogram.kind == "fit" and histogram.origin.startswith(fit_label):
            unblinded.append(histogram._replace(data=[0] * len(histogram.data)))
    told = information(histograms, signal, background) - information(own, signal, background)
    return told / information(unblinded, signal, background)


def with_disguised_signal(histograms, collisions, signal, is_fixed):
    """The collisions with a signal that changes no visible count, and how many of its events found a place.

    A signal event that is in some counts takes the place of a collision that is in just the same ones.
    Those collisions that are `is_fixed` stay.
    """

    def patterns(events):
        return [tuple(row) for row in membership(histograms, events).tolil().rows]

    places = defaultdict(list)
    for row, pattern in enumerate(patterns(collisions)):
        if not is_fixed[row]:
            places[pattern].append(row)
    replaced, added = [], []
    for row, pattern in enumerate(patterns(signal)):
        if pattern and places[pattern]:
            replaced.append(places[pattern].pop())
            added.append(row)
        elif not pattern:
            added.append(row)
    numbered = signal.iloc[added].set_axis(len(collisions) + np.arange(len(added)))
    return pd.concat([collisions.drop(index=replaced), numbered]), len(added)


def results(output):
    """The content of every file but the working ones, without its checksums, by its path."""
    found = {}
    for path in sorted(output.rglob("*")):
        relative = path.relative_to(output)
        if not path.is_file() or WORKING_FOLDERS & set(relative.parts) or relative.parts[0] == "newest_report":
            continue
        content = path.read_bytes()
        if path.suffix == ".zip":
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                content = b"".join(archive.read(name) for name in archive.namelist())
        found[relative] = NO_NUMBERS.sub(b"#", content)
        if relative.parts[0] == "runs":  # its list of files is sorted by their fingerprints
            found[relative] = sorted(piece.strip() for piece in re.split(rb"[\[\],]", found[relative]))
    return found


def new_content(before, after):
    """The files of a second run whose content no file of the same task had after the first."""
    changed = []
    for path, content in after.items():
        earlier = [known for other, known in before.items() if other.parts[0] == path.parts[0]]
        if content not in earlier:
            changed.append(str(path))
    return changed


def lines(log):
    """What the terminal has said, without checksums and progress."""
    said = NO_NUMBERS.sub(b"#", log.encode()).decode().splitlines()
    return {" ".join(line.split()) for line in said if not re.search(r"^done|^ *\w+: \d+%|chunks to do", line)}
