"""Measurements with shapes, rates and MC errors, for which Combine has given intervals from our datacards."""

import numpy as np

from analysis.inference import ChannelTemplates, Floating, Parameter, Rate, Shape, build_workspace

X = np.linspace(0, 1, 8)
TOP = 900 * np.exp(-3 * X)
JETS = 400 * np.exp(-1.5 * X)
RATES = [Rate("luminosity", 0.975, 1.025, ["first", "second", "third", "top"]), Rate("jets", 0.9, 1.1, ["jets"])]


def measurement(signals, truth, parameters, scales, seed):
    yields = np.array([*signals, TOP, JETS])
    tilt = 0.04 * (X - 0.4) * yields
    shapes = {"energy": Shape(yields + tilt, yields - tilt, 0 * tilt, 0 * tilt)}
    data = np.random.default_rng(seed).poisson(truth @ yields).astype(float)
    channel = ChannelTemplates("all", yields, 0.1 * np.abs(yields), shapes, data=data)
    names = ["first", "second", "third"]
    options = {"floating": ["top"], "parameters": parameters, "scales": dict(zip(names, scales, strict=True))}
    return build_workspace([channel], [*names, "top", "jets"], names, RATES, **options).workspace


def couplings():
    signals = [150 * X**4, 200 * np.exp(-((X - 0.45) ** 2) / 0.02), 20 * X]
    parameters = [Parameter("kV", 1.0, (0.0, 3.0)), Parameter("kF", 1.0, (0.0, 3.0))]
    scales = ["kV**2", "kF**2 * kV**2 / (3/4 * kF**2 + 1/4 * kV**2)", "kF**2"]
    return measurement(signals, [1.2, 0.9, 0.8, 1.1, 1], parameters, scales, seed=1)


def eft():
    """The interference changes its sign, and the parameter starts where both terms vanish."""
    signals = [60 + 40 * X, 90 * np.sin(7 * X), 15 + 50 * X**2]
    return measurement(signals, [1, -0.3, 0.09, 1, 1], [Parameter("c", 0.0, (-3.0, 3.0))], ["1", "c", "c**2"], seed=2)


def cross_sections():
    """Plain factors with their default ranges."""
    signals = [250 * np.exp(-((X - centre) ** 2) / 0.02) for centre in (0.3, 0.65, 1.0)]
    names = ["low", "middle", "high"]
    return measurement(signals, [1.3, 1, 0.7, 1, 1], [Parameter(name) for name in names], names, seed=3)


def abcd():
    """Two bins with their own factors, one ratio, and a signal that leaks into B."""
    counts = {"A": [95.0, 52], "B": [640.0, 215], "C": [210.0], "D": [1900.0]}
    signal = {"A": [10, 25], "B": [4, 6], "C": [1], "D": [0]}
    top = {"A": [12, 5], "B": [30, 10], "C": [8], "D": [20]}
    start = {"A": [65, 22], "B": [610, 205], "C": [200], "D": [1880]}
    channels = []
    for name, data in counts.items():
        yields = np.array([signal[name], top[name], start[name]], float)
        channels.append(ChannelTemplates(name, yields, yields * [[0.02], [0.3], [0]], data=np.array(data)))
    free = [Floating(f"AB_bin{number}", ["QCD"], ["A", "B"], bin=number) for number in range(2)]
    free += [Floating("CD", ["QCD"], ["C", "D"]), Floating("AC", ["QCD"], ["A", "C"])]
    rates = [Rate("closure", 0.95, 1.05, ["QCD"], ["A"]), Rate("top", 0.85, 1.15, ["top"])]
    return build_workspace(channels, ["signal", "top", "QCD"], ["signal"], rates, free).workspace


MODELS = {"couplings": couplings, "eft": eft, "cross_sections": cross_sections, "abcd": abcd}
