"""The base of every task: the configuration, a fingerprinted output folder, and clean errors."""

import importlib
from functools import cached_property
from typing import Any

import law
import luigi

from analysis.config import Analysis, load_config
from analysis.errors import AnalysisError
from tasks import storage, terminal
from tasks.fingerprint import fingerprint
from tasks.parallel import workers
from tasks.project import Project, config_path, load_project


class Task(law.Task):
    config = luigi.Parameter(
        default="", description="the configuration file; default: ./analysis.yaml if there is one, else the demo"
    )
    workflow = luigi.ChoiceParameter(
        default="local", choices=["local", "htcondor"], description="where the heavy tasks run; default: local"
    )

    revision = 1
    """Raise it with any change of code that changes this task's output."""

    libraries: tuple[str, ...] = ()
    """Modules that `run` needs. They are imported once before the workers fork, and only if there is work."""

    exclude_index = True
    exclude_params_repr = {"config", "workflow"}

    @classmethod
    def modify_task_attributes(cls) -> None:
        cls._visible_in_registry = not cls.exclude_index  # luigi builds options for every visible class, six times

    @classmethod
    def req_params(cls, inst: law.Task, **overrides: Any) -> dict[str, Any]:
        """An option such as --ComputeLimit-unblind must not change what another task takes that result to be."""
        pinned = {
            name: parameter._default
            for name, parameter in cls.get_params()
            if parameter.significant and name not in ("effective_workflow", "cancel_jobs", "cleanup_jobs")
        }
        return pinned | super().req_params(inst, **overrides)

    @property
    def project(self) -> Project:
        return load_project(config_path(self.config), load_config)

    @property
    def analysis(self) -> Analysis:
        return self.project.config

    def settings(self) -> Any:
        """Everything that the output depends on besides the required tasks, and nothing else."""
        return None

    def upstream(self) -> Any:
        return self.requires()

    def lineage(self) -> Any:
        """Stands for the required tasks. Override it where only a part of their output matters."""
        return [task.fingerprint for task in law.util.flatten(self.upstream())]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.task_family, self.revision, self.settings(), self.lineage())

    @property
    def label(self) -> str:
        """Tells this task from others of its kind, in the log and in the name of its folder."""
        return ""

    @property
    def title(self) -> str:
        return f"{self.task_family} {self.label}".strip()

    @property
    def folder(self) -> storage.Folder:
        return storage.folder(self.task_family, f"{self.label}_{self.fingerprint}".lstrip("_"))

    def target(self, name: str) -> storage.File:
        return storage.file(self.folder, name)

    def show(self) -> None:
        """Print the result. Called on the task that the user asked for, once it is complete."""
        for target in law.util.flatten(self.output()):
            terminal.say(f"{self.task_family}: {target.abspath}")

    def complete(self) -> bool:
        with terminal.exit_on_error():
            return super().complete()

    def deps(self) -> list[luigi.Task]:
        with terminal.exit_on_error():
            if workers() < 1:
                raise AnalysisError("--workers must be 1 or more")
            for name in self.libraries:
                importlib.import_module(name)
            return super().deps()

    def tidy(self) -> None:
        storage.sweep(law.util.flatten(self.output()))

    def on_success(self) -> None:
        self.tidy()

    def on_failure(self, exception: BaseException) -> str:
        terminal.stop_scheduling()
        return super().on_failure(exception)


@Task.event_handler(luigi.Event.PROCESSING_TIME)
def _log_duration(task: Task, seconds: float) -> None:
    terminal.say(f"done  {task.title} ({seconds:.1f} s)")


@Task.event_handler(luigi.Event.SUCCESS)
@Task.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _show_result(task: Task) -> None:
    root = law.parser.root_task()
    if root is not None and root.task_id == task.task_id:
        task.show()


def _schedule_afresh(tasks: list[luigi.Task], *args: Any, **kwargs: Any) -> Any:
    """Each `luigi.build` of a notebook reads the configuration and looks at the input files anew."""
    if luigi.cmdline_parser.CmdlineParser.get_instance() is None:
        load_project.cache_clear()
        luigi.task_register.Register.clear_instance_cache()
        terminal.forget_error()
        for task in (task for task in tasks if isinstance(task, Task)):
            parameters = task.param_kwargs
            task.__dict__ = {}
            type(task).__init__(task, **parameters)
    return _schedule_and_run(tasks, *args, **kwargs)


_schedule_and_run, luigi.interface._schedule_and_run = luigi.interface._schedule_and_run, _schedule_afresh
