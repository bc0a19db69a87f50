"""Settings that make `law run` work with no scheduler and no law.cfg. Anything in law.cfg wins."""

import os

import luigi

MAX_DEFAULT_WORKERS = 4


def apply() -> None:
    # Sums depend on the number of threads; with one thread a task, every machine gives the same numbers.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    defaults = {
        ("core", "local_scheduler"): True,
        ("core", "no_lock"): True,  # writes are atomic, and luigi's lock folder belongs to its first user
        ("core", "log_level"): "WARNING",
        ("core", "workers"): min(cores, MAX_DEFAULT_WORKERS),
        ("worker", "check_unfulfilled_deps"): False,  # would list every input again before each branch
        ("worker", "wait_interval"): 0.2,
        ("worker", "wait_jitter"): 0,
    }
    config = luigi.configuration.get_config()
    for (section, option), value in defaults.items():
        if not config.has_option(section, option):
            config.set(section, option, str(value))
