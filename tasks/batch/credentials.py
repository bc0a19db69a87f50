"""The user's grid credentials: found where WLCG tools put them, and checked before any job is sent."""

import base64
import json
import os
import subprocess
import time
from pathlib import Path

from analysis.errors import AnalysisError

MIN_SECONDS_LEFT = 300


def valid_proxy() -> Path | None:
    """Return the file of the user's X.509 proxy, or None if there is none. One that is about to expire is an error."""
    path = _find("X509_USER_PROXY", f"/tmp/x509up_u{os.getuid()}")
    if path is None:
        return None
    command = ["openssl", "x509", "-noout", "-checkend", str(MIN_SECONDS_LEFT), "-in", str(path)]
    if subprocess.run(command, capture_output=True).returncode:
        raise AnalysisError(f"{path}: the X.509 proxy has expired or is unreadable; renew it with voms-proxy-init")
    return path


def valid_token() -> Path | None:
    """Return the file of the user's bearer token, or None if there is none. One that is about to expire is an error."""
    name = f"bt_u{os.getuid()}"
    runtime_folder = os.environ.get("XDG_RUNTIME_DIR", "/tmp")
    path = _find("BEARER_TOKEN_FILE", f"{runtime_folder}/{name}", f"/tmp/{name}")
    if path is None and os.environ.get("BEARER_TOKEN"):
        raise AnalysisError("BEARER_TOKEN cannot go to jobs safely; put it into a file and set BEARER_TOKEN_FILE")
    if path and _expiry(path) < time.time() + MIN_SECONDS_LEFT:
        raise AnalysisError(f"{path}: the bearer token has expired; get a new one")
    return path


def _find(variable: str, *defaults: str) -> Path | None:
    """Return the file that an environment variable names, or else the first of the defaults that exists."""
    if named := os.environ.get(variable):
        if not Path(named).is_file():
            raise AnalysisError(f"{variable}={named}: there is no such file")
        return Path(named).absolute()
    return next((path for path in map(Path, defaults) if path.is_file()), None)


def _expiry(token: Path) -> float:
    try:
        encoded_claims = token.read_bytes().split(b".")[1]  # header.claims.signature
        claims = json.loads(base64.urlsafe_b64decode(encoded_claims + b"=="))  # a token omits the padding
        return float(claims["exp"])
    except (IndexError, KeyError, TypeError, ValueError):
        raise AnalysisError(f"{token}: the bearer token is not a JSON web token with an expiry time") from None
