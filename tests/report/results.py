"""Small synthetic results in the tasks' formats. The fit results come from the real engine."""

import itertools
import json
from dataclasses import asdict

import numpy as np

from analysis import inference
from analysis.classifiers import evaluate
from analysis.config import Analysis
from analysis.events.bookkeeping.cutflow import Cutflow
from analysis.events.bookkeeping.summary import summarise
from analysis.plots.style import Style, render
from analysis.report import GROUPS, figures
from analysis.report.page import Origin, Picture, render_page
from analysis.study.scan import summarise_scan
from analysis.study.splits import SplitLimits, judge_bias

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
    has_data = any(source.dataset.data for source in config.sources.values())
    if blind:
        data[yields[is_signal].sum(0) >= 0.05 * np.sqrt(background)] = None
    return {"yields": yields, "variances": (yields / 15) ** 2, "data": data if has_data else None}


def make_scan(k, n_bins, factors=(("kmeans", 0.95), ("fisher", 0.85)), noise=0.002):
    rng, limits, splits = np.random.default_rng(1), {}, {}
    for method, factor in (("maxscore", 1.0), *factors):
        for each in sorted({10, 30, 100, 500, k}):
            limit = 4 * factor * (1 + (0.3 if method == "fisher" else 3) / each) * BANDS
            limits[method, each] = (n_bins if each == k else each), limit.tolist()
            splits[method, each] = [SplitLimits(*(1.1 * limit * rng.normal(1, noise, (2, 1))).tolist()) for _ in "123"]
    scan = {**asdict(summarise_scan(limits, splits, ("maxscore", 30))), "splits": 3}
    tests = [asdict(judge_bias(each, splits["kmeans", each])) for each in sorted({100, 500, k})]
    return scan, {"method": "kmeans", "splits": 3, "tests": tests}


def make_performance(config, classes, blind, rng):
    signals = [i for i, process in enumerate(config.processes.values()) if process.signal]
    process = rng.integers(len(config.processes), size=4000)
    one_each = len(classes) == len(config.processes)
    truth, columns = (process, signals) if one_each else (~np.isin(process, signals) * 1, [0])
    scores = rng.gamma(1 + 2 * np.eye(len(classes))[truth])
    result = evaluate(scores / scores.sum(1)[:, None], process, np.ones(4000), signals, columns, len(config.processes))
    stacks = {"edges": np.linspace(0.2, 1, 6), **make_sums(config, 5 * len(classes), blind, rng)}
    names = {"classes": classes, "signal_classes": columns, "processes": list(config.processes)}
    return {**asdict(result), **names, "stacks": stacks}


def make_training(kind):
    if kind != "svm":
        losses = [1 + 1 / np.arange(2, 12 + fold) for fold in range(3)]
        folds = [{"train_loss": loss, "validation_loss": loss + 0.02, "best_step": 8} for loss in losses]
        return {"kind": kind, "folds": folds}
    points = [
        {"C": 10.0**c, "gamma": 10.0**g, "objective": 2 + c - g, "stage": 0} for c in (-1, 0, 1) for g in (-2, -1)
    ]
    cut = {"signal": 7.0, "background": 90.0, "significance": 0.31}
    cut |= {f"{key}_error": value / 10 for key, value in cut.items()}
    return {"kind": kind, "folds": [{"points": points, "best": best, "held_out": cut} for best in points[-2:]]}


def make_comparison(feature_set):
    rising = np.arange(1, 6) / 15
    row = {
        "kind": "bdt",
        "feature_set": feature_set,
        "feature_names": ["a", "b"],
        "auc": 0.8,
        "edges": np.arange(6) / 5,
    }
    row |= make_training("svm")["folds"][0]["held_out"]
    for half in ("train", "test"):
        row[f"{half}_signal"] = {"values": rising, "errors": rising / 10}
        row[f"{half}_background"] = {"values": rising[::-1], "errors": rising / 10}
    return {"rows": [row], "background_uncertainty": 0.25}


def make_fits(config, channels, blind):
    processes = list(config.processes)
    templates = [
        inference.ChannelTemplates(name, each["yields"], each["variances"], {}, each["centres"], data)
        for name, each in channels.items()
        for data in [None if blind else each["data"].astype(float)]
    ]
    rates = [
        inference.Rate(f"norm_{name}", 1 / (1 + p.norm_uncertainty), 1 + p.norm_uncertainty, [name])
        for name, p in config.processes.items()
        if p.norm_uncertainty
    ]
    floating = [name for name, process in config.processes.items() if process.floating]
    built = inference.build_workspace(templates, processes, Style.of(config).signals, rates, floating)
    limit = inference.upper_limit(built.workspace)
    fits = {
        "limit": {"expected": limit.expected, "observed": None if blind else limit.observed, "confidence_level": 0.95},
        "significance": asdict(inference.discovery_significance(built.workspace)),
        "best_fit": asdict(inference.best_fit(built.workspace)),
        "impacts": asdict(inference.pulls_and_impacts(built.workspace)),
        "postfit": asdict(inference.postfit_yields(built.workspace)),
        "goodness_of_fit": asdict(inference.goodness_of_fit(built.workspace)),
    }
    if blind:
        fits["significance"] |= {"observed": None, "p_value": None}
    return fits, built.added_yield


def make_cutflow(config):
    cutflows = {}
    for name, source in config.sources.items():
        process, left = ("data", SELECTED_DATA) if source.dataset.data else (source.dataset.process, 2000)
        cuts = ["all events", *["golden JSON"] * source.dataset.data, "trigger", "two jets"]
        tallies = [{process: (left * n, 1.0 * left * n)} for n in range(len(cuts), 0, -1)]
        cutflows[name] = Cutflow(
            left * len(cuts), 9e3, dict(zip(cuts, tallies, strict=True)), {"": tallies[-1]}, [], {}
        )
    return summarise(config, cutflows).model_dump()


def make_results(config, k=30, channels=("inclusive",), blind=True, compare=None):
    rng, kind = np.random.default_rng(0), config.classifier.kind
    classes = ["signal", "background"] if kind == "svm" else list(config.processes)
    sums = {
        name: {**make_sums(config, k, blind, rng), "centres": rng.dirichlet(np.ones(len(classes)), k)}
        for name in channels
    }
    fits, added = make_fits(config, sums, blind)
    common = {"method": "kmeans", "k": k, "n_bins": k * len(channels), "n_merged": 7, "added_yield": added}
    common |= {"blind": blind, "data": "background-only Asimov data" if blind else "observed"}
    results = {name: fit | common for name, fit in fits.items()}
    results["histograms"] = common | {"classes": classes, "processes": list(config.processes), "channels": sums}
    eras = itertools.cycle(config.periods)
    results["binning"] = {"channels": {name: {"era": next(eras)} for name in channels}}
    results["scan"], results["bias"] = make_scan(k, common["n_bins"])
    results["performance"] = make_performance(config, classes, blind, rng)
    results["cutflow"] = make_cutflow(config)
    if kind != "external":
        results["training"] = make_training(kind)
    if compare:
        results["comparison"] = make_comparison(compare)
    return json.loads(json.dumps(results, default=np.ndarray.tolist))


def drawings(config, results):
    for group, needs in GROUPS.items():
        if set(needs) <= set(results):
            yield from getattr(figures, group)(Style.of(config), **{name: results[name] for name in needs})


def draw_pictures(config, results):
    return [Picture(d.section, d.name, d.caption, render(d.figure)["png"]) for d in drawings(config, results)]


def make_page(config, results, pictures, n_files=2, text="name: test"):
    files = {
        name: [{"path": f"/store/{name}/{'long' * 30}_{i}.root"} for i in range(n_files)] for name in config.sources
    }
    return render_page(
        config, results, pictures, Origin(text, ["law", "run", "Report", "--config", "my file.yaml"], files)
    )


def _crowded():
    names = [HOSTILE, "_$2$", *[f"background_{i}" for i in range(17)], "a process whose name goes on and on " * 3]
    plots = {"experiment": "CMS", "status": "Private work (CMS data and simulation)", "energy": 13.6}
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


CASES = {
    "usual": lambda: (make_config(), make_results(make_config())),
    "crowded": _crowded,
    "bare": _bare,
    "eras": _eras,
}


def make_case(name):
    """A configuration and its results."""
    return CASES[name]()
