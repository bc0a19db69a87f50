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
    family = arguments[0].removeprefix("tasks.") if arguments else ""
    loads_a_module = any(argument.startswith("--mod") for argument in arguments)  # which may add options
    if family not in Register.task_names() or loads_a_module:
        return

    parameters = _parameters_by_option(family)
    for argument, next_argument in itertools.pairwise([*arguments, ""]):
        option, equals_sign, value = argument.partition("=")
        is_option_of_this_task = option.startswith("--") and option[2:3].islower()  # a capital addresses another
        if not is_option_of_this_task:
            continue
        if not any(known.startswith(option) for known in parameters):  # it may be abbreviated
            hint = suggestion(option, parameters) or f"; `law run {family} --help` lists them"
            raise AnalysisError(f"{family} has no option {option}{hint}")
        _check_value(option, parameters.get(option), value if equals_sign else next_argument)


def _parameters_by_option(family: str) -> dict[str, luigi.Parameter]:
    parameters = {}
    for owner, is_global, name, parameter in Register.get_all_params():
        if is_global or owner == family:
            parameters[f"--{name}".replace("_", "-")] = parameter
        if owner.islower():  # a section of luigi's own settings
            parameters[f"--{owner}-{name}".replace("_", "-")] = parameter
    return parameters


def _check_value(option: str, parameter: luigi.Parameter | None, value: str) -> None:
    if isinstance(parameter, luigi.IntParameter):
        wanted = "a whole number"
    elif isinstance(parameter, luigi.FloatParameter):
        wanted = "a number"
    elif isinstance(parameter, luigi.ChoiceParameter):
        choices = str(parameter.description).rpartition("Choices: ")[2]  # luigi has them in no public attribute
        wanted = f"one of {choices}"
    else:
        return
    try:
        parameter.parse(value)
    except ValueError:
        raise AnalysisError(f"{option} cannot be {value!r}: give {wanted}") from None
