"""The datasets that the simulator knows, and how each is normalised and weighted."""

import re
from typing import NamedTuple


class Recipe(NamedTuple):
    """How one dataset is generated."""

    share: float  # of `simulation.events`
    skim_fraction: float  # of the cross section that reaches the files: branching ratios times acceptance
    negative_fraction: float  # of the generator weights
    weight_spread: float  # standard deviation of the logarithm of their size


# Only skims are generated, so their fractions are constants of the model, common to simulation and pseudo-data.
# They are set so that the selected yields are those of a Pythia 8 simulation at 13 TeV.
SAMPLES = {
    "WH": Recipe(0.11, 0.288, 0.03, 0.0),
    "ZH": Recipe(0.07, 0.41, 0.03, 0.0),
    "TT": Recipe(0.40, 0.224, 0.005, 0.0),
    "DY": Recipe(0.08, 0.0169, 0.16, 0.5),
    "VV": Recipe(0.05, 0.014, 0.20, 0.3),
    "QCD": Recipe(0.07, 0.221, 0.0, 0.8),
    "WJets": Recipe(0.12, 0.0056, 0.10, 0.5),
    "ST": Recipe(0.06, 0.185, 0.03, 0.0),
    "ttH": Recipe(0.04, 0.288, 0.005, 0.0),
    # Alternative samples, with other spectra of the top quarks or of their radiation.
    **dict.fromkeys(
        ("TT_scale_up", "TT_scale_down", "TT_matrix_element", "TT_shower"), Recipe(0.20, 0.224, 0.005, 0.0)
    ),
}
MASS_POINT_SHARE = 0.05
LIGHTEST, HEAVIEST = 30, 1000


def mass_point(name: str) -> tuple[str, float] | None:
    """WH and 300 for WH300, in which a scalar of 300 GeV takes the place of the Higgs boson."""
    match = re.fullmatch(r"(WH|ZH)_?([0-9]+(?:\.[0-9]+)?)", name)
    return (match[1], float(match[2])) if match and LIGHTEST <= float(match[2]) <= HEAVIEST else None


def recipe_of(name: str) -> Recipe:
    """That of one of `SAMPLES`, or of a `mass_point`."""
    point = mass_point(name)
    return SAMPLES[point[0]]._replace(share=MASS_POINT_SHARE) if point else SAMPLES[name]
