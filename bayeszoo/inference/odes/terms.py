"""Scalar expressions, which NumPy's functions build and which can be differentiated.

PyTensor could trace them too, but would take seconds to compile each new set of equations.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

_MADE: WeakValueDictionary[tuple[Any, ...], "Term"] = WeakValueDictionary()
COMPARISONS = ("less", "less_equal", "equal")
_MOST_FACTORS = 8  # of a power that is multiplied out
_VAST = 1e300


class UntraceableError(TypeError):
    """A function needs a number where it was given a `Term`."""


class Term:
    """An `operation` of NumPy's on its `parts`, or else a "constant" or a "leaf" with a `value`.

    Equal expressions are one object.
    """

    __slots__ = ("__weakref__", "operation", "parts", "value")

    def __init__(self, operation: str, parts: tuple["Term", ...], value: Any) -> None:
        self.operation, self.parts, self.value = operation, parts, value

    def __reduce__(self) -> tuple[Any, ...]:
        return _interned, (self.operation, self.parts, self.value)

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        raise UntraceableError("it branches on a value with Python's if, max or min")

    def __float__(self) -> float:
        raise UntraceableError(
            "it needs a plain number, for `math`, np.interp or an array of floats (in place of "
            "np.zeros, fill np.zeros_like(state))"
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in OPERATIONS:
            raise UntraceableError(f"it calls {ufunc.__name__} in a way that cannot be followed")
        return _elementwise(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        return _followed(function, arguments, options)

    def __getattr__(self, name: str) -> Any:
        """NumPy takes `exp` of an array of objects by their method of that name."""
        if name not in OPERATIONS:
            raise AttributeError(name)
        return partial(made, name, self)


class Terms(np.ndarray):
    """An array of them. NumPy's own comparisons and maxima of objects would branch."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        if method == "__call__" and ufunc.__name__ in OPERATIONS and not options:
            found = _elementwise(ufunc.__name__, *inputs)
        elif out is None or options.get("where", True) is True:
            plain = (np.asarray(own) if isinstance(own, Terms) else own for own in inputs)
            found = getattr(ufunc, method)(*plain, **options)
        else:
            raise UntraceableError(f"it calls {ufunc.__name__} in a way that cannot be followed")
        if out is None:
            return found.view(type(self)) if isinstance(found, np.ndarray) else found
        out[...] = found
        return out

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        return _followed(function, arguments, options)


def _followed(function: Any, arguments: Any, options: Any) -> Any:
    """One of NumPy's functions that is not a ufunc."""
    if function is np.where:
        return _elementwise("where", *arguments)
    if function is np.clip and len(arguments) == 3 and not options:
        x, low, high = arguments
        x = x if low is None else _elementwise("maximum", x, low)
        return x if high is None else _elementwise("minimum", x, high)
    return function._implementation(*arguments, **options)


def _interned(operation: str, parts: tuple[Term, ...], value: Any = None) -> Term:
    key = (operation, value, *map(id, parts))
    return _MADE.setdefault(key, Term(operation, parts, value))


def leaf(*name: Any) -> Term:
    """An input."""
    return _interned("leaf", (), name)


def as_term(value: Any) -> Term:
    """A number as a constant."""
    value = value[()] if isinstance(value, np.ndarray) else value
    return value if isinstance(value, Term) else _interned("constant", (), float(value))


ZERO, ONE = as_term(0), as_term(1)


def _power(base: Term, exponent: Term) -> Term | None:
    if exponent.operation != "constant" or abs(exponent.value) > _MOST_FACTORS:
        return None
    if exponent.value.is_integer():
        product = reduce(partial(made, "multiply"), [base] * abs(int(exponent.value)), ONE)
        return product if exponent.value >= 0 else made("divide", 1, product)
    return made("sqrt", base) if exponent.value == 0.5 else None


def _simpler(operation: str, a: Term, b: Term = ONE, c: Term = ONE) -> Term | None:
    match operation:
        case "add" | "subtract" if b is ZERO:
            return a
        case "add" if a is ZERO:
            return b
        case "multiply" | "divide" if a is ZERO or b is ONE:
            return a
        case "multiply" if b is ZERO or a is ONE:
            return b
        case "where" if a.operation == "constant" or b is c:
            return b if a.value else c
        case "power":
            return _power(a, b)
    return None


def made(operation: str, *given: Any) -> Term:
    """The term for one of the `OPERATIONS`."""
    parts = tuple(map(as_term, given))
    if operation in _SPELT_OUT:
        return as_term(_SPELT_OUT[operation](*parts))
    if all(part.operation == "constant" for part in parts):
        with np.errstate(all="ignore"):
            return as_term(getattr(np, operation)(*(part.value for part in parts)))
    simpler = _simpler(operation, *parts)
    return _interned(operation, parts) if simpler is None else simpler


def _elementwise(operation: str, *inputs: Any) -> Any:
    if not any(np.iterable(own) for own in inputs):
        return made(operation, *inputs)
    arrays = (np.array(own, object) for own in inputs)
    return np.frompyfunc(partial(made, operation), len(inputs), 1)(*arrays).view(Terms)


where = partial(made, "where")


def _at_zero(x: Any, there: Any, elsewhere: Any) -> Term:
    """A slope that is infinite at 0 would spoil even the slopes that are 0."""
    return where(x == 0, there, elsewhere)


# The derivatives in each part, given the result and the parts.
_SLOPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda y, a, b: (1, 1),
    "subtract": lambda y, a, b: (1, -1),
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "power": lambda y, a, b: (_at_zero(a, b == 1, b * y / a), _at_zero(a, 0, y * np.log(a))),
    "exp": lambda y, a: (y,),
    "expm1": lambda y, a: (y + 1,),
    "log": lambda y, a: (1 / a,),
    "log1p": lambda y, a: (1 / (1 + a),),
    "sqrt": lambda y, a: (_at_zero(a, 0, 0.5 / y),),
    "sin": lambda y, a: (np.cos(a),),
    "cos": lambda y, a: (-np.sin(a),),
    "tanh": lambda y, a: (1 - y * y,),
    "arctan": lambda y, a: (1 / (1 + a * a),),
    "floor": lambda y, a: (0,),
    **dict.fromkeys(COMPARISONS, lambda y, a, b: (0, 0)),
}
_SPELT_OUT: dict[str, Callable[..., Any]] = {
    "negative": lambda a: -1 * a,
    "positive": lambda a: a,
    "square": lambda a: a * a,
    "absolute": lambda a: where(a < 0, -a, a),
    "sign": lambda a: (a > 0) - (a < 0),
    "maximum": lambda a, b: where(a < b, b, a),
    "minimum": lambda a, b: where(b < a, b, a),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "remainder": lambda a, b: a - b * np.floor(a / b),
    "log10": lambda a: np.log(a) / math.log(10),
    "tan": lambda a: np.sin(a) / np.cos(a),
    "sinh": lambda a: (np.expm1(a) - np.expm1(-a)) / 2,
    "cosh": lambda a: (np.exp(a) + np.exp(-a)) / 2,
    "expit": lambda a: where(a < -700, 0, 1 / (1 + np.exp(-a))),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "not_equal": lambda a, b: 1 - (a == b),
    "heaviside": lambda a, b: where(a == 0, b, a > 0),
    "logical_not": lambda a: a == 0,
    "logical_and": lambda a, b: where(a, b != 0, 0),
    "logical_or": lambda a, b: where(a, 1, b != 0),
}
OPERATIONS = frozenset({*_SLOPES, *_SPELT_OUT, "where"})


def _define_operators() -> None:
    def method(operation: str, order: int) -> Callable[..., Any]:
        return lambda *parts: _elementwise(operation, *parts[::order])

    arithmetic = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"}
    arithmetic |= {"pow": "power", "mod": "remainder", "and": "logical_and", "or": "logical_or"}
    others = {"neg": "negative", "pos": "positive", "abs": "absolute", "eq": "equal"}
    others |= {"ne": "not_equal", "lt": "less", "le": "less_equal"}
    others |= {"gt": "greater", "ge": "greater_equal", "invert": "logical_not"}
    for name, operation in (arithmetic | others).items():
        setattr(Term, f"__{name}__", method(operation, 1))
    for name, operation in arithmetic.items():
        setattr(Term, f"__r{name}__", method(operation, -1))


_define_operators()


def in_order(outputs: Iterable[Term]) -> list[Term]:
    """All the terms behind `outputs`, each after its parts."""
    done: dict[Term, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        if missing := [part for part in pending[-1].parts if part not in done]:
            pending += missing
        else:
            done[pending.pop()] = None
    return list(done)


def leaves(outputs: Iterable[Term]) -> set[Term]:
    """The inputs that `outputs` read."""
    return {term for term in in_order(outputs) if term.operation == "leaf"}


def switches(outputs: Iterable[Term], moving: Term, barred: Iterable[Term]) -> list[Term]:
    """The inequalities and floors in `outputs` that read `moving`, and no `barred` leaf."""
    reading, spoilt, found = {moving}, set(barred), []
    for term in in_order(outputs):
        if spoilt.intersection(term.parts):
            spoilt.add(term)
        elif reading.intersection(term.parts):
            reading.add(term)
            if term.operation in ("less", "less_equal", "floor"):
                found.append(term)
    return found


def substituted(outputs: Sequence[Term], given: Mapping[Term, Any]) -> list[Any]:
    """`outputs` with other terms in place of some leaves."""
    new = dict(given)
    for term in in_order(outputs):
        if term.parts:
            new[term] = made(term.operation, *(new.get(part, part) for part in term.parts))
    return [as_term(new.get(term, term)) for term in outputs]


def evaluated(outputs: Sequence[Term], given: Mapping[Term, Any]) -> list[Any]:
    """The values of `outputs`, given numbers or arrays for their leaves."""
    found = dict(given)
    with np.errstate(all="ignore"):
        for term in in_order(outputs):
            if term.parts:
                found[term] = 1.0 * getattr(np, term.operation)(*map(found.get, term.parts))
            elif term.operation == "constant":
                found[term] = term.value
    return [found[term] for term in outputs]


def slopes(outputs: Sequence[Term], moves: Mapping[Term, Any]) -> list[Any]:
    """How fast `outputs` change when these leaves move at these rates."""
    found: dict[Term, Any] = {term: as_term(move) for term, move in moves.items()}
    for term in in_order(outputs):
        own = [found.get(part, ZERO) for part in term.parts]
        if all(move is ZERO for move in own):
            continue
        if term.operation == "where":
            found[term] = where(term.parts[0], *own[1:])
        else:
            factors = _SLOPES[term.operation](term, *term.parts)
            found[term] = sum(factor * move for factor, move in zip(factors, own, strict=True))
        if term.operation == "divide" and own[1] is not ZERO:
            # Far along a steep logistic curve the divisor's slope overflows, and 0 * inf is NaN.
            vanished = (np.square(term.parts[1]) > _VAST) * (np.square(term) < 1e100 / _VAST)
            found[term] = where(vanished, 0, found[term])
    return [found.get(term, ZERO) for term in outputs]


def only_switching(outputs: Sequence[Term]) -> set[Term]:
    """The leaves that `outputs` read, but in which they have no slope: they just place jumps."""
    sloping = set(outputs)
    for term in reversed(in_order(outputs)):
        if term in sloping and term.operation not in (*COMPARISONS, "floor"):
            sloping.update(term.parts[term.operation == "where" :])
    return leaves(outputs) - sloping


def is_affine(outputs: Sequence[Term], inputs: Iterable[Term]) -> bool:
    """Whether `outputs` are a matrix times `inputs`, plus a vector."""
    moving = set(inputs)
    for term in in_order(outputs):
        moves = [part in moving for part in term.parts]
        if any(moves):
            allowed = {"add": True, "subtract": True, "multiply": not all(moves)}
            if not (allowed | {"divide": not moves[-1], "where": not moves[0]}).get(term.operation):
                return False
            moving.add(term)
    return True
