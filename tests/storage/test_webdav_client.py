"""The WebDAV client against servers with other habits than XRootD's."""

import base64
import json
import logging
import time
import zlib

import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.storage.base import Entry, Failure
from analysis.storage.clients import storage_at
from analysis.storage.patterns import RemoteFolders
from analysis.storage.remote_file import RemoteFile
from analysis.storage.webdav import parse_listing

ANY = "https://wlcg.cern.ch/jwt/v1/any"


def write_token(folder, audience=ANY, seconds=600):
    claims = json.dumps({"aud": audience, "exp": time.time() + seconds}).encode()
    token = f"header.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.SECRET"
    (folder / "token").write_text(f"{token}\r\n")
    return token


def demand_token(server):
    server.intercept = lambda request: None if "SECRET" in str(request.headers) else (401, {}, b"")


def redirect(server, location):
    server.intercept = lambda request: (307, {"Location": location.format(path=request.path)}, b"")


def read(server):
    return storage_at(server.address).read("/file")


@pytest.mark.parametrize("habit", ["apart", "joined", "ignored", "first"])
def test_webdav_ranges_are_those_of_the_file(serve, habit):
    rng = np.random.default_rng(0)
    server = serve()
    server.many_ranges = habit
    # The content looks like the headers of parts.
    server.files["/a b"] = content = b"".join(rng.bytes(99) + b"bytes 1-2/3\r\n\r\n--cut" for _ in range(5000))
    with RemoteFile(f"{server.address}/a b") as file:
        for count in (0, 1, 3, 8, 8, 40):
            ranges = [(start, start + int(rng.integers(0, 9000))) for start in rng.integers(0, 610_000, count).tolist()]
            assert file.read_ranges(ranges) == [content[start:stop] for start, stop in ranges]
        assert file.adler32() == zlib.adler32(content)

        server.files["/a b"] += b"more"
        with pytest.raises(AnalysisError, match="has changed while it was read"):
            file.read(1)


def test_webdav_finds_a_file_on_a_plain_web_server(serve):
    server = serve("public")
    server.files["/data/a.root"] = b"abc"
    url = f"{server.address}/data/a.root"
    assert RemoteFolders().match(url) == [(url, (url, 3, 60))]
    with pytest.raises(AnalysisError, match=r"cannot find .*b\.root"):
        RemoteFolders().match(f"{server.address}/data/b.root")
    with pytest.raises(AnalysisError, match=r"cannot list .* 405"):
        RemoteFolders().match(f"{server.address}/data/*.root")


def test_webdav_tries_again_and_never_takes_a_failure_for_a_missing_file(serve, monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    server = serve()
    server.files["/file"] = b"whole"
    answers = [(200, {"Content-Length": 5}, b"who"), (503, {}, b"")]
    server.intercept = lambda request: answers.pop() if answers else None
    assert storage_at(server.address, retries=5).read("/file") == b"whole"
    assert delays == [1, 2]

    for status in (500, 403, 200):
        server.intercept = lambda request, status=status: (status, {}, b"<html>Please log in</html>")
        with pytest.raises(AnalysisError, match="cannot reach"):
            storage_at(server.address).stat("/other")
    redirect(server, "{path}")
    with pytest.raises(AnalysisError, match="more than 10 redirects"):
        read(server)


def test_webdav_writes_through_a_door_that_does_not_read_the_upload(serve):
    door, pool = serve(), serve()
    pool.files = door.files
    pool.folders |= {"/a/b"}
    storage = storage_at(door.address)
    storage.write("/a/b/small", b"first")
    assert door.folders >= {"/a", "/a/b"}

    door.intercept = lambda request: request.command == "PUT" and (307, {"Location": pool.address + request.path}, b"")
    storage_at(door.address).write("/a/b/large", bytes(10_000_000))
    assert {name: len(content) for name, content in door.files.items()} == {"/a/b/small": 5, "/a/b/large": 10_000_000}

    door.intercept = lambda request: request.command == "MOVE" and (507, {}, b"no space")
    with pytest.raises(AnalysisError, match="no space"):
        storage.write("/a/b/small", b"second")
    assert door.files["/a/b/small"] == b"first"
    assert len(door.files) == 2


def test_webdav_verifies_certificates_and_host_names(serve):
    unknown, known = serve("unknown"), serve()
    for address in (unknown.address, known.address.replace("localhost", "127.0.0.1")):
        with pytest.raises(AnalysisError, match=r"certificate .* cannot be verified .* X509_CERT_DIR"):
            storage_at(address, retries=5).read("/file")
    assert unknown.seen == known.seen == []


def test_credentials_a_token_for_any_storage_goes_only_to_grid_servers_that_ask(serve, tmp_path):
    write_token(tmp_path)
    storage, is_open, outsider, target = serve(), serve(), serve("public"), serve()
    for server in (storage, is_open, outsider, target):
        server.files["/file"] = b"text"
    for server in (storage, outsider, target):
        demand_token(server)
    assert read(storage) == read(is_open) == b"text"
    with pytest.raises(AnalysisError, match="answers 401"):
        read(outsider)
    redirect(storage, target.address + "{path}")
    with pytest.raises(AnalysisError, match="answers 401"):
        read(storage)
    assert all(server.seen and not server.has_seen("SECRET") for server in (is_open, outsider, target))


def test_credentials_a_token_with_an_audience_goes_only_there(serve, tmp_path):
    named, other = serve("public"), serve()
    write_token(tmp_path, ["cms", named.address])
    for server in (named, other):
        server.files["/file"] = b"text"
        demand_token(server)
    assert read(named) == b"text"
    with pytest.raises(AnalysisError, match=f"is meant for localhost:{named.server_port}, so it was not sent"):
        read(other)
    assert not other.has_seen("SECRET")


def test_credentials_a_token_is_in_no_log_no_message_and_no_plain_connection(serve, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    door, pool, plain = serve(), serve(), serve(None)
    token = write_token(tmp_path, door.address)
    pool.intercept = lambda request: (500, {}, f"{request.path} {request.headers['Authorization']}".encode())
    for target, cause in (pool, "answers 500"), (plain, "without encryption"):
        redirect(door, f"{target.address}/file?authz=Bearer%20{token}")
        with pytest.raises(AnalysisError, match=cause) as raised:
            read(door)
        assert "SECRET" not in str(raised.getrepr(style="short"))
    assert "GET /file" in caplog.text
    assert "SECRET" not in caplog.text
    assert plain.seen == []

    plain.files["/file"] = b"text"  # as the pools of dCache serve it
    redirect(door, f"{plain.address}/file?ticket=1")
    assert read(door) == b"text"
    assert not plain.has_seen("SECRET")


@pytest.mark.parametrize("name", ["token", "proxy"])
def test_credentials_that_are_unreadable_are_named(serve, tmp_path, name):
    (tmp_path / name).write_text("SECRET\nsecond line")
    server = serve()
    demand_token(server)
    with pytest.raises(AnalysisError, match=f"{tmp_path / name} is unreadable: renew it with `") as raised:
        read(server)
    assert "SECRET" not in str(raised.value)


def test_webdav_listings_as_other_servers_write_them():
    listing = """<d:multistatus xmlns:d="DAV:">
      <d:response><d:href>https://host:2880/top/</d:href>
        <d:propstat><d:prop><d:resourcetype><d:collection/></d:resourcetype></d:prop></d:propstat>
        <d:propstat><d:prop><d:getcontentlength/></d:prop><d:status>HTTP/1.1 404</d:status></d:propstat></d:response>
      <d:response><d:href>/top/a%20b.root</d:href><d:propstat><d:prop><d:getcontentlength>7</d:getcontentlength>
        <d:getlastmodified>Thu, 01 Jan 1970 00:01:00 GMT</d:getlastmodified></d:prop></d:propstat></d:response>
    </d:multistatus>"""
    entries = parse_listing(listing.encode())
    assert entries["/top"].is_folder
    assert entries["/top/a b.root"] == Entry(False, 7, 60)
    for damaged in (listing[:-30], listing.replace(">7<", "><")):
        with pytest.raises(Failure):
            parse_listing(damaged.encode())


def test_webdav_asks_again_at_once_where_a_server_hangs_up(serve):
    server = serve()
    server.files["/file"] = b"whole"
    hang_ups = [1]

    def hang_up(request):
        if hang_ups:
            hang_ups.pop()
            raise ConnectionAbortedError

    server.intercept = hang_up
    assert read(server) == b"whole"
    hang_ups += [1, 2]
    with pytest.raises(AnalysisError, match="does not answer"):
        read(server)
