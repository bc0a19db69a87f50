"""A certificate authority and a token issuer for the tests, with one user of the organisation `physics`."""

import base64
import json
import shutil
import sqlite3
import time
from contextlib import closing

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.grid.daemons import USER

ISSUER = "https://localhost:11110"  # nothing listens there: the servers find its key in their cache
ANY_AUDIENCE = "https://wlcg.cern.ch/jwt/v1/any"
CA_SUBJECT = "/DC=test/CN=Test CA"
HOST_SUBJECT = "/DC=test/CN=localhost"
USER_SUBJECT = "/DC=test/CN=Test User"
ORGANISATION = "physics"


class Authority:
    """Its `folder` holds `certificates/`, `vomsdir/`, and `NAME.pem` and `NAME.key` for `ca`, `host` and `user`."""

    def __init__(self, site):
        self.site, self.folder = site, site.make_folder("authority")
        self.certificates = site.make_folder("authority/certificates")
        self._certify("ca", CA_SUBJECT, "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign")
        leaf = "basicConstraints=critical,CA:FALSE", "keyUsage=critical,digitalSignature,keyEncipherment"
        self._certify("host", HOST_SUBJECT, *leaf, "subjectAltName=DNS:localhost,IP:127.0.0.1")
        self._certify("user", USER_SUBJECT, *leaf)

        name = site.run("openssl", "x509", "-noout", "-hash", "-in", self.folder / "ca.pem").strip()
        shutil.copy(self.folder / "ca.pem", self.certificates / f"{name}.0")
        (self.certificates / f"{name}.signing_policy").write_text(
            f"access_id_CA X509 '{CA_SUBJECT}'\npos_rights globus CA:sign\ncond_subjects globus '\"/DC=test/*\"'\n"
        )
        vomsdir = site.make_folder(f"authority/vomsdir/{ORGANISATION}")
        (vomsdir / "localhost.lsc").write_text(f"{HOST_SUBJECT}\n{CA_SUBJECT}\n")
        self.environment = {"X509_CERT_DIR": str(self.certificates), "X509_VOMS_DIR": str(vomsdir.parent)}
        self._token_key = rsa.generate_private_key(65537, 2048)

    def _certify(self, name, subject, *extensions):
        command = ["openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "rsa:2048", "-noenc", "-days", 30]
        command += ["-subj", subject, "-keyout", self.folder / f"{name}.key", "-out", self.folder / f"{name}.pem"]
        if name != "ca":
            command += ["-CA", self.folder / "ca.pem", "-CAkey", self.folder / "ca.key"]
        for extension in extensions:
            command += ["-addext", extension]
        self.site.run(*command)

    def proxy(self, path, seconds=12 * 3600, member=True):
        """Write a proxy with so many seconds left, or an expired one for a negative number, and return its path."""
        command = ["voms-proxy-fake", "-quiet", "-rfc", "-certdir", self.certificates, "-out", self.folder / "new"]
        command += ["-cert", self.folder / "user.pem", "-key", self.folder / "user.key"]
        command += ["-hours", 24, "-pastproxy", 24 * 3600 - seconds]
        if member:
            command += ["-voms", ORGANISATION, "-uri", "localhost:15000", "-newformat"]
            command += ["-fqan", f"/{ORGANISATION}/Role=NULL/Capability=NULL"]
            command += ["-hostcert", self.folder / "host.pem", "-hostkey", self.folder / "host.key"]
        self.site.run(*command)
        return _write_secret(path, (self.folder / "new").read_text())

    def token(self, path, seconds=3600, audience=ANY_AUDIENCE, scope="storage.read:/ storage.modify:/"):
        """Write a WLCG token with so many seconds left, and return its path."""
        now = int(time.time())
        claims = {"wlcg.ver": "1.0", "iss": ISSUER, "sub": "user", "jti": str(time.time_ns()), "aud": audience}
        claims |= {"scope": scope, "iat": now - 86400, "nbf": now - 86400, "exp": now + seconds}
        header = {"alg": "RS256", "typ": "JWT", "kid": "test"}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in (header, claims))
        signature = self._token_key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return _write_secret(path, f"{signed}.{_encoded(signature)}\n")

    def trust_tokens(self, cache_home):
        """Put the issuer's key where the SciTokens library looks, given `cache_home` as XDG_CACHE_HOME."""
        modulus = self._token_key.public_key().public_numbers().n.to_bytes(256)
        key = {"kty": "RSA", "alg": "RS256", "use": "sig", "kid": "test", "e": "AQAB", "n": _encoded(modulus)}
        tomorrow = int(time.time()) + 86400
        entry = json.dumps({"jwks": {"keys": [key]}, "expires": tomorrow, "next_update": tomorrow})
        path = self.site.make_folder(cache_home / "scitokens") / "scitokens_cpp.sqllite"
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE keycache (issuer text UNIQUE PRIMARY KEY NOT NULL, keys text NOT NULL)")
            database.execute("INSERT INTO keycache VALUES (?, ?)", (ISSUER, entry))
        shutil.chown(path, USER.pw_uid)


def _encoded(content):
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def _write_secret(path, text):
    path.write_text(text)
    path.chmod(0o600)
    shutil.chown(path, USER.pw_uid, USER.pw_gid)
    return path
