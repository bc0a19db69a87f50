"""A user's own files reach a worker that sees none of them, and give the fingerprints and numbers of a local run."""

import numpy as np
import onnx
import pytest

from tests.grid.conftest import GridLaw
from tests.tasks.studies import own_scores, write_scores

pytestmark = pytest.mark.grid
FILES = {
    "lib/thresholds.py": """
import os
LEAST = float(os.environ.get("LEAST_SCORE", 0))
""",
    "cuts.py": """
import os, sys
from analysis.events.selection import Selected
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "lib"))
import thresholds

def select(events):
    return Selected({"likely": events.s > thresholds.LEAST}, features={name: events[name] for name in "sab"})
""",
    "my_classifier.py": """
import numpy as np

class Nearest:
    def fit(self, events, rng):
        return {"means": np.array([events.features[events.process == index].mean(axis=0) for index in range(3)])}

    def predict(self, arrays, features):
        nearness = np.exp(-((features[:, None] - arrays["means"]) ** 2).sum(axis=2))
        return nearness / nearness.sum(axis=1, keepdims=True)
""",
    "my_bins.py": """
import numpy as np
from analysis.binning.base import Binning
from analysis.binning.rules import NearestPoint

class FirstEvents(Binning):
    def rule(self, k, events):
        return NearestPoint.rounded(np.unique(events.scores, axis=0)[:: len(events.scores) // k][:k])
""",
    "my_tasks.py": """
import os
import luigi
from tasks.batch.workflow import BatchWorkflow

class Powers(BatchWorkflow):
    base = luigi.IntParameter(default=2)

    def create_branch_map(self):
        return [3]

    def branch_output(self, item):
        return {"power": self.target("power.json")}

    def run(self):
        from lib import thresholds
        self.output()["power"].dump([self.base**self.branch_data, thresholds.LEAST, os.environ["WORD"]])
""",
}


def write_onnx(path):
    arrays = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, 3]) for name in "xy"]
    weights = onnx.numpy_helper.from_array(np.float32(4 * np.eye(3)), "weights")
    node = onnx.helper.make_node("MatMul", ["x", "weights"], ["y"])
    graph = onnx.helper.make_graph([node], "linear", arrays[:1], arrays[1:], [weights])
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)


@pytest.fixture
def laws(storage):
    """The same study twice: to run locally, and with nothing shared."""
    scores = storage.disk("alone") / "own.parquet"
    write_scores(scores, events=3000)
    both = {"local": GridLaw(storage), "htcondor": GridLaw(storage, "alone")}
    for law in both.values():
        (law.folder / "lib").mkdir()
        for name, text in FILES.items():
            law.write(text, name)
        law.environment |= {"LEAST_SCORE": "0.02", "WORD": "it's $HOME"}
        law.environment["PYTHONPATH"] += f":{law.working_folder}"
    return both


def write_study(law, classifier):
    dataset = {"files": f"{law.storage.url('alone')}/own.parquet", "process_column": "process", "weight": "weight"}
    settings = {"selection": "cuts.py:select", "classifier": classifier, "bias_test": {"k": [5], "splits": 2}}
    law.write(own_scores(datasets={"all": dataset}, batch={"worker_cache": law.worker_cache}, **settings))


def test_an_own_selection_classifier_and_binning_method(laws, htcondor):
    for workflow, law in laws.items():
        write_study(law, {"kind": "my_classifier.py:Nearest", "folds": 2})
        log = law.run("BiasTestSplit", "--method", "my_bins.py:FirstEvents", "--k", 5, "--workflow", workflow)
    assert log.count("going to submit") == 4
    assert laws["htcondor"].stored("bias.json") == laws["local"].stored("bias.json") != {}


def test_an_onnx_file_named_by_its_whole_path(laws, htcondor):
    for workflow, law in laws.items():
        write_onnx(law.folder / "lib/linear.onnx")
        law.environment["MODELS"] = str(law.working_folder / "lib")
        names = {"features": ["s", "a", "b"], "scores": ["S", "A", "B"]}
        write_study(law, {"kind": "onnx", "model": "$MODELS/linear.onnx", "activation": "softmax", **names})
        law.run("SelectEvents")
        law.run("EvaluateScores", "--workflow", workflow)
    assert laws["htcondor"].stored("performance.json") == laws["local"].stored("performance.json") != {}


def test_an_own_task(laws, htcondor):
    for workflow, law in laws.items():
        write_study(law, {"kind": "external", "scores": ["s", "a", "b"]})
        law.run("my_tasks.Powers", "--base", 3, "--workflow", workflow)
    assert laws["htcondor"].stored("power.json") == laws["local"].stored("power.json")
    assert list(laws["local"].stored("power.json").values()) == [[27, 0.02, "it's $HOME"]]
