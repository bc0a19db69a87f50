"""A formula as the `rateParam` of a datacard spells it."""

from analysis.inference.engine.derivatives import FUNCTIONS, OPERATORS
from analysis.inference.engine.formulas import NUMBER, PARAMETER, Formula

SIGNS = {"negative": "-", "positive": "+"}
ROOT_NAMES = {"**": "pow", "erf": "TMath::Erf", "min": "TMath::Min", "max": "TMath::Max"}


def in_roots_spelling(formula: Formula) -> str:
    """Return the formula without spaces, in brackets, and with @0, @1 and so on for its parameters in their order."""
    stack: list[str] = []
    for step in formula.steps:
        if step.kind == NUMBER:
            stack.append(repr(formula.numbers[step.position]))  # with a point, or C++ would take 1/2 for 0
        elif step.kind == PARAMETER:
            stack.append(f"@{step.position}")
        else:
            count = (OPERATORS | FUNCTIONS)[step.operation].operands
            stack[-count:] = [_applied(step.operation, stack[-count:])]
    return f"({stack[0]})"


def _applied(operation: str, operands: list[str]) -> str:
    if operation in SIGNS:
        return f"({SIGNS[operation]}{operands[0]})"
    if operation in ROOT_NAMES or operation in FUNCTIONS:
        return f"{ROOT_NAMES.get(operation, operation)}({','.join(operands)})"
    return f"({operation.join(operands)})"
