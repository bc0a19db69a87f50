"""Where outputs live, and how they get there whole or not at all."""

import functools
import json
import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import law

from analysis.errors import AnalysisError
from analysis.events.readers.files import is_remote

File: TypeAlias = law.FileSystemFileTarget
Folder: TypeAlias = law.FileSystemDirectoryTarget
PARTIAL = ".partial"


def output_location() -> str:
    location = os.environ.get("CLUSTERBIN_OUTPUT") or "output"
    if "://" not in location:
        location = os.path.abspath(os.path.expanduser(location))
    elif not is_remote(location):
        raise AnalysisError(f"CLUSTERBIN_OUTPUT={location}: give a folder or a root:// URL")
    if os.path.expandvars(location) != location:
        raise AnalysisError(f"{location}: law would expand the $ in this path; set CLUSTERBIN_OUTPUT to another")
    return location


def jobs_folder(name: str) -> Path:
    """For submit files, logs and archives, which must be local wherever the outputs go."""
    return Path(os.environ.get("CLUSTERBIN_JOBS") or "~/.clusterbin", name).expanduser().absolute()


def folder(*parts: str) -> Folder:
    return _folder(output_location(), "/".join(parts))


@functools.cache
def _folder(location: str, path: str) -> Folder:
    if is_remote(location):
        from tasks.xrootd import remote_folder

        return remote_folder(location, path)
    return law.LocalDirectoryTarget(os.path.join(location, path))


def file(parent: Folder, name: str) -> File:
    return parent.file_class(f"{parent.path}/{name}", fs=parent.fs)


def write(target: File, content: bytes) -> None:
    """Write under a temporary name beside the target, then rename."""
    try:
        if isinstance(target, law.LocalFileTarget):
            _write_local(content, Path(target.abspath))
        else:
            target.fs.file_interface.upload(content, target.path)
    except FileNotFoundError:
        if not target.exists():  # else another run has finished this very output, and swept our copy away
            raise
    except OSError as error:
        raise AnalysisError(f"cannot write {target.abspath}: {error.strerror}") from error


def _write_local(content: bytes, final: Path) -> None:
    partial = final.with_name(f".{final.name}.{secrets.token_hex(6)}{PARTIAL}")
    final.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def sweep(finished: Iterable[File]) -> None:
    """Remove the temporary files that killed runs left beside these finished outputs."""
    by_folder: dict[str, dict[str, File]] = {}
    for target in finished:
        by_folder.setdefault(os.path.dirname(target.path), {})[target.basename] = target
    for targets in by_folder.values():
        parent = next(iter(targets.values())).parent
        for name in parent.listdir():
            if name.endswith(PARTIAL) and name[1:].rsplit(".", 2)[0] in targets:
                file(parent, name).remove(silent=True)


def read(target: File) -> bytes:
    if isinstance(target, law.LocalFileTarget):
        return Path(target.abspath).read_bytes()
    return target.fs.file_interface.download(target.path)


def write_json(target: File, content: Any) -> None:
    write(target, json.dumps(content, allow_nan=False).encode() + b"\n")
