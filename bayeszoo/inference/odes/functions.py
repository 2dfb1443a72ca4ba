"""A right-hand side that is a Python function: traced if it can be, else called as a black box."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.odes.terms import Terms

_CALLBACK = ctypes.CFUNCTYPE(None, *[ctypes.POINTER(ctypes.c_double)] * 4, ctypes.c_int64)


def named_array(kind: str, names: Sequence[str]) -> Callable[..., Any]:
    """A maker of arrays whose elements also go by name, as attributes and as keys."""
    place, item = {name: i for i, name in enumerate(names)}, np.ndarray.__getitem__

    def kind_of(base: type[np.ndarray]) -> type:
        def element(array: Any, key: Any) -> Any:
            if isinstance(key, str) and key not in place:
                raise unknown(kind, key, names)
            found = item(array, place[key] if isinstance(key, str) else key)
            return found.view(base) if isinstance(found, np.ndarray) else found  # without the names

        def absent(_: Any, name: str) -> Any:
            raise AttributeError(name) if name.startswith("_") else unknown(kind, name, names)

        def getter(i: int) -> property:
            return property(lambda array: item(array, i))

        members: dict[str, Any] = {name: getter(i) for name, i in place.items()}
        members |= {"__getitem__": element, "__getattr__": absent}
        return type("Named", (base,), members | {"__iter__": lambda a: iter(a.view(base))})

    kinds = {float: kind_of(np.ndarray), object: kind_of(Terms)}
    return lambda values, dtype=float: np.array(values, dtype).view(kinds[dtype])


class Function:
    """`rhs(t, state, params, inputs)`, with the names of what it gets."""

    def __init__(
        self,
        rhs: Callable[..., Any],
        states: Sequence[str],
        parameters: Sequence[str],
        conditions: Sequence[str],
    ) -> None:
        self.rhs, self.names = rhs, (states, parameters, conditions)
        kinds = zip(("state", "parameter", "covariate"), self.names, strict=True)
        self._makers = [named_array(*own) for own in kinds]

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.rhs, *self.names)

    def __call__(self, t: Any, state: Any, params: Any, inputs: Any, dtype: type = float) -> Any:
        """One rate for each state, in order."""
        (first, second, third), states = self._makers, self.names[0]
        rates = self.rhs(t, first(state, dtype), second(params, dtype), third(inputs, dtype))
        if isinstance(rates, pd.Series) and not isinstance(rates.index, pd.RangeIndex):
            rates = dict(rates.items())
        if isinstance(rates, Mapping):
            if rates.keys() != set(states):
                raise InputError(f"'rhs' must give the rates of {states}, not of {list(rates)}.")
            return [rates[name] for name in states]
        if rates is None:
            raise InputError("'rhs' returned nothing; it must return one rate for each state.")
        rates = list(rates) if np.iterable(rates) else [rates]
        if len(rates) != len(states):
            raise InputError(f"'rhs' must return one rate for each of {states}, not {len(rates)}.")
        return rates


class Callbacks:
    """A `Function` for compiled code to call, with time as the last state.

    An error of arithmetic fails the solve. Any other cannot pass through compiled code, so it is
    kept for `check` to raise.
    """

    def __init__(self, function: Function, first_condition: int) -> None:
        self._function, self._first = function, first_condition
        self._n, self._parameters, self._conditions = map(len, function.names)
        self._error: BaseException | None = None
        self._kept = [_CALLBACK(self._rate), _CALLBACK(self._along)]
        self.addresses = [ctypes.cast(own, ctypes.c_void_p).value for own in self._kept]

    def _rates(self, y: Any, p: Any) -> list[float]:
        try:
            if self._error is None:
                inputs = p[self._first : self._first + self._conditions]
                rates = self._function(y[self._n], y[: self._n], p[: self._parameters], inputs)
                return [*map(float, rates), 1.0]
        except BaseException as error:
            if isinstance(error, InputError) or not isinstance(error, ArithmeticError | ValueError):
                self._error = error
        return [np.nan] * (self._n + 1)

    def _rate(self, y: Any, p: Any, _: Any, out: Any, _slopes: int) -> None:
        for i, rate in enumerate(self._rates(y, p)):
            out[i] = rate

    def _along(self, y: Any, p: Any, along: Any, out: Any, _slopes: int) -> None:
        """By a forward difference, since a state at 0 may not be allowed below it."""
        here, direction = np.array(y[: self._n + 1]), np.array(along[: self._n + 1])
        step = 1e-7 * (abs(here @ direction) or 1e-6 * np.abs(here[:-1]).max() or 1e-6)
        change = np.subtract(self._rates(here + step * direction, p), self._rates(here, p))
        for i, slope in enumerate(change / step):
            out[i] = slope

    def check(self) -> None:
        """Raise what the function raised since the last check."""
        error, self._error = self._error, None
        if error is not None:
            raise error
