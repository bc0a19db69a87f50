"""CLs from the test statistic q-tilde and its Asimov value (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727)."""

import math
from statistics import NormalDist

BANDS = (-2, -1, 0, 1, 2)


def log_tail(z: float) -> float:
    """The logarithm of the probability that a standard normal exceeds z."""
    if z < 35:
        return math.log(0.5 * math.erfc(z / math.sqrt(2)))
    return -z * z / 2 - math.log(z * math.sqrt(2 * math.pi)) + math.log1p(-1 / z**2 + 3 / z**4)


def log_cls(q: float, q_asimov: float) -> float:
    separation = math.sqrt(max(q_asimov, 0.0))
    if separation == 0:
        return 0.0
    z = math.sqrt(max(q, 0.0)) - separation if q <= q_asimov else (q - q_asimov) / (2 * separation)
    return log_tail(z + separation) - log_tail(z)


def expected_cls(q_asimov: float, band: int) -> float:
    return math.exp(log_tail(math.sqrt(max(q_asimov, 0.0)) - band) - log_tail(-band))


def separation_at_limit(alpha: float, band: int) -> float:
    """The square root of the Asimov q at which a band's expected CLs equals alpha."""
    return band - NormalDist().inv_cdf(alpha * NormalDist().cdf(band))
