"""An edit to a copy of the package runs exactly the tasks again whose code it changes, and those that follow them."""

import ast
import re
import shutil

import law
import luigi
import pytest

import tasks
from analysis.cache import fingerprints
from analysis.cache import library_versions as libraries
from analysis.cache import reachable_code as code
from tasks.base import Task
from tasks.core import project, wiring
from tasks.core.step import Step
from tests.tasks.law_runner import ROOT, tasks_done
from tests.tasks.studies import own_scores, small_demo, write_scores

pytestmark = pytest.mark.slow

TASKS = [each for each in vars(tasks).values() if isinstance(each, type) and issubclass(each, Task)]
SHIFT = {"jes": {"shift": {"Jet_pt": {"up": "Jet_pt * 1.03", "down": "Jet_pt * 0.97"}}}}


def copy_package(folder):
    for name in ("analysis", "tasks"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.nb?"))


class Workflow:
    """All tasks behind a Report, with fingerprints from a copy of the package."""

    def __init__(self, folder):
        self.folder = folder
        copy_package(folder)
        (folder / "analysis.yaml").write_text(small_demo(uncertainties=SHIFT, comparison={"classifiers": "bdt"}))
        self.tasks, self.before = self.graph(), self.fingerprints()

    def graph(self):
        forget()
        config = str(self.folder / "analysis.yaml")
        pending = [task(config=config) for task in (tasks.Report, tasks.ClusterHits, tasks.PileupStudy)]
        found = {}
        while pending:
            if (task := pending.pop()).task_id not in found:
                found[task.task_id] = task
                pending += requirements(task)
        return found

    def fingerprints(self):
        return {name: task.fingerprint for name, task in self.graph().items()}

    def changed_by(self, path, edit):
        source = (file := self.folder / path).read_text()
        assert edit(source) != source
        file.write_text(edit(source))
        try:
            return self.changed()
        finally:
            file.write_text(source)

    def changed(self):
        return {name for name, fingerprint in self.fingerprints().items() if fingerprint != self.before[name]}

    def following(self, is_first):
        """The tasks that `is_first` accepts, and all that require them."""
        found = {name for name, task in self.tasks.items() if is_first(task)}
        needs = {name: {each.task_id for each in requirements(task)} for name, task in self.tasks.items()}
        while more := {name for name, needed in needs.items() if needed & found} - found:
            found |= more
        return found

    def families(self, names):
        return {self.tasks[name].task_family for name in names}


def requirements(task):
    return law.util.flatten(type(task).requires(task))


def forget():
    for module in (code, fingerprints, wiring, project):
        for member in vars(module).values():
            getattr(member, "cache_clear", lambda: None)()
    luigi.task_register.Register.clear_instance_cache()


@pytest.fixture(scope="module")
def workflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLUSTERBIN_OUTPUT", str(folder / "output"))
        patch.setattr(code, "ROOT", folder)
        yield Workflow(folder)
    forget()


def with_constant(name):
    def edit(source):
        tree = ast.parse(source)
        definition = next(node for node in tree.body if getattr(node, "name", None) == name)
        definition.body.append(ast.parse("constant = 1").body[0])
        return ast.unparse(tree)

    return edit


STAGES = {
    each.function for task in TASKS for owner in task.__mro__ for each in vars(owner).values() if isinstance(each, Step)
}


@pytest.mark.parametrize("step", sorted(STAGES))
def test_a_constant_in_a_step_runs_it_and_what_follows_again(workflow, step):
    module, name = step.split(":")
    expected = workflow.following(lambda task: step in [each.step.function for each in task.steps()])
    assert workflow.changed_by(module.replace(".", "/") + ".py", with_constant(name)) == expected


@pytest.mark.parametrize(
    ("path", "name", "first"),
    [
        ("analysis/events/vh_bb/cuts.py", "vh_bb", {"SelectEvents"}),
        ("analysis/classifiers/network.py", "Network", {"TrainDNN"}),
        ("analysis/classifiers/trees.py", "Trees", {"CompareClassifiers"}),
        ("analysis/steps/scan/splits.py", "judge_bias", {"BiasTestSplit", "KScan"}),
        ("analysis/binning/kmeans.py", "KMeansBinning", {"ClusterScores", "BiasTestSplit", "KScan"}),
        ("analysis/inference/models/datacard.py", "write_datacard", {"WriteDatacard"}),
        ("analysis/plots/limits.py", "bias_test", {"Report"}),
    ],
)
def test_a_constant_deep_in_the_package(workflow, path, name, first):
    expected = workflow.following(lambda task: task.task_family in first)
    assert workflow.families(workflow.changed_by(path, with_constant(name))) == workflow.families(expected)


def replacing(old, new):
    return lambda source: source.replace(old, new, 1)


def reworded(source):
    """With one more word, and one more value, in the text of every error."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.Raise(exc=ast.Call(args=[*_, ast.JoinedStr() as text])):
                text.values += ast.parse("f', alas {__name__}'", mode="eval").body.values
    return ast.unparse(tree)


@pytest.mark.parametrize(
    ("path", "edit", "first"),
    [
        ("analysis/config/friends.py", replacing("posixpath.split(path)", "path, path"), {"SelectEvents"}),
        ("analysis/classifiers/model.py", with_constant("load_model"), {"TrainDNN"}),
        ("analysis/steps/planning.py", with_constant("yield_keepers"), {"VaryEvents"}),
        (
            "tasks/scoring.py",
            replacing("return self._normalisation.s", "return 2 * self._normalisation.s"),
            {"ScoreEvents"},
        ),
        ("tasks/scoring.py", replacing("datasets[name].append(", "list("), {"VaryEvents"}),
        (
            "tasks/scoring.py",
            replacing(".load() if varying", ".load() if False"),
            {"SampleScores", "PlanDistributions"},
        ),
        ("tasks/selection.py", replacing('"Selected events"', '"Events"'), set()),
        ("tasks/scoring.py", replacing("warning: dataset", "warning: in the dataset"), set()),
        ("analysis/events/chunk_pass.py", reworded, set()),
        ("analysis/events/chunk_pass.py", replacing("; the cuts are", "; choose one of"), set()),
        ("analysis/events/chunk_pass.py", replacing("is never used", "is not used at all"), set()),
        ("analysis/config/classifier.py", reworded, set()),
    ],
)
def test_an_edit_runs_again_just_what_it_can_change(workflow, path, edit, first):
    expected = workflow.following(lambda task: task.task_family in first)
    assert workflow.families(workflow.changed_by(path, edit)) == workflow.families(expected)


def test_a_new_plot_option_runs_only_what_draws_again(workflow):
    changed = workflow.changed_by("analysis/config/plots.py", with_constant("Plots"))
    assert workflow.families(changed) == {"Report", "PileupStudy"}


def test_a_reworded_warning_of_the_cutflow_trains_nothing_again(workflow):
    def with_more_words(source):
        return re.sub(r'(?m)^( +(?:return )?f")(?=.* \w+ \w+ \w+ \w+)', r"\1beware: ", source)

    changed = workflow.families(workflow.changed_by("analysis/events/bookkeeping/repeats.py", with_more_words))
    assert changed == {"SelectEvents", "Report"}


def test_the_text_of_an_error_counts_where_it_is_stored(workflow):
    def patchset_code():
        forget()
        return fingerprints.code_fingerprint(tasks.ComputePatchsetLimits.step.function)

    before, file = patchset_code(), workflow.folder / "analysis/inference/results/limits.py"
    source = file.read_text()
    file.write_text(reworded(source))
    after = patchset_code()
    file.write_text(source)
    assert after != before


def test_a_template_is_code_too(workflow):
    assert workflow.families(workflow.changed_by("analysis/report/templates/page.css", "p {{}}\n{}".format)) == {
        "Report"
    }


def test_comments_docstrings_and_layout_run_nothing_again(workflow):
    paths = list((workflow.folder / "analysis/steps").rglob("*.py")) + list(workflow.folder.glob("tasks/s*.py"))
    for path in paths:
        path.write_text("# a comment\n\n" + re.sub(r'(?m)^( *""")(?=\w)', r"\1More words. ", path.read_text()))
    assert workflow.changed() == set()


@pytest.mark.parametrize(("version", "first"), [("{}.{}.99", set()), ("{}.99.0", {"Report", "PileupStudy"})])
def test_a_new_minor_version_of_a_library_is_a_change(workflow, monkeypatch, version, first):
    installed = libraries._version
    newer = version.format(*installed("matplotlib").split("."))
    monkeypatch.setattr(libraries, "_version", lambda name: newer if name == "matplotlib" else installed(name))
    assert workflow.families(workflow.changed()) == first


def test_a_mended_number_is_served_after_a_pull(law, tmp_path_factory):
    copy_package(package := tmp_path_factory.mktemp("checkout"))
    law.environment["PYTHONPATH"] = str(package)
    write_scores(law.folder / "scores.parquet")
    law.write(own_scores())
    before = law.result("FitSignalStrength", "--k", 5)
    step = package / "analysis/steps/fits/fit.py"
    step.write_text(re.sub(r"(?m)^ASIMOV = .*", 'ASIMOV = "mended"', step.read_text()))
    assert tasks_done(law.run("FitSignalStrength", "--k", 5)) == {"FitSignalStrength"}
    assert law.result("FitSignalStrength", "--k", 5) == before | {"data": "mended"}
