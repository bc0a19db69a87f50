"""Rucio's server on SQLite, run by its own Python: rucio_server.py CERTIFICATE KEY.

Each line of its input is a call of one of the functions below, as JSON, and is answered by a line of output.
"""

import json
import os
import sys
import threading

from rucio.common.types import InternalAccount, InternalScope
from rucio.core import did, replica, rse, scope
from rucio.db.sqla import models, util
from rucio.db.sqla.constants import DatabaseOperationType, DIDType, ReplicaState, RSEType
from rucio.db.sqla.session import db_session, get_engine
from rucio.web.rest.flaskapi.v1.main import application
from werkzeug.serving import make_server

ROOT, CMS = InternalAccount("root"), InternalScope("cms")


def add_site(site, schemes, port, tape):
    site_id = rse.add_rse(site, rse_type=RSEType.TAPE if tape else RSEType.DISK)
    rse.add_rse_attribute(site_id, "lfn2pfn_algorithm", "identity")
    for priority, scheme in enumerate(schemes, 1):
        protocol = {"scheme": scheme, "hostname": "localhost", "port": port, "prefix": f"/{site}/"}
        domains = {"wan": {"read": priority}, "lan": {"read": priority}}
        rse.add_protocol(site_id, protocol | {"impl": "rucio.rse.protocols.mock.Default", "domains": domains})


def add_replicas(site, files):
    replica.add_replicas(rse.get_rse_id(site), [{"scope": CMS, **file} for file in files], ROOT)


def remove_replica(site, name):
    replica.update_replica_state(rse.get_rse_id(site), CMS, name, ReplicaState.UNAVAILABLE)


def add_collection(name, kind):
    did.add_did(CMS, name, DIDType[kind], ROOT)


def attach(name, members):
    did.attach_dids(CMS, name, [{"scope": CMS, "name": member} for member in members], ROOT)


def undecoded(environment, start_response):
    """Leave %2F in a name as it is, as Apache does for an experiment whose names hold slashes."""
    environment["PATH_INFO"] = environment["RAW_URI"].partition("?")[0]
    return application(environment, start_response)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Rucio logs to its output, and would block once nobody reads that
    models.register_models(get_engine())
    util.create_base_vo()
    util.create_root_account()
    with db_session(DatabaseOperationType.WRITE) as session:
        scope.add_scope(CMS, ROOT, session=session)
    server = make_server("127.0.0.1", 11120, undecoded, ssl_context=(sys.argv[1], sys.argv[2]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        globals()[function](*arguments)
        print("done", file=answers, flush=True)
