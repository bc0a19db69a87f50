"""ONNX in and out, through real `law run`."""

import json

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from analysis.binning import Bins
from tests.classifiers.samples import write_linear_onnx
from tests.export.test_to_onnx import in_pieces
from tests.tasks.law_runner import named_file
from tests.tasks.studies import own_scores, write_scores


def events_of(folder):
    tables = [pq.read_table(path) for path in folder.rglob("*.parquet")]
    tables = [table for table in tables if "event_id" in table.column_names]
    return pa.concat_tables(tables, promote_options="default").to_pandas().set_index("event_id")


def test_the_exported_model_gives_our_scores_and_bins(demo):
    log = demo.run("ExportModel", "--k", 20)
    session = onnxruntime.InferenceSession(named_file(log, "model.onnx"))
    names = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert names["event_numbers"] == ["run", "luminosityBlock", "event"]
    selected = events_of(demo.output / "SelectEvents").query("process == 'TT'")
    (path,) = demo.output.rglob("TT*.root")
    numbers = uproot.open(path)["Events"].arrays(names["event_numbers"], library="np")
    inputs = {
        "features": selected[[f"feature:{name}" for name in names["features"]]].to_numpy(),
        "event_numbers": np.column_stack(list(numbers.values())).astype(np.int64)[selected["entry"]],
    }
    scores, found = session.run(["scores", "bin"], inputs)
    of_floats = onnxruntime.InferenceSession(named_file(log, "model_floats.onnx"))
    inputs["event_numbers"] = in_pieces(inputs["event_numbers"])
    np.testing.assert_array_equal(of_floats.run(["bin"], inputs)[0], found)

    scored = events_of(demo.output / "ScoreEvents").query("process == 'TT'").loc[selected.index]
    expected = scored[[f"score_{name}" for name in names["scores"]]].to_numpy()
    (channel,) = json.loads(next(demo.output.rglob("bins.json")).read_text())["channels"].values()
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert len(found) > 500 and np.mean(found == Bins.from_dict(channel["bins"]).predict(expected)) > 0.999


@pytest.mark.slow
def test_a_shift_passes_through_a_users_onnx_model(law):
    write_scores(law.folder / "scores.parquet")
    write_linear_onnx(law.folder / "model.onnx", 4 * np.eye(3))
    classifier = {"kind": "onnx", "model": "model.onnx", "features": list("sab"), "scores": list("SAB")}
    shift = {"scale": {"shift": {"s": {"up": "s * 1.3", "down": "s * 0.7"}}}}
    keys = {"selection": {"features": list("sab")}, "uncertainties": shift}
    law.write(own_scores(classifier=classifier | {"activation": "softmax"}, **keys))
    first = law.result("ComputeLimit", "--k", 5)["expected"][2]
    (channel,) = json.loads(next(law.output.rglob("workspace.json")).read_text())["channels"]
    (shape,) = [each["data"] for each in channel["samples"][1]["modifiers"] if each["type"] == "histosys"]
    assert np.max(np.divide(shape["hi_data"], shape["lo_data"])) > 1.2

    write_linear_onnx(law.folder / "model.onnx", np.diag([0, 4, 0]))  # a worse model in the same file
    assert law.result("ComputeLimit", "--k", 5)["expected"][2] > 1.2 * first
