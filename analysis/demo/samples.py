"""The datasets that the simulator knows, and how each is normalised and weighted."""

import re
from typing import NamedTuple


class Recipe(NamedTuple):
    """How one dataset is generated."""

    share: float  # of `simulation.events`
    skim_fraction: float  # of the cross section that reaches the files: branching ratios times acceptance
    negative_fraction: float  # of the generator weights
    weight_spread: float  # standard deviation of the logarithm of their size
    is_skimmed: bool = True


class MassPoint(NamedTuple):
    """A dataset such as WH300, in which a scalar of 300 GeV takes the place of the Higgs boson."""

    production: str  # WH or ZH
    mass: float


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
    # With all generated events and the true pT of the W or Z boson, from which cross sections can be measured.
    "WH_unskimmed": Recipe(0.30, 1.0, 0.03, 0.0, is_skimmed=False),
    "ZH_unskimmed": Recipe(0.10, 1.0, 0.03, 0.0, is_skimmed=False),
    "ZH_eft": Recipe(0.12, 1.0, 0.0, 0.0, is_skimmed=False),  # with the weights of `amplitudes`
    # Alternative samples, with other spectra of the top quarks or of their radiation.
    "TT_scale_up": Recipe(0.20, 0.224, 0.005, 0.0),
    "TT_scale_down": Recipe(0.20, 0.224, 0.005, 0.0),
    "TT_matrix_element": Recipe(0.20, 0.224, 0.005, 0.0),
    "TT_shower": Recipe(0.20, 0.224, 0.005, 0.0),
}
MASS_POINT_SHARE = 0.05
LIGHTEST, HEAVIEST = 30, 1000  # GeV, of the mass points


def mass_point(name: str) -> MassPoint | None:
    """Return the mass point that a name such as WH300 or ZH_90 stands for, or None if it is none."""
    match = re.fullmatch(r"(WH|ZH)_?([0-9]+(?:\.[0-9]+)?)", name)
    if match is None:
        return None
    point = MassPoint(production=match[1], mass=float(match[2]))
    return point if LIGHTEST <= point.mass <= HEAVIEST else None


def recipe_of(name: str) -> Recipe:
    """Return the recipe of one of `SAMPLES`, or of a mass point."""
    point = mass_point(name)
    if point is None:
        return SAMPLES[name]
    return SAMPLES[point.production]._replace(share=MASS_POINT_SHARE)
