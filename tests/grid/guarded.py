"""Storage that checks credentials. Each server speaks XRootD and WebDAV on one port, and gives checksums."""

from tests.grid.credentials import ANY_AUDIENCE, ISSUER, ORGANISATION
from tests.grid.daemons import Storage


class GuardedStorage(Storage):
    """`proxy` demands a VOMS proxy, `token` a token and `public` nothing.

    `door` redirects to `left` and `right`, which take a token.
    """

    name = "guarded"
    PORTS = {"proxy": 11100, "token": 11101, "public": 11102, "door": 11103, "left": 11104, "right": 11105}
    CLUSTER = ("door", "left", "right")

    def __init__(self, site, authority):
        super().__init__(site)
        self.authority = authority
        self.config.write_text(self.config.read_text().replace("@AUTHORITY@", str(authority.folder)))
        (self.folder / "members").write_text(f"g /{ORGANISATION} / a\n")
        audiences = [ANY_AUDIENCE, *(self.url(server, "https") for server in self.PORTS)]
        (self.folder / "issuers").write_text(
            f"[Global]\naudience = {','.join(audiences)}\nonmissing = deny\n"
            f"[Issuer test]\nissuer = {ISSUER}\nbase_path = /\n"
        )
        authority.trust_tokens(site.make_folder(self.folder / "cache"))

    def url(self, server, scheme="davs"):
        return f"{scheme}://localhost:{self.PORTS[server]}" + ("/" if scheme == "root" else "")

    def disks(self, server):
        return [self.disk(name) for name in (["left", "right"] if server == "door" else [server])]

    def start(self):
        """Start whatever does not run."""
        variables = self.authority.environment | {"XDG_CACHE_HOME": self.folder / "cache"}
        environment = ["env", *(f"{name}={value}" for name, value in variables.items())]
        for server in self.PORTS:
            self.disk(server)
            for program in ["cmsd", "xrootd"] if server in self.CLUSTER else ["xrootd"]:
                if (name := f"{server}_{program}") not in self.running:
                    self.launch(name, *environment, program, "-I", "v4", "-n", server, "-c", self.config)
        self.wait_until(lambda: all("initialization completed" in self.log(name) for name in self.running))
        token = f"BEARER_TOKEN_FILE={self.authority.token(self.folder / 'token.jwt')}"
        locate = (*environment, token, "timeout", 5, "xrdfs", self.url("door", "root"), "locate", "*")
        self.wait_until(lambda: self.site.run(*locate, check=False).count("Server") == 2)
