"""The base of every task: the configuration, an output folder with a derived fingerprint, and clean errors."""

import contextlib
import functools
import importlib
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import law
import luigi

from analysis.cache.fingerprints import fingerprint
from analysis.cache.user_code import UserCode
from analysis.cache.user_source import ALL_SECTIONS
from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.support.progress import shown_on
from analysis.systematics import load_analysis
from tasks.batch import SYSTEMS
from tasks.core import outputs, runs, session, storage, terminal
from tasks.core.outputs import Output
from tasks.core.parallel import workers
from tasks.core.project import Project, config_path, load_project, original_of
from tasks.core.settings import SettingsParameter
from tasks.core.step import BoundStep, Step
from tasks.core.wiring import wiring_fingerprint

WORKFLOWS = ("local", *SYSTEMS)
_THIS_PROCESS = os.urandom(8).hex()
Result = TypeVar("Result")
PLUMBING = ("law.", "tasks.batch")  # the modules whose parameters only say where and how a task runs


class Task(law.Task):
    """A task whose outputs lie in a folder named after all that they depend on.

    That is its parameters, its inputs, the code and settings of its steps, and for a user's class its own file.
    Give it `requires`, an `output` made with `target`, and a `run` that reads only `self.input()`.
    """

    config = luigi.Parameter(
        default="", description="the configuration file; default: ./analysis.yaml if there is one, else the demo"
    )
    set = SettingsParameter(default="", description="change one key, such as fit.mc_statistics=false")
    workflow = luigi.ChoiceParameter(
        default="local", choices=WORKFLOWS, description="where the heavy tasks run; default: local"
    )

    tag = luigi.Parameter(default="", significant=False, description="a name for this result in `clusterbin runs`")

    preload: Iterable[str] = ()
    """Modules that its steps import late. Like the steps, they are imported once before the workers fork."""

    exclude_index = True
    exclude_params_repr = {"config", "set", "workflow"}
    exclude_params_req = {"tag"}
    exclude_params_remote_workflow = {"tag", "set"}  # a job gets the configuration with the changes made
    _build: object = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        session.configure_luigi()
        super().__init__(*args, **kwargs)

    @classmethod
    def modify_task_attributes(cls) -> None:
        """Hide the base classes from luigi. law calls this for each new class."""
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
        last = len(places)
        return sorted(super().get_params(), key=lambda named: places.get(named[0], last))

    @classmethod
    def req_params(cls, inst: law.Task, **overrides: Any) -> dict[str, Any]:
        """Return the parameters with which the task `inst` requires this one.

        An option such as --ComputeLimit-unblind is refused where `inst` sets the value.
        """
        values = super().req_params(inst, **overrides)
        if isinstance(inst, cls):
            return values
        family = cls.get_task_family()
        for name, parameter in _significant_parameters(cls).items():
            if name not in values or not parameter.has_task_value(family, name):
                continue
            given = parameter.task_value(family, name)
            default = parameter.task_value("", name)
            if given not in (values[name], default):
                raise AnalysisError(
                    f"--{family}-{name.replace('_', '-')} would have no effect, as {inst.task_family} needs it "
                    f"to be {values[name]!r}; use the option of the task that you run, or the configuration"
                )
        return values

    @property
    def project(self) -> Project:
        """The configuration together with its input files, which all tasks of a run share."""
        return load_project(config_path(self.config), load_analysis, self.set)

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
        return {name: getattr(self, name) for name in _significant_parameters(type(self))}

    def steps(self) -> list[BoundStep]:
        """Return the steps that its class and its bases name."""
        names = set()
        for owner in type(self).__mro__:
            for name, member in vars(owner).items():
                if isinstance(member, Step):
                    names.add(name)
        return [getattr(self, name) for name in sorted(names)]

    def user_classes(self) -> list[UserCode]:
        """Return the code of those of its classes that a user has written in a module."""
        classes = []
        for owner in _foreign_classes(type(self)):
            if owner.__module__ != "__main__":
                file = original_of(inspect.getfile(owner))
                classes.append(self.project.user_code(f"{file}:{owner.__name__}"))
        return classes

    def work_fingerprint(
        self, *steps: BoundStep, method: str = "run", ignoring: Iterable[str] = (), owner: type | None = None
    ) -> str:
        """Return the fingerprint of what one method does with its inputs.

        Args:
            steps: The steps that it calls.
            method: Its name.
            ignoring: The options that make no difference to it.
            owner: A base class that does all of this work, so that its subclasses can share the results.
        """
        options = {name: value for name, value in self.options().items() if name not in ignoring}
        return fingerprint(options, steps, wiring_fingerprint(owner or type(self), method), self._users_part())

    def _users_part(self) -> list[Any]:
        """Return what a user's classes add to the fingerprint: their code, and what they call and read of ours."""
        classes = self.user_classes()
        # There is no telling what a class in a script or notebook uses, so it is done anew whenever it is defined.
        in_scripts = [id(owner) for owner in _foreign_classes(type(self)) if owner.__module__ == "__main__"]
        if in_scripts:
            return [_THIS_PROCESS, in_scripts, classes, self._settings(ALL_SECTIONS)]
        if not classes:
            return []

        members: set[str] = set()
        sections: set[str] = set()
        for code in classes:
            for source_file in code.sources:
                members |= source_file.attributes
                sections |= source_file.sections()
        wiring = wiring_fingerprint(type(self), *sorted(members))
        settings = {section: self._settings(section) for section in sorted(sections)}
        return [classes, wiring, settings]

    def _settings(self, section: str) -> list[Any]:
        """Return a section of the configuration, as this task and as others see it; for another name, all of it."""
        configs = [self.analysis, self.project.config]
        is_attribute = section != "path" and hasattr(self.analysis, section)
        if not is_attribute or callable(getattr(self.analysis, section)):
            return configs
        return [getattr(config, section) for config in configs]

    @cached_property
    def fingerprint(self) -> str:
        """The fingerprint of all that its outputs depend on."""
        return fingerprint(self.task_family, self.work_fingerprint(*self.steps()), self.input())

    @property
    def label(self) -> str:
        """What tells this task from others of its kind, in the log and in the name of its folder."""
        return ""

    @property
    def title(self) -> str:
        """Its name in the log."""
        return f"{self.task_family} {self.label}".strip()

    @cached_property
    def folder(self) -> storage.Folder:
        """The folder of its outputs, named after its label and its fingerprint."""
        name = f"{self.label}_{self.fingerprint}".lstrip("_")
        return storage.folder(self.task_family, name)

    def target(self, name: str, reader: outputs.Reader = None) -> Output:
        """Return a file in this task's folder, with `load()` and `dump(value)`.

        Args:
            name: The file's name. Parquet holds a pyarrow table, JSON plain values, and any other file bytes.
            reader: For a record: its class, or "module:Class" to import that only when the file is read.
        """
        return self.target_in(self.folder, name, reader)

    def target_in(self, folder: storage.Folder, name: str, reader: outputs.Reader = None) -> Output:
        """Return a file in a folder that tasks share. The name of the folder or file must hold a fingerprint."""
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
        """Make a task that an earlier `luigi.build` has used forget what it found then. luigi asks this first."""
        build = session.current_build()
        if build is not self._build and super().initialized():
            parameters = self.param_kwargs
            self.__dict__ = {}
            type(self).__init__(self, **parameters)
            self._build = build
        return super().initialized()

    def complete(self) -> bool:
        """Return whether all outputs exist, and raise if a result is damaged."""
        with terminal.exit_on_error(), session.loading_with_one_thread():
            is_complete = super().complete()
            if is_complete:
                self.check_results()
            return is_complete

    def check_results(self) -> None:
        """Raise if what the user has asked for is damaged. Any other file is checked when it is read."""
        if not is_asked_for(self):
            return
        for target in self.results():
            if isinstance(target, Output):
                target.verify()

    def deps(self) -> list[luigi.Task]:
        """Return the tasks that it requires. luigi asks only if there is work, so the steps are imported here."""
        with terminal.exit_on_error(), session.loading_with_one_thread():
            session.reveal_tasks()
            if workers() < 1:
                raise AnalysisError("--workers must be 1 or more")
            for step in self.steps():
                importlib.import_module(step.module)
            for module in self.preload:
                importlib.import_module(module)
            return super().deps()

    def tidy(self) -> None:
        """Remove the partial files that killed runs have left beside its outputs."""
        storage.sweep(law.util.flatten(self.output()))

    def on_success(self) -> None:
        """Lift the limit on threads, and tidy up."""
        _running.close()
        self.tidy()

    def on_failure(self, exception: BaseException) -> str:
        """Stop the run at its first failure, and return luigi's explanation."""
        _running.close()
        terminal.stop_scheduling()
        return super().on_failure(exception)


def _by_class(function: Callable[[Any], Result]) -> Callable[[type], Result]:
    """Return the function with a cache. Unlike `functools.cache` itself, mypy lets it take a task's class."""
    return functools.cache(function)


@_by_class  # which also keeps a class alive, and so its id unique
def _foreign_classes(task: type) -> list[type]:
    """Return those of a task's class and its bases that a user has written."""
    known_packages = ("tasks", "law", "luigi", "builtins", "abc")
    classes = []
    for owner in task.__mro__:
        package = owner.__module__.partition(".")[0]
        if package not in known_packages:
            classes.append(owner)
    return classes


@_by_class
def _significant_parameters(task: type[Task]) -> dict[str, luigi.Parameter]:
    """Return a task's significant parameters, without those that only say where and how it runs."""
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
    _running.enter_context(shown_on(terminal.display(task.title)))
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


def load_all(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Return what each of a task's inputs holds, under the same names."""
    return {name: stored.load() for name, stored in inputs.items()}


def is_asked_for(task: Task) -> bool:
    """Return whether this is the task that the user named on the command line."""
    root = law.parser.root_task()
    return root is not None and root.task_id == task.task_id
