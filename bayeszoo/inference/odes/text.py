"""Equations as text, such as `(a - b*lynx)*hare`: parsed, never evaluated."""

import ast
import math
import re
from collections.abc import Callable, Mapping
from functools import partial, reduce
from numbers import Real
from typing import Any
from unicodedata import normalize

from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.odes.terms import Term, as_term, made

GAS_CONSTANT = 8.314462618  # J / (mol K)

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Mod: "remainder",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.And: "logical_and",
    ast.Or: "logical_or",
}


def _arrhenius(rate: Any, energy: Any, temperature: Any, reference: Any) -> Term:
    return rate * made("exp", -energy / GAS_CONSTANT * (1 / temperature - 1 / reference))


_PLAIN = "exp expm1 log log10 log1p sqrt sin cos tan sinh cosh tanh arctan expit floor sign"
FUNCTIONS: dict[str, tuple[int, Callable[..., Term]]] = {
    **{name: (1, partial(made, name)) for name in _PLAIN.split()},
    "abs": (1, partial(made, "absolute")),
    "min": (2, partial(made, "minimum")),
    "max": (2, partial(made, "maximum")),
    "where": (3, partial(made, "where")),
    "arrhenius": (4, _arrhenius),
}
"""With their numbers of arguments."""


def _term(node: ast.expr, names: Mapping[str, Term]) -> Term:
    of = partial(_term, names=names)
    match node:
        case ast.Constant(int() | float() as value):
            return as_term(value)
        case ast.Name(name):
            if name not in names:
                raise unknown("state, parameter or covariate", name, names)
            return names[name]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return made(_OPERATORS[type(operator)], of(left), of(right))
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            return made(_OPERATORS[type(operator)], of(operand))
        case ast.BoolOp(operator, values):
            return reduce(partial(made, _OPERATORS[type(operator)]), map(of, values))
        case ast.Compare(left, tests, rest) if all(type(test) in _OPERATORS for test in tests):
            sides = [of(side) for side in (left, *rest)]
            links = map(made, (_OPERATORS[type(test)] for test in tests), sides, sides[1:])
            return reduce(partial(made, "multiply"), links)
        case ast.IfExp(test, body, otherwise):
            return made("where", of(test), of(body), of(otherwise))
        case ast.Call(ast.Name(name), arguments, []):
            if name not in FUNCTIONS:
                raise unknown("function", name, FUNCTIONS)
            count, function = FUNCTIONS[name]
            if len(arguments) != count:
                raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}.")
            return function(*map(of, arguments))
    raise InputError(f"{ast.unparse(node)!r} is not arithmetic on names and numbers.")


def parsed(text: Any, names: Mapping[str, Term], owner: str) -> Term:
    """The term that a number or `text` spells. `owner` says whose it is, for a message."""
    if isinstance(text, Real):
        return as_term(text)
    if not isinstance(text, str):
        raise InputError(f"In {owner}: text or a number is needed, not a {type(text).__name__}.")
    known = {"pi": as_term(math.pi)} | {normalize("NFKC", n): term for n, term in names.items()}
    line = " ".join(re.sub("#.*", "", text).replace("^", "**").split())
    try:
        return _term(ast.parse(line, mode="eval").body, known)
    except InputError as error:
        raise InputError(f"In {owner}: {error}") from None
    except (SyntaxError, ValueError, OverflowError):
        raise InputError(f"In {owner}: {text!r} is not an expression such as 'a*x - b'.") from None
    except (RecursionError, MemoryError):
        raise InputError(f"In {owner}: the expression is too long; name its parts.") from None
