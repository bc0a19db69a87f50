"""A datacard as the --workspace of a fit task."""

import json

import pytest

from analysis.inference import read_datacard
from tests.inference.asymptotic import upper_limit
from tests.inference.cards.examples import COUNTING, SHAPES, write_card, write_shapes
from tests.tasks.law_runner import named_file, tasks_done

pytestmark = pytest.mark.slow


def test_a_limit_runs_again_exactly_when_the_card_its_shapes_or_the_mass_change(law):
    path = write_card(law.folder, SHAPES)

    def limit(mass=125):
        log = law.run("ComputeLimit", "--workspace", "card.txt", "--mass", mass, "--calculator", "asymptotic")
        observed = json.loads(named_file(log, "limit.json").read_text())["observed"]
        assert observed == pytest.approx(upper_limit(read_datacard(path, mass)).observed)
        return observed, "ComputeLimit" in tasks_done(log)

    first, _ = limit()
    assert limit() == (first, False)
    assert limit(125.5)[0] > first
    write_shapes(law.folder / "shapes.root", data_obs=[55, 28, 20])
    assert limit()[0] > first
    assert "card.txt, line 5" in law.fail("ComputeLimit", "--workspace", "card.txt")


def test_the_groups_of_a_card_outlast_a_masked_channel(law):
    law.write(COUNTING + "only lnN - - - 1.1 -\nof_CR group = only\nall group = only jes lumi", "card.txt")
    breakdown = law.result("ComputeBreakdown", "--workspace", "card.txt", "--mask", "CR")
    assert [part["name"] for part in breakdown["groups"]] == ["all"]
