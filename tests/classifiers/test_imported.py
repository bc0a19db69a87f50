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


def write_labelled_onnx(path, labels, form):
    """Column i of the output is feature i. The labels stand where one of the usual converters puts them."""
    tensor, ml = helper.make_tensor_value_info, {"domain": "ai.onnx.ml"}
    outputs, tables = [tensor("label", TensorProto.STRING, None), tensor("p", TensorProto.FLOAT, None)], []
    if form == "zipmap":
        nodes = [helper.make_node("ZipMap", ["x"], ["p"], classlabels_strings=labels, **ml)]
        by_label = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
        outputs = [helper.make_value_info("p", helper.make_sequence_type_proto(by_label))]
    elif form == "classifier":
        weights = {"coefficients": np.eye(3).ravel().tolist(), "intercepts": [0.0] * 3}
        nodes = [
            helper.make_node("LinearClassifier", ["x"], ["label", "p"], classlabels_strings=labels, **weights, **ml)
        ]
    else:
        tables = [helper.make_tensor("classes", TensorProto.STRING, [3], labels)]
        nodes = [
            helper.make_node("Identity", ["x"], ["p"]),
            helper.make_node("ArgMax", ["p"], ["winner"], axis=1),
            helper.make_node("ArrayFeatureExtractor", ["classes", "winner"], ["label"], **ml),
        ]
    graph = helper.make_graph(nodes, form, [tensor("x", TensorProto.FLOAT, [None, 3])], outputs, tables)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return str(path)


@pytest.mark.parametrize("form", ["zipmap", "classifier", "table"])
def test_labelled_outputs_are_read_by_their_labels(tmp_path, events, form):
    model = write_labelled_onnx(tmp_path / "a.onnx", ["TT", "VH", "DY"], form)
    features = events.features[:20]

    def scores(names):
        return make_scorer(Onnx(model=model, features=NAMES["features"], scores=names)).score(features, np.arange(20))

    np.testing.assert_allclose(scores(["VH", "score_DY", "TT"]), features[:, [1, 2, 0]], atol=1e-6)
    np.testing.assert_allclose(scores(["VH"])[:, 0], features[:, 1], atol=1e-6)
    with pytest.raises(AnalysisError, match="labels its outputs TT, VH, DY, and 'signal' is none of them"):
        scores(["signal", "TT", "DY"])
    with pytest.raises(AnalysisError, match="one of its labels, or all"):
        scores(["VH", "TT"])


@pytest.mark.parametrize(("shape", "axis"), [([3], 0), (["features"], 0), (None, 0), (None, 1)])
def test_a_model_without_a_batch_axis_scores_each_event_by_itself(tmp_path, events, shape, axis):
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy"]
    graph = helper.make_graph([helper.make_node("Softmax", ["x"], ["y"], axis=axis)], "softmax", ends[:1], ends[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), tmp_path / "a.onnx")
    scores = make_scorer(Onnx(model=str(tmp_path / "a.onnx"), **NAMES)).score(events.features[:30], np.arange(30))
    np.testing.assert_allclose(scores, softmax(events.features[:30], axis=1), atol=1e-6)


def test_a_softmax_of_one_logit_is_refused(tmp_path, events):
    model = write_linear_onnx(tmp_path / "a.onnx", [[1], [-1], [0]])
    scorer = make_scorer(Onnx(model=model, features=NAMES["features"], scores="VH", activation="softmax"))
    with pytest.raises(AnalysisError, match="activation: sigmoid"):
        scorer.score(events.features[:3], np.arange(3))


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
        make_scorer(Onnx(**keys)).score([[1, 1 if change else np.nan, 1]], [0])
