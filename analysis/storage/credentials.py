"""The user's X.509 proxy and bearer token, and the grid's certificate authorities, all found where WLCG tools look."""

import base64
import json
import math
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from analysis.errors import AnalysisError

USUAL_CA_FOLDERS = ("/etc/grid-security/certificates", "/cvmfs/grid.cern.ch/etc/grid-security/certificates")
ANY_AUDIENCE = "https://wlcg.cern.ch/jwt/v1/any"
TOKEN_TEXT = re.compile(r"[\w.~+/=-]+", re.ASCII)  # RFC 6750
GET_PROXY = "`voms-proxy-init -voms {organisation}`"
GET_TOKEN = "`htgettoken` or `oidc-token ACCOUNT > {path}`"


@dataclass(frozen=True)
class Proxy:
    """A proxy's file, the time at which it expires in seconds since 1970, and the VO that it was made for."""

    path: Path
    expires: float
    organisation: str = "VO"

    @property
    def renewal(self) -> str:
        """The command that renews it."""
        return GET_PROXY.format(organisation=self.organisation)

    def __str__(self) -> str:
        return f"the proxy {self.path}"


@dataclass(frozen=True)
class Token:
    """A bearer token. It has no `path` if it comes from BEARER_TOKEN. `servers` are those that its audience names."""

    path: Path | None
    text: str = field(repr=False)
    expires: float = math.inf
    servers: tuple[str, ...] = ()

    @property
    def renewal(self) -> str:
        """The commands that renew it."""
        return GET_TOKEN.format(path=self.path or "$BEARER_TOKEN_FILE")

    def names(self, host: str, port: int) -> bool:
        """Return whether its audience names a server."""
        return host in self.servers or f"{host}:{port}" in self.servers

    def __str__(self) -> str:
        return f"the token in {self.path or 'BEARER_TOKEN'}"


def find_proxy() -> Proxy | None:
    """Return the user's proxy, even if it has expired; None if there is none."""
    path = _first_file(os.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.getuid()}")
    if path is None:
        return None
    from cryptography import x509

    try:
        chain = x509.load_pem_x509_certificates(path.read_bytes())
    except (OSError, ValueError):
        return Proxy(path, expires=0)
    expires = min(certificate.not_valid_after_utc for certificate in chain).timestamp()
    membership = re.search(rb"/([A-Za-z][\w.-]*)/Role=", chain[0].tbs_certificate_bytes)  # in the VOMS extension
    return Proxy(path, expires, membership[1].decode() if membership else "VO")


def find_token() -> Token | None:
    """Return the user's token, even if it has expired; None if there is none."""
    path = None
    text = os.environ.get("BEARER_TOKEN", "").strip()
    if not text:
        name = f"bt_u{os.getuid()}"
        named = os.environ.get("BEARER_TOKEN_FILE")
        usual = [f"{os.environ.get('XDG_RUNTIME_DIR', '/tmp')}/{name}", f"/tmp/{name}"]
        path = _first_file(named) if named else _first_file(*usual)
        if path is None:
            return None
        text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not TOKEN_TEXT.fullmatch(text):
        return Token(path, "", expires=0)

    try:
        encoded_claims = text.split(".")[1]  # header.claims.signature
        claims = json.loads(base64.urlsafe_b64decode(encoded_claims + "=="))  # a token omits the padding
        return Token(path, text, float(claims["exp"]), _servers_in(claims.get("aud", [])))
    except (IndexError, KeyError, TypeError, ValueError):
        return Token(path, text)  # one that only its storage can read, such as a macaroon


def is_valid(credential: Proxy | Token, for_seconds: float = 0) -> bool:
    """Return whether a credential is readable, and will not expire within so many seconds."""
    return credential.expires > time.time() + for_seconds


def ca_folder() -> str | None:
    """Return the folder with the grid's certificate authorities; None if this machine has none."""
    if named := os.environ.get("X509_CERT_DIR"):
        if not os.path.isdir(named):
            raise AnalysisError(f"X509_CERT_DIR={named}: there is no such folder")
        return named
    return next(filter(os.path.isdir, USUAL_CA_FOLDERS), None)


def advice(token_withheld: str = "") -> str:
    """Return what to do about a server that refuses the user, with the command that renews a credential.

    `token_withheld` says why the server did not get a valid token, if it did not.
    """
    proxy, token = find_proxy(), find_token()
    sentences = []
    found: list[Proxy | Token] = [credential for credential in (proxy, token) if credential]
    for credential in found:
        if credential is token and token_withheld:
            sentences.append(token_withheld)
        elif is_valid(credential):
            sentences.append(f"{credential} was not enough: check its rights, or renew it with {credential.renewal}")
        elif credential.expires:
            sentences.append(f"{credential} has expired: renew it with {credential.renewal}")
        else:
            sentences.append(f"{credential} is unreadable: renew it with {credential.renewal}")
    if not proxy:
        place = os.environ.get("X509_USER_PROXY")
        command = GET_PROXY.format(organisation="VO")
        sentences.append(f"there is no proxy{f' at {place}' if place else ''}: get one with {command}")
    if not token:
        command = GET_TOKEN.format(path=os.environ.get("BEARER_TOKEN_FILE") or f"/tmp/bt_u{os.getuid()}")
        sentences.append(f"there is no token: if the storage takes one, get it with {command}")
    return "; ".join(sentences)


def _first_file(*paths: str) -> Path | None:
    return next((Path(path).absolute() for path in paths if os.path.isfile(path)), None)


def _servers_in(audience: str | list[str]) -> tuple[str, ...]:
    """Return each `HOST` or `HOST:PORT` of an audience; none if it is any storage, or a mere name such as "cms"."""
    names = [audience] if isinstance(audience, str) else audience
    if ANY_AUDIENCE in names:
        return ()
    servers = []
    for name in names:
        if "://" in name:
            servers.append(urlsplit(name).netloc.lower())
        elif "." in name or ":" in name:
            servers.append(name.lower())
    return tuple(servers)
