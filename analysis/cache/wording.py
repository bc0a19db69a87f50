"""Takes the wording out of our syntax trees, so that a reworded message runs nothing again."""

import ast
import re
from collections.abc import Iterator

from analysis.cache.syntax import called_name

SENTENCE = re.compile(r"[A-Za-z']+([,;:]? [a-z']+){3}")  # four words in a row


def remove_messages(statement: ast.stmt) -> list[str]:
    """Change a statement in place so that it has no text of an error, a Python warning or a line for the terminal.

    Returns:
        What was taken out.
    """
    removed = []
    for call in _calls_with_messages(statement):
        for argument in list(call.args):
            if called_name(call) == "warn":  # it is stored, so the values in it still count
                removed += _remove_text(argument)
            elif _texts(argument):
                removed.append(ast.dump(argument))
                call.args.remove(argument)
    for function in ast.walk(statement):
        if isinstance(function, ast.FunctionDef):
            for value in _parts_of_messages(function):
                removed += _remove_text(value)
    return removed


def remove_sentences(statement: ast.stmt) -> list[str]:
    """Take out of a statement, in place, each text that reads as a sentence. The values in an f-string stay.

    Returns:
        What was taken out.
    """
    removed = []
    for node in ast.walk(statement):
        if isinstance(node, ast.JoinedStr) and any(_is_sentence(part) for part in node.values):
            removed.append(ast.dump(node))
            node.values = [part for part in node.values if not isinstance(part, ast.Constant)]
        elif isinstance(node, ast.Constant) and _is_sentence(node):
            removed.append(ast.dump(node))
            node.value = ""
    return removed


def keeps_errors(statement: ast.stmt) -> bool:
    """Return whether a function in it catches an error and goes on, so that the error's text may enter a result."""
    for function in ast.walk(statement):
        if isinstance(function, ast.FunctionDef):
            nodes = list(ast.walk(function))
            last_raise = max((node.lineno for node in nodes if isinstance(node, ast.Raise)), default=0)
            handlers = [node for node in nodes if isinstance(node, ast.ExceptHandler) and node.name]
            if any(handler.lineno > last_raise for handler in handlers):
                return True
    return False


def _is_sentence(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and bool(SENTENCE.search(node.value))


def _calls_with_messages(statement: ast.stmt) -> list[ast.Call]:
    """Return the calls in a statement that make an error, a warning or a line for the terminal."""
    calls = {}
    for node in ast.walk(statement):
        match node:
            case ast.Raise(exc=ast.Call() as error):
                calls[error] = True
            case ast.Call(func=ast.Attribute(value=ast.Name(id="terminal"), attr="say" | "detail")):
                calls[node] = True
            case ast.Call() if called_name(node) == "warn" or called_name(node).endswith("Error"):
                calls[node] = True
    return list(calls)


def _parts_of_messages(function: ast.FunctionDef) -> Iterator[ast.expr]:
    """The values of the variables that nothing but messages read, such as `hint = "; choose from ..."`."""
    nodes = list(ast.walk(function))
    if any(isinstance(node, ast.Global | ast.Nonlocal) for node in nodes):
        return
    in_messages: set[ast.AST] = set()
    for call in _calls_with_messages(function):
        in_messages.update(ast.walk(call))
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in in_messages]
    read_elsewhere = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    for statement in _own_statements(function):
        match statement:
            case ast.Assign(targets=[ast.Name(id=variable)], value=value) if variable not in read_elsewhere:
                yield value


def _own_statements(block: ast.AST) -> Iterator[ast.AST]:
    """All below a function, apart from classes in it, whose variables are read as attributes."""
    for child in ast.iter_child_nodes(block):
        if not isinstance(child, ast.ClassDef | ast.expr):
            yield child
            yield from _own_statements(child)


def _remove_text(message: ast.expr) -> list[str]:
    removed = []
    for text in _texts(message):
        removed.append(str(text.value))
        text.value = ""
    return removed


def _texts(message: ast.expr) -> list[ast.Constant]:
    """The texts in it that hold a space. One without may be a key that is looked up."""
    constants = [node for node in ast.walk(message) if isinstance(node, ast.Constant)]
    return [constant for constant in constants if isinstance(constant.value, str) and " " in constant.value]
