"""A signal with a falling spectrum, which the detector smears, over a background."""

import numpy as np
import pandas as pd
from scipy.special import softmax

EDGES = [50, 100, 200, np.inf]
PARTS = ["H_50_100", "H_100_200", "H_200_inf"]
SLOPE = 90.0  # GeV, of the predicted spectrum
LUMINOSITY = 2.0
CROSS_SECTIONS = {"H": 3.0, "top": 5.0}  # pb


def in_bins(slope=SLOPE):
    """The signal's cross section in each truth bin."""
    return -CROSS_SECTIONS["H"] * np.diff(np.exp(-np.array(EDGES) / slope))


def events(rng, process, count, slope=SLOPE):
    """All generated events. The scores are of the three truth bins, the rest of the signal, and the background."""
    is_signal = process == "H"
    true_pt = rng.exponential(slope if is_signal else 70, count)
    pt = true_pt * rng.lognormal(0, 0.2, count)
    tag = rng.normal(1.0 if is_signal else -1.0, 1, count)
    distances = (np.log(pt)[:, None] - np.log([70, 140, 270, 35])) / 0.35
    logits = np.column_stack([np.log(softmax(-(distances**2) / 2, axis=1) + 1e-6) + tag[:, None], -tag])
    scores = dict(zip("abcde", softmax(logits, axis=1).T.astype(np.float32), strict=True))
    return pd.DataFrame({"true_pt": true_pt, "pt": pt, "triggered": rng.random(count) < 0.6, **scores})


def collisions(rng, slope, within_bins=True):
    """Data of another slope. Unless `within_bins`, only the bins' totals change, and their shapes stay as predicted."""
    means = {name: 1000 * LUMINOSITY * in_pb for name, in_pb in CROSS_SECTIONS.items()}
    if within_bins:
        signal = events(rng, "H", rng.poisson(means["H"]), slope)
    else:
        factors = np.append(1, in_bins(slope) / in_bins())
        signal = events(rng, "H", rng.poisson(factors.max() * means["H"]))
        kept_share = factors[np.digitize(signal.true_pt, EDGES)] / factors.max()
        signal = signal[rng.random(len(signal)) < kept_share]
    data = pd.concat([signal, events(rng, "top", rng.poisson(means["top"]))], ignore_index=True)
    return data.drop(columns="true_pt").assign(run=1, event=np.arange(len(data)))


def configuration(**changes):
    differential = {"variable": "true_pt", "edges": EDGES, "label": "pT(H) [GeV]"}
    datasets = {}
    for name, in_pb in CROSS_SECTIONS.items():
        datasets[name] = {"files": f"{name}.parquet", "cross_section": in_pb, "unskimmed": True}
    content = {
        "luminosity": LUMINOSITY,
        "processes": {"H": {"signal": True, "differential": differential}, "top": {"floating": True}},
        "classifier": {"scores": list("abcde")},
        "selection": {"cuts": {"trigger": "triggered", "pt": "pt > 40"}},
        "datasets": datasets | {"data": {"files": "data.parquet", "data": True}},
        "binning": {"method": "fisher", "k": 20},
    }
    return content | changes
