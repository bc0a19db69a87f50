"""An analysis with fixed bins alone needs neither features nor a training."""

import pytest

from tests.regions import ntuples
from tests.tasks.law_runner import named_file

pytestmark = pytest.mark.slow
REGIONS = {name: {"variable": "mass", "edges": ntuples.EDGES} for name in ntuples.REGIONS}
REGIONS["top"] |= {"control": True}
SHIFT = {"scale": {"shift": {"mass": {"up": "mass * 1.1"}}, "scores_unaffected": True}}


@pytest.fixture
def study(law):
    ntuples.simulation(0).to_parquet(law.folder / "simulation.parquet")
    ntuples.collisions(1, [0, 1, 1]).to_parquet(law.folder / "data.parquet")
    return law


def test_the_limit_is_that_with_any_scores_and_the_report_shows_none(study):
    study.write(ntuples.configuration(regions=REGIONS, uncertainties=SHIFT))
    with_scores = study.result("ComputeLimit")["expected"]
    study.write(ntuples.configuration(regions=REGIONS, uncertainties=SHIFT, classifier="none"))
    assert study.result("ComputeLimit")["expected"] == pytest.approx(with_scores, rel=1e-9)
    log = study.run("Report")
    assert "ComputeImpacts fixed_bins" in log and "kmeans" not in log
    page = named_file(log, ".html").read_text()
    assert "--method" not in page and "Near μ = 0 the intervals cover more" in page
    assert 'id="classifier"' not in page and 'id="binnings"' not in page


def test_a_region_with_learned_bins_is_refused(study):
    study.write(ntuples.configuration(classifier="none"))
    assert "give 'main' a 'variable' and 'edges'" in study.fail("ClusterScores")
