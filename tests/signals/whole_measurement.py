"""A small study as a user would write it: two coefficients, two eras, a background by ABCD, and a datacard."""

import numpy as np
import pandas as pd

LUMINOSITIES = {2017: 40, 2018: 60}
CROSS_SECTIONS = {"ZH": 0.03, "Top": 0.06, "QCD": 0.6}  # pb
POINTS = [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (1, 1)]

CONFIG = """
name: angles
event_id: []
parameters:
  c: {value: 0, range: [-3, 3], label: "c(W)"}
  d: {value: 0, range: [-3, 3]}
processes:
  ZH:
    signal: true
    polynomial:
      - {at: {c: 0, d: 0}, weight: w0}
      - {at: {c: -1, d: 0}, weight: w1}
      - {at: {c: 1, d: 0}, weight: w2}
      - {at: {c: 0, d: -1}, weight: w3}
      - {at: {c: 0, d: 1}, weight: w4}
      - {at: {c: 1, d: 1}, weight: w5}
  Top: {norm_uncertainty: 5%}
  QCD: {abcd: {A: signal, B: loose, C: low_met, D: loose_low_met}}
selection:
  features: [phi]
  channels:
    signal: iso < 0.15 and met > 50
    loose: iso >= 0.15 and met > 50
    low_met: iso < 0.15 and met <= 50
    loose_low_met: iso >= 0.15 and met <= 50
classifier: none
regions:
  signal: {variable: phi, edges: [-3.2, -2.1, -1, 0, 1, 2.1, 3.2]}
  loose: {control: true, variable: phi, edges: [-3.2, -2.1, -1, 0, 1, 2.1, 3.2]}
  low_met: {control: true}
  loose_low_met: {control: true}
uncertainties:
  lumi: {rate: 2%, processes: [ZH, Top]}
  closure: {rate: 5%, processes: QCD, channels: signal}
cross_sections: {ZH: 0.03, Top: 0.06}
eras:
  2017:
    luminosity: 40
    datasets:
      ZH: {files: ZH_2017.parquet, unskimmed: true}
      Top: {files: Top_2017.parquet, unskimmed: true}
      data: {files: data_2017.parquet, data: true}
  2018:
    luminosity: 60
    datasets:
      ZH: {files: ZH_2018.parquet, unskimmed: true}
      Top: {files: Top_2018.parquet, unskimmed: true}
      data: {files: data_2018.parquet, data: true}
"""

CARD = """imax 1
jmax 1
kmax *
bin tail
observation {observed}
bin     tail tail
process WH   other
process 0    1
rate    300  200
lumi lnN 1.02 1.02
c extArg 0 [-3,3]
eft rateParam tail WH (1+1.5*@0+0.5*@0*@0) c
r extArg 1 [0,2]
nuisance edit freeze r
"""


def true_weight(phi, c, d):
    """The square of an amplitude, in which the coefficients interfere as the cosine and the sine of an angle."""
    return (1 + 0.3 * c * np.cos(phi) + 0.3 * d * np.sin(phi)) ** 2


def draw(process, size, rng):
    is_qcd = process == "QCD"
    return pd.DataFrame(
        {
            "phi": rng.uniform(-np.pi, np.pi, size),
            "iso": rng.uniform(0, 0.6 if is_qcd else 0.152, size),
            "met": rng.exponential(35, size) if is_qcd else 45 + rng.exponential(80, size),
        }
    )


def write_events(folder, c, d, size=20_000):
    """Write the simulation of both eras, and collisions in which the coefficients have these values."""
    rng = np.random.default_rng(3)
    for era, luminosity in LUMINOSITIES.items():
        signal = draw("ZH", size, rng).assign(genWeight=1.0)
        for index, point in enumerate(POINTS):
            signal[f"w{index}"] = true_weight(signal.phi, *point)
        signal.to_parquet(folder / f"ZH_{era}.parquet")
        draw("Top", size, rng).assign(genWeight=1.0).to_parquet(folder / f"Top_{era}.parquet")

        expected = {process: 1000 * luminosity * value for process, value in CROSS_SECTIONS.items()}
        parts = [draw(process, rng.poisson(expected[process]), rng) for process in ("Top", "QCD")]
        candidates = draw("ZH", rng.poisson(4 * expected["ZH"]), rng)
        parts.append(candidates[rng.uniform(0, 4, len(candidates)) < true_weight(candidates.phi, c, d)])
        pd.concat(parts, ignore_index=True).to_parquet(folder / f"data_{era}.parquet")
