"""The `classifier` and `comparison` sections."""

from typing import Annotated, Literal

from pydantic import Field

from analysis.config.base import Fraction, Names, OneOrMore, Section

Kind = Literal["svm", "bdt", "dnn"]


class Trained(Section):
    folds: int = Field(default=5, ge=2, le=20)
    features: Names | None = None
    max_events: int = Field(default=1_000_000, ge=100)
    seed: int = Field(default=0, ge=0, lt=2**32)


class DNN(Trained):
    kind: Literal["dnn"] = "dnn"
    layers: Annotated[list[Annotated[int, Field(ge=1, le=4096)]], OneOrMore] = Field(
        default=[128, 128, 64], min_length=1, max_length=20
    )
    epochs: int = Field(default=30, ge=1, le=10_000)
    batch_size: int = Field(default=512, ge=1)
    learning_rate: float = Field(default=0.004, gt=0, le=1)
    weight_decay: float = Field(default=0.15, ge=0, le=1)
    patience: int = Field(default=8, ge=1)


class BDT(Trained):
    kind: Literal["bdt"] = "bdt"
    rounds: int = Field(default=200, ge=1, le=10_000)
    leaves: int = Field(default=31, ge=2, le=4096)
    learning_rate: float = Field(default=0.15, gt=0, le=1)
    patience: int = Field(default=10, ge=1)


class SVM(Trained):
    kind: Literal["svm"] = "svm"
    background_uncertainty: Fraction = Field(default=0.25, ge=0)
    search_events: int = Field(default=80_000, ge=100)
    landmarks: int = Field(default=1000, ge=10, le=5000)


class External(Section):
    kind: Literal["external"] = "external"
    scores: Names


Classifier = Annotated[DNN | BDT | SVM | External, Field(discriminator="kind")]


class Comparison(Section):
    classifiers: Annotated[list[Kind], OneOrMore] = Field(default=["svm", "bdt", "dnn"], min_length=1)
    # Names of the selection's sets, or lists of features by name; None stands for all of the selection's sets.
    feature_sets: dict[str, Names] | Names | None = None
    background_uncertainty: Fraction = Field(default=0.25, ge=0)
    max_events: int = Field(default=1_000_000, ge=100)
    seed: int = Field(default=0, ge=0, lt=2**32)
