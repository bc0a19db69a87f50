"""Rucio's own server, whose sites are folders on the guarded storage. All names are in the scope `cms`."""

import json
import shutil
import subprocess
import zlib
from pathlib import Path

from tests.grid.daemons import Daemons


class Rucio(Daemons):
    name = "rucio"
    SITES = {  # the server of each, and its protocols
        "T1_Tape": ("public", ["root"]),
        "T2_Proxy": ("proxy", ["davs"]),
        "T2_ProxyToo": ("proxy", ["davs"]),
        "T2_ProxyRoot": ("proxy", ["root"]),
        "T2_Public": ("public", ["davs"]),
        "T2_Token": ("token", ["davs"]),
    }

    def __init__(self, storage):
        super().__init__(storage.site)
        self.storage = storage
        self.environment = {"RUCIO_CONFIG": str(self.config)}

    def start(self):
        installation = self.site.software / "rucio"
        subprocess.run([Path(__file__).with_name("install_rucio.sh"), installation], check=True)
        script = shutil.copy(Path(__file__).with_name("rucio_server.py"), self.folder)
        host = self.storage.authority.folder / "host"
        with (self.folder / "server.out").open("w") as log:
            self.running["server"] = subprocess.Popen(
                self.site.command(installation / "bin/python", script, f"{host}.pem", f"{host}.key"),
                env=self.site.environment | self.environment | {"RUCIO_HTTPD_ENCODED_SLASHES_NO_DECODE": "true"},
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        for site, (server, schemes) in self.SITES.items():
            self.call("add_site", site, schemes, self.storage.PORTS[server], site.endswith("Tape"))

    def call(self, function, *arguments):
        """Call a function of rucio_server.py."""
        server = self.running["server"]
        print(json.dumps([function, *arguments]), file=server.stdin, flush=True)
        assert server.stdout.readline() == "done\n", self.log("server")

    def requests(self):
        """The number of requests that clients have made."""
        return self.log("server").count(" HTTP/1.1")

    def replica(self, site, name):
        """The path on the site's disk of a file's replica."""
        return self.storage.disk(self.SITES[site][0]) / site / "cms" / name.lstrip("/")

    def add_replicas(self, files, sites):
        """Store files, given as their bytes by name, at each of the sites."""
        described = []
        for name, content in files.items():
            described.append({"name": name, "bytes": len(content), "adler32": f"{zlib.adler32(content):08x}"})
            for site in sites:
                self.replica(site, name).parent.mkdir(parents=True, exist_ok=True)
                self.replica(site, name).write_bytes(content)
        for site in sites:
            self.call("add_replicas", site, described)

    def add_dataset(self, name, files, sites):
        """Add a container with one dataset of these files, `NAME#1`, as CMS has them."""
        self.add_replicas(files, sites)
        self.call("add_collection", name, "CONTAINER")
        self.call("add_collection", f"{name}#1", "DATASET")
        self.call("attach", f"{name}#1", list(files))
        self.call("attach", name, [f"{name}#1"])
