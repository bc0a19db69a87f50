"""law's WLCG targets, on our storage clients."""

import contextlib
import functools
import os
import stat
from pathlib import Path
from typing import Any

import law
from law.contrib.wlcg import WLCGDirectoryTarget, WLCGFileSystem
from law.target.remote.interface import RemoteFileInterface

from analysis.errors import AnalysisError
from analysis.storage.base import Storage
from analysis.storage.clients import storage_at
from analysis.storage.urls import join_url, split_url


class StorageInterface(RemoteFileInterface):
    def __init__(self, base: str, **options: Any) -> None:
        super().__init__(base=base)
        self.address, self.prefix = split_url(base)

    @functools.cached_property
    def storage(self) -> Storage:
        return storage_at(self.address).for_folder(self.prefix)

    def _path(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.prefix, path.lstrip("/")))

    def download(self, path: str) -> bytes:
        return self.storage.read(self._path(path))

    def upload(self, content: bytes, path: str) -> None:
        self.storage.write(self._path(path), content)

    def stat(self, path: str, **options: Any) -> os.stat_result:
        found = self.storage.stat(self._path(path))
        mode = stat.S_IFDIR if found.is_folder else stat.S_IFREG
        return os.stat_result((mode, 0, 0, 1, 0, 0, found.size, found.mtime, found.mtime, found.mtime))

    def exists(self, path: str, stat: bool = False, **options: Any) -> Any:
        try:
            found = self.stat(path)
        except FileNotFoundError:
            return None if stat else False
        return found if stat else True

    def isdir(self, path: str, **options: Any) -> bool:
        found = self.exists(path, stat=True)
        return bool(found) and stat.S_ISDIR(found.st_mode)

    def isfile(self, path: str, **options: Any) -> bool:
        return self.exists(path) and not self.isdir(path)

    def listdir(self, path: str, **options: Any) -> list[str]:
        return list(self.storage.list_folder(self._path(path)))

    def mkdir(self, path: str, perm: int, **options: Any) -> None:
        self.storage.make_folder(self._path(path))

    def remove(self, path: str, silent: bool = True, **options: Any) -> None:
        with contextlib.suppress(FileNotFoundError) if silent else contextlib.nullcontext():
            self.storage.remove(self._path(path))

    mkdir_rec = mkdir
    unlink = rmdir = remove

    def chmod(self, path: str, perm: int, **options: Any) -> None:
        raise AnalysisError(f"cannot change the mode of {self.uri(path)}: the storage decides who may read it")

    def filecopy(self, src: str, dst: str, **options: Any) -> tuple[str, str]:
        """Serves law's --fetch-output; tasks write through `tasks.core.storage`."""
        if not dst.startswith("file://"):
            raise AnalysisError(f"cannot copy to {self.uri(dst)}: use tasks.core.storage.write")
        Path(law.target.file.remove_scheme(dst)).write_bytes(self.download(src))
        return self.uri(src), dst


class StorageFileSystem(WLCGFileSystem):
    file_interface_cls = StorageInterface


@functools.cache
def _file_system(location: str) -> StorageFileSystem:
    address, path = split_url(location)
    return StorageFileSystem(base=join_url(address, f"/{path.strip('/')}"))


def remote_folder(location: str, path: str) -> WLCGDirectoryTarget:
    """The folder `path` below the URL `location`."""
    return WLCGDirectoryTarget(path, fs=_file_system(location))
