"""The `classifier` section."""

from typing import Annotated, Literal

from pydantic import Field

from analysis.config.base import Names, Section


class Trained(Section):
    folds: int = Field(5, ge=2, le=20)
    features: Names | None = None
    max_events: int = Field(1_000_000, ge=100)
    seed: int = Field(0, ge=0)


class DNN(Trained):
    kind: Literal["dnn"] = "dnn"


class BDT(Trained):
    kind: Literal["bdt"] = "bdt"


class SVM(Trained):
    kind: Literal["svm"] = "svm"


class External(Section):
    kind: Literal["external"] = "external"
    scores: Names


Classifier = Annotated[DNN | BDT | SVM | External, Field(discriminator="kind")]
