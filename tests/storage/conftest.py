import contextlib

import pytest

from tests.storage.web_server import WebServer, self_signed


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """One certificate that the grid's folder holds, one that the system trusts, and one that nobody does."""
    folder = tmp_path_factory.mktemp("certificates")
    return {name: self_signed(folder, name) for name in ("grid", "public", "unknown")}


@pytest.fixture
def serve(certificates, tmp_path, monkeypatch):
    """Start a server with one of the certificates, or with none, for a user who has no credentials yet."""
    monkeypatch.setenv("X509_CERT_DIR", str(certificates["grid"].parent))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates["public"]))
    monkeypatch.setenv("X509_USER_PROXY", str(tmp_path / "proxy"))
    monkeypatch.setenv("BEARER_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.delenv("BEARER_TOKEN", raising=False)
    monkeypatch.setenv("CLUSTERBIN_STORAGE_RETRIES", "0")
    with contextlib.ExitStack() as stack:

        def start(trusted_by="grid"):
            server = stack.enter_context(WebServer(certificates.get(trusted_by)))
            stack.callback(server.shutdown)
            return server

        yield start
