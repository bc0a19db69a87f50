"""What goes into the submit file."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import law

import analysis
from analysis.config.batch import Batch
from analysis.errors import AnalysisError
from analysis.events.readers.files import is_remote
from tasks import storage
from tasks.batch import bundles, credentials
from tasks.project import Project

OWNER_ATTRIBUTE = "ClusterbinWorkflow"
# The first three choose numerical kernels, and so the rounding.
FORWARDED_VARIABLES = (
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "NPY_DISABLE_CPU_FEATURES",
    "CLUSTERBIN_STORAGE_RETRIES",
)


def resource_lines(batch: Batch) -> list[Any]:
    seconds = round(batch.hours * 3600)
    lines = {
        "request_memory": f"{round(batch.memory_gb * 1024)}MB",
        "request_disk": f"{round(batch.disk_gb * 1024)}MB",
        "request_cpus": batch.cores,
        "+MaxRuntime": seconds,
        "allowed_execute_duration": seconds,
        "container_image": batch.image,
        "accounting_group": batch.accounting_group,
        "grid_resource": batch.grid_resource,
        "periodic_remove": "JobStatus == 5",  # a held job must not outlive a killed submitter
    }
    return [*((key, value) for key, value in lines.items() if value is not None), *batch.submit_lines]


def configure_job(job: Any, project: Project, folder: Path, owner: str) -> Any:
    """Complete law's job description. `folder` is this workflow's own, `owner` marks its jobs in the queue."""
    batch, output = project.config.batch, storage.output_location()
    shared = not is_remote(output) if batch.shared_filesystem is None else batch.shared_filesystem
    if not shared and not is_remote(output):
        raise AnalysisError(
            f"{project.config.path}: batch.shared_filesystem is false, so jobs cannot write to {output}; "
            "set CLUSTERBIN_OUTPUT to a root:// URL"
        )
    inputs = [file.path for name in project.config.sources for file in project.files(name)]
    on_grid = batch.grid_resource or any(map(is_remote, [output, *inputs]))
    proxy, token = (credentials.valid_proxy(), credentials.valid_token()) if on_grid else (None, None)

    cache = storage.jobs_folder("bundles")
    shipped = [bundles.snapshot(cache, project, with_files=not shared)]
    shipped += [] if shared else [bundles.code(cache), bundles.interpreter(cache)]
    packages = ("", "") if shared else bundles.packages(cache)
    settings = {
        **{f"export {name}": os.environ[name] for name in FORWARDED_VARIABLES if name in os.environ},
        "export CLUSTERBIN_OUTPUT": output,
        "shared_python": str(Path(sys.executable).parent) if shared else "",
        "shared_code": str(Path(analysis.__file__).parents[1]) if shared else "",
        "packages_url": packages[0],
        "packages_checksum": packages[1],
        "worker_cache": batch.worker_cache,
        "token_file": token.name if token else "",
    }
    settings_file = folder / "job_settings.sh"
    settings_file.write_text("".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items()))
    for index, path in enumerate([*shipped, settings_file, *filter(None, [token])]):
        job.input_files[f"clusterbin_{index}"] = law.JobInputFile(str(path), copy=False, render=False)

    job.executable = job.input_files["start"] = law.JobInputFile(str(Path(__file__).with_name("job.sh")), render=False)
    job.universe = "grid" if batch.grid_resource else "vanilla"
    job.custom_content.append((f"+{OWNER_ATTRIBUTE}", f'"{owner}"'))
    if proxy:
        job.custom_content.append(("x509userproxy", proxy))
    if token:
        job.custom_content += [("encrypt_input_files", token.name), ("scitokens_file", token)]
    job.custom_content += resource_lines(batch)
    return job
