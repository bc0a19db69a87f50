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
    if not isinstance(config.classifier, Onnx):
        return []
    return [file_checksum(path) for path in config.classifier.files]


def hypothesis_names(config: Analysis) -> list[str]:
    """Return the hypotheses that each have frozen bins. An analysis without any has the one name ""."""
    return list(config.hypotheses.points) if config.hypotheses else [""]


def read_manifest(config: Analysis) -> FrozenAnalysis | None:
    """Return the frozen analysis that a configuration names. It is refused if the two disagree."""
    if config.frozen is None:
        return None
    path = Path(local_path(config, config.frozen.folder), MANIFEST)
    if not path.is_file():
        raise AnalysisError(f"{config.where('frozen')}: no file {path}; without this key, `law run Freeze` writes it")
    frozen = FrozenAnalysis.load(path)
    _check_same_classifier(config, frozen)
    for name in hypothesis_names(config):
        if name not in frozen.bins:
            wanted = f"the hypothesis {name}" if name else "an analysis without hypotheses"
            raise AnalysisError(f"{config.where('frozen')}: nothing was frozen for {wanted}; freeze anew")
    return frozen


def _check_same_classifier(config: Analysis, frozen: FrozenAnalysis) -> None:
    """Refuse settings that the user has written and that differ from the frozen ones, and another model file."""
    settings = config.classifier.model_dump(mode="json")
    written_keys = config.classifier.model_fields_set - {"model"}  # a model counts by its content, not its path
    for key in ("kind", *sorted(written_keys)):
        if key in frozen.classifier and settings[key] != frozen.classifier[key]:
            raise AnalysisError(
                f"{config.where('classifier', key)}: the frozen classifier has {frozen.classifier[key]!r}; restore "
                "that, or remove the key 'frozen'"
            )
    if model_checksums(config) != frozen.classifier_files:
        raise AnalysisError(f"{config.where('classifier', 'model')}: not the model that the frozen bins were made for")


def read_file(config: Analysis, frozen: FrozenAnalysis, name: str) -> bytes:
    """Return the content of one of the frozen files, if it is as it was written."""
    assert config.frozen
    path = Path(local_path(config, config.frozen.folder), name)
    content = read_bytes(path)
    if checksum(content) != frozen.checksums.get(name):
        raise AnalysisError(f"{path} has changed since it was frozen; restore it, or freeze anew")
    return content


def write_folder(folder: Path, frozen: FrozenAnalysis, files: Mapping[str, bytes]) -> None:
    """Write the folder with its files and its manifest: all of it or nothing, and never over what is there."""
    contents = {**files, MANIFEST: frozen.to_bytes(), ".gitattributes": GIT_ATTRIBUTES}
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
            partial = Path(scratch, "frozen")
            partial.mkdir()
            for name, content in contents.items():
                (partial / name).write_bytes(content)
            os.rename(partial, folder)
    except OSError as error:
        raise AnalysisError(f"cannot write {folder}: {error.strerror}") from error
