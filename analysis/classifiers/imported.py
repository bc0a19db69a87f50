"""Scores from a classifier that was trained elsewhere: an ONNX model, or columns that hold them; or from none."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.classifiers.data import feature_columns, fold_of
from analysis.classifiers.method import softmax
from analysis.config.classifier import OWN_FOLDS, External, Onnx
from analysis.errors import AnalysisError, suggestion

BLOCK_EVENTS = 1024
NUMBER_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
PROBABILITIES_BY_CLASS = "seq(map("  # the ZipMap in which converters wrap a classifier's output


def _classes(columns: list[str]) -> list[str]:
    """A single score is taken as a probability, whose complement is the second class."""
    names = [name.removeprefix("score_") for name in columns]
    if len(names) == 1:
        return [names[0], f"not {names[0]}"]
    return names if len(set(names)) == len(names) else columns


def with_complement(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """A single column of scores gets one minus itself as a second."""
    return scores if scores.shape[1] > 1 else np.hstack([scores, 1 - scores])


class GivenScores:
    """The scorer of `kind: external`, whose features are the scores.

    Args:
        settings: The `classifier` section.
    """

    def __init__(self, settings: External) -> None:
        self.feature_names, self.classes = list(settings.scores), _classes(settings.scores)

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
        return with_complement(np.ascontiguousarray(features, np.float32))


class EqualScores:
    """The scorer of `kind: none`. Its scores say nothing, and let events travel as in any other analysis."""

    def __init__(self) -> None:
        self.feature_names: list[str] = []
        self.classes = _classes(["signal"])

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
        return np.full((np.size(event_id), 2), 0.5, np.float32)


class OnnxScorer:
    """The scorer of `kind: onnx`.

    Args:
        settings: The `classifier` section.
    """

    def __init__(self, settings: Onnx) -> None:
        self.settings, self.classes = settings, _classes(settings.scores)
        self.feature_names = list(settings.features)
        if settings.fold not in (None, OWN_FOLDS):
            self.feature_names.append(str(settings.fold))
        self._files = [_OnnxFile(path, settings) for path in settings.files]

    def score(self, features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
        columns = feature_columns(features, self.feature_names)
        fold = self._folds(columns, event_id)
        scores = np.empty((len(fold), len(self.settings.scores)), np.float32)
        for index, file in enumerate(self._files):
            events = np.flatnonzero(fold == index)
            for start in range(0, len(events), file.block_events):
                block = events[start : start + file.block_events]
                scores[block] = file.run(columns[: len(self.settings.features), block].T)
        return with_complement(scores)

    def _folds(self, columns: NDArray, event_id: ArrayLike) -> NDArray:
        n_files = len(self._files)
        if self.settings.fold in (None, OWN_FOLDS):
            return fold_of(event_id, n_files)
        fold = columns[-1]
        if (unknown := ~np.isin(fold, range(n_files))).any():
            raise AnalysisError(
                f"classifier.fold: the feature {self.settings.fold!r} must number the files from 0 to {n_files - 1}, "
                f"but is {fold[unknown][0]:g} for some events"
            )
        return fold


class _OnnxFile:
    def __init__(self, path: Path, settings: Onnx) -> None:
        import onnxruntime

        self.path, self.settings = path, settings
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the workflow's processes fill the cores
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        try:
            # From bytes, so that weights in a second file, which the cache and the jobs would miss, are refused.
            self.session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no other base in common
            raise self._error(f"cannot load it as an ONNX model in one file: {error}") from error
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in NUMBER_TYPES or len(inputs[0].shape) != 2:
            found = ", ".join(f"{each.name}: {each.type} {each.shape}" for each in inputs)
            raise self._error(f"it must take one float or double input of shape (events, features), not {found}")
        self.input, self.output = inputs[0], self._output()
        n_events, n_features = self.input.shape
        if isinstance(n_features, int) and n_features != len(settings.features):
            raise self._error(f"it takes {n_features} features, but 'features' names {len(settings.features)}")
        self.block_events = n_events if isinstance(n_events, int) and n_events > 0 else BLOCK_EVENTS

    def _error(self, cause: str) -> AnalysisError:
        return AnalysisError(f"classifier.model: {self.path}: {cause}")

    def _output(self) -> str:
        """Converted trees also give the most probable label, which is no score."""
        names = [
            each.name
            for each in self.session.get_outputs()
            if each.type in NUMBER_TYPES or each.type.startswith(PROBABILITIES_BY_CLASS)
        ]
        wanted = self.settings.output
        if wanted is None and len(names) != 1:
            raise self._error(f"set 'output' to the one that holds the scores; it has {', '.join(names) or 'none'}")
        if wanted is not None and wanted not in names:
            raise self._error(f"it has no output {wanted!r}{suggestion(wanted, names) or f', only {names}'}")
        return wanted or names[0]

    def run(self, features: NDArray) -> NDArray:
        """The scores of up to `block_events` events. The block is filled up, so that none depends on its batch."""
        block = np.pad(features, [(0, self.block_events - len(features)), (0, 0)], "edge")
        block = np.ascontiguousarray(block, NUMBER_TYPES[self.input.type])
        try:
            (output,) = self.session.run([self.output], {self.input.name: block})
        except Exception as error:
            raise self._error(f"it fails on the features: {error}") from error
        if isinstance(output, list):
            output = [list(by_class.values()) for by_class in output]
        output, n_scores = np.asarray(output), len(self.settings.scores)
        if output.shape[:1] != (len(block),) or output.size != len(block) * n_scores:
            raise self._error(
                f"its output has the shape {output.shape} for {len(block)} events, but 'scores' names {n_scores}"
            )
        scores = output.reshape(len(block), n_scores)[: len(features)]
        if not (finite := np.isfinite(scores).all(axis=1)).all():
            missing = np.array(self.settings.features)[np.isnan(features[~finite][0])]
            cause = f", in which {', '.join(missing)} is missing: give it the value that the training used"
            raise self._error(f"it gives NaN or infinity for an event{cause if len(missing) else ''}")
        if self.settings.activation == "softmax":
            return softmax(scores.T.astype(float)).T
        if self.settings.activation == "sigmoid":
            return np.exp(-np.logaddexp(0, -scores.astype(float)))
        return scores
