"""Polynomials, eras, ABCD and a datacard meet in one report."""

import pytest

from tests.signals.whole_measurement import CARD, CONFIG, write_events
from tests.tasks.law_runner import Law, named_file

TRUTH = {"c": 0.8, "d": -0.5}


@pytest.mark.slow
def test_the_true_coefficients_come_back_and_the_card_sharpens_its_own(tmp_path):
    law = Law(tmp_path)
    law.write(CONFIG)
    write_events(tmp_path, **TRUTH)
    law.write(CARD.format(observed=200 + 300 * (1 + 1.5 * TRUTH["c"] + 0.5 * TRUTH["c"] ** 2)), "other.txt")
    options = "--unblind", "--calculator", "asymptotic"
    alone = law.result("MeasureParameters", *options)["parameters"]
    combined = law.result("MeasureParameters", "--combine", "other.txt", *options)["parameters"]

    def error(measured):
        ((low, high),) = measured["interval_68"]
        return (high - low) / 2

    assert combined.keys() == TRUTH.keys()
    for name, truth in TRUTH.items():
        assert alone[name]["value"] == pytest.approx(truth, abs=3 * error(alone[name]))
        assert combined[name]["value"] == pytest.approx(truth, abs=3 * error(combined[name]))
    # The card's 956 events, with 2% on the luminosity, rise by 690 for a unit of c.
    of_card = (956 + (0.02 * 956) ** 2) ** 0.5 / 690
    assert error(combined["c"]) == pytest.approx((error(alone["c"]) ** -2 + of_card**-2) ** -0.5, rel=0.1)
    assert error(combined["d"]) == pytest.approx(error(alone["d"]), rel=0.01)

    page = named_file(law.run("Report", "--combine", "other.txt", *options), ".html").read_text()
    assert f"c = {combined['c']['value']:.3f}" in page
