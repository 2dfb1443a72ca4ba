"""The user's equations as terms, and as the systems that solve and filter them."""

import keyword
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError, some, unknown
from bayeszoo.inference.odes.functions import Function
from bayeszoo.inference.odes.system import AMOUNT, KNOWN_SD, TIME, WHICH, Maps, System
from bayeszoo.inference.odes.terms import (
    ONE,
    ZERO,
    Term,
    UntraceableError,
    as_term,
    evaluated,
    leaf,
    leaves,
    made,
    slopes,
    substituted,
    switches,
    where,
)
from bayeszoo.inference.odes.text import parsed

MOST_STATES, MOST_PARAMETERS, MOST_FILTERED = 200, 60, 8

_RESERVED = {"t", "pi", "chain", "draw", "row", "time_point", "experiment", "measurement"}
_RESERVED |= {"state", "variable", "varying", "noisy", "initial", "initial_z", "by_experiment"}
_RESERVED |= {"noise_sd", "process_sd", "run_sd", "run_value", "reading", "reading_seen", "seen"}


def mapping(options: Mapping[str, Any], name: str) -> dict[str, Any]:
    """An option that maps names to something."""
    given = options[name] or {}
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise InputError(f"Option {name!r} must be a dict by name, not {given!r}.")
    return dict(given)


def _state_names(options: Mapping[str, Any]) -> list[Any]:
    rhs, names = options["rhs"], as_list(options["state_names"])
    if callable(rhs):
        if not names:
            raise InputError("A function as 'rhs' needs the option 'state_names', in its order.")
        return names
    if not isinstance(rhs, Mapping) or not rhs:
        raise InputError(
            "Option 'rhs' must be a function, or each state's rate as in {'y': 'k*(A - y)'}."
        )
    if names and names != list(rhs):
        raise InputError("Equations as text name their own states, so leave out 'state_names'.")
    return list(rhs)


def _check_names(names: list[Any], observed: list[str]) -> None:
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise InputError(f"{name!r} cannot stand in an equation; give it a name such as k_1.")
    for name, count in Counter([*names, *observed]).items():
        if name in _RESERVED or name.endswith("__"):
            raise InputError(f"The name {name!r} has a meaning of its own here; choose another.")
        if count > 1:
            raise InputError(
                f"{name!r} names more than one state, parameter, covariate or observed quantity."
            )


def _leaves(kind: str, names: Sequence[str]) -> dict[str, Term]:
    return {name: leaf(kind, name) for name in names}


def probes(rates: Sequence[Any] | Function, *given: Mapping[str, Term]) -> np.ndarray:
    """The rates at a few arbitrary times, states, parameters and covariates; NaN if they fail."""
    inputs = [TIME, *(term for own in given for term in own.values())]
    points = 0.5 + np.sin(np.arange(1, 1 + 3 * len(inputs))).reshape(3, -1) ** 2
    points[:, 0] *= [1, 10, 100]
    found = np.full((len(points), len(given[0])), np.nan)
    for point, row in zip(points, found, strict=True):
        if isinstance(rates, Function):
            time, *rest = np.split(point, np.cumsum([1, *map(len, given[:2])]))
            with suppress(Exception), np.errstate(all="ignore"):
                row[:] = list(rates(time.item(), *rest))
        else:
            row[:] = evaluated(rates, dict(zip(inputs, point, strict=True)))
    return np.where(np.isfinite(found), found, np.nan)


def differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sets of `probes` are of different rates."""
    rounding = 1e-12 * (1 + np.abs(np.nan_to_num(first)).max(1, keepdims=True))
    return bool((np.abs(first - second) > 1e-6 * np.abs(first) + rounding).any())


def _traced(function: Function, *given: Mapping[str, Term]) -> tuple[Any, str]:
    """The rates as terms; or else the function itself, and why."""
    try:
        state, params, inputs = (list(own.values()) for own in given)
        rates = [as_term(rate) for rate in function(TIME, state, params, inputs, object)]
    except InputError:
        raise
    except Exception as error:  # a call with numbers will tell whether the function is at fault
        for cause in (error, error.__cause__):
            if isinstance(cause, UntraceableError):
                return function, str(cause)
        return function, f"tracing it raised {type(error).__name__} ({error})"
    if differ(probes(rates, *given), probes(function, *given)):
        return function, "it gives other rates when it is traced than when it is given numbers"
    return rates, ""


def _sentinel(jumps: Sequence[Term]) -> Any:
    """A rate that jumps with each of these, by an amount of its own.

    A step could pass over a whole pulse and see nothing of it. With this rate beside the others,
    the error control finds both of the pulse's ends.
    """
    sizes = np.sqrt(1 + 8 * (np.arange(len(jumps)) * 0.618034 % 1))
    steps: list[Any] = [made("sin", own) if own.operation == "floor" else own for own in jumps]
    return 2 + sum(size * step for size, step in zip(sizes, steps, strict=True))


def _chosen(choices: Mapping[int, Any]) -> Any:
    """The one that a stop asks for."""
    found: Any = ZERO
    for place, choice in choices.items():
        found = where(np.equal(WHICH, place), choice, found)
    return found


@dataclass(frozen=True)
class Equations:
    """Everything is by name, and `quantities` are the states and then what is observed of them.

    A filter starts with the variances `spread`, on its own scales. A solution's parameters are the
    user's, and then the `unknown` initial states.
    """

    states: dict[str, Term]
    parameters: dict[str, Term]
    conditions: dict[str, Term]
    quantities: dict[str, Any]
    rates: list[Any] | Function
    initial: dict[str, Any]
    black_box: str
    accuracy: tuple[float, float, str]
    start: float
    spread: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Read and check those that the options give."""
        names, given = _state_names(options), mapping(options, "initial")
        starting = {f"{name}_0" for name in names if name not in given}
        free = [name for name in mapping(options, "parameters") if name not in starting]
        covariates: list[Any] = as_list(options["covariates"])
        observed = mapping(options, "observe")
        _check_names([*names, *free, *covariates], list(observed))
        if len(names) > MOST_STATES or len(free) > MOST_PARAMETERS:
            raise InputError(
                f"The limits are {MOST_STATES} states and {MOST_PARAMETERS} parameters, and there "
                f"are {len(names):,} and {len(free):,}."
            )
        for name in [*given, *mapping(options, "doses")]:
            if name not in names:
                raise unknown("state", name, names)
        states, parameters = _leaves("state", names), _leaves("parameter", free)
        conditions, quantities = _leaves("condition", covariates), dict(states)
        constants = parameters | conditions
        for name, text in observed.items():
            known = {"t": TIME} | constants | quantities
            quantities[name] = parsed(text, known, f"the observed {name!r}")
        if callable(rhs := options["rhs"]):
            function = Function(rhs, names, free, covariates)
            rates, black_box = _traced(function, states, parameters, conditions)
        else:
            known, black_box = {"t": TIME} | constants | quantities, ""
            rates = [parsed(text, known, f"the rate of {name!r}") for name, text in rhs.items()]
        initial = _leaves("initial", names)
        known = constants | {f"{n}_0": term for n, term in initial.items() if n not in given}
        initial |= {n: parsed(text, known, f"the initial {n!r}") for n, text in given.items()}
        if not black_box:
            used = leaves([*rates, *quantities.values(), *initial.values()])
            if idle := [name for name, term in constants.items() if term not in used]:
                raise InputError(f"No equation uses {some(idle)}.")
        tolerance = options["tolerance"] or (1e-6 if black_box else 1e-8)
        # On a log scale a state matters however small it gets.
        accuracy = tolerance, 1e-12 if options["noise"] == "lognormal" else 1e-6, options["solver"]
        named = states, parameters, conditions, quantities
        return cls(*named, rates, initial, black_box, accuracy, options["start"])

    @property
    def unknown(self) -> list[str]:
        """The states whose initial values are sampled."""
        return [name for name, term in self.initial.items() if term is leaf("initial", name)]

    @property
    def free(self) -> list[Term]:
        """A solution's parameters."""
        return [*self.parameters.values(), *(self.initial[name] for name in self.unknown)]

    def _system(self, maps: Maps, more: Sequence[Term], plain: int) -> System:
        if isinstance(maps.rate, Function):
            maps = maps._replace(states=[*maps.states, TIME], dose=[*maps.dose, TIME])
            maps = maps._replace(begin=[*maps.begin, AMOUNT])
        elif TIME in leaves([*maps.rate, *maps.read]):
            # The state is the time since the start: a short step would be lost beside a year.
            since = {TIME: made("add", TIME, self.start)}
            rate, read = substituted(maps.rate, since), substituted(maps.read, since)
            added = {TIME: ONE}
            if jumps := switches(rate, TIME, maps.states):
                added[leaf("sentinel")] = _sentinel(jumps)
            maps = Maps(
                [*maps.states, *added],
                [*rate, *added.values()],
                [*maps.begin, *[ZERO] * len(added)],
                [*maps.dose, *added],
                [*read, *added] if len(read) > 1 else read,
            )
        conditions = list(self.conditions.values())
        return System.of(
            maps, [*self.free, *more], conditions, plain, self.accuracy, self.black_box
        )

    def _dosed(self) -> list[Any]:
        return [_chosen({i: AMOUNT}) + state for i, state in enumerate(self.states.values())]

    @cached_property
    def solver(self) -> System:
        """The equations as they stand."""
        states = list(self.states.values())
        read = _chosen(dict(list(enumerate(self.quantities.values()))[len(states) :]))
        maps = Maps(states, self.rates, list(self.initial.values()), self._dosed(), [read])
        return self._system(maps, [], len(states))

    def filter(self, noisy: Sequence[str], variables: Sequence[str], logs: bool) -> System:
        """The extended Kalman filter, whose states are the means and then their covariances.

        Its further parameters are the sds of the `noisy` states' diffusion, and of the errors in
        these `variables`. With `logs`, both act on log scales.
        """
        if isinstance(self.rates, Function):
            raise InputError(
                f"The Kalman filter needs the derivatives of 'rhs', but {self.black_box}; "
                "track(filter='ensemble') does without."
            )
        if len(self.states) > MOST_FILTERED:
            raise InputError(
                f"The Kalman filter takes at most {MOST_FILTERED} states, not {len(self.states)}; "
                "fit without process noise, and use track(filter='ensemble')."
            )
        names, means = list(self.states), list(self.states.values())
        logged = [logs and name in noisy for name in names]
        levels = {m: np.exp(m) for m, log in zip(means, logged, strict=True) if log}
        pairs = list(combinations_with_replacement(range(len(names)), 2))
        upper: list[Any] = [leaf("covariance", *pair) for pair in pairs]
        full = dict(zip(pairs, upper, strict=True))
        full |= {(j, i): term for (i, j), term in full.items()}
        columns = [{m: full[i, j] for i, m in enumerate(means)} for j in range(len(names))]
        diffusion, errors = _leaves("diffusion", noisy), _leaves("error", variables)

        def on_scale(terms: Sequence[Any]) -> list[Any]:
            terms = substituted(terms, levels)
            return [np.log(own) if log else own for own, log in zip(terms, logged, strict=True)]

        drift = substituted(self.rates, levels)
        drift = [rate / levels.get(m, 1) for rate, m in zip(drift, means, strict=True)]
        carried = [slopes(drift, column) for column in columns]
        added: list[Any] = [diffusion.get(name, ZERO) for name in names]
        growth = [carried[j][i] + carried[i][j] + (i == j) * added[i] ** 2 for i, j in pairs]

        begin = on_scale(list(self.initial.values()))
        begin += [as_term((i == j) * self.spread.get(names[i], 0.0)) for i, j in pairs]

        dose = on_scale(self._dosed())
        gains = slopes(dose, dict.fromkeys(means, 1))
        dose += [gains[i] * gains[j] * full[i, j] for i, j in pairs]

        (level,) = substituted([_chosen(dict(enumerate(self.quantities.values())))], levels)
        forecast, value = (np.log(level), np.log(AMOUNT)) if logs else (level, AMOUNT)
        shared = [slopes([forecast], column)[0] for column in columns]
        error = _chosen({list(self.quantities).index(name): sd for name, sd in errors.items()})
        variance = slopes([forecast], dict(zip(means, shared, strict=True)))[0]
        variance += made("square", where(np.less(0, KNOWN_SD), KNOWN_SD, error))
        surprise = (value - forecast) / variance
        read = [level, np.sqrt(variance)]
        read += [own * surprise + m for m, own in zip(means, shared, strict=True)]
        read += [full[i, j] - shared[i] * shared[j] / variance for i, j in pairs]

        maps = Maps([*means, *upper], [*drift, *growth], begin, dose, read)
        return self._system(maps, [*diffusion.values(), *errors.values()], 0)
