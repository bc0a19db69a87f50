"""law's WLCG targets on the xrootd wheel. Only the server's own "no such file" means that a file is missing."""

import errno
import functools
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import law
from law.contrib.wlcg import WLCGDirectoryTarget, WLCGFileSystem
from law.target.remote.interface import RemoteFileInterface
from XRootD import client
from XRootD.client.flags import MkDirFlags, OpenFlags, StatInfoFlags

from analysis.errors import AnalysisError

NOT_FOUND, ALREADY_EXISTS = 3011, 3018
NO_USE_RETRYING = {3009, 3010, 3021, 3025, 3030}  # no space, not authorised, over quota, read-only, login failed
BLOCK_BYTES = 8 << 20
DEFAULT_RETRIES = 5
Result = TypeVar("Result")


class _Failure(Exception):
    def __init__(self, status: Any) -> None:
        super().__init__(status.message.strip())
        self.code = status.errno


def _answer(response: tuple[Any, Any]) -> Any:
    status, content = response
    if status.errno == NOT_FOUND:
        raise FileNotFoundError(errno.ENOENT, status.message.strip())
    if not status.ok:
        raise _Failure(status)
    return content


class XRootDInterface(RemoteFileInterface):
    def __init__(self, base: str, **options: Any) -> None:
        super().__init__(base=base, retries=int(os.environ.get("CLUSTERBIN_STORAGE_RETRIES", DEFAULT_RETRIES)))
        url = urlsplit(base)
        self.server, self.prefix = f"{url.scheme}://{url.netloc}", url.path.strip("/")
        # The client's own retries would wait ten minutes on a dead server; ours back off and then report.
        client.EnvPutInt("ConnectionRetry", 1)
        client.EnvPutInt("ConnectionWindow", 15)
        client.EnvPutInt("StreamErrorWindow", 0)
        client.EnvPutInt("RequestTimeout", 300)

    def _path(self, path: str) -> str:
        return os.path.normpath(os.path.join("/", self.prefix, path.lstrip("/")))

    def _retrying(self, action: str, path: str, attempt: Callable[[Any, str], Result]) -> Result:
        delays = [2**retry for retry in range(self.retries)]
        while True:
            try:
                return attempt(client.FileSystem(self.server), self._path(path))
            except _Failure as failure:
                if not delays or failure.code in NO_USE_RETRYING:
                    raise AnalysisError(f"cannot {action} {self.server}/{self._path(path)}: {failure}") from None
                time.sleep(delays.pop(0))

    def download(self, path: str) -> bytes:
        def attempt(_: Any, source: str) -> bytes:
            with client.File() as remote:
                _answer(remote.open(f"{self.server}/{source}"))
                size = _answer(remote.stat()).size
                return b"".join(_answer(remote.read(start, BLOCK_BYTES)) for start in range(0, size, BLOCK_BYTES))

        return self._retrying("read", path, attempt)

    def upload(self, content: bytes, partial: str, path: str) -> None:
        temporary, view = self._path(partial), memoryview(content)

        def attempt(server: Any, final: str) -> None:
            try:
                with client.File() as remote:
                    _answer(remote.open(f"{self.server}/{temporary}", OpenFlags.DELETE | OpenFlags.MAKEPATH, 0o644))
                    for start in range(0, len(view), BLOCK_BYTES):
                        _answer(remote.write(bytes(view[start : start + BLOCK_BYTES]), start))
                    _answer(remote.close())
                renamed = server.mv(temporary, final)
                if renamed[0].errno == ALREADY_EXISTS:  # EOS does not rename over a file
                    server.rm(final)
                    renamed = server.mv(temporary, final)
                _answer(renamed)
            except _Failure:
                server.rm(temporary)
                raise

        self._retrying("write", path, attempt)

    def stat(self, path: str, **options: Any) -> os.stat_result:
        found = self._retrying("reach", path, lambda server, full: _answer(server.stat(full)))
        mode = stat.S_IFDIR if found.flags & StatInfoFlags.IS_DIR else stat.S_IFREG
        return os.stat_result((mode, 0, 0, 1, 0, 0, found.size, *[found.modtime] * 3))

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
        return [
            entry.name for entry in self._retrying("list", path, lambda server, full: _answer(server.dirlist(full)))
        ]

    def mkdir(self, path: str, perm: int, **options: Any) -> None:
        self._retrying("create", path, lambda server, full: _answer(server.mkdir(full, MkDirFlags.MAKEPATH)))

    mkdir_rec = mkdir

    def remove(self, path: str, silent: bool = True, **options: Any) -> None:
        try:
            if self.isdir(path):
                for name in self.listdir(path):
                    self.remove(f"{path}/{name}")
                self._retrying("remove", path, lambda server, full: _answer(server.rmdir(full)))
            else:
                self._retrying("remove", path, lambda server, full: _answer(server.rm(full)))
        except FileNotFoundError:
            if not silent:
                raise

    unlink = rmdir = remove

    def chmod(self, path: str, perm: int, **options: Any) -> None:
        self._retrying("change the mode of", path, lambda server, full: _answer(server.chmod(full, perm)))

    def filecopy(self, src: str, dst: str, **options: Any) -> tuple[str, str]:
        """Serves law's --fetch-output; tasks write through `tasks.storage`."""
        if not dst.startswith("file://"):
            raise AnalysisError(f"cannot copy to {self.uri(dst)}: use tasks.storage.write")
        Path(law.target.file.remove_scheme(dst)).write_bytes(self.download(src))
        return self.uri(src), dst


class XRootDFileSystem(WLCGFileSystem):
    file_interface_cls = XRootDInterface


@functools.cache
def _file_system(location: str) -> XRootDFileSystem:
    url = urlsplit(location)
    return XRootDFileSystem(base=f"{url.scheme}://{url.netloc}//{url.path.strip('/')}")


def remote_folder(location: str, path: str) -> WLCGDirectoryTarget:
    return WLCGDirectoryTarget(path, fs=_file_system(location))
