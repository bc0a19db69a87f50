"""The folder of a frozen analysis, which lies with the user's files and not among the outputs."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from analysis.cache.checksums import checksum, file_checksum, read_bytes
from analysis.config import Analysis
from analysis.config.classifier import Onnx
from analysis.config.frozen import MANIFEST
from analysis.config.requirements import local_path
from analysis.errors import AnalysisError
from analysis.records.frozen import FrozenAnalysis

GIT_ATTRIBUTES = b"# These files have checksums, so git must leave their line endings alone.\n* -text\n"


def model_checksums(config: Analysis) -> list[str]:
    """Return the checksums of the files of a classifier from elsewhere, which stay where they are."""
    files = config.classifier.files if isinstance(config.classifier, Onnx) else []
    return [file_checksum(path) for path in files]


def read_manifest(config: Analysis) -> FrozenAnalysis | None:
    """Return the frozen analysis that a configuration names. It is refused if the two disagree."""
    if config.frozen is None:
        return None
    path = Path(local_path(config, config.frozen.folder), MANIFEST)
    if not path.is_file():
        raise AnalysisError(f"{config.where('frozen')}: no file {path}; without this key, `law run Freeze` writes it")
    frozen = FrozenAnalysis.load(path)
    settings = config.classifier.model_dump(mode="json")
    for key in ("kind", *sorted(config.classifier.model_fields_set - {"model"})):
        if settings[key] != frozen.classifier.get(key, settings[key]):
            raise AnalysisError(
                f"{config.where('classifier', key)}: the frozen classifier has {frozen.classifier[key]!r}; restore "
                "that, or remove the key 'frozen'"
            )
    if model_checksums(config) != frozen.classifier_files:
        raise AnalysisError(f"{config.where('classifier', 'model')}: not the model that the frozen bins were made for")
    for name in config.hypotheses.points if config.hypotheses else [""]:
        if name not in frozen.bins:
            wanted = f"the hypothesis {name}" if name else "an analysis without hypotheses"
            raise AnalysisError(f"{config.where('frozen')}: nothing was frozen for {wanted}; freeze anew")
    return frozen


def read_file(config: Analysis, frozen: FrozenAnalysis, name: str) -> bytes:
    """Return the content of one of the frozen files, if it is as it was written."""
    assert config.frozen
    path = Path(local_path(config, config.frozen.folder), name)
    content = read_bytes(path)
    if checksum(content) != frozen.checksums.get(name):
        raise AnalysisError(f"{path} has changed since it was frozen; restore it, or freeze anew")
    return content


def write_folder(folder: Path, frozen: FrozenAnalysis, files: Mapping[str, bytes]) -> None:
    """Write all of it or nothing, and never over what is there."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
            partial = Path(scratch, "frozen")
            partial.mkdir()
            for name, content in {**files, MANIFEST: frozen.to_bytes(), ".gitattributes": GIT_ATTRIBUTES}.items():
                (partial / name).write_bytes(content)
            os.rename(partial, folder)
    except OSError as error:
        raise AnalysisError(f"cannot write {folder}: {error.strerror}") from error
