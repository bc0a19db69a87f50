"""What a frozen analysis consists of. Importing it needs no numpy."""

from dataclasses import dataclass
from typing import Any

from analysis.records.base import Record

PROBE = "features.parquet"


@dataclass(frozen=True)
class FrozenAnalysis(Record):
    """frozen.json.

    Attributes:
        origin: The fingerprint of the Freeze task that wrote it.
        classifier: The `classifier` section, with all defaults.
        classifier_files: The SHA-256 of each file that it names, such as an ONNX model.
        processes: In the order in which the bins number them.
        method: The binning method.
        k: The number of bins that was asked for.
        models: The file of each fold.
        bins: The file of each hypothesis; an analysis without hypotheses has one under an empty name.
        checksums: The SHA-256 of each file in the folder.
    """

    origin: str
    classifier: dict[str, Any]
    classifier_files: list[str]
    processes: list[str]
    method: str
    k: int
    models: list[str]
    bins: dict[str, str]
    checksums: dict[str, str]


@dataclass(frozen=True)
class FeatureCheck(Record):
    """check.json: how the selection was found to give the frozen features still.

    Attributes:
        features: Those that the classifier takes.
        same_events: How many of the stored events were selected again, and compared one by one.
        by_distribution: The datasets that have other files now, of which the distributions were compared.
    """

    features: list[str]
    same_events: int
    by_distribution: list[str]
