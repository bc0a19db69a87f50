"""A card with few simulated events and every term of Combine's likelihood."""

import zlib

import numpy as np

from analysis.inference.models.root_histograms import Histogram, write_histograms

PROCESSES = ["signal", "top", "W", "fakes"]
CHANNELS = ["A", "B", "C"]
CARD = """
imax *
jmax *
kmax *
shapes * * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC
bin          A  B  C
observation  -1 -1 -1
bin           A       A    A    A      B       B    B    B      C       C    C    C
process       signal  top  W    fakes  signal  top  W    fakes  signal  top  W    fakes
process       0       1    2    3      0       1    2    3      0       1    2    3
rate          -1      -1   -1   -1     -1      -1   -1   -1     -1      -1   -1   -1
lumi  lnN     1.05    1.05 1.05 -      1.05    1.05 1.05 -      1.05    1.05 1.05 -
two   lnN     0.8/1.1 -    -    0.7/1.2 -      0.95/1.2 - -     -       -    0.8/1.05 -
flat  lnU     -       -    1.3  -      -       -    -    -      -       -    -    -
side  gmN 12  -       -    -    -      -       -    {B}  -      -       -    {C}  -
jes   shape   1       1    -    1      1       1    -    1      1       1    -    1
jer   shape   0.5     2    -    1      1       0.5  -    -      2       1    -    0.5
pdf   shapeN  -       -    1    -      -       -    0.7  -      -       -    1    -
k rateParam * top 1 [0,4]
q rateParam B fakes 1
q param 1 -0.1/+0.25
f rateParam C fakes (@0*sqrt(@1)) k,q
A autoMCStats {first}
B autoMCStats {second}
"""


def write_generated_card(folder, seed, first, second):
    """`first` and `second` are the options of autoMCStats in two channels. The third has none."""
    rng = np.random.default_rng(seed)
    histograms = {channel: _histograms(rng) for channel in CHANNELS}
    with (folder / "shapes.root").open("wb") as file:
        write_histograms(file, "shapes.root", histograms.items())
    alphas = {}
    for channel in "B", "C":
        alphas[channel] = next(entry.values.sum() for entry in histograms[channel] if entry.name == "W") / 12
    (folder / "card.txt").write_text(CARD.format(first=first, second=second, **alphas))
    return folder / "card.txt"


def _histograms(rng, bins=6):
    histograms = []
    background = np.zeros(bins)
    for process in PROCESSES:
        truth = np.geomspace(0.3, 2, bins) if process == "signal" else np.geomspace(30, 0.5, bins)
        weight = np.sqrt(truth) * rng.uniform(0.1, 0.6)
        events = rng.poisson(truth / weight)
        yields, variances = events * weight, events * weight**2
        if process == "fakes":
            yields[-1], variances[-1] = -0.05, 0.01
        if process != "signal":
            background += yields.clip(0)
        histograms.append(Histogram(process, yields, variances))
        for shape in "jes", "jer", "pdf":
            change = rng.normal(0, 0.15, bins) + rng.normal(0, 0.05)
            histograms.append(Histogram(f"{process}_{shape}Up", yields * (1 + change)))
            histograms.append(Histogram(f"{process}_{shape}Down", yields * (1 - change * rng.uniform(0.5, 1.3, bins))))
    counts = rng.poisson(background).astype(float)
    return [*histograms, Histogram("data_obs", counts, counts)]


def scattered_values(model, point):
    """Values within about a standard deviation of the start, which depend only on each name and on `point`."""
    offsets = np.sin([zlib.crc32(f"{point} {name}".encode()) for name in model.names])
    parameters = model.parameters
    values = parameters.start + offsets * np.where(parameters.width > 0, 0.9 * parameters.width, 0.3)
    return model.with_mu(values, 1 + offsets[model.poi] / 2)
