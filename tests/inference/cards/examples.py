"""Small datacards for the tests."""

import numpy as np

from analysis.inference.models.root_histograms import Histogram, write_histograms

COUNTING = """\
imax 2
jmax 2
kmax *
bin          SR  CR
observation  12  90
bin          SR   SR   SR   CR   CR
process      sig  W    WW   W    WW
process      0    1    2    1    2
rate         4    6    3    80   10
lumi   lnN   1.1  1.1  1.1  1.1  1.1
jes    lnN   -    0.9/1.2  0.8  1.05  -
"""

SHAPES = """\
imax 1
jmax 1
kmax 3
shapes *   * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC
shapes sig * shapes.root $CHANNEL/sig$MASS $CHANNEL/sig$MASS_$SYSTEMATIC
bin SR
observation -1
bin     SR   SR
process sig  top
process 0    1
rate    -1   90
lumi lnN    1.1  1.1
jes  shape  -    0.5
tag  shape? 1.2  1
top_rate rateParam SR top 1 [0,5]
theory group = lumi
detector group = jes tag
* autoMCStats 0
"""

HISTOGRAMS = {
    "data_obs": [55, 28, 14],
    "sig125": [1, 3, 6],
    "sig125.5": [1, 2, 4],
    "top": [50, 30, 10],
    "top_jesUp": [50, 33, 13],
    "top_jesDown": [51, 28, 8],
    "top_tagUp": [54, 30, 9],
    "top_tagDown": [47, 30, 11],
}


def write_shapes(path, **changes):
    """Write the histograms of SHAPES, each with a tenth of its contents as the variances. None leaves one out."""
    histograms = []
    for name, values in (HISTOGRAMS | changes).items():
        if values is not None:
            histograms.append(Histogram(name, np.array(values, float), np.array(values) / 10))
    with open(path, "wb") as file:
        write_histograms(file, "shapes.root", [("SR", histograms)])


def write_card(folder, text, **changes):
    """Write a card with shapes.root beside it, and return its path."""
    write_shapes(folder / "shapes.root", **changes)
    (folder / "card.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(folder / "card.txt")
