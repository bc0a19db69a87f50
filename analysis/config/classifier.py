"""The `classifier` and `comparison` sections, and the one registry of the kinds of classifier."""

import functools
import operator
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, PrivateAttr, Tag, ValidationInfo, model_validator

from analysis.config.base import Fraction, Mistake, Names, OneOrMore, Section, expanded

if TYPE_CHECKING:
    from analysis.cache.user_code import UserCode

OWN_FOLDS = "event_id"  # as an ONNX classifier's `fold`, it asks for the folds that `fold_of` gives
USER_KIND = re.compile(r"(.+\.py):\w+")  # as in my_file.py:Class


class Kind(Section):
    """The settings of any kind of classifier."""

    gives_scores: ClassVar[bool] = True
    """Whether the scores tell events apart, so that bins can be learnt from them."""
    learns_terms: ClassVar[bool] = False
    """Whether it has classes for the terms of polynomials, besides those for the processes."""

    kind: str
    _folder: Path = PrivateAttr(Path())
    _copies: list[Path] = PrivateAttr([])

    @property
    def code(self) -> str:
        """The class that implements this kind, as `module:Class` or `my_file.py:Class`."""
        raise NotImplementedError

    @property
    def folder(self) -> Path:
        """The folder of analysis.yaml, to which paths are relative."""
        return self._folder

    @property
    def files(self) -> list[Path]:
        """The user's files that the settings name."""
        return []

    def n_scores(self, n_processes: int) -> int:
        """Return the number of score columns in an analysis with `n_processes` processes."""
        return n_processes

    def with_copies(self, files: list[Path]) -> Self:
        """Return the same settings, for a job that has these copies of `files`."""
        moved = self.model_copy()
        moved._copies = files
        return moved

    def _resolved(self, *paths: str) -> list[Path]:
        """Return the absolute paths of the user's files, or in a batch job those of their copies."""
        if self._copies:
            return self._copies
        return [(self._folder / expanded(path)).absolute() for path in paths]

    @model_validator(mode="after")
    def _remember_folder(self, info: ValidationInfo) -> Self:
        if info.context and self.files:
            self._folder = info.context["path"].parent
        return self


class Trained(Kind):
    """What all kinds share that the workflow trains.

    Args:
        folds: The number of models. Each scores the events that it never saw.
        features: The selection's features, or sets of them, to use; None for all.
        max_events: The size of the training sample.
        seed: Seeds the training, not the folds.
    """

    learns_terms: ClassVar[bool] = True
    uses_yields: ClassVar[bool] = False
    """Whether the model depends on the luminosity."""

    folds: int = Field(default=5, ge=2, le=20)
    features: Names | None = None
    max_events: int = Field(default=1_000_000, ge=100)
    seed: int = Field(default=0, ge=0, lt=2**32)


class DNN(Trained):
    """A network with one score a process.

    Args:
        layers: The nodes in each hidden layer.
        epochs: The length of the training. An epoch draws 40% of the events.
        batch_size: The most events in one step.
        learning_rate: The optimiser's peak rate.
        weight_decay: In an epoch at the peak rate, the weights shrink by exp(-weight_decay).
        patience: Stop after this many epochs without a better validation loss.
    """

    code: ClassVar[str] = "analysis.classifiers.network:Network"

    kind: Literal["dnn"] = "dnn"
    layers: Annotated[list[Annotated[int, Field(ge=1, le=4096)]], OneOrMore] = Field(
        default=[64, 64, 64, 64], min_length=1, max_length=20
    )
    epochs: int = Field(default=30, ge=1, le=10_000)
    batch_size: int = Field(default=512, ge=1)
    learning_rate: float = Field(default=0.004, gt=0, le=1)
    weight_decay: float = Field(default=0.25, ge=0, le=1)
    patience: int = Field(default=8, ge=1)


class BDT(Trained):
    """Gradient-boosted trees with one score a process.

    Args:
        rounds: The most boosting rounds. A round adds one tree a process.
        leaves: The most leaves in a tree.
        learning_rate: The shrinkage of each tree.
        patience: Stop after this many rounds without a better validation loss.
    """

    code: ClassVar[str] = "analysis.classifiers.trees:Trees"

    kind: Literal["bdt"] = "bdt"
    rounds: int = Field(default=200, ge=1, le=10_000)
    leaves: int = Field(default=31, ge=2, le=4096)
    learning_rate: float = Field(default=0.15, gt=0, le=1)
    patience: int = Field(default=10, ge=1)


class SVM(Trained):
    """A support vector machine, tuned for discovery significance, with the scores `signal` and `background`.

    Args:
        background_uncertainty: The relative uncertainty in the significance that the search maximises.
        search_events: The events in the search for C and gamma.
        landmarks: The size of the final approximation of the kernel.
    """

    code: ClassVar[str] = "analysis.classifiers.svm:SupportVectors"
    learns_terms: ClassVar[bool] = False
    uses_yields: ClassVar[bool] = True

    kind: Literal["svm"] = "svm"
    background_uncertainty: Fraction = Field(default=0.25, ge=0)
    search_events: int = Field(default=80_000, ge=100)
    landmarks: int = Field(default=1000, ge=10, le=5000)

    def n_scores(self, n_processes: int) -> int:
        return 2


class Custom(Trained):
    """A user's class, with one score a process.

    Args:
        kind: The file and the class, as `my_file.py:Class`.
        options: Keyword arguments for the class.
    """

    options: dict[str, Any] = {}
    _shipped: "UserCode | None" = PrivateAttr(None)

    @property
    def code(self) -> str:
        return self.kind

    @property
    def shipped(self) -> "UserCode | None":
        """In a batch job, the class with the helpers and the environment that it had when the job was sent."""
        return self._shipped

    def with_shipped(self, code: "UserCode | None") -> Self:
        """Return the same settings, for a job that has received this code."""
        settings = self.model_copy()
        settings._shipped = code
        return settings

    @property
    def files(self) -> list[Path]:
        file, _, _class_name = self.kind.rpartition(":")
        return self._resolved(file)


class Onnx(Kind):
    """A network or trees that were trained elsewhere.

    Args:
        model: An ONNX file, or one for each fold.
        features: The selection's features, in the order of the model's input.
        scores: A name for each column of the model's output.
        output: The name of that output, if the model has several.
        activation: What turns the output into probabilities, if the model ends in logits.
        fold: The feature that numbers, from 0, the file that scores an event; or `event_id` for our own folds.
    """

    code: ClassVar[str] = "analysis.classifiers.imported:OnnxScorer"

    kind: Literal["onnx"] = "onnx"
    model: Names = Field(min_length=1)
    features: Names = Field(min_length=1)
    scores: Names = Field(min_length=1)
    output: str | None = None
    activation: Literal["softmax", "sigmoid"] | None = None
    fold: str | None = None

    @property
    def files(self) -> list[Path]:
        return self._resolved(*self.model)

    def n_scores(self, n_processes: int) -> int:
        return max(2, len(self.scores))  # a single score is joined by its complement

    @model_validator(mode="after")
    def _says_which_fold(self) -> Self:
        if len(self.model) > 1 and self.fold is None:
            raise Mistake(
                ("model",),
                "with one file a fold, 'fold' must name the feature that says which file never saw an event, "
                f"such as one that is 'event % {len(self.model)}'",
            )
        return self


class External(Kind):
    """Scores that are in the files, or that a selection in Python returns.

    Args:
        scores: The names of their columns.
    """

    code: ClassVar[str] = "analysis.classifiers.imported:GivenScores"

    kind: Literal["external"] = "external"
    scores: Names

    def n_scores(self, n_processes: int) -> int:
        return max(2, len(self.scores))  # a single score is joined by its complement


class NoClassifier(Kind):
    """For an analysis in which every region has fixed bins."""

    code: ClassVar[str] = "analysis.classifiers.imported:EqualScores"
    gives_scores: ClassVar[bool] = False

    kind: Literal["none"] = "none"

    def n_scores(self, n_processes: int) -> int:
        return 2


KINDS: dict[str, type[Kind]] = {
    "dnn": DNN,
    "bdt": BDT,
    "svm": SVM,
    "onnx": Onnx,
    "external": External,
    "none": NoClassifier,
}
TRAINED = {name: kind for name, kind in KINDS.items() if issubclass(kind, Trained)}
_CUSTOM = "my_file.py:Class"


def _tag(value: Any) -> str:
    """Return the tag of the class that validates a `classifier` section, which is a dict or already a `Kind`."""
    kind = value.get("kind") if isinstance(value, dict) else getattr(value, "kind", value)
    name = str(kind)
    return _CUSTOM if USER_KIND.fullmatch(name) else name


# `Classifier` is the union DNN | BDT | ... | Custom, among which pydantic chooses by `_tag`. mypy cannot follow that.
_KINDS_BY_TAG = KINDS | {_CUSTOM: Custom}
_TAGGED = [Annotated[kind, Tag(tag)] for tag, kind in _KINDS_BY_TAG.items()]
if TYPE_CHECKING:
    Classifier = Kind
else:
    Classifier = Annotated[functools.reduce(operator.or_, _TAGGED), Discriminator(_tag)]


class Comparison(Section):
    """Which classifiers `compare` trains, and on what.

    Args:
        classifiers: The kinds, each with its default settings.
        feature_sets: Names of the selection's sets, or lists of features by name; None for all its sets.
        background_uncertainty: The relative uncertainty in the significance.
        max_events: The size of the sample.
        seed: Seeds the trainings.
    """

    classifiers: Annotated[list[Literal[*TRAINED]], OneOrMore] = Field(default=["svm", "bdt", "dnn"], min_length=1)  # type: ignore[valid-type]
    feature_sets: dict[str, Names] | Names | None = None
    background_uncertainty: Fraction = Field(default=0.25, ge=0)
    max_events: int = Field(default=1_000_000, ge=100)
    seed: int = Field(default=0, ge=0, lt=2**32)
