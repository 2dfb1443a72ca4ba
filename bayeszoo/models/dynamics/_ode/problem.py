"""The equations with their data and priors: all that a graph and its fit both need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.odes.system import System
from bayeszoo.inference.odes.terms import as_term, leaves
from bayeszoo.models.dynamics._ode.equations import Equations, mapping
from bayeszoo.models.dynamics._ode.record import Record

NOISES = ("normal", "lognormal", "student_t", "negative_binomial")
"""In the kernel's order."""

HALF_RANGE = float(ndtri(0.975))


class Guess(NamedTuple):
    """A normal prior with this `median` and `sd`, on the log scale if it is `positive`."""

    median: Any
    sd: Any
    positive: Any

    @classmethod
    def of(cls, name: str, given: Any) -> Self:
        """From a number, or from a range that holds 95%."""
        try:
            ends = np.array(given.split(",") if isinstance(given, str) else given, float, ndmin=1)
        except (TypeError, ValueError):
            ends = np.zeros(0)
        if ends.shape not in ((1,), (2,)) or not np.isfinite(ends).all() or any(np.diff(ends) <= 0):
            raise InputError(f"{name!r} needs a guess or a range (low, high), not {given!r}.")
        if ends[0] > 0:
            logs = np.log(ends)
            return cls(float(np.exp(logs.mean())), float(np.ptp(logs) / 2 / HALF_RANGE or 1), True)
        if len(ends) == 1 or ends[0] == 0:
            raise InputError(
                f"{name!r} needs a range that starts above 0 if it is positive, or below 0 if it "
                f"may be negative, not {given!r}."
            )
        return cls(float(ends.mean()), float(np.ptp(ends) / 2 / HALF_RANGE), False)

    @classmethod
    def stacked(cls, guesses: Sequence["Guess"]) -> Self:
        """Several, with arrays as fields."""
        return cls(*np.array(guesses, float).reshape(-1, 3).T)

    def moved(self, value: Any, shift: Any) -> Any:
        """`value` with its log shifted or, if it has a sign, shifted by so many prior sds."""
        return value * np.exp(self.positive * shift) + (1 - self.positive) * self.sd * shift

    def scaled(self, value: Any) -> Any:
        """Its log or, if it has a sign, its size in prior sds."""
        signed = 1 - self.positive
        return np.log(self.positive * value + signed) + signed * value / self.sd

    def unscaled(self, value: Any) -> Any:
        """What was `scaled`."""
        return self.moved(self.positive, value)

    def at(self, z: Any) -> Any:
        """The value so many sds from the median."""
        return self.moved(self.median, np.where(self.positive, self.sd, 1.0) * z)


def chosen(kind: str, given: Any, known: Sequence[str]) -> list[str]:
    """Those of the `known` names that an option lists, in the known order."""
    names = as_list(given)
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
    return [name for name in known if name in names]


class Problem:
    """Of resolved options.

    Attributes
    ----------
    variables
        The measured quantities whose noise has an unknown sd.
    varying, noisy
        The parameters that differ between experiments, and the states that diffuse.
    """

    def __init__(self, data: pd.DataFrame, options: Mapping[str, Any]) -> None:
        self.options, equations = options, Equations.of(options)
        self.record = record = Record.of(data, options, equations)
        self.family, self.logs = NOISES.index(options["noise"]), options["noise"] == "lognormal"
        self.names = names = list(equations.quantities)
        self.measured = [names[i] for i in np.unique(record.quantity)]
        self.variables = [names[i] for i in np.unique(record.quantity[np.isnan(record.sd)])]
        self.guesses = {n: Guess.of(n, own) for n, own in mapping(options, "parameters").items()}
        self.varying = chosen("parameter", options["varying"], list(equations.parameters))
        states = list(equations.states)
        listed = options["noisy_states"] or states
        self.noisy = chosen("state", listed, states) if options["process_noise"] else []
        self.equations = self._with_filtered_starts(equations)
        self.start_guess = Guess.stacked([self.guesses[f"{n}_0"] for n in self.equations.unknown])
        self.varying_guess = Guess.stacked([self.guesses[name] for name in self.varying])
        self.varying_places = [list(equations.parameters).index(name) for name in self.varying]

    def _with_filtered_starts(self, equations: Equations) -> Equations:
        """The filter integrates out a noisy state that is read at each start.

        If it were sampled, it would make a funnel with that reading's sd.
        """
        record, initial, spread = self.record, dict(equations.initial), {}
        shared = leaves(term for name, term in initial.items() if name not in equations.unknown)
        for name in (n for n in self.noisy if n in equations.unknown and initial[n] not in shared):
            read = (record.quantity == self.names.index(name)) & (record.time == self.start)
            if np.isin(record.run, record.run[read]).all():
                median, sd, positive = self.guesses[f"{name}_0"]
                initial[name] = as_term(median)
                spread[name] = (sd * (median or 1) ** (positive - self.logs)) ** 2
        return replace(equations, initial=initial, spread=spread)

    @property
    def start(self) -> float:
        """The time of the initial states."""
        return self.options["start"]

    @property
    def grouped(self) -> bool:
        """Whether the table has a column of experiments."""
        return self.options["experiment"] is not None

    @property
    def coords(self) -> dict[str, Any]:
        """The graph's."""
        coords = {
            "measurement": range(len(self.record.row)),
            "seen": range(len(self.record.row)),
            "experiment": plain_labels(self.record.labels) if self.grouped else [],
            "state": self.equations.unknown,
            "variable": self.variables,
            "varying": self.varying,
            "noisy": self.noisy,
        }
        return {dim: labels for dim, labels in coords.items() if len(labels)}

    @cached_property
    def system(self) -> System:
        """What the likelihood runs."""
        if not self.noisy:
            return self.equations.solver
        return self.equations.filter(self.noisy, self.variables, self.logs)

    def stops(self, record: Record) -> np.ndarray:
        """For the solver."""
        return record.stops(self.start, list(self.equations.conditions))

    def readings_of(self, name: str) -> np.ndarray:
        """One quantity's values."""
        return self.record.value[self.record.quantity == self.names.index(name)]

    @property
    def noise_scales(self) -> np.ndarray:
        """Of the half-normal priors on the `variables`' sds."""
        if self.options["noise"] in ("lognormal", "negative_binomial"):
            return np.full(len(self.variables), 0.5)
        return np.array([size_of(self.readings_of(name)) / 2 for name in self.variables])

    def with_sds(self, record: Record) -> Record:
        """New readings, of which any whose variable always had a known sd gets the median one."""
        sd, fitted = record.sd.copy(), self.record
        for quantity in np.unique(record.quantity[np.isnan(sd)]):
            if (name := self.names[quantity]) not in self.measured:
                raise InputError(f"{name!r} was not measured, so its readings need a known 'sd'.")
            if name not in self.variables:
                typical = np.median(fitted.sd[fitted.quantity == quantity])
                sd[np.isnan(sd) & (record.quantity == quantity)] = typical
        return record._replace(sd=sd)

    def sds(self, record: Record, noise_sd: Any) -> Any:
        """Each reading's, given (..., variable) as an array or a tensor."""
        if not (unknown := np.isnan(record.sd)).any():
            return record.sd
        places = pd.Index(self.variables, dtype=object).get_indexer(self.names)[record.quantity]
        own = noise_sd[..., np.maximum(places, 0)]
        return own if unknown.all() else own * unknown + np.nan_to_num(record.sd)

    def at_guess(self, record: Record) -> np.ndarray:
        """The levels of these readings if every guess were right."""
        medians = [self.guesses[name].median for name in self.equations.parameters]
        theta = np.tile([*medians, *self.start_guess.median], (1, len(record.labels), 1))
        solver = self.equations.solver
        return solver.course(theta, self.stops(record), record.value, record.sd)[0, :, 0]

    @property
    def process_scales(self) -> np.ndarray:
        """Of the half-normal priors on the diffusions: half a state's size in a typical gap."""
        record = self.record
        points = np.unique(np.column_stack([record.run, record.time]), axis=0)
        gaps = np.diff(points[:, 1])[np.diff(points[:, 0]) == 0]
        gap = np.median(gaps) if len(gaps) else record.time.max() - self.start

        def size(name: str) -> float:
            if name in self.measured:
                return size_of(self.readings_of(name))
            return size_of(
                self.at_guess(record.asking(record.run, record.time, self.names.index(name)))
            )

        return np.array([1.0 if self.logs else size(name) for name in self.noisy]) / np.sqrt(
            4 * gap
        )


def size_of(values: np.ndarray) -> float:
    """Their sd, or some other scale if they do not vary."""
    largest = np.abs(values).max(initial=0.0)
    return float(values.std() if largest and values.std() > 1e-9 * largest else largest or 1.0)
