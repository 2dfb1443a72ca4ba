"""Equations, compiled for the kernels."""

import hashlib
import threading
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from bayeszoo.inference.kernels.odes import course
from bayeszoo.inference.kernels.odes import linkage as at
from bayeszoo.inference.odes import machine
from bayeszoo.inference.odes.functions import Callbacks, Function
from bayeszoo.inference.odes.terms import ZERO, Term, is_affine, leaf, only_switching, slopes

SOLVERS = ("auto", "dormand_prince", "rosenbrock", "exponential")
MOST_LINEAR = 45
"""States for which the matrix exponential is used."""

TIME, WHICH, AMOUNT, KNOWN_SD = (leaf(name) for name in ("time", "which", "amount", "known sd"))
"""The time; a stop's state or quantity; its dose, value or starting time; a value's known sd."""

_FUNCTIONS = {"rate": at.RATE, "along": at.ALONG, "begin": at.BEGIN, "read": at.READ}
_FUNCTIONS |= {"dose": at.DOSE}
_KEPT: dict[int, tuple[Any, Callbacks | None]] = {}  # the owners of the table's addresses
_LOCK = threading.Lock()


class Maps(NamedTuple):
    """The `rate` of each state, and the states at the start and after a dose.

    `read` is the level of the quantity `WHICH`. For a filter it is a forecast, its sd, and the
    states once the value is taken in.
    """

    states: Sequence[Term]
    rate: Sequence[Term] | Function
    begin: Sequence[Term]
    dose: Sequence[Term]
    read: Sequence[Term]


class System:
    """It survives pickling, after which it is loaded again.

    Attributes
    ----------
    black_box
        Why the rates are a Python function that has no derivatives; empty if they are compiled.
    switching
        The names of the parameters that only place jumps, so that the slopes miss them.
    """

    def __init__(
        self,
        text: str,
        fields: Mapping[int, int],
        settings: np.ndarray,
        function: Function | None = None,
        black_box: str = "",
        switching: Sequence[str] = (),
    ) -> None:
        self._given = text, fields, settings, function, black_box, switching
        self.switching = switching
        self.settings, self.black_box, key = settings, black_box, int(settings[0])
        with _LOCK:
            self._entry = at.TABLE[at.place_of(at.TABLE, key)]
            if key not in _KEPT:
                engine = machine.loaded(text)
                first = fields[at.PARAMETERS] + at.CONDITION
                callbacks = Callbacks(function, first) if function else None
                self._entry[list(fields)] = list(fields.values())
                for name, field in _FUNCTIONS.items():
                    self._entry[field] = engine.get_function_address(name)
                if callbacks:
                    self._entry[[at.RATE, at.ALONG]] = callbacks.addresses
                self._entry[at.KEY], _KEPT[key] = key, (engine, callbacks)
        self._callbacks = _KEPT[key][1]
        self.size, self.linear = fields[at.SIZE], bool(fields[at.LINEAR])

    def __reduce__(self) -> tuple[Any, ...]:
        return System, self._given

    @classmethod
    def of(
        cls,
        maps: Maps,
        parameters: Sequence[Term],
        conditions: Sequence[Term],
        plain: int,
        accuracy: tuple[float, float, str],
        black_box: str = "",
    ) -> Self:
        """The first `plain` quantities are the first states.

        `accuracy` is the relative tolerance; the share of its peak under which a state's error is
        absolute; and one of the `SOLVERS`.
        """
        function = maps.rate if isinstance(maps.rate, Function) else None
        rate = [ZERO] * len(maps.states) if isinstance(maps.rate, Function) else maps.rate
        along = slopes(rate, {state: machine.along(i) for i, state in enumerate(maps.states)})
        outputs = {"rate": rate, "along": along, "begin": maps.begin, "dose": maps.dose}
        p = [*parameters, WHICH, AMOUNT, KNOWN_SD, *conditions]
        text = machine.source(outputs | {"read": maps.read}, maps.states, p, len(parameters))
        linear = not function and len(rate) <= MOST_LINEAR and is_affine(rate, maps.states)
        fields = {at.SIZE: len(rate), at.PLAIN: plain, at.PARAMETERS: len(parameters)}
        fields |= {at.CONDITIONS: len(conditions), at.FILTERS: len(maps.read) > 1}
        fields |= {at.LINEAR: linear}
        identity = f"{fields} {text} {uuid.uuid4() if function else ''}"
        key = 1 + int(hashlib.sha256(identity.encode()).hexdigest()[:13], 16)  # exact as a float
        settings = np.array([key, *accuracy[:2], SOLVERS.index(accuracy[2])], float)
        flat = set() if function else only_switching([*rate, *maps.begin, *maps.read])
        switching = [term.value[-1] for term in parameters if term in flat]
        return cls(text, fields, settings, function, black_box, switching)

    def counts(self) -> dict[str, int]:
        """How often this process has solved these equations, and how often that failed."""
        solves, failures = self._entry[[at.SOLVES, at.FAILURES]].tolist()
        return {"solves": solves, "failed_solves": failures}

    def guarded(self, kernel: Any, *arguments: Any) -> Any:
        """Call a kernel, and raise what a black box raised in it."""
        with np.errstate(all="ignore"):
            found = kernel(*arguments)
        if self._callbacks:
            self._callbacks.check()
        return found

    def course(
        self, theta: np.ndarray, stops: np.ndarray, values: np.ndarray, sds: np.ndarray
    ) -> np.ndarray:
        """See the kernel of this name."""
        given = (np.array(own, float, order="C") for own in (theta, stops, values, sds))
        return self.guarded(course.course, *given, self.settings, 0)[0]

    def inputs(self, theta: np.ndarray) -> np.ndarray:
        """(path, input) for `propagate` and `apply`, with 0 for a stop's own and the conditions."""
        return np.pad(theta, [(0, 0), (0, at.CONDITION + self._entry[at.CONDITIONS])])

    def _checked(self, states: np.ndarray, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width = self._entry[at.PARAMETERS] + at.CONDITION + self._entry[at.CONDITIONS]
        if states.shape[2:] != (self.size,) or p.shape != (len(states), width):
            raise ValueError("The arrays do not fit the equations.")
        return np.array(states, float, order="C"), np.array(p, float, order="C")

    def propagate(self, states: np.ndarray, p: np.ndarray, span: float) -> np.ndarray:
        """(path, 1 + slope, state) after this `span`; NaN where the solve failed."""
        states, p = self._checked(states, p)
        self.guarded(course.propagate, states, p, float(span), self.settings)
        return states

    def apply(self, name: str, states: np.ndarray, p: np.ndarray) -> np.ndarray:
        """One of the `Maps` at (path, 1 + slope, state)."""
        states, p = self._checked(states, p)
        read = self.size + 2 if self._entry[at.FILTERS] else 1
        out = np.zeros((*states.shape[:2], read if name == "read" else self.size))
        self.guarded(course.apply, int(self._entry[_FUNCTIONS[name]]), states, p, out)
        return out
