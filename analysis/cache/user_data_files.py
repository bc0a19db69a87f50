"""The files that a user's code names.

Python does not see compiled code open a file, as that of correctionlib, pyarrow or XGBoost does. So every file that the
code names counts as read, unless the code plainly writes it.
"""

import ast
import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from analysis.cache.syntax import called_name
from analysis.cache.user_constants import UNKNOWN, Constants

READERS = re.compile("open|read.*|load.*|.*from_file.*|run_path|InferenceSession")
WRITERS = re.compile("write.*|save.*|dump.*|to_.*|.*Writer|.*FileHandler|(re)?create|touch|unlink|remove|target")
WRITING_MODE = re.compile("[wax][bt+]*")
DATA_FILE = re.compile(r"[^\n\0]*\.(?!(py|log|pdf|png)$)[A-Za-z]\w*")
PATH_EXPRESSIONS = (ast.Constant, ast.JoinedStr, ast.BinOp, ast.Call, ast.Subscript)


class FileNames(NamedTuple):
    """The paths that some code reads and those that it writes, with * for what only running it tells."""

    read: list[str]
    written: list[str]


def file_names(tree: ast.Module, constants: Constants) -> FileNames:
    """Return the paths that a file's syntax tree names, apart from those that it uses only as a script."""
    names = FileNames([], [])
    for statement in tree.body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            continue
        names.read.extend(_data_files_in(statement, constants))
        for call in ast.walk(statement):
            if not isinstance(call, ast.Call):
                continue
            if _writes(call):
                names.written.extend(constants.pattern(operand) for operand in _operands(call))
            elif READERS.fullmatch(called_name(call)):  # whatever the file's ending
                for operand in _operands(call):
                    names.read.extend(constants.texts(operand))
    return names


def file_names_in_options(options: Any) -> list[str]:
    """Return the texts, at any depth of the options that a user's code receives, that look like a file's name."""
    if isinstance(options, Mapping):
        options = list(options.values())
    if not isinstance(options, list | tuple):
        return [options] if isinstance(options, str) and DATA_FILE.fullmatch(options) else []
    names = []
    for option in options:
        names += file_names_in_options(option)
    return names


def existing_files(names: Iterable[str], folder: str) -> list[str]:
    """Return the absolute paths of the files that some names match. Relative names are looked for in `folder`."""
    found = []
    for name in names:
        if UNKNOWN not in name:
            matches = [name]
        elif DATA_FILE.fullmatch(name):
            pattern = glob.escape(name).replace(f"[{UNKNOWN}]", "*")
            matches = sorted(glob.glob(pattern, root_dir=folder))
            if pattern.startswith("*/"):  # the unknown folder may be this one
                matches += sorted(glob.glob(pattern.removeprefix("*/"), root_dir=folder))
        else:
            matches = []
        found += [os.path.normpath(os.path.join(folder, match)) for match in matches]
    return [path for path in found if os.path.isfile(path)]


def _data_files_in(node: ast.AST, constants: Constants) -> Iterator[str]:
    """The longest expressions below a node that give the name of a data file."""
    if isinstance(node, PATH_EXPRESSIONS):
        pattern = constants.pattern(node)
        if DATA_FILE.fullmatch(pattern):
            yield pattern
            return
    for child in ast.iter_child_nodes(node):
        yield from _data_files_in(child, constants)


def _operands(call: ast.Call) -> list[ast.expr]:
    """Its arguments, and the object whose method it calls."""
    operands = [*call.args, *(keyword.value for keyword in call.keywords)]
    if isinstance(call.func, ast.Attribute):
        operands.append(call.func.value)
    return operands


def _writes(call: ast.Call) -> bool:
    if WRITERS.fullmatch(called_name(call)):
        return True
    if called_name(call) not in ("open", "File"):
        return False
    constants = [operand.value for operand in _operands(call) if isinstance(operand, ast.Constant)]
    return any(WRITING_MODE.fullmatch(str(constant)) for constant in constants)
