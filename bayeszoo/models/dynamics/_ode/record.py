"""A table as readings and events, and those as the solver's stops."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, column, complete_numbers, first_row, numbers
from bayeszoo.datasets.labels import identifiers, number, spelling
from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.kernels.odes.course import BEGIN, DOSE, OPEN, READ, SET
from bayeszoo.models.dynamics._ode.equations import Equations, mapping

NO_EVENTS = np.zeros((0, 5))
"""An event is (run, time, kind, which, amount): a stop, after the experiment that it is in."""

_HIGHEST_COUNT_LIMIT = 1000


def events_of(run: Any, time: Any, kind: int, which: Any, amount: Any) -> np.ndarray:
    """Events from their fields, which are broadcast."""
    return np.column_stack(np.broadcast_arrays(run, time, kind, which, amount)).astype(float)


def _runs(table: pd.DataFrame, name: Any, known: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    if name is None or (name not in table.columns and len(known) == 1):
        return np.zeros(len(table), np.int64), list(known) or [0]
    rows, found = identifiers(column(table, name))
    labels = {spelling(label): label for label in known}
    labels |= {spelling(label): label for label in found if spelling(label) not in labels}
    places = pd.Index(list(labels)).get_indexer([spelling(label) for label in found])
    return places[rows], list(labels.values())


def _events(
    table: pd.DataFrame, name: Hashable, run: np.ndarray, time: np.ndarray, kind: int, which: int
) -> np.ndarray:
    amount = numbers(table, name)
    given = ~np.isnan(amount) & ((amount != 0) | (kind == SET))
    own = pd.DataFrame({"run": run, "time": time, "amount": amount})[given]
    own = own.drop_duplicates() if kind == SET else own
    if (again := own.duplicated(["run", "time"])).any():
        place = first_row(np.arange(len(table)) == again.idxmax(), column(table, name))
        what = "value" if kind == SET else "dose"
        raise InputError(f"Column {name!r} gives a second {what} at one time: {place}.")
    return events_of(own["run"], own["time"], kind, which, own["amount"])


def _beside(
    table: pd.DataFrame, options: Mapping[str, Any], option: str, optional: bool
) -> np.ndarray:
    """By (row, outcome), what an option gives as columns, or as numbers if it is the limit."""
    given, count = as_list(options[option]), len(options["outcome"])
    if len(given) not in (0, 1, count):
        raise InputError(f"Option {option!r} needs one entry, or one for each of the outcomes.")
    found = np.full((len(table), max(len(given), 1)), np.nan)
    for i, name in enumerate(given):
        if option == "limit" and name not in table.columns and number(name) is not None:
            found[:, i] = number(name)
            if not np.isfinite(found[0, i]):
                raise InputError(f"Option 'limit' must be finite, not {name!r}.")
        elif name in table.columns or not optional:
            found[:, i] = numbers(table, name)
            if option == "sd" and (bad := found[:, i] <= 0).any():
                raise InputError(
                    f"Column {name!r} must be positive, but {first_row(bad, table[name])}."
                )
    return np.broadcast_to(found, (len(table), count))


def _check_values(cells: pd.Series, value: np.ndarray, limit: np.ndarray, noise: str) -> None:
    value = np.maximum(value, limit)
    if noise == "lognormal" and (bad := value <= 0).any():
        raise InputError(
            f"Column {cells.name!r} must be positive under lognormal noise, but "
            f"{first_row(bad, cells)}; give a detection 'limit', or choose other noise."
        )
    if noise == "negative_binomial":
        if (bad := (value < 0) | (value % 1 > 0)).any():
            raise InputError(
                f"Column {cells.name!r} and its limits must be counts under negative binomial "
                f"noise, but {first_row(bad, cells)}."
            )
        if (limit > _HIGHEST_COUNT_LIMIT).any():
            raise InputError(f"The 'limit' of a count can be at most {_HIGHEST_COUNT_LIMIT:,}.")


def _named(table: pd.DataFrame, name: Hashable, quantities: list[str]) -> np.ndarray:
    """Each row's quantity, or -1 if it names none."""
    rows, found = pd.factorize(column(table, name))
    places = {spelling(label): i for i, label in enumerate(quantities)} | {"": -1}
    for label in found:
        if spelling(label) not in places:
            raise unknown("state or observed quantity", label, quantities)
    return np.array([*(places[spelling(label)] for label in found), -1])[rows]


class Record(NamedTuple):
    """The experiments' `labels`, and `events`. The rest is by reading.

    A `value` under its `limit` is raised to it. An unknown `sd` is NaN, and no limit is -inf.
    """

    labels: list[Any]
    events: np.ndarray
    row: np.ndarray
    outcome: np.ndarray
    run: np.ndarray
    time: np.ndarray
    quantity: np.ndarray
    value: np.ndarray
    sd: np.ndarray
    limit: np.ndarray

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        options: Mapping[str, Any],
        equations: Equations,
        known: Sequence[Any] = (),
        blank: bool = False,
    ) -> Self:
        """New rows come with the `known` labels. If `blank`, every possible reading is listed."""
        time, outcomes = complete_numbers(table, options["time"]), options["outcome"]
        if (early := time < options["start"]).any():
            raise InputError(
                f"Column {options['time']!r} has a time before the start at {options['start']:g}: "
                f"{first_row(early, table[options['time']])}."
            )
        run, labels = _runs(table, options["experiment"], known)
        states, quantities = list(equations.states), list(equations.quantities)
        columns = [(name, SET, i) for i, name in enumerate(equations.conditions)]
        columns += [(name, DOSE, states.index(s)) for s, name in mapping(options, "doses").items()]
        events = [
            _events(table, name, run, time, kind, which)
            for name, kind, which in columns
            if name in table.columns or not known
        ]
        if options["variable"] is None:
            quantity = np.tile([quantities.index(name) for name in outcomes], (len(table), 1))
        else:
            quantity = _named(table, options["variable"], quantities)[:, None]
        sd, limit = (_beside(table, options, name, bool(known)) for name in ("sd", "limit"))
        limit, value = np.where(np.isnan(limit), -np.inf, limit), np.full(quantity.shape, np.nan)
        for i, name in enumerate([] if blank else outcomes):
            if name in table.columns or not known:
                value[:, i] = numbers(table, name)
                _check_values(table[name], value[:, i], limit[:, i], options["noise"])
                if (lost := (quantity[:, i] < 0) & ~np.isnan(value[:, i])).any():
                    raise InputError(
                        f"Column {options['variable']!r} does not say what was measured where "
                        f"{first_row(lost, table[name])}."
                    )
        row, outcome = np.nonzero(quantity >= 0 if blank else ~np.isnan(value))
        at = row, outcome
        readings = run[row], time[row], quantity[at], np.maximum(value, limit)[at]
        return cls(labels, np.vstack([NO_EVENTS, *events]), *at, *readings, sd[at], limit[at])

    def only(self, kept: np.ndarray) -> "Record":
        """Some of the readings, with all the events."""
        return Record(self.labels, self.events, *(own[kept] for own in self[2:]))

    def then(self, other: "Record") -> "Record":
        """These readings and then the `other`'s. Our events replace any of its own at one time."""
        both = np.vstack([self.events, other.events])
        events = both[np.unique(both[:, :4], axis=0, return_index=True)[1]]
        return Record(self.labels, events, *map(np.append, self[2:], other[2:]))

    def asking(self, run: Any, time: Any, quantity: Any, sd: float = np.nan) -> "Record":
        """These events with other readings, which have no values."""
        run, time, quantity = (own.ravel() for own in np.broadcast_arrays(run, time, quantity))
        row, blank = np.arange(len(run)), np.full(len(run), np.nan)
        readings = row, 0 * row, run, time, quantity, blank, 0 * time + sd, 0 * time - np.inf
        return Record(self.labels, self.events, *readings)

    def stops(self, start: float, conditions: Sequence[str]) -> np.ndarray:
        """For the solver. A condition's first value holds from the `start`."""
        end = np.full(len(self.labels), -np.inf)
        np.maximum.at(end, self.run, self.time)
        runs = np.flatnonzero(end > -np.inf)
        parts = [events_of(runs, start, OPEN, runs, 0), events_of(runs, start, BEGIN, 0, start)]
        parts += [events_of(self.run, self.time, READ, self.quantity, np.arange(len(self.run)))]
        parts += [self.events[self.events[:, 2] == DOSE]]
        for i, name in enumerate(conditions):
            own = self.events[(self.events[:, 2] == SET) & (self.events[:, 3] == i)]
            own = own[np.lexsort((own[:, 1], own[:, 0]))]
            for run in np.setdiff1d(runs, own[:, 0])[:1]:
                whose = f" in experiment {self.labels[run]!r}" * (len(self.labels) > 1)
                raise InputError(f"Covariate {name!r} has no value{whose}.")
            first = np.diff(own[:, 0], prepend=-1) != 0
            own[first, 1] = start
            parts.append(own[first | (np.diff(own[:, 4], prepend=np.nan) != 0)])
        stops = np.vstack(parts)
        stops = stops[stops[:, 1] <= end[stops[:, 0].astype(int)]]
        return np.ascontiguousarray(stops[np.lexsort(stops[:, 2::-1].T), 1:])


def moments(stops: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """One experiment's times, each with its (kind, which, amount) stops."""
    for own in np.split(stops, np.flatnonzero(np.diff(stops[:, 0])) + 1):
        yield own[0, 0], own[:, 1:]
