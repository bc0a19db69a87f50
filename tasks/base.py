"""The base of every task: the configuration, a fingerprinted output folder, and clean errors."""

import importlib
from functools import cached_property
from typing import TYPE_CHECKING, Any

import law
import luigi

from tasks import storage, terminal
from tasks.fingerprint import fingerprint
from tasks.project import Project, config_path, load_project

if TYPE_CHECKING:
    from analysis.config import Analysis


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

    @property
    def project(self) -> Project:
        return load_project(config_path(self.config))

    @property
    def analysis(self) -> "Analysis":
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
