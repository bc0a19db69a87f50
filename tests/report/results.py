"""The records of small synthetic analyses. The fits, the scan and the cutflow come from the real stages."""

import itertools
from dataclasses import replace

import numpy as np

from analysis import inference
from analysis.binning import MaxScoreBinning
from analysis.classifiers import Response, evaluate
from analysis.classifiers.checks import Agreement, FoldCheck
from analysis.config import Analysis
from analysis.events.bookkeeping.cutflow import Cutflow
from analysis.events.bookkeeping.summary import summarise
from analysis.plots.style import render, style_of
from analysis.records.bins import ChannelBins, FittedBins
from analysis.records.checks import (
    BestBins,
    BestBinsRecord,
    ClassifierChecksRecord,
    Condition,
    Template,
    TemplatesRecord,
)
from analysis.records.classifier import (
    ComparedClassifier,
    ComparisonRecord,
    PerformanceRecord,
    ScoreStacks,
    TrainingRecord,
)
from analysis.records.distributions import DistributionsRecord, RegionDistributions
from analysis.records.report import ListedFile
from analysis.records.scan import ExpectedLimit, SplitRecord
from analysis.records.selection import CutflowRecord
from analysis.records.yields import BinnedYields, ChannelYields, Sums
from analysis.report import figures
from analysis.report.figure_groups import groups_for
from analysis.report.page import Origin, Picture, render_page
from analysis.report.results import Results
from analysis.steps.fits import diagnostics as toolbox
from analysis.steps.fits import fit
from analysis.steps.fits.totals import summarise_yields
from analysis.steps.scan.studies import judge_splits, rank_binnings

HOSTILE = "<b>&$x_"
SELECTED_DATA = 731
BANDS = np.array([0.53, 0.71, 1, 1.41, 1.92])


def make_config(processes=("VH", "TT", "DY"), signals=1, data=True, uncertainty=0.1, **sections):
    datasets = {name: {"files": f"{i}.root", "cross_section": 1} for i, name in enumerate(processes)}
    content = {
        "luminosity": 138,
        "selection": "vh_bb",
        "processes": {
            name: {"signal": True} if i < signals else {"norm_uncertainty": uncertainty}
            for i, name in enumerate(processes)
        },
        "datasets": datasets | ({"data": {"files": "data.root", "data": True}} if data else {}),
    }
    return Analysis.model_validate(content | sections)


def make_sums(config, n_bins, blind, rng):
    is_signal = np.array([process.signal for process in config.processes.values()])
    yields = rng.lognormal(0, 0.6, (len(is_signal), n_bins)) * np.geomspace(300, 3, len(is_signal))[:, None]
    yields[is_signal] = np.sort(rng.lognormal(-2, 1.5, (is_signal.sum(), n_bins)))
    background = yields[~is_signal].sum(0)
    data = rng.poisson(background).astype(object)
    has_data = any(source.entry.data for source in config.all_datasets.values())
    if blind:
        data[yields[is_signal].sum(0) >= 0.05 * np.sqrt(background)] = None
    return Sums(yields.tolist(), ((yields / 15) ** 2).tolist(), data.tolist() if has_data else None)


def make_split(limits):
    train, test = limits.tolist()
    return SplitRecord(train, test, test_halves=[test[2]] * 2, spurious=0.0)


def make_scan(k, n_bins, factors=(("kmeans", 0.95), ("fisher", 0.85)), noise=0.002):
    rng, limits, splits = np.random.default_rng(1), {}, {}
    for method, factor in (("maxscore", 1.0), *factors):
        for each in sorted({10, 30, 100, 500, k}):
            limit = 4 * factor * (1 + (0.3 if method == "fisher" else 3) / each) * BANDS
            limits[method, each] = ExpectedLimit(n_bins if each == k else each, limit.tolist())
            splits[method, each] = [make_split(1.1 * limit * rng.normal(1, noise, (2, 1))) for _ in "123"]
    tested = {("kmeans", each): splits["kmeans", each] for each in sorted({100, 500, k})}
    return rank_binnings(limits, splits, ("maxscore", 30)), judge_splits("kmeans", tested)


def make_performance(config, classes, blind, rng):
    signals = [i for i, process in enumerate(config.processes.values()) if process.signal]
    process = rng.integers(len(config.processes), size=4000)
    one_each = len(classes) == len(config.processes)
    truth, columns = (process, signals) if one_each else (~np.isin(process, signals) * 1, [0])
    scores = rng.gamma(1 + 2 * np.eye(len(classes))[truth])
    result = evaluate(scores / scores.sum(1)[:, None], process, np.ones(4000), signals, columns, len(config.processes))
    stacks = ScoreStacks(**vars(make_sums(config, 5 * len(classes), blind, rng)), edges=np.linspace(0.2, 1, 6).tolist())
    names = {"classes": classes, "signal_classes": columns, "processes": list(config.processes)}
    return PerformanceRecord(**vars(result), **names, stacks=stacks)


def make_training(kind):
    if kind != "svm":
        losses = [1 + 1 / np.arange(2, 12 + fold) for fold in range(3)]
        folds = [{"train_loss": loss, "validation_loss": loss + 0.02, "best_step": 8} for loss in losses]
        return TrainingRecord(kind, folds)
    points = [
        {"C": 10.0**c, "gamma": 10.0**g, "objective": 2 + c - g, "stage": 0, "z_train": 2, "z_test": 2}
        for c in (-1, 0, 1)
        for g in (-2, -1)
    ]
    cut = {"signal": 7.0, "background": 90.0, "significance": 0.31}
    cut |= {f"{key}_error": value / 10 for key, value in cut.items()}
    return TrainingRecord(kind, [{"points": points, "best": best, "held_out": cut} for best in points[-2:]])


def make_comparison(feature_set):
    rising = np.arange(1, 6) / 15
    shapes = {"signal": rising, "background": rising[::-1]}
    row = ComparedClassifier(
        kind="bdt",
        feature_set=feature_set,
        feature_names=["a", "b"],
        auc=0.8,
        thresholds=[0.5, 0.5],
        edges=np.arange(6) / 5,
        **make_training("svm").folds[0]["held_out"],
        **{f"{half}_{side}": Response(shapes[side], rising / 10) for half in ("train", "test") for side in shapes},
    )
    return ComparisonRecord([row], 0.25)


def make_checks(feature):
    row = make_comparison("").rows[0]
    responses = row.train_signal, row.train_background, row.test_signal, row.test_background
    fold = FoldCheck(0.91, 0.9, 0.002, Agreement(0.4, 0.0005), Agreement(0.7, None), 0.98, *responses[2:])
    return ClassifierChecksRecord(row.edges, *responses, [fold] * 3, {"bb_mass": 0.05, feature: -0.001})


def make_templates(parameter, channel, process):
    nominal = np.array([40.0, 10, 0, 2])
    rows = [(nominal * factor).tolist() for factor in (1, 1.12, 0.91, 0.03, 1.1, 0.9)]
    return TemplatesRecord(
        7, [Template(parameter, channel, process, edges, *rows) for edges in (None, [0, 1, 2, 5, 9])]
    )


def make_distributions(totals, classes, name, blind):
    """The first bins of the fit stand in for every variable."""
    some = next(iter(totals.channels.values())).part(slice(0, 20))
    some = replace(some, edges=(12.5 * np.arange(len(some.edges))).tolist())
    regions = [
        RegionDistributions(each.name, each.kind, blind, [replace(some, name=key) for key in ("bb_mass", name)])
        for each in totals.regions
    ]
    cuts = {name: [replace(some, name=name, after=None, thresholds=[12.5])]}
    return DistributionsRecord(regions, cuts, [replace(some, after=None)] * len(classes))


def make_workspace(config, channels, blind):
    processes = list(config.processes)
    templates = [
        inference.ChannelTemplates(name, np.array(c.yields), np.array(c.variances), {}, np.array(c.centres), data)
        for name, c in channels.items()
        for data in [None if blind else np.array(c.data, float)]
    ]
    rates = [
        inference.Rate(f"norm_{name}", 1 / (1 + p.norm_uncertainty), 1 + p.norm_uncertainty, [name])
        for name, p in config.processes.items()
        if p.norm_uncertainty
    ]
    floating = [name for name, process in config.processes.items() if process.floating]
    return inference.build_workspace(templates, processes, style_of(config).signals, rates, floating)


def make_cutflow(config):
    cutflows = {}
    for name, source in config.all_datasets.items():
        process, left = ("data", SELECTED_DATA) if source.entry.data else (source.entry.process, 2000)
        cuts = ["all events", *["golden JSON"] * source.entry.data, "trigger", "two jets"]
        tallies = [{process: (left * n, 1.0 * left * n)} for n in range(len(cuts), 0, -1)]
        cutflows[name] = Cutflow(
            left * len(cuts), 9e3, dict(zip(cuts, tallies, strict=True)), {"": tallies[-1]}, [], {}
        )
    return CutflowRecord(**dict(summarise(config, cutflows)), counts={})


def make_results(config, k=30, channels=("inclusive",), blind=True, compare=None):
    rng, kind = np.random.default_rng(0), config.classifier.kind
    classes = ["signal", "background"] if kind == "svm" else list(config.processes)
    sums = {
        name: ChannelYields(
            **vars(make_sums(config, k, blind, rng)), centres=rng.dirichlet(np.ones(len(classes)), k).tolist()
        )
        for name in channels
    }
    built, binning = make_workspace(config, sums, blind), ("kmeans", k, k * len(channels), 7, classes)
    histograms = BinnedYields(*binning, list(config.processes), blind, [], sums)
    fitted, eras = fit.FitInput(built.workspace, histograms), itertools.cycle(config.all_eras)
    bins = MaxScoreBinning(2).fit(np.random.default_rng(0).dirichlet([1, 1], 400), np.arange(400) % 2).bins_
    scan, bias = make_scan(k, histograms.n_bins)
    binning = FittedBins(*binning, {name: ChannelBins(next(eras), name, bins) for name in channels})
    totals = summarise_yields(config, binning, histograms, built.workspace)
    yields = {name: values[-1] for name, values in totals.channels[channels[0]].before.yields.items()}
    conditions = [Condition("bb_mass", 100, 140, 0.2), Condition("n_jets", None, 3, 0.05)]
    results = Results(
        cutflow=make_cutflow(config),
        performance=make_performance(config, classes, blind, rng),
        binning=binning,
        histograms=histograms,
        limit=fit.compute_limit(fitted, 0.95, "native"),
        significance=fit.compute_significance(fitted),
        best_fit=fit.fit_signal_strength(fitted),
        impacts=fit.compute_impacts(fitted),
        parameters=toolbox.fit_parameters(fitted),
        breakdown=toolbox.break_down(None, fitted, {}),
        injection=toolbox.inject_signals(fitted, [0, 1], toys=20, seed=0),
        totals=totals,
        best_bins=BestBinsRecord([BestBins(channels[0], [k - 1], 0.6, yields, conditions, 0.8)]),
        distributions=make_distributions(totals, classes, compare or "met", blind),
        templates=make_templates(compare or "jes", channels[0], list(config.processes)[-1]),
        checks=None if kind == "external" else make_checks(compare or "met"),
        goodness_of_fit=fit.judge_fit(fitted),
        bias=bias,
        scan=scan,
        training=None if kind == "external" else make_training(kind),
        comparison=make_comparison(compare) if compare else None,
    )
    return replace(results, **{name: each.from_bytes(each.to_bytes()) for name, each in vars(results).items() if each})


def drawings(config, results):
    for group, needs in groups_for({name for name, each in vars(results).items() if each}).items():
        yield from getattr(figures, group)(style_of(config), **{name: getattr(results, name) for name in needs})


def draw_pictures(config, results):
    return [Picture(d.section, d.name, d.caption, render(d.figure)["png"]) for d in drawings(config, results)]


def make_page(config, results, pictures, n_files=2, text="name: test"):
    files = {
        name: [ListedFile(f"/store/{name}/{'long' * 30}_{i}.root", 1, "") for i in range(n_files)]
        for name in config.all_datasets
    }
    return render_page(
        config, results, pictures, Origin(text, ["law", "run", "Report", "--config", "my file.yaml"], files)
    )


def _crowded():
    names = [HOSTILE, "_$2$", *[f"background_{i}" for i in range(17)], "a process whose name goes on and on " * 3]
    plots = {"experiment": "CMS", "status": "Private work (CMS data and simulation)", "energy": 13.6}
    plots["variables"] = {HOSTILE: "x"}
    config = make_config(names, signals=2, plots=plots, name=HOSTILE + "w" * 100)
    return config, make_results(config, 500, [HOSTILE], blind=False, compare=HOSTILE)


def _bare():
    config = make_config(["S", "B"], data=False, uncertainty=0, classifier={"kind": "svm"})
    return config, make_results(config, 1)


def _eras():
    content = make_config().model_dump(exclude_unset=True)
    eras = {name: {"luminosity": value, "datasets": content["datasets"]} for name, value in (("17", 41.5), ("18", 60))}
    processes = content["processes"] | {"TT": {"floating": True, "label": "top pairs", "color": "#123456"}}
    config = Analysis.model_validate({"eras": eras, "processes": processes, "classifier": {"scores": list(processes)}})
    return config, make_results(config, 8, ["17_mu", "18_mu"])


def _measurement():
    config = make_config(plots={"measurement": True})
    return config, make_results(config, 5, blind=False)


CASES = {
    "usual": lambda: (make_config(), make_results(make_config())),
    "crowded": _crowded,
    "bare": _bare,
    "eras": _eras,
    "measurement": _measurement,
}


def make_case(name):
    """A configuration and its results."""
    return CASES[name]()
