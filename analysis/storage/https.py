"""Requests to one HTTPS server: certificates, redirects, and who may see the token.

A token whose audience names servers goes to those alone. Any other token goes only to a server that the user has named,
that has refused a request without it, and whose certificate is from one of the grid's authorities.
"""

import functools
import io
import logging
import os
import re
import ssl
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import urllib3

from analysis.storage import credentials
from analysis.storage.base import ANSWER_SECONDS, CONNECT_SECONDS, Failure

REDIRECTS = (301, 302, 303, 307, 308)
REFUSALS = (401, 403)
READING_METHODS = ("GET", "HEAD", "OPTIONS", "PROPFIND")
MAX_REDIRECTS = 10
CONNECTIONS = 8  # to one server, kept open
QUERY = re.compile(r"\?\S+")  # a redirector puts the token there

_wanting_token: set[str] = set()  # the servers that have refused a request, and then taken it with the token


class Answer(NamedTuple):
    """A server's final answer, and the URL that gave it. That may hold the token, so it must never be shown."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    url: str

    def __repr__(self) -> str:
        return f"Answer({self.status})"


class Request(NamedTuple):
    """What is asked. `follows` says whether a redirect is followed, or is the answer."""

    method: str
    url: str
    headers: Mapping[str, str] = {}
    body: bytes | None = None
    follows: bool = True


class _Untrusted(Failure):
    """The server's certificate does not verify."""


def send(request: Request, shortcut: str = "") -> Answer:
    """Return the answer to a request, whatever its status, or raise a `Failure` if there is none.

    Args:
        request: Its URL is one that the user has named.
        shortcut: Where an earlier request for this URL was redirected to.
    """
    token = credentials.find_token()
    if token is None or not credentials.is_valid(token):
        return _follow(request, shortcut, None)
    server = urlsplit(request.url).netloc
    if token.servers or server in _wanting_token:
        return _follow(request, shortcut, token)

    answer = _follow(request, shortcut, None)
    if answer.status not in REFUSALS:
        return answer
    try:
        answer = _follow(request, "", token)
    except _Untrusted:
        return answer
    if answer.status not in REFUSALS:
        _wanting_token.add(server)
    return answer


def failure_of(answer: Answer, url: str) -> Failure:
    """Return the failure that the status of an answer for `url` stands for."""
    text = re.sub(r"<[^>]*>", " ", answer.body[:2000].decode(errors="replace"))
    words = [word for word in QUERY.sub("", text).split() if len(word) < 100]  # a longer one may be a token
    token = credentials.find_token()
    detail = " ".join(words)
    if token and token.text:
        detail = detail.replace(token.text, "")
    cause = f"the server answers {answer.status}" + (f" ({detail[:200]})" if detail else "")

    if answer.status in REFUSALS:
        return Failure(cause, advice=credentials.advice(_why_withheld(token, url)))
    is_busy = answer.status in (408, 423, 429) or answer.status >= 500
    return Failure(cause, may_pass=is_busy and answer.status not in (501, 507))  # not implemented; no space


def _why_withheld(token: credentials.Token | None, url: str) -> str:
    """Return why a valid token was kept from the server of a URL; nothing if it was not."""
    if token is None or not credentials.is_valid(token):
        return ""
    if token.servers and not _is_named(token, url):
        return f"{token} is meant for {', '.join(token.servers)}, so it was not sent"
    if not token.servers and credentials.ca_folder() is None:
        return f"{token} goes only to servers of the grid: set X509_CERT_DIR to the folder of its authorities"
    return ""


def _is_named(token: credentials.Token, url: str) -> bool:
    parts = urlsplit(url)
    return token.names(parts.hostname or "", parts.port or 443)


def _follow(request: Request, shortcut: str, token: credentials.Token | None) -> Answer:
    """Send a request, and then again to wherever it is redirected, with the token for those who may see it."""
    url = shortcut or request.url
    for _ in range(MAX_REDIRECTS):
        headers = dict(request.headers)
        is_secure = url.startswith("https://")
        only_grid = False
        if token and token.text in unquote(url):  # the storage itself hands the token on to one of its servers
            if not is_secure:
                raise Failure("the server would pass the token on without encryption", may_pass=False)
            headers["Authorization"] = f"Bearer {token.text}"
        elif token and is_secure and _is_named(token, url):
            headers["Authorization"] = f"Bearer {token.text}"
        elif token and is_secure and not token.servers and urlsplit(url).netloc == urlsplit(request.url).netloc:
            headers["Authorization"] = f"Bearer {token.text}"
            only_grid = True

        answer = _send_once(request._replace(url=url, headers=headers), only_grid)
        if answer.status not in REDIRECTS or not request.follows or "Location" not in answer.headers:
            return answer
        url = urljoin(url, answer.headers["Location"])
    raise Failure(f"more than {MAX_REDIRECTS} redirects", may_pass=False)


def _send_once(request: Request, only_grid: bool, may_repeat: bool = True) -> Answer:
    server = urlsplit(request.url).netloc
    pool = _pool(os.getpid(), credentials.ca_folder(), only_grid, *_proxy_file())
    headers = dict(request.headers)
    body = None
    if request.body is not None:
        body = io.BytesIO(request.body)  # sent in blocks, so the timeout is for each and not for the whole
        headers["Content-Length"] = str(len(request.body))
    try:
        response = pool.request(
            request.method, request.url, body, headers=headers, redirect=False, preload_content=False
        )
        if "Range" in request.headers and response.status == 200:  # it would send the whole file
            response.close()
            return Answer(response.status, response.headers, b"", request.url)
        return Answer(response.status, response.headers, response.read(decode_content=False), request.url)
    except urllib3.exceptions.HTTPError as error:
        reason = error.args[-1] if error.args else error
        # A server may close an open connection just as we use it again, which says nothing about that server.
        has_hung_up = isinstance(reason, (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError))
        if has_hung_up and may_repeat and request.method in READING_METHODS:
            return _send_once(request, only_grid, may_repeat=False)
        if isinstance(reason, ssl.SSLCertVerificationError):
            raise _Untrusted(
                f"the certificate of {server} cannot be verified ({reason.verify_message}); X509_CERT_DIR must name "
                "the folder of the grid's certificate authorities",
                may_pass=False,
            ) from None
        if isinstance(reason, ssl.SSLError) and re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA|HANDSHAKE)", str(reason)):
            raise Failure(f"{server} refuses the connection", advice=credentials.advice()) from None
        cause = QUERY.sub("", str(error.__cause__ or reason))
        raise Failure(f"the server {server} does not answer: {cause}") from None


def _proxy_file() -> tuple[str, float]:
    """Return the path of a valid proxy and when it expires. An expired one would shut us out of public servers too."""
    proxy = credentials.find_proxy()
    return (str(proxy.path), proxy.expires) if proxy and credentials.is_valid(proxy) else ("", 0)


@functools.cache
def _pool(pid: int, ca_folder: str | None, only_grid: bool, proxy: str, proxy_expires: float) -> urllib3.PoolManager:
    """Return the open connections. A forked process needs its own, and a renewed proxy new ones."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # verifies the certificate and the host's name
    if ca_folder:
        context.load_verify_locations(capath=ca_folder)
    if not only_grid:
        context.load_default_certs()
    if proxy:
        try:
            context.load_cert_chain(proxy, password="")
        except ssl.SSLError:
            raise Failure(f"{proxy} holds no usable key", advice=credentials.advice()) from None
    for name in ("connection", "connectionpool"):
        logging.getLogger(f"urllib3.{name}").addFilter(_without_query)
    timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=ANSWER_SECONDS)
    return urllib3.PoolManager(100, ssl_context=context, maxsize=CONNECTIONS, timeout=timeout, retries=False)


def _without_query(record: logging.LogRecord) -> bool:
    """Keep the token out of urllib3's own log of each request."""
    record.msg, record.args = QUERY.sub("", record.getMessage()), None
    return True
