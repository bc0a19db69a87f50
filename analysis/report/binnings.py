"""The study of binnings in words: how much better than the standard this one is, and whether it is biased."""

from dataclasses import dataclass, replace
from typing import Self

from scipy.special import stdtrit

from analysis.names import counted
from analysis.records.fit import LimitRecord
from analysis.records.scan import BiasRecord, ScanRecord
from analysis.records.yields import BinnedYields
from analysis.report.rounding import number
from analysis.study.scan import Point
from analysis.study.splits import MEDIAN, TOLERATED_SPURIOUS_SIGNAL, Bias

VERDICTS = {
    "unbiased": "The bias test finds no bias that matters",
    "biased": "The bins are biased, so do not publish this limit",
    "inconclusive": "The bias test is inconclusive",
}


@dataclass(frozen=True)
class BinningStudy:
    """`scan` is KScan's result, with the verdicts of the bias test where it has one: that test has more splits."""

    limit: LimitRecord
    scan: ScanRecord
    follows_data: bool
    """Whether the report's limit follows a fit to data, as none of the scan's does."""

    @classmethod
    def of(
        cls, limit: LimitRecord, histograms: BinnedYields, bias: BiasRecord | None, scan: ScanRecord | None
    ) -> Self | None:
        """None if there is no binning to choose: the bins are frozen and so were not studied, or they are all fixed."""
        if not (bias and scan and histograms.has_learned_bins):
            return None
        tests = {(bias.method, test.k): test for test in bias.tests}

        def judged(point: Point) -> Point:
            if test := tests.get((point.method, point.k)):
                return replace(
                    point,
                    bias_ratio=test.ratio,
                    bias_ratio_error=test.ratio_error,
                    verdict=test.verdict,
                    spurious=test.spurious,
                    spurious_error=test.spurious_error,
                )
            return point

        points = [judged(point) for point in scan.points]
        scan = replace(scan, points=points, standard=judged(scan.standard), recommended=judged(scan.recommended))
        return cls(limit, scan, histograms.from_control_fit or not limit.blind)

    @property
    def asked(self) -> Point:
        return next(point for point in self.scan.points if _choice(point) == _choice(self.limit))

    @property
    def recommends(self) -> bool:
        """Not once the data are seen, as choosing a binning then would bias the result, nor if none passes the test."""
        return self.limit.blind and passes(self.scan.recommended)

    @property
    def alternative(self) -> Point | None:
        """A better binning than the one asked for."""
        return self.scan.recommended if self.recommends and self.asked != self.scan.recommended else None

    def is_significant(self, point: Point) -> bool:
        """Whether the sign of the gain is known at 95% confidence, from its spread over the splits."""
        return abs(point.gain) > point.gain_error * stdtrit(self.scan.splits - 1, 0.95)

    def gain(self, point: Point) -> str:
        """Completes "On held-out events the limit is ..." for this point."""
        if point == self.scan.standard:
            return "that of the standard binning"
        if not self.is_significant(point):
            return f"not significantly different from the standard binning's ({_size(point)})"
        return f"{_size(point)} than the standard binning's"

    def sentences(self) -> list[str]:
        asked = self.asked
        ratio = f"{asked.bias_ratio:.3f} ± {asked.bias_ratio_error:.3f}"
        return [
            f"On held-out events the limit is {self.gain(asked)}{self._at_equal_k()}.",
            f"{VERDICTS[asked.verdict]}: the limit from the test half is {ratio} times that from the training half."
            + _spurious_sentence(asked),
            self._advice(),
        ]

    def _advice(self) -> str:
        best = self.scan.recommended
        if not self.limit.blind:
            return (
                f"Before the fit to the data, the expected limit is {number(self.asked.expected[MEDIAN])}. "
                "Binnings are compared by such limits alone, and none is recommended now that the data are seen."
            )
        if not self.recommends:
            return (
                f"The scan recommends no binning: even its best, {describe(best)}, fails the bias test."
                f"{_spurious_sentence(best)} Simulate more events, or scan smaller values of k."
            )
        advice = "The scan over methods and k recommends this binning."
        if self.alternative:
            expected = number(best.expected[MEDIAN])
            if self.follows_data:
                expected += f" before any fit to data, where this binning's is {number(self.asked.expected[MEDIAN])}"
            advice = (
                f"The scan recommends {describe(best)}: its expected limit is {expected}, "
                f"and on held-out events its limit is {self.gain(best)}."
            )
        return advice if best.verdict == "unbiased" else f"{advice} Its bias test, however, says: {best.verdict}."

    def _at_equal_k(self) -> str:
        """More bins alone may bring the same gain."""
        standard = self.scan.standard
        for point in self.scan.points:
            if _choice(point) == (standard.method, self.asked.k) and point not in (standard, self.asked):
                return f"; the standard method at the same k is {_size(point)}"
        return ""


def passes(point: Point) -> bool:
    """Whether a binning may be recommended.

    Args:
        point: One of the scan's.
    """
    return point.verdict != "biased" and abs(point.spurious or 0.0) <= TOLERATED_SPURIOUS_SIGNAL


def spurious_signal(test: Point | Bias) -> str:
    """The significance that background alone is expected to show, with its error.

    Args:
        test: A point of the scan or of the bias test. Those of release 0.1 lack this number.
    """
    return "not measured" if test.spurious is None else f"{test.spurious:+z.2f} ± {test.spurious_error:.2f}"


def _spurious_sentence(point: Point) -> str:
    if point.spurious is None:
        return ""
    limit = TOLERATED_SPURIOUS_SIGNAL
    return f" Background alone fakes a signal of {spurious_signal(point)} standard deviations, where {limit} may pass."


def _size(point: Point) -> str:
    return f"{abs(point.gain):.1%} ± {point.gain_error:.1%} {'better' if point.gain > 0 else 'worse'}"


def _choice(point: Point | LimitRecord) -> tuple[str | None, int | None]:
    return point.method, point.k


def describe(point: Point | BinnedYields) -> str:
    """Such as "kmeans at k = 250 (243 bins in the fit)"."""
    bins = "" if point.n_bins == point.k else f" ({counted(point.n_bins, 'bin')} in the fit)"
    return f"{point.method} at k = {point.k}{bins}"
