import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from scipy.special import expit, softmax

from analysis.classifiers import fold_of, make_scorer
from analysis.config.classifier import Onnx
from analysis.errors import AnalysisError
from tests.classifiers.samples import write_linear_onnx

NAMES = {"features": ["x0", "x1", "x2"], "scores": ["a", "b", "c"]}


@pytest.mark.parametrize("fold", ["parity", "event_id"])
def test_each_event_is_scored_by_the_file_of_its_fold(tmp_path, events, fold):
    files = [write_linear_onnx(tmp_path / f"{slope}.onnx", slope * np.eye(3)) for slope in (1, 2)]
    scorer = make_scorer(Onnx(model=files, fold=fold, activation="softmax", **NAMES))
    number = np.arange(6000) % 2 if fold == "parity" else fold_of(events.event_id, 2)
    features = np.column_stack([events.features, number])[:, : len(scorer.feature_names)]
    expected = softmax(events.features * (1 + number[:, None]), axis=1)
    np.testing.assert_allclose(scorer.score(features, events.event_id), expected, atol=1e-6)
    assert scorer.score(features[:0], events.event_id[:0]).shape == (0, 3)
    if fold == "parity":
        with pytest.raises(AnalysisError, match="'parity' must number the files from 0 to 1, but is 2"):
            scorer.score(2 * features, events.event_id)


@pytest.mark.parametrize("batch", ["events", 1, 7])
def test_one_logit_gives_two_scores_whatever_batch_the_model_was_exported_with(tmp_path, events, batch):
    model = write_linear_onnx(tmp_path / "a.onnx", [[1], [-1], [0]], batch)
    scorer = make_scorer(Onnx(model=model, features=NAMES["features"], scores="VH", activation="sigmoid"))
    expected = expit(events.features[:30] @ [[1, -1], [-1, 1], [0, 0]])
    np.testing.assert_allclose(scorer.score(events.features[:30], events.event_id[:30]), expected, atol=1e-6)
    assert scorer.classes == ["VH", "not VH"]


def test_the_label_and_the_zipmap_of_a_converted_classifier_are_understood(tmp_path, events):
    model = onnx.load(write_linear_onnx(tmp_path / "a.onnx", np.eye(3)))
    model.graph.node.append(helper.make_node("ArgMax", ["y"], ["label"], axis=1))
    model.graph.node.append(helper.make_node("ZipMap", ["y"], ["p"], domain="ai.onnx.ml", classlabels_int64s=[0, 1, 2]))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    by_class = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("label", TensorProto.INT64, None))
    model.graph.output.append(helper.make_value_info("p", helper.make_sequence_type_proto(by_class)))
    onnx.save(model, tmp_path / "a.onnx")
    scorer = make_scorer(Onnx(model=str(tmp_path / "a.onnx"), **NAMES))
    np.testing.assert_array_equal(scorer.score(events.features, events.event_id), events.features)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": ["x0", "x1"]}, "takes 3 features, but 'features' names 2"),
        ({"scores": ["a", "b"]}, "'scores' names 2"),
        ({"output": "z"}, "no output 'z'"),
        ({"model": __file__}, "cannot load it"),
        ({}, "NaN or infinity for an event, in which x1 is missing"),
    ],
)
def test_a_mistake_names_the_file(tmp_path, change, message):
    keys = NAMES | {"model": write_linear_onnx(tmp_path / "a.onnx", np.eye(3))} | change
    with pytest.raises(AnalysisError, match=f"{keys['model']}: .*{message}"):
        make_scorer(Onnx(**keys)).score([[1, np.nan, 1]], [0])
