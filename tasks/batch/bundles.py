"""Archives that carry our code, Python and the analysis to workers that share no file system with us."""

import functools
import hashlib
import io
import os
import secrets
import sys
import sysconfig
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import analysis
from tasks import storage, terminal
from tasks.fingerprint import fingerprint
from tasks.project import Project

Members = dict[str, Path | bytes]
XROOTD_CLIENT = ("XRootD", "pyxrootd", "xrootd.libs")
LAUNCHER = b"#!/usr/bin/env python\nimport sys\nfrom law.cli import run\nsys.exit(run())\n"


def _walk(folder: Path, name: str, skipped: Iterable[str] = ()) -> Iterator[tuple[str, Path]]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(set(folders) - set(skipped))
        for path in (Path(parent, file) for file in sorted(files)):
            if path.is_file():
                yield f"{name}/{path.relative_to(folder)}", path


def _bundle(cache: Path, name: str, members: Members) -> Path:
    # Bytecode spares each job its compilation, but it comes and goes, and must not look like a change.
    states = [(key, _state(each)) for key, each in members.items() if "__pycache__" not in key]
    path = cache / f"{name}_{fingerprint(states)}.tar.gz"
    if not path.exists():
        terminal.say(f"  packing {path}")
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{secrets.token_hex(6)}")
        try:
            with tarfile.open(partial, "w:gz", compresslevel=1, dereference=True) as archive:
                for key, each in members.items():
                    _add(archive, key, each)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path


def _state(content: Path | bytes) -> object:
    if isinstance(content, bytes):
        return content.hex()
    found = content.stat()
    return found.st_size, found.st_mtime_ns


def _add(archive: tarfile.TarFile, name: str, content: Path | bytes) -> None:
    if isinstance(content, Path):
        archive.add(content, name)
    else:
        header = tarfile.TarInfo(name)
        header.size, header.mode = len(content), 0o755
        archive.addfile(header, io.BytesIO(content))


def code(cache: Path) -> Path:
    root = Path(analysis.__file__).parents[1]
    members = [member for name in ("analysis", "tasks") for member in _walk(root / name, name)]
    return _bundle(cache, "code", dict(members))


@functools.cache
def _installed() -> Members:
    folders = sorted({Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib")})
    return {name: path for folder in folders for name, path in _walk(folder, "packages")}


def _is_client(name: str) -> bool:
    return name.split("/")[1] in XROOTD_CLIENT


def interpreter(cache: Path) -> Path:
    """This Python, to be run with PYTHONHOME, and the client with which a job fetches all other packages."""
    base, library = Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))
    members: Members = {"bin/python": Path(sys.executable).resolve(), "bin/law": LAUNCHER}
    skipped = ["site-packages", "test", "idlelib", Path(sysconfig.get_config_var("LIBPL")).name]
    members.update(_walk(library, str(library.relative_to(base)), skipped))
    shared = Path(sysconfig.get_config_var("LIBDIR"))
    pattern = "lib*.so*" if (base / "conda-meta").exists() else "libpython3*.so*"
    members.update({f"lib/{path.name}": path for path in sorted(shared.glob(pattern)) if path.is_file()})
    return _bundle(cache, "python", members | {name: each for name, each in _installed().items() if _is_client(name)})


def packages(cache: Path) -> tuple[str, str]:
    """Hundreds of MB, so they wait on the storage for the workers that lack them. Returns their URL and checksum."""
    path = _bundle(cache, "packages", {name: each for name, each in _installed().items() if not _is_client(name)})
    content = path.read_bytes()
    checksum = hashlib.sha256(content).hexdigest()
    target = storage.file(storage.folder("bundles"), f"packages_{checksum[:16]}.tar.gz")
    if not target.exists():
        storage.write(target, content)
        storage.sweep([target])
    return target.abspath, checksum


def snapshot(cache: Path, project: Project, with_files: bool) -> Path:
    content, files = project.snapshot()
    members: Members = {f"files{os.path.abspath(path)}": path for path in sorted(files) if with_files}
    return _bundle(cache, "project", {"project.json": content, **members})
