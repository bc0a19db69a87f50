"""`include` and `--set` through `law run`, in the report and in `diff`."""

import pytest

from tests.tasks.law_runner import Law, named_file, tasks_done
from tests.tasks.studies import own_scores, write_scores
from tests.tasks.test_runs import clusterbin

pytestmark = pytest.mark.slow
SELECTION = """\
from analysis.events.selection import Selected


def select(events):
    return Selected(cuts={"score": events.s > 0.01}, features={})
"""
QUICK = ("--k", 5, "--calculator", "asymptotic")


def test_settings_give_the_result_of_an_edit_and_show_in_diff_and_report(tmp_path):
    law = Law(tmp_path)
    write_scores(tmp_path / "scores.parquet")
    law.write(SELECTION, "cuts.py")
    base = own_scores(selection="cuts.py:select", plots={"control_plots": False})
    law.write(base, "base.yaml")
    law.write("include: base.yaml")
    nominal = law.result("ComputeLimit", *QUICK, "--tag", "nominal")

    settings = ["--set", "fit.mc_statistics=false", "--set", "processes.A.norm_uncertainty=50%"]
    log = law.run("ComputeLimit", *QUICK, *settings, "--tag", "changed")
    assert not tasks_done(log) & {"SelectEvents", "ScoreEvents"}
    law.write(base.replace("0.1", "0.5") + "fit: {mc_statistics: false}", "edited.yaml")
    edited = law.run("ComputeLimit", *QUICK, "--config", "edited.yaml")
    assert named_file(edited, ".json") == named_file(log, ".json")
    assert law.result("ComputeLimit", *QUICK, *settings)["expected"] != nominal["expected"]

    law.write(SELECTION.replace("0.01", "0.02"), "cuts.py")
    page = named_file(law.run("Report", *QUICK, *settings, "--tag", "tighter"), ".html").read_text()
    assert "--set fit.mc_statistics=false" in page and "base.yaml" in page and "norm_uncertainty: 0.2" in page
    differences = clusterbin(law, "diff", "nominal", "tighter")
    for expected in "fit.mc_statistics=false", "cuts.py, line 5", "events.s > 0.01", "events.s > 0.02":
        assert expected in differences

    assert "--set fit.mc_statistic=false" in law.fail("ComputeLimit", "--set", "fit.mc_statistic=false")
    assert "--workspace leaves out" in law.fail("ComputeLimit", "--workspace", "a.json", *settings)
