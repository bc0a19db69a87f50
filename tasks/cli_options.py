"""Mistakes in the options of `law run`, which luigi answers with a traceback or with a page of usage."""

import itertools
from collections.abc import Sequence

import luigi
from luigi.task_register import Register

from analysis.errors import AnalysisError, suggestion


def check_options(arguments: Sequence[str]) -> None:
    """Refuse an unknown option, or a value that its option cannot take. A task that is not loaded yet is left to law.

    Args:
        arguments: What follows `law run`.
    """
    name = arguments[0].removeprefix("tasks.") if arguments else ""
    if name not in Register.task_names() or any(each.startswith("--mod") for each in arguments):  # it may add options
        return
    known = {}
    for task, is_global, option, parameter in Register.get_all_params():
        if is_global or task == name:
            known[f"--{option}".replace("_", "-")] = parameter
        if task.islower():  # a section of luigi's own settings
            known[f"--{task}-{option}".replace("_", "-")] = parameter
    for argument, following in itertools.pairwise([*arguments, ""]):
        option, equals, value = argument.partition("=")
        if not (option.startswith("--") and option[2:3].islower()):  # a capital addresses another task
            continue
        if not any(each.startswith(option) for each in known):  # it may be abbreviated
            hint = suggestion(option, known) or f"; `law run {name} --help` lists them"
            raise AnalysisError(f"{name} has no option {option}{hint}")
        _check_value(option, known.get(option), value if equals else following)


def _check_value(option: str, parameter: luigi.Parameter | None, value: str) -> None:
    if isinstance(parameter, luigi.IntParameter | luigi.FloatParameter | luigi.ChoiceParameter):
        try:
            parameter.parse(value)
        except ValueError:
            wanted = "a whole number" if isinstance(parameter, luigi.IntParameter) else "a number"
            if isinstance(parameter, luigi.ChoiceParameter):
                wanted = "one of " + str(parameter.description).rpartition("Choices: ")[2]
            raise AnalysisError(f"{option} cannot be {value!r}: give {wanted}") from None
