"""Archives that carry our code, the analysis and Python to the workers. Each is packed once."""

import gzip
import hashlib
import io
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import law

from analysis.cache.checksums import checksum
from analysis.cache.fingerprints import fingerprint
from analysis.errors import AnalysisError
from tasks.core import storage, terminal

Members = Mapping[str, Path | bytes]
"""The files or contents of an archive, by their names in it."""


class Uploaded(NamedTuple):
    """An archive on the storage."""

    url: str
    sha256: str


def files_in(folder: Path, prefix: str, skipped: Iterable[str] = ()) -> dict[str, Path]:
    """Return all files below a folder by their names in an archive, which start with `prefix`."""
    found = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(set(folders) - set(skipped))
        for file in sorted(files):
            path = Path(parent, file)
            if path.is_file():  # not a broken link
                found[f"{prefix}/{path.relative_to(folder)}"] = path
    return found


def site_folders() -> list[Path]:
    """Return the folders of the installed packages."""
    return sorted({Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib")})


def zstd() -> Path:
    """Return the program that packs Python. gzip would take a job four times as long to unpack."""
    if program := shutil.which("zstd"):
        return Path(program)
    raise AnalysisError("zstd is not on PATH, and is needed to pack Python for the jobs; install it")


def bundle(name: str, members: Members) -> Path:
    """Return a small archive, for the batch system to carry."""
    path = storage.jobs_folder("bundles") / f"{name}_{_state(members)}.tar.gz"
    if not path.exists():
        buffer = io.BytesIO()
        _write_tar(members, buffer)
        storage.write(law.LocalFileTarget(path), gzip.compress(buffer.getvalue(), 4))
    return path


def upload_python() -> Uploaded:
    """Put this Python with all its packages on the storage, unless it is there, and return where."""
    members = _python_files()
    path = storage.jobs_folder("bundles") / f"python_{_state(members)}.tar.zst"
    if not path.exists():
        terminal.say("  packing Python and its packages for the workers")
        storage.write(law.LocalFileTarget(path), _compressed(members))

    with path.open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    target = storage.file(storage.folder("bundles"), f"python_{sha256[:16]}.tar.zst")
    if not target.exists():
        storage.write(target, path.read_bytes())
        storage.sweep([target])
    return Uploaded(target.uri(), sha256)


def _python_files() -> dict[str, Path]:
    members = {"bin/python": Path(sys.executable).resolve()}

    base = Path(sys.base_prefix)
    standard_library = Path(sysconfig.get_path("stdlib"))
    build_files = Path(sysconfig.get_config_var("LIBPL")).name
    skipped = ["site-packages", "test", "idlelib", "ensurepip", build_files]
    members |= files_in(standard_library, str(standard_library.relative_to(base)), skipped)

    # conda's Python links to conda's own copies of the system's libraries.
    pattern = "lib*.so*" if (base / "conda-meta").exists() else "libpython3*.so*"
    for library in sorted(Path(sysconfig.get_config_var("LIBDIR")).glob(pattern)):
        if library.is_file():
            members[f"lib/{library.name}"] = library

    for folder in site_folders():
        members |= files_in(folder, "packages")
    return members


def _state(members: Members) -> str:
    """Return a fingerprint that changes with any member, without reading the files."""
    states: dict[str, object] = {}
    for name, member in members.items():
        if "__pycache__" in name:  # it spares each job a compilation, but comes and goes
            continue
        if isinstance(member, Path):
            status = member.stat()
            states[name] = status.st_size, status.st_mtime_ns
        else:
            states[name] = checksum(member)
    return fingerprint(states)


def _compressed(members: Members) -> bytes:
    with tempfile.TemporaryFile() as packed:
        with subprocess.Popen([zstd(), "--threads=4"], stdin=subprocess.PIPE, stdout=packed) as compressor:
            assert compressor.stdin
            _write_tar(members, compressor.stdin)
        if compressor.returncode:
            raise AnalysisError(f"zstd could not pack Python; is there room in {tempfile.gettempdir()}?")
        packed.seek(0)
        return packed.read()


def _write_tar(members: Members, stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT, dereference=True) as archive:
        for name, content in members.items():
            if isinstance(content, Path):
                archive.add(content, name)
            else:
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
