"""Which of the user's credentials can go to jobs. One that is about to expire is refused before any job is sent."""

import os
import time

from analysis.errors import AnalysisError
from analysis.storage.credentials import GET_PROXY, Proxy, Token, ca_folder, find_proxy, find_token, is_valid

MIN_SECONDS_LEFT = 300
NEW_PROXY = GET_PROXY.format(organisation="VO")


def valid_proxy() -> Proxy | None:
    """Return the user's X.509 proxy, or None if there is none."""
    proxy = find_proxy()
    if proxy:
        _refuse_expired(proxy)
    elif named := os.environ.get("X509_USER_PROXY"):
        raise AnalysisError(f"X509_USER_PROXY={named}: there is no such file; make it with {NEW_PROXY}")
    return proxy


def valid_token() -> Token | None:
    """Return the user's bearer token, which lies in a file, or None if there is none."""
    token = find_token()
    if token and not token.path:
        raise AnalysisError("BEARER_TOKEN cannot go to jobs safely; put it into a file and set BEARER_TOKEN_FILE")
    if token:
        _refuse_expired(token)
    elif named := os.environ.get("BEARER_TOKEN_FILE"):
        raise AnalysisError(f"BEARER_TOKEN_FILE={named}: there is no such file; make it with {Token(None, '').renewal}")
    return token


def describe() -> str:
    """Return a line on the credentials that this process has, with their lifetimes."""
    parts = []
    for kind, credential in ("proxy", valid_proxy()), ("token", valid_token()):
        if credential:
            parts.append(f"a {kind} for {(credential.expires - time.time()) / 3600:.1f} hours")
        else:
            parts.append(f"no {kind}")
    parts.append(f"the grid's CA folder {ca_folder() or 'is missing'}")
    return ", ".join(parts)


def _refuse_expired(credential: Proxy | Token) -> None:
    if is_valid(credential, MIN_SECONDS_LEFT):
        return
    if is_valid(credential):
        problem = f"expires within {MIN_SECONDS_LEFT // 60} minutes"
    else:
        problem = "has expired" if credential.expires else "is unreadable"
    raise AnalysisError(f"{credential} {problem}: renew it with {credential.renewal}, and run the same command again")
