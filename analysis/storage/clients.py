"""Choose the client for a URL."""

from analysis.storage.base import Storage
from analysis.storage.urls import XROOTD_SCHEMES


def storage_at(address: str, retries: int | None = None) -> Storage:
    """Return the client for an address. Its library is loaded only now."""
    if address.startswith(XROOTD_SCHEMES):
        from analysis.storage.xrootd import XRootDStorage

        return XRootDStorage(address, retries)
    from analysis.storage.webdav import WebDAVStorage

    return WebDAVStorage(address, retries)
