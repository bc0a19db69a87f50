"""A large file takes longer to send than a server may take to answer."""

import time

import pytest

from analysis.storage import https

MEGABYTE = 1 << 20


@pytest.mark.slow
def test_webdav_uploads_may_take_longer_than_the_timeout(serve, monkeypatch):
    monkeypatch.setattr(https, "CONNECT_SECONDS", 2)
    https._pool.cache_clear()
    received = []

    def read_slowly(request):
        for _ in range(int(request.headers["Content-Length"]) // MEGABYTE):
            received.append(len(request.rfile.read(MEGABYTE)))
            time.sleep(0.05)
        return 201, {}, b""

    server = serve()
    server.intercept = read_slowly
    answer = https.send(https.Request("PUT", f"{server.address}/large", body=bytes(80 * MEGABYTE)))
    https._pool.cache_clear()
    assert (answer.status, sum(received)) == (201, 80 * MEGABYTE)
