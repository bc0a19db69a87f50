"""Tell remote paths from local ones, and take URLs apart."""

import re

from analysis.errors import AnalysisError

XROOTD_SCHEMES = ("root://", "roots://")
WEBDAV_SCHEMES = ("davs://", "https://")
RUCIO_PREFIX = "rucio:"
KINDS_OF_URL = "root://, davs:// or https://"
SECRET_IN_URL = re.compile(r"\?(?=[^/]*=)|(?<=://)[^/@]*:[^/@]*@")  # ?key=value, or user:password@


def is_url(path: str) -> bool:
    """Return whether a path is a URL that we can read and write."""
    return path.startswith(XROOTD_SCHEMES + WEBDAV_SCHEMES)


def is_remote(path: str) -> bool:
    """Return whether a path is a URL, or the name of a file in Rucio."""
    return is_url(path) or path.startswith(RUCIO_PREFIX)


def refuse_secrets(url: str) -> None:
    """Refuse a URL that may hold a secret. URLs go into manifests, logs and jobs, and so does this message."""
    secret = SECRET_IN_URL.search(url)
    if secret:
        raise AnalysisError(
            f"{url[: secret.start()]}...: a URL cannot carry ?key=value options or a password, as paths are "
            "stored and shown; put a token into a file and name that in BEARER_TOKEN_FILE"
        )


def split_url(url: str) -> tuple[str, str]:
    """Return a URL's address, which is `SCHEME://SERVER`, and its absolute path."""
    match = re.fullmatch(r"(\w+://[^/]+)/*(.*)", url)
    if not match or not is_url(url):
        raise AnalysisError(f"{url!r} is not of the form root://SERVER//PATH or davs://SERVER/PATH")
    return match[1], f"/{match[2]}"


def join_url(address: str, path: str) -> str:
    """Return the URL of an absolute path. XRootD wants two slashes before it."""
    return f"{address}/{path}" if address.startswith(XROOTD_SCHEMES) else address + path
