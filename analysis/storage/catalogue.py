"""Questions to Rucio, through its own client and that client's configuration."""

import contextlib
import functools
import logging
import logging.handlers
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Any, NamedTuple

from analysis.errors import AnalysisError
from analysis.storage import credentials
from analysis.storage.base import ANSWER_SECONDS
from analysis.storage.replicas import Replicas
from analysis.storage.urls import SECRET_IN_URL, is_url

SCHEMES = ["root", "davs", "https"]
NAMES_PER_REQUEST = 1000

_client_errors = logging.handlers.BufferingHandler(100)  # they would be printed besides our one message


class Replica(NamedTuple):
    """One copy of a file, by one protocol."""

    url: str
    site: str
    on_tape: bool


class RucioFile(NamedTuple):
    """A file as Rucio knew it. `name` is `SCOPE:NAME`, and `adler32` is in hexadecimal digits, or empty."""

    name: str
    size: int
    adler32: str
    replicas: list[Replica]

    def in_order(self, sites: Sequence[str]) -> Replicas:
        """Return its replicas in the order of `sites`, which may be patterns, and after those in Rucio's."""

        def rank(replica: Replica) -> int:
            matches = [index for index, pattern in enumerate(sites) if fnmatchcase(replica.site, pattern)]
            return min(matches, default=len(sites))

        replicas = sorted(self.replicas, key=rank)
        on_disk = [replica.url for replica in replicas if not replica.on_tape]
        on_tape = [replica.url for replica in replicas if replica.on_tape]
        return Replicas(on_disk, on_tape, self.size, int(self.adler32, 16) if self.adler32 else None)


def files_of(name: str) -> list[RucioFile]:
    """Return all files of the dataset or container `SCOPE:NAME`, sorted, with their replicas."""
    with _asking(name) as client:
        # The list of replicas leaves out the files that have none, so it cannot serve as the list of files.
        listed = {_name_of(file): file for file in client.list_files(**_identifier(name))}
        if not listed:
            raise AnalysisError(f"Rucio has no file in {name}")
        replicas = _replicas(client, [name])
    if not replicas.keys() <= listed.keys():
        raise AnalysisError(f"Rucio's list of the files in {name} was incomplete, or has just changed; try again")
    files = []
    for file_name, file in listed.items():
        files.append(RucioFile(file_name, file["bytes"], file["adler32"] or "", replicas.get(file_name, [])))
    return sorted(files, key=attrgetter("name"))


def with_replicas(files: Sequence[RucioFile]) -> list[RucioFile]:
    """Return the same files with the replicas that they have now."""
    replicas = {}
    with _asking(files[0].name) as client:
        for first in range(0, len(files), NAMES_PER_REQUEST):
            replicas.update(_replicas(client, [file.name for file in files[first : first + NAMES_PER_REQUEST]]))
    return [file._replace(replicas=replicas.get(file.name, [])) for file in files]


def _replicas(client: Any, names: Sequence[str]) -> dict[str, list[Replica]]:
    """Return the replicas that we can read of each file in or among `names`, in Rucio's order."""
    identifiers = [_identifier(name) for name in names]
    replicas = {}
    for file in client.list_replicas(identifiers, schemes=SCHEMES, resolve_archives=False):
        readable = []
        for url, about in sorted(file["pfns"].items(), key=lambda item: item[1]["priority"]):
            if is_url(url) and not SECRET_IN_URL.search(url):  # a signed URL is a secret, and soon expires
                readable.append(Replica(url, about["rse"], about["type"] == "TAPE"))
        replicas[_name_of(file)] = readable
    return replicas


def _identifier(name: str) -> dict[str, str]:
    scope, _, name_in_scope = name.partition(":")
    return {"scope": scope, "name": name_in_scope}


def _name_of(file: dict[str, Any]) -> str:
    return f"{file['scope']}:{file['name']}"


@contextlib.contextmanager
def _asking(name: str) -> Iterator[Any]:
    """Yield the client, and turn any of its errors into one message."""
    try:
        from rucio.common import exception
    except ImportError:
        raise AnalysisError(f"{name} is a name in Rucio, whose client is an extra: pip install rucio-clients") from None
    try:
        yield _client(os.getpid())
    except AnalysisError:
        raise
    except exception.DataIdentifierNotFound:
        raise AnalysisError(f"Rucio does not know {name}") from None
    except (exception.ConfigNotFound, exception.MissingClientParameter, exception.CannotAuthenticate) as error:
        raise AnalysisError(
            f"cannot log in to Rucio for {name}: {_one_line(error)}; RUCIO_CONFIG must name your experiment's "
            f"rucio.cfg, and RUCIO_ACCOUNT your account{_proxy_advice()}"
        ) from None
    except exception.ServerConnectionException as error:  # only the log has the cause
        cause = _client_errors.buffer[-1].getMessage() if _client_errors.buffer else error
        raise AnalysisError(f"cannot reach Rucio for {name}: {_one_line(cause)}{_proxy_advice()}") from None
    except Exception as error:  # the client lets those of its libraries through
        raise AnalysisError(f"cannot ask Rucio for {name}: {_one_line(error)}{_proxy_advice()}") from None


@functools.cache
def _client(pid: int) -> Any:
    """Return a client that has logged in. A forked process needs its own."""
    from rucio.client import Client
    from rucio.common.config import config_get

    # Left to itself, the client would not verify the server if X509_CERT_DIR were empty.
    configured = os.path.expanduser(os.path.expandvars(config_get("client", "ca_cert", False, "")))
    authorities = os.environ.get("X509_CERT_DIR") or configured or credentials.ca_folder() or True
    logger = logging.Logger("rucio", logging.ERROR)
    logger.addHandler(_client_errors)
    return Client(ca_cert=authorities, timeout=10 * ANSWER_SECONDS, logger=logger)


def _proxy_advice() -> str:
    """Return a clause on the proxy, with which most experiments log in, if there is no valid one."""
    proxy = credentials.find_proxy()
    if proxy is None:
        return f"; if you log in with a proxy, get one with {credentials.GET_PROXY.format(organisation='VO')}"
    return "" if credentials.is_valid(proxy) else f"; {proxy} has expired: renew it with {proxy.renewal}"


def _one_line(error: object) -> str:
    return " ".join(str(error).split())[:400]
