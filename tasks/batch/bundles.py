"""Archives that carry our code, the analysis, Python and its packages to the workers."""

import gzip
import hashlib
import io
import json
import os
import re
import sys
import sysconfig
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cramjam
import law

from tasks import storage, terminal
from tasks.batch.system import run
from tasks.fingerprint import fingerprint

Members = Mapping[str, Path | bytes]
NEEDED_FIRST = ("", "XRootD", "pyxrootd", "cramjam")
WORTH_A_REQUEST = 1 << 20
SITE_FOLDERS = sorted({Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib")})


def files_in(folder: Path, prefix: str = "", skipped: Iterable[str] = ()) -> dict[str, Path]:
    """All files below a folder, by their names in an archive."""
    found: dict[str, Path] = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(set(folders) - set(skipped))
        inside = os.path.join(prefix, os.path.relpath(parent, folder))
        found |= {os.path.normpath(f"{inside}/{file}"): Path(parent, file) for file in sorted(files)}
    return {name: path for name, path in found.items() if path.is_file()}


def bundle(name: str, members: Members) -> Path:
    """An archive of these files or contents, packed once."""
    path = storage.jobs_folder("bundles") / f"{name}_{_state(members)}.tar.gz"
    if not path.exists():
        storage.write(law.LocalFileTarget(path), gzip.compress(_tar(members), 4))
    return path


def python() -> Path:
    """This Python, with what it needs to fetch its packages; those are put on the storage."""
    base, library = Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))
    skipped = ["site-packages", "test", "idlelib", "ensurepip", Path(sysconfig.get_config_var("LIBPL")).name]
    members: dict[str, Path] = {"bin/python": Path(sys.executable).resolve()}
    members |= files_in(library, str(library.relative_to(base)), skipped)
    pattern = "lib*.so*" if (base / "conda-meta").exists() else "libpython3*.so*"
    libraries = sorted(Path(sysconfig.get_config_var("LIBDIR")).glob(pattern))
    members |= {f"lib/{path.name}": path for path in libraries if path.is_file()}

    installed = {name: path for folder in SITE_FOLDERS for name, path in files_in(folder).items()}
    pack = storage.jobs_folder("bundles") / f"packages_{_state(installed)}"
    if not (pack.exists() and pack.with_suffix(".json").exists()):
        _pack(installed, pack)
    index = json.loads(pack.with_suffix(".json").read_bytes())
    if not (target := storage.file(storage.folder("bundles"), index["name"])).exists():
        storage.write(target, pack.read_bytes())
        storage.sweep([target])
    members |= {f"packages/{name}": installed[name] for name in index["first"]}
    members["packages/index.json"] = pack.with_suffix(".json")
    members["packages/sitecustomize.py"] = Path(__file__).with_name("packages.py")
    return bundle("python", members)


def _pack(installed: dict[str, Path], path: Path) -> None:
    """Write all parts into one file, and beside it where they are and which files a job needs to fetch any."""
    terminal.say("  packing Python's packages for the workers")
    parts, modules = _split(installed)
    early = [module for module in modules if module.partition(".")[0] in NEEDED_FIRST]
    first = sorted({name for module in early for part in modules.pop(module) for name in parts[part]})
    with ThreadPoolExecutor(4) as pool:
        packed = list(pool.map(lambda members: cramjam.zstd.compress(_tar(members), 3), parts.values()))
    places, start = {}, 0
    for part, content in zip(parts, packed, strict=True):
        places[part] = (start, len(content), hashlib.sha256(content).hexdigest())
        start += len(content)
    index = {"name": f"packages_{fingerprint(places)}", "parts": places, "modules": modules, "first": first}
    storage.write(law.LocalFileTarget(path), b"".join(packed))
    storage.write_json(law.LocalFileTarget(path.with_suffix(".json")), index)


def _split(installed: dict[str, Path]) -> tuple[dict[str, dict[str, Path]], dict[str, list[str]]]:
    """The files of each part, and the parts that each module needs; "" has what is no module, such as the versions.

    A package is one part, but for its tests, its large compiled modules and the libraries that they link to.
    """
    links = _links({name: path for name, path in installed.items() if re.search(r"\.so(\.|$)", name)})
    linked = {library for libraries in links.values() for library in libraries}
    parts: dict[str, dict[str, Path]] = defaultdict(dict)
    modules: dict[str, set[str]] = defaultdict(set)
    for name, path in installed.items():
        steps = name.replace("__pycache__/", "").split("/")
        if name in linked:
            parts[name][name] = path
            continue
        if re.search(r"\.(cpython-.*|abi3)\.so$", name) and (links[name] or path.stat().st_size > WORTH_A_REQUEST):
            module = ".".join([*steps[:-1], steps[-1].partition(".")[0]])
        elif "tests" in steps[:-1]:
            module = ".".join(steps[: steps.index("tests") + 1])
        elif len(steps) == 1:
            module = steps[0].partition(".")[0]
        else:
            module = steps[0] if steps[0].isidentifier() else ""
        parts[module][name] = path
        modules[module] |= {module, *links.get(name, [])}
    return parts, {module: sorted(needed) for module, needed in modules.items()}


def _links(compiled: dict[str, Path]) -> dict[str, list[str]]:
    """For each compiled file, the others that the loader opens with it."""
    names = {str(path): name for name, path in compiled.items()}
    found = {name: re.findall(r"=> (.*) \(0x", run("ldd", path).stdout) for name, path in compiled.items()}
    return {name: [names[path] for path in map(os.path.normpath, found[name]) if path in names] for name in found}


def _state(members: Members) -> str:
    # Bytecode spares each job its compilation, but it comes and goes, and must not look like a change.
    kept = {name: each for name, each in members.items() if "__pycache__" not in name}
    files = {name: each.stat() for name, each in kept.items() if isinstance(each, Path)}
    contents = {name: hashlib.sha256(each).hexdigest() for name, each in kept.items() if isinstance(each, bytes)}
    return fingerprint([(name, file.st_size, file.st_mtime_ns) for name, file in files.items()], contents)


def _tar(members: Members) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
        for name, content in members.items():
            if isinstance(content, Path):
                archive.add(content, name)
            else:
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
    return buffer.getvalue()
