"""Archives that carry our code, the analysis, Python and its packages to the workers."""

import gzip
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

from analysis.cache.checksums import checksum
from analysis.cache.fingerprints import fingerprint
from tasks.batch.system import run
from tasks.core import storage, terminal

Members = Mapping[str, Path | bytes]
NEEDED_FIRST = ("", "XRootD", "pyxrootd", "cramjam")
MEGABYTE = 1 << 20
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
        places[part] = (start, len(content), checksum(bytes(content)))
        start += len(content)
    index = {"name": f"packages_{fingerprint(places)}", "parts": places, "modules": modules, "first": first}
    storage.write(law.LocalFileTarget(path), b"".join(packed))
    storage.write_json(law.LocalFileTarget(path.with_suffix(".json")), index)


def _split(installed: dict[str, Path]) -> tuple[dict[str, dict[str, Path]], dict[str, list[str]]]:
    """The files of each part, and the parts that each module needs; "" has what is no module, such as the versions.

    A package is one part, but for its tests, its large compiled modules and the libraries that only those need.
    """
    links = _links({name: path for name, path in installed.items() if re.search(r"\.so(\.|$)", name)})
    # A library that is neither vendored nor numbered may also be opened by its path, which no import would tell us.
    linked = {each.rpartition(".so")[0] for own in links.values() for each in own if re.search(r"\.libs/|\.so\.", each)}
    part_of = {}
    for name, path in installed.items():
        if name in links and (library := name.rpartition(".so")[0]) in linked:
            part_of[name] = library
        else:
            costly = name in links and (bool(links[name]) or path.stat().st_size > MEGABYTE)
            part_of[name] = _module(name, costly)
    parts: dict[str, dict[str, Path]] = defaultdict(dict)
    modules: dict[str, set[str]] = defaultdict(set)
    for name, part in part_of.items():
        parts[part][name] = installed[name]
        modules[part] |= {part, *(part_of[each] for each in links.get(name, []))}
    return parts, {module: sorted(needed) for module, needed in modules.items()}


def _module(name: str, costly: bool) -> str:
    """The module with whose import a file must arrive."""
    *folders, file = name.replace("__pycache__/", "").split("/")
    if not folders or (costly and re.search(r"\.(cpython-.*|abi3)\.so$", file)):
        return ".".join([*folders, file.partition(".")[0]])
    if "tests" in folders:
        return ".".join(folders[: folders.index("tests") + 1])
    return folders[0] if folders[0].isidentifier() else ""


def _links(compiled: dict[str, Path]) -> dict[str, list[str]]:
    """For each compiled file, the others that the loader opens with it."""
    names = {str(path): name for name, path in compiled.items()}
    found = {name: re.findall(r"=> (.*) \(0x", run("ldd", path).stdout) for name, path in compiled.items()}
    return {name: [names[path] for path in map(os.path.normpath, found[name]) if path in names] for name in found}


def _state(members: Members) -> str:
    # Bytecode spares each job its compilation, but it comes and goes, and must not look like a change.
    kept = {name: each for name, each in members.items() if "__pycache__" not in name}
    files = {name: each.stat() for name, each in kept.items() if isinstance(each, Path)}
    contents = {name: checksum(member) for name, member in kept.items() if isinstance(member, bytes)}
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
