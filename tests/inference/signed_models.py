"""Small models with negative yields and with free factors far from 1, on whose datacards Combine has been run."""

import numpy as np

from analysis.inference import ChannelTemplates, Rate, Shape, build_workspace

X = np.linspace(-1, 1, 6)
SIGNAL, TOP, OTHER = 25 * np.exp(-4 * (X - 0.4) ** 2), 600 * np.exp(-1.5 * X), 150 - 60 * X


def model(signal=SIGNAL, other=OTHER, top_scale=1.0, mc_statistics=True, other_up=None):
    """The data hold half the signal, a shifted shape and a ripple. The top pairs float, at `top_scale` of the truth."""
    truth = np.array([signal, TOP, other])
    yields = truth * [[1], [top_scale], [1]]
    tilt = 1 + np.array([0.1 + 0.05 * X, 0.04 * X, 0.1 - 0.15 * X])
    up, down = yields * tilt, yields / tilt
    if other_up is not None:
        up[2], down[2] = other_up, 2 * other - other_up
    shapes = {"tilt": Shape(up, down, 0 * up, 0 * up)}
    variances = np.array([signal**2 / 2000, yields[1] ** 2 / 900, 30 + 0 * X])
    data = np.round([0.5, 1, 1] @ (truth * tilt**0.5) + 12 * np.cos(5 * X))
    control = np.array([[0], [3000 * top_scale], [100]])
    channels = [
        ChannelTemplates("search", yields, variances, shapes, data=data),
        ChannelTemplates("control", control, control**2 / 5000, data=np.array([3150.0])),
    ]
    rates = [Rate("lumi", 1 / 1.03, 1.03, ["signal", "other"]), Rate("theory", 0.8, 1.2, ["other"])]
    return build_workspace(channels, ["signal", "top", "other"], ["signal"], rates, ["top"], mc_statistics).workspace


MODELS = {
    "interference": {"other": 40 - 2.5 * SIGNAL},
    "negative process": {"other": -0.3 * OTHER},
    "bins that cancel": {"other": 60 * X},
    "only a variation": {"other": 0 * X, "other_up": SIGNAL / 2},
    "peak and dip": {"signal": 40 * np.sin(3 * X) + 5},
    "no MC errors": {"other": 40 - 2.5 * SIGNAL, "mc_statistics": False},
    "factor 130": {"top_scale": 1 / 130},
    "factor 1e5": {"top_scale": 1e-5},
    "factor 0.002": {"top_scale": 500},
}

# Combine v10 on each model's datacard: AsymptoticLimits, and MultiDimFit with --robustFit.
COMBINE = {
    "interference": {
        "expected": [0.85993, 1.1596, 1.6429, 2.3665, 3.3011],
        "observed": 1.795,
        "mu": 0.18287,
        "error": 0.7876,
    },
    "negative process": {
        "expected": [0.91255, 1.2356, 1.7565, 2.5407, 3.5416],
        "observed": 1.8793,
        "mu": 0.1474,
        "error": 0.8415,
    },
    "bins that cancel": {
        "expected": [0.89981, 1.2134, 1.719, 2.4591, 3.4053],
        "observed": 1.7904,
        "mu": 0.089104,
        "error": 0.8244,
    },
    "only a variation": {
        "expected": [1.1102, 1.5137, 2.1862, 3.2189, 4.6186],
        "observed": 2.1082,
        "mu": -0.098112,
        "error": 0.9672,
    },
    "peak and dip": {
        "expected": [0.54355, 0.733, 1.0384, 1.4917, 2.079],
        "observed": 1.3882,
        "mu": 0.42082,
        "error": 0.5141,
    },
    "no MC errors": {
        "expected": [0.70553, 0.95143, 1.3479, 1.9362, 2.6796],
        "observed": 1.4767,
        "mu": 0.15406,
        "error": 0.6474,
    },
    "factor 130": {
        "expected": [1.3629, 1.8379, 2.6037, 3.7453, 5.2162],
        "observed": 2.8136,
        "mu": 0.30485,
        "error": 1.222,
    },
    "factor 1e5": {
        "expected": [1.3629, 1.8379, 2.6037, 3.7453, 5.2161],
        "observed": 2.8136,
        "mu": 0.30479,
        "error": 1.222,
    },
    "factor 0.002": {
        "expected": [1.363, 1.838, 2.6039, 3.7456, 5.2165],
        "observed": 2.8137,
        "mu": 0.30494,
        "error": 1.222,
    },
}
