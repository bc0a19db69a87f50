"""What a workflow's jobs take along: a script, our code, the analysis, credentials, and Python if they lack it."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from law.task.proxy import ProxyCommand

import analysis
from analysis.errors import AnalysisError
from analysis.storage.credentials import Token, ca_folder
from analysis.storage.urls import is_remote
from tasks.batch import bundles, credentials
from tasks.batch.system import BatchSystem, Payload
from tasks.core import storage

if TYPE_CHECKING:
    from tasks.batch.workflow import BatchWorkflow

# The first three choose numerical kernels, and so the rounding.
FORWARDED = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NPY_DISABLE_CPU_FEATURES", "CLUSTERBIN_STORAGE_RETRIES")


def pack(task: "BatchWorkflow", system: BatchSystem, folder: Path) -> Payload:
    """Pack all that the task's jobs need, write their script into `folder`, and return where it all lies."""
    batch = task.analysis.batch
    output = storage.output_location()
    shared = _shares_environment(task, system)
    proxy = token = None
    on_grid = system.is_on_grid or _is_on_grid(task)
    if on_grid:
        proxy = credentials.valid_proxy()
        token = credentials.valid_token()
    proxy_file = proxy.path if proxy else None
    token_file = token.path if token else None

    root = Path(analysis.__file__).parents[1]
    code = bundles.files_in(root / "analysis", "code/analysis") | bundles.files_in(root / "tasks", "code/tasks")
    settings: dict[str, object] = {f"export {name}": os.environ[name] for name in FORWARDED if name in os.environ}
    if not shared and not sys.prefix.startswith("/cvmfs/"):
        code["zstd"] = bundles.zstd()  # not every worker has it
        python = bundles.upload_python()
        settings["python_url"] = python.url.replace("davs://", "https://", 1)  # as curl knows it
        settings["python_sha256"] = python.sha256
        settings["token_for_python"] = token and _may_see(python.url, token)

    archives = {"code_archive": bundles.bundle("code", code), "project_archive": _project(task)}
    site = bundles.site_folders()[0]
    settings |= {
        "export CLUSTERBIN_OUTPUT": output,
        **archives,
        "jobs_folder": storage.jobs_folder(""),
        "python": sys.executable,
        "site_packages": site,
        "versions": " ".join(path.name for path in site.glob("*.dist-info")),
        "worker_cache": batch.worker_cache,
        "image": None if system.starts_image(batch) else batch.image,
        "proxy": proxy_file,
        "token": token_file,
        "ca_folder": ca_folder() if on_grid else None,
    }
    lines = "".join(f"{name}={shlex.quote(str(value or ''))}\n" for name, value in settings.items())
    script = folder / "job.sh"
    script.write_text(f"#!/usr/bin/env bash\n{lines}{Path(__file__).with_name('job.sh').read_text()}")
    script.chmod(0o755)
    return Payload(script, list(archives.values()), proxy_file, token_file, task.job_folder.name, batch)


def _shares_environment(task: "BatchWorkflow", system: BatchSystem) -> bool:
    """Return whether the jobs can use the submit node's Python environment in place."""
    output = storage.output_location()
    shared = task.analysis.batch.shared_filesystem
    if shared is None:
        return system.shares_files or not is_remote(output)
    if not shared and not is_remote(output):
        raise AnalysisError(
            f"{task.project.config.path}: batch.shared_filesystem is false, so jobs cannot write to {output}; "
            "set CLUSTERBIN_OUTPUT to a root:// URL"
        )
    return shared


def _is_on_grid(task: "BatchWorkflow") -> bool:
    """Return whether the jobs meet a compute element or grid storage, which may ask for credentials."""
    project = task.project
    inputs = [file.path for dataset in project.config.all_datasets for file in project.files(dataset)]
    return bool(task.analysis.batch.grid_resource) or any(map(is_remote, [storage.output_location(), *inputs]))


def _may_see(url: str, token: Token) -> bool:
    """Return whether a token may go to the server of a URL, which it may unless its audience names only others."""
    server = urlsplit(url)
    return not token.servers or token.names(server.hostname or "", server.port or 443)


def _project(task: "BatchWorkflow") -> Path:
    """Return an archive of the configuration, the user's files, and the order that `job.py` carries out."""
    command = ProxyCommand(task, {"workflow", "effective_workflow"}, ["workers", f"{task.task_family}-*"])
    cores = task.analysis.batch.cores
    module = type(task).__module__
    if module == "__main__":
        raise AnalysisError(f"a job cannot import {task.task_family} from a script or notebook; move it to a module")
    order = {
        "module": module,
        "user_classes": [code.model_dump(mode="json") for code in task.user_classes()],
        "arguments": [task.task_family, f"--workers={cores}", *shlex.split(command.build(skip_run=True))],
        "fingerprint": task.fingerprint,
    }
    snapshot, files = task.project.snapshot()
    copies = {f"project/files{os.path.abspath(path)}": path for path in sorted(files)}
    records = {"project/project.json": snapshot, "project/order.json": json.dumps(order).encode()}
    return bundles.bundle("project", {**records, **copies})
