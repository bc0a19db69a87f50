"""Where outputs live, and how they get there whole or not at all."""

import functools
import json
import os
import secrets
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import law

from analysis.errors import AnalysisError
from analysis.storage.urls import KINDS_OF_URL, is_url, refuse_secrets

File: TypeAlias = law.FileSystemFileTarget
Folder: TypeAlias = law.FileSystemDirectoryTarget
PARTIAL = ".partial"


def output_location() -> str:
    """Return the absolute path or the URL of the output folder."""
    location = os.environ.get("CLUSTERBIN_OUTPUT") or "output"
    if "://" not in location:
        location = os.path.abspath(os.path.expanduser(location))
    else:
        refuse_secrets(location)
        if not is_url(location):
            raise AnalysisError(f"CLUSTERBIN_OUTPUT={location}: give a folder, or a URL with {KINDS_OF_URL}")
    if os.path.expandvars(location) != location:
        raise AnalysisError(f"{location}: law would expand the $ in this path; set CLUSTERBIN_OUTPUT to another")
    return location


def jobs_folder(name: str) -> Path:
    """Return a folder for submit files, logs and archives, which must be local wherever the outputs go."""
    root = os.environ.get("CLUSTERBIN_JOBS") or "~/.clusterbin"
    return Path(root, name).expanduser().absolute()


def folder(*parts: str) -> Folder:
    """Return a folder within the output folder. It need not exist."""
    return _folder(output_location(), "/".join(parts))


@functools.cache
def _folder(location: str, path: str) -> Folder:
    if is_url(location):
        from tasks.core.remote import remote_folder

        return remote_folder(location, path)
    return law.LocalDirectoryTarget(os.path.join(location, path))


def file(parent: Folder, name: str) -> File:
    """Return a file in a local or remote folder. It need not exist."""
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
    by_folder = defaultdict(list)
    for target in finished:
        by_folder[os.path.dirname(target.path)].append(target)

    for targets in by_folder.values():
        parent = targets[0].parent
        finished_names = {target.basename for target in targets}
        for name in parent.listdir():
            if name.endswith(PARTIAL) and _final_name(name) in finished_names:
                file(parent, name).remove(silent=True)


def _final_name(partial_name: str) -> str:
    """Return "limit.json" for ".limit.json.3f9a01c2d4e5.partial"."""
    return partial_name.removeprefix(".").rsplit(".", 2)[0]


def read(target: File) -> bytes:
    """Return the bytes of a local or remote file."""
    if isinstance(target, law.LocalFileTarget):
        return Path(target.abspath).read_bytes()
    return target.fs.file_interface.download(target.path)


def write_json(target: File, content: Any) -> None:
    """Write plain values as one line of JSON, without a checksum."""
    write(target, json.dumps(content, allow_nan=False).encode() + b"\n")
