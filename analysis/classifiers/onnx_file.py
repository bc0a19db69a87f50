"""Run one ONNX model that was trained elsewhere, and read its output as the configured scores."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.method import softmax
from analysis.config.classifier import Onnx
from analysis.errors import AnalysisError, suggestion

BLOCK_EVENTS = 1024
NUMBER_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
BY_LABEL = "seq(map("  # the type of the ZipMap in which converters wrap a classifier's output


class OnnxFile:
    """A loaded model, which scores `block_events` events at a time.

    Args:
        path: The ONNX file.
        settings: The `classifier` section.
    """

    def __init__(self, path: Path, settings: Onnx) -> None:
        import onnxruntime

        self.path = path
        self.settings = settings
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the workflow's processes fill the cores
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        try:
            # From bytes, so that weights in a second file, which the cache and the jobs would miss, are refused.
            content = path.read_bytes()
            self.session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no other base in common
            raise self._error(f"cannot load it as an ONNX model in one file: {error}") from error

        self._check_input()
        (self.input,) = self.session.get_inputs()
        self.output_name = self._choose_output()
        self.labels = _class_labels(content)
        self.has_batch_axis = self._has_batch_axis()
        self.block_events = self._block_events()

    def run(self, features: NDArray) -> NDArray:
        """Return the scores of up to `block_events` events. Both arrays have a row for each event."""
        # The block is filled up, so that no score depends on how many events came with it.
        block = np.pad(features, [(0, self.block_events - len(features)), (0, 0)], "edge")
        output = self._output_for(block)[: len(features)]
        self._require_finite(output, features)
        return self._activated(output)[:, self._score_columns(n_columns=output.shape[1])]

    def _error(self, cause: str) -> AnalysisError:
        return AnalysisError(f"classifier.model: {self.path}: {cause}")

    def _check_input(self) -> None:
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in NUMBER_TYPES or len(inputs[0].shape) > 2:
            found = ", ".join(f"{tensor.name}: {tensor.type} {tensor.shape}" for tensor in inputs)
            raise self._error(
                f"it must take one float or double input of shape (events, features) or (features), not {found}"
            )
        shape, n_named = inputs[0].shape, len(self.settings.features)
        if shape and isinstance(shape[-1], int) and shape[-1] != n_named:
            raise self._error(f"it takes {shape[-1]} features, but 'features' names {n_named}")

    def _choose_output(self) -> str:
        """Converted trees also give the most probable label, which is no score."""
        outputs = self.session.get_outputs()
        names = [output.name for output in outputs if output.type in NUMBER_TYPES or output.type.startswith(BY_LABEL)]
        wanted = self.settings.output
        if wanted is None and len(names) != 1:
            raise self._error(f"set 'output' to the one that holds the scores; it has {', '.join(names) or 'none'}")
        if wanted is not None and wanted not in names:
            hint = suggestion(wanted, names) or f", only {names}"
            raise self._error(f"it has no output {wanted!r}{hint}")
        return wanted or names[0]

    def _has_batch_axis(self) -> bool:
        """Return whether the model takes many events at once."""
        if self.input.shape:
            return len(self.input.shape) == 2
        # The model declares no shape. If it was written for one event, it could mix up the events of a block.
        one_event = np.ones(len(self.settings.features))
        try:
            self._call(one_event)
        except AnalysisError:
            return True
        return False

    def _block_events(self) -> int:
        if not self.has_batch_axis:
            return 1
        declared = self.input.shape[0] if self.input.shape else None
        return declared if isinstance(declared, int) and declared > 0 else BLOCK_EVENTS

    def _call(self, features: NDArray) -> NDArray:
        """Run the model on one event or on a block of them, and return its output as an array."""
        feed = {self.input.name: np.ascontiguousarray(features, NUMBER_TYPES[self.input.type])}
        try:
            (output,) = self.session.run([self.output_name], feed)
        except Exception as error:
            raise self._error(f"it fails on the features: {error}") from error
        if not isinstance(output, list):
            return np.asarray(output)

        labels = self.labels or sorted(output[0])
        rows = []
        for by_label in output:
            rows.append([by_label[label] for label in labels])
        return np.array(rows)

    def _output_for(self, block: NDArray) -> NDArray:
        """Return the model's output with a row for each event of a full block."""
        output = self._call(block if self.has_batch_axis else block[0])
        if len(block) > 1 and output.shape[:1] != (len(block),):
            raise self._error(f"its output has the shape {output.shape} for {len(block)} events")
        return output.reshape(len(block), -1)

    def _require_finite(self, output: NDArray, features: NDArray) -> None:
        is_finite = np.isfinite(output).all(axis=1)
        if is_finite.all():
            return
        first_failure = features[~is_finite][0]
        missing = np.array(self.settings.features)[np.isnan(first_failure)]
        cause = f", in which {', '.join(missing)} is missing: give it the value that the training used"
        raise self._error(f"it gives NaN or infinity for an event{cause if len(missing) else ''}")

    def _activated(self, output: NDArray) -> NDArray:
        if self.settings.activation == "softmax":
            if output.shape[1] == 1:
                raise self._error("the softmax of its single output is always 1; write 'activation: sigmoid'")
            return softmax(output.T.astype(float)).T
        if self.settings.activation == "sigmoid":
            return np.exp(-np.logaddexp(0, -output.astype(float)))
        return output

    def _score_columns(self, n_columns: int) -> list[int]:
        """Return the column of the output for each of the configured scores."""
        names = self.settings.scores
        if len(self.labels) == n_columns:
            columns = [self._labelled_column(name) for name in names]
            if len(columns) > 1 and sorted(columns) != list(range(n_columns)):
                raise self._error(f"'scores' must name one of its labels, or all of them: {', '.join(self.labels)}")
            return columns
        if n_columns != len(names):
            raise self._error(f"it gives {n_columns} numbers for an event, but 'scores' names {len(names)}")
        return list(range(n_columns))

    def _labelled_column(self, name: str) -> int:
        for label in (name, name.removeprefix("score_")):
            if label in self.labels:
                return self.labels.index(label)
        raise self._error(
            f"it labels its outputs {', '.join(self.labels)}, and {name!r} is none of them; "
            "write its labels under 'scores'"
        )


def _class_labels(content: bytes) -> list[str]:
    """Return the names that a model gives to its classes, in the order of its columns; none if it only numbers them.

    Converters put them into the classifier's node, into the ZipMap after it, or into a table that looks up the winner.
    """
    import onnx

    graph = onnx.load_from_string(content).graph
    tables = {tensor.name: tensor.string_data for tensor in graph.initializer}
    for node in reversed(graph.node):  # the nearest to the output comes first
        labels = [attribute.strings for attribute in node.attribute if attribute.name == "classlabels_strings"]
        if node.op_type == "ArrayFeatureExtractor" and node.input[0] in tables:
            labels.append(tables[node.input[0]])
        if labels and labels[0]:
            return [label.decode() for label in labels[0]]
    return []
