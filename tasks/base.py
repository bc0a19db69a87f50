"""The base of every task: the configuration, an output folder with a derived fingerprint, and clean errors."""

import contextlib
import functools
import importlib
import inspect
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeVar

import law
import luigi

from analysis.cache.fingerprints import fingerprint
from analysis.cache.user_code import UserCode
from analysis.cache.user_source import ALL_SECTIONS
from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.systematics import load_analysis
from tasks.batch import SYSTEMS
from tasks.core import outputs, runs, session, storage, terminal
from tasks.core.outputs import Output
from tasks.core.parallel import workers
from tasks.core.project import Project, config_path, load_project, original_of
from tasks.core.step import BoundStep, Step
from tasks.core.wiring import wiring_fingerprint

WORKFLOWS = ("local", *SYSTEMS)
_THIS_PROCESS = os.urandom(8).hex()
Found = TypeVar("Found")
PLUMBING = ("law.", "tasks.batch")  # the modules whose parameters only say where and how a task runs


class Task(law.Task):
    """A task whose outputs lie in a folder named after all that they depend on.

    That is its parameters, its inputs, the code and settings of its steps, and for a user's class its own file.
    Give it `requires`, an `output` made with `target`, and a `run` that reads only `self.input()`.
    """

    config = luigi.Parameter(
        default="", description="the configuration file; default: ./analysis.yaml if there is one, else the demo"
    )
    workflow = luigi.ChoiceParameter(
        default="local", choices=WORKFLOWS, description="where the heavy tasks run; default: local"
    )

    tag = luigi.Parameter(default="", significant=False, description="a name for this result in `clusterbin runs`")

    preload: Iterable[str] = ()
    """Modules that its steps import late. Like the steps, they are imported once before the workers fork."""

    exclude_index = True
    exclude_params_repr = {"config", "workflow"}
    exclude_params_req = {"tag"}
    exclude_params_remote_workflow = {"tag"}
    _build: object = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        session.configure_luigi()
        super().__init__(*args, **kwargs)

    @classmethod
    def modify_task_attributes(cls) -> None:
        cls._visible_in_registry = not cls.exclude_index  # luigi builds options for every visible class, six times

    @classmethod
    @functools.cache  # luigi would search the class again for every task
    def get_params(cls) -> list[tuple[str, luigi.Parameter]]:
        """Return our parameters before law's, the most specific first, which is their order in --help."""
        places: dict[str, int] = {}
        for owner in cls.__mro__:
            if not owner.__module__.startswith(PLUMBING):
                for name in vars(owner):
                    places.setdefault(name, len(places))
        return sorted(super().get_params(), key=lambda pair: places.get(pair[0], len(places)))

    @classmethod
    def req_params(cls, inst: law.Task, **overrides: Any) -> dict[str, Any]:
        """Refuse an option such as --ComputeLimit-unblind where the task that requires this one sets the value."""
        values, family = super().req_params(inst, **overrides), cls.get_task_family()
        for name, parameter in _own_parameters(cls).items():
            if name in values and not isinstance(inst, cls) and parameter.has_task_value(family, name):
                given = parameter.task_value(family, name)
                if given not in (values[name], parameter.task_value("", name)):
                    raise AnalysisError(
                        f"--{family}-{name.replace('_', '-')} would have no effect, as {inst.task_family} needs it "
                        f"to be {values[name]!r}; use the option of the task that you run, or the configuration"
                    )
        return values

    @property
    def project(self) -> Project:
        return load_project(config_path(self.config), load_analysis)

    @property
    def analysis(self) -> Analysis:
        """The configuration."""
        return self.project.config

    @property
    def step_config(self) -> Analysis:
        """The configuration from which the steps take their settings."""
        return self.analysis

    def options(self) -> dict[str, Any]:
        """Return the values of its significant parameters. Add what else it hands to a step, apart from inputs."""
        return {name: getattr(self, name) for name in _own_parameters(type(self))}

    def steps(self) -> list[BoundStep]:
        """Return the steps that its class and its bases name."""
        names: set[str] = set()
        for owner in type(self).__mro__:
            names.update(name for name, member in vars(owner).items() if isinstance(member, Step))
        return [getattr(self, name) for name in sorted(names)]

    def user_classes(self) -> list[UserCode]:
        """Return the code of those of its classes that a user has written in a module."""
        found = []
        for owner in _foreign_classes(type(self)):
            if owner.__module__ != "__main__":
                file = original_of(inspect.getfile(owner))
                found.append(self.project.user_code(f"{file}:{owner.__name__}"))
        return found

    def work_fingerprint(self, *steps: BoundStep, method: str = "run", ignoring: Iterable[str] = ()) -> str:
        """Return the fingerprint of what one method does with its inputs.

        Args:
            steps: The steps that it calls.
            method: Its name.
            ignoring: The options that make no difference to it.
        """
        options = {name: value for name, value in self.options().items() if name not in ignoring}
        return fingerprint(options, steps, wiring_fingerprint(type(self), method), self._users_part())

    def _users_part(self) -> list[Any]:
        """What a user's classes add to the fingerprint: their code, what they call of ours, and what they read."""
        classes = self.user_classes()
        members: set[str] = set()
        sections: set[str] = set()
        for code in classes:
            for source in code.sources:
                members |= source.attributes
                sections |= source.sections()
        # There is no telling what a class in a script or notebook uses, so it is done anew whenever it is defined.
        in_scripts = [id(owner) for owner in _foreign_classes(type(self)) if owner.__module__ == "__main__"]
        if in_scripts:
            return [_THIS_PROCESS, in_scripts, classes, self._settings(ALL_SECTIONS)]
        if not classes:
            return []
        settings = {section: self._settings(section) for section in sorted(sections)}
        return [classes, wiring_fingerprint(type(self), *sorted(members)), settings]

    def _settings(self, section: str) -> list[Any]:
        """A section of the configuration, as this task and as others see it. For any other name, all sections."""
        configs = [self.analysis, self.project.config]
        if section == "path" or not hasattr(self.analysis, section) or callable(getattr(self.analysis, section)):
            return configs
        return [getattr(config, section) for config in configs]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.task_family, self.work_fingerprint(*self.steps()), self.input())

    @property
    def label(self) -> str:
        """Tells this task from others of its kind, in the log and in the name of its folder."""
        return ""

    @property
    def title(self) -> str:
        return f"{self.task_family} {self.label}".strip()

    @cached_property
    def folder(self) -> storage.Folder:
        return storage.folder(self.task_family, f"{self.label}_{self.fingerprint}".lstrip("_"))

    def target(self, name: str, reader: outputs.Reader = None) -> Output:
        """Return a file in this task's folder, with `load()` and `dump(value)`.

        Args:
            name: The file's name. Parquet holds a pyarrow table, JSON plain values, and any other file bytes.
            reader: For a record: its class, or "module:Class" to import that only when the file is read.
        """
        return self.target_in(self.folder, name, reader)

    def target_in(self, folder: storage.Folder, name: str, reader: outputs.Reader = None) -> Output:
        """The same in a folder that tasks share. The name of that folder or of the file must hold a fingerprint."""
        target = outputs.output(folder, name, reader)
        target.check = self._check_user_files
        return target

    def _check_user_files(self) -> None:
        if load_project.cache_info().currsize:  # a fit of someone else's workspace has no configuration
            self.project.check_user_files()

    def results(self) -> list[storage.File]:
        """Return the files that the user has asked for by running this task."""
        return law.util.flatten(self.output())

    def show(self) -> None:
        """Print the result. Called on the task that the user asked for, once it is complete."""
        for target in self.results():
            terminal.say(f"{self.task_family}: {target.abspath}")

    def initialized(self) -> bool:
        """luigi asks this first. A task object that an earlier `luigi.build` has used forgets what it found then."""
        if (build := session.current_build()) is not self._build and super().initialized():
            parameters = self.param_kwargs
            self.__dict__ = {}
            type(self).__init__(self, **parameters)
            self._build = build
        return super().initialized()

    def complete(self) -> bool:
        with terminal.exit_on_error(), session.loading_with_one_thread():
            if done := super().complete():
                self.check_results()
            return done

    def check_results(self) -> None:
        """Damage to what the user has asked for is an error. Any other file is checked when it is read."""
        for target in self.results() if is_asked_for(self) else ():
            if isinstance(target, Output):
                target.verify()

    def deps(self) -> list[luigi.Task]:
        with terminal.exit_on_error(), session.loading_with_one_thread():
            session.reveal_tasks()
            if workers() < 1:
                raise AnalysisError("--workers must be 1 or more")
            for name in [*(step.module for step in self.steps()), *self.preload]:
                importlib.import_module(name)
            return super().deps()

    def tidy(self) -> None:
        storage.sweep(law.util.flatten(self.output()))

    def on_success(self) -> None:
        _running.close()
        self.tidy()

    def on_failure(self, exception: BaseException) -> str:
        _running.close()
        terminal.stop_scheduling()
        return super().on_failure(exception)


def _by_class(function: Callable[[Any], Found]) -> Callable[[type], Found]:
    return functools.cache(function)


@_by_class  # which also keeps a class alive, and so its id unique
def _foreign_classes(task: type) -> list[type]:
    known = ("tasks", "law", "luigi", "builtins", "abc")
    return [owner for owner in task.__mro__ if owner.__module__.partition(".")[0] not in known]


@_by_class
def _own_parameters(task: type[Task]) -> dict[str, luigi.Parameter]:
    """The significant ones, without those that only say where and how it runs."""
    plumbing: set[str] = set()
    for owner in task.__mro__:
        if owner is Task or owner.__module__.startswith(PLUMBING):
            plumbing.update(vars(owner))
    return {name: parameter for name, parameter in task.get_params() if parameter.significant and name not in plumbing}


_running = contextlib.ExitStack()


@Task.event_handler(luigi.Event.START)
def _start(task: Task) -> None:
    _running.close()  # a task that yields requirements starts again
    _running.enter_context(session.one_thread())
    terminal.status(task.title)


@Task.event_handler(luigi.Event.PROCESSING_TIME)
def _log_duration(task: Task, seconds: float) -> None:
    if terminal.is_verbose():
        terminal.say(f"done  {task.title} ({seconds:.1f} s)")
    elif isinstance(task, law.BaseWorkflow) and task.is_workflow():
        terminal.step(f"done  {task.title}")


@Task.event_handler(luigi.Event.SUCCESS)
@Task.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _show_result(task: Task) -> None:
    if is_asked_for(task):
        if getattr(task, "branch", -1) == -1:
            with terminal.warning_on_error("this result is not entered among the runs"):
                runs.note(task)
        task.show()


def is_asked_for(task: Task) -> bool:
    root = law.parser.root_task()
    return root is not None and root.task_id == task.task_id
