"""The results with the asymptotic formulae whatever the counts, as pyhf, cabinetry and closed forms give them."""

from functools import partial

from analysis import inference

cls = partial(inference.cls, calculator="asymptotic")
upper_limit = partial(inference.upper_limit, calculator="asymptotic")
discovery_significance = partial(inference.discovery_significance, calculator="asymptotic")
goodness_of_fit = partial(inference.goodness_of_fit, calculator="asymptotic")
