"""Python's packages on a worker that lacks them: each part is fetched from the storage when it is first imported.

A job's Python runs this file as `sitecustomize`, before law is there. `bundles.py` packs the parts.
"""

import fcntl
import hashlib
import importlib
import io
import json
import os
import sys
import tarfile
from pathlib import Path

import cramjam

from analysis.errors import AnalysisError
from analysis.storage.remote_file import RemoteFile


class Fetcher:
    """An import hook that finds nothing itself, but puts a module's files where Python looks next."""

    def __init__(self, folder: Path) -> None:
        self.index, self.folder = json.loads((folder / "index.json").read_bytes()), folder

    def find_spec(self, module: str, *_: object) -> None:
        for part in self.index["modules"].get(module, []):
            start, size, checksum = self.index["parts"][part]
            with (self.folder / f".{checksum}").open("a") as mark:  # empty until the part is whole
                fcntl.flock(mark, fcntl.LOCK_EX)  # a job's processes share the folder
                if not os.fstat(mark.fileno()).st_size:
                    self._unpack(start, size, checksum)
                    mark.write(part)
                    print(f"fetched {part}: {size} bytes", file=sys.stderr)
            importlib.invalidate_caches()

    def _unpack(self, start: int, size: int, checksum: str) -> None:
        url = f"{os.environ['CLUSTERBIN_OUTPUT'].rstrip('/')}/bundles/{self.index['name']}"
        with RemoteFile(url) as bundle:
            (packed,) = bundle.read_ranges([(start, start + size)])
        if hashlib.sha256(packed).hexdigest() != checksum:
            raise AnalysisError(f"{url} is damaged; remove it")
        with tarfile.open(fileobj=io.BytesIO(cramjam.zstd.decompress(packed))) as archive:
            for member in archive:
                (self.folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                archive.extract(member, self.folder)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Fetcher(Path(__file__).parent))
