"""A small HTTPS server on loopback whose habits a test chooses, for what the real servers of tests/grid never do."""

import datetime
import http.server
import ssl
import subprocess
import threading
from urllib.parse import unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed(folder, name):
    """Write a certificate for localhost with its key into a new CA folder, and return the file."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    path = folder / name / "certificate.pem"
    path.parent.mkdir()
    path.write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    subprocess.run(["openssl", "rehash", path.parent], check=True)
    return path


class WebServer(http.server.ThreadingHTTPServer):
    """`files` are its contents by path. `intercept` may answer a request first, with (status, headers, body)."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.address = f"{'https' if certificate else 'http'}://localhost:{self.server_port}"
        self.files, self.folders, self.seen = {}, {"/", ""}, []
        self.many_ranges = "apart"  # or "joined", "ignored" or "first"
        self.intercept = lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def has_seen(self, text):
        return any(text in request for request in self.seen)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        self.server.seen.append(f"{self.requestline}\n{self.headers}")
        intercepted = self.server.intercept(self)
        status, headers, body = intercepted or self.served(unquote(urlsplit(self.path).path))
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        if intercepted:  # the body of the request is unread
            self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_MOVE = do_MKCOL = do_DELETE = do_OPTIONS = do_PROPFIND = respond

    def served(self, path):
        files, folders = self.server.files, self.server.folders
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command in ("PUT", "MKCOL") and path.rpartition("/")[0] not in folders:
            return 409, {}, b""
        if self.command == "PUT":
            files[path] = content
        elif self.command == "MKCOL":
            folders.add(path)
        elif self.command in ("OPTIONS", "PROPFIND"):
            return 405, {}, b""
        elif path not in files:
            return 404, {}, b""
        elif self.command == "MOVE":
            files[unquote(urlsplit(self.headers["Destination"]).path)] = files.pop(path)
        elif self.command == "DELETE":
            del files[path]
        else:
            return self.ranges_of(files[path])
        return 201, {}, b""

    def ranges_of(self, content):
        asked = self.headers.get("Range", "").removeprefix("bytes=")
        ranges = [tuple(map(int, text.split("-"))) for text in asked.split(",") if text]
        habit = self.server.many_ranges
        if not ranges or (len(ranges) > 1 and habit == "ignored"):
            return 200, {"Last-Modified": "Thu, 01 Jan 1970 00:01:00 GMT"}, content
        if len(ranges) == 1 or habit != "apart":
            first, last = ranges[0][0], ranges[-1 if habit == "joined" else 0][1]
            return 206, {"Content-Range": f"bytes {first}-{last}/{len(content)}"}, content[first : last + 1]
        body = b""
        for first, last in reversed(ranges):
            body += f"\r\n--cut\r\nContent-Range: bytes {first}-{last}/{len(content)}\r\n\r\n".encode()
            body += content[first : last + 1]
        return 206, {"Content-Type": "multipart/byteranges; boundary=cut"}, body + b"\r\n--cut--\r\n"

    def log_message(self, *arguments):
        pass
