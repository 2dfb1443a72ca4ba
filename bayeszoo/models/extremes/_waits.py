"""Tables of waits: read off a record, or given by the user; and grouped for the graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from bayeszoo.datasets.columns import (
    as_list,
    check_length,
    check_rows,
    column,
    complete_numbers,
    first_row,
)
from bayeszoo.datasets.labels import distinct
from bayeszoo.errors import InputError, check_count, check_share, notify, some
from bayeszoo.inference.kernels.waits.clocks import clock_starts
from bayeszoo.models.extremes import _rhythms
from bayeszoo.models.extremes._record import (
    MOST_SITES,
    MOST_STARTS,
    MOST_STEPS,
    Record,
    series,
    with_time,
)
from bayeszoo.registry import Options

FEW_WAITS = 30
NO_LIMIT = 1e18  # to how long an uncensored wait could be watched
MOST_ATOMS, MOST_SHAPES, LARGEST_SHAPE = 8, 16, 50


def is_waits(table: pd.DataFrame) -> bool:
    """Whether a table holds waits, and not series."""
    return {"source", "target", "steps"} <= set(table.columns)


def extracted(record: Record, index: pd.Index, rates: np.ndarray) -> pd.DataFrame:
    """Every ordered pair's waits. From a site to itself they are the gaps between its extremes."""
    events, parts = record.events(), {}
    for j in range(len(events)):
        target = record.target(j)
        for i, starts in enumerate(events):
            starts = starts if i == j else starts[clock_starts(starts, target)]
            coded = target[starts + 1] + 2 if i == j else target[starts]
            parts[i, j] = np.broadcast_arrays(i, j, starts, coded)
    source, stop, start, coded = np.hstack([parts[pair] for pair in sorted(parts)])
    order = np.argsort(record.clock.steps)
    return pd.DataFrame(
        {
            "source": pd.Categorical.from_codes(source, record.sites),
            "target": pd.Categorical.from_codes(stop, record.sites),
            "start": index[
                order[np.searchsorted(record.clock.steps[order], start)]
            ].to_flat_index(),
            "steps": coded // 2,
            "censored": coded % 2 == 1,
            "rate": rates[stop],
        }
    ).rename_axis("wait")


def _sites(table: pd.DataFrame) -> pd.Index:
    ends = [column(table, name) for name in ("source", "target")]
    declared = [end.cat.categories for end in ends if end.dtype == "category"]
    found = [label for labels in declared or [distinct(end)[1] for end in ends] for label in labels]
    if len(sites := list(dict.fromkeys(found))) > MOST_SITES:
        raise InputError(f"The waits have {len(sites):,} sites, and the limit is {MOST_SITES}.")
    return pd.Index(sites, tupleize_cols=False)


def checked(table: pd.DataFrame, sites: pd.Index, rate: float) -> pd.DataFrame:
    """A user's waits in the form of `extracted`. `rate` stands in for an absent column."""
    table = table.assign(
        **{n: v for n, v in {"censored": 0, "rate": rate}.items() if n not in table}
    )
    steps, censored, rates = (complete_numbers(table, n) for n in ("steps", "censored", "rate"))
    codes = {name: sites.get_indexer(column(table, name)) for name in ("source", "target")}
    usual = pd.Series(rates).groupby([*codes.values()]).transform("first").to_numpy()
    for name, bad, rule in (
        *((name, place < 0, f"one of the sites {some(sites)}") for name, place in codes.items()),
        ("censored", ~np.isin(censored, (0, 1)), "true or false"),
        ("steps", (steps % 1 != 0) | (steps < 0) | (steps > 1e9), "whole, from 0 to a billion"),
        ("steps", steps < censored, "at least 1 if it is censored"),
        ("rate", (rates <= 0) | (rates >= 1), "between 0 and 1"),
        ("rate", rates != usual, "the same throughout a pair"),
    ):
        if bad.any():
            raise InputError(f"Column {name!r} must be {rule}, but {first_row(bad, table[name])}.")
    columns = {name: pd.Categorical.from_codes(place, sites) for name, place in codes.items()}
    numbers = {"steps": steps.astype(np.int64), "censored": censored == 1, "rate": rates}
    return pd.DataFrame(columns | numbers, table.index)


def waits_of(data: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """The waits of resolved data."""
    if is_waits(data):
        return data
    record = Record.of(data, options)
    return extracted(record, data.index, record.rates)


@dataclass(frozen=True)
class Grouped:
    """Distinct waits in order of pair, and within a pair the censored ones last."""

    sites: pd.Index
    ends: np.ndarray  # (pair, 2): source and target, of the pairs that have waits
    rates: np.ndarray  # (pair,): of the target's extremes
    pair: np.ndarray  # (cell,), like the next three
    steps: np.ndarray
    censored: np.ndarray
    repeats: np.ndarray
    place: np.ndarray  # (wait,): its cell

    @classmethod
    def of(cls, waits: pd.DataFrame) -> Self:
        """From a table in the form of `extracted`."""
        sites, steps = waits["source"].cat.categories, waits["steps"].to_numpy()
        source, target = (waits[end].cat.codes.to_numpy(np.int64) for end in ("source", "target"))
        span = int(steps.max()) + 1
        keys = ((source * len(sites) + target) * 2 + waits["censored"].to_numpy()) * span + steps
        keys, first, place, repeats = np.unique(keys, True, True, True)
        pairs, opening, pair = np.unique(keys // (2 * span), True, True)
        ends, rates = np.c_[np.divmod(pairs, len(sites))], waits["rate"].to_numpy()[first[opening]]
        return cls(sites, ends, rates, pair, keys % span, keys // span % 2 == 1, repeats, place)

    @property
    def names(self) -> list[str]:
        """Of the pairs."""
        return [f"{self.sites[i]} -> {self.sites[j]}" for i, j in self.ends]

    @property
    def ended(self) -> np.ndarray:
        """How many uncensored waits each pair has."""
        return np.bincount(self.pair, self.repeats * ~self.censored).astype(np.int64)

    def cells(self, pair: int) -> slice:
        """Those of a pair."""
        return slice(*np.searchsorted(self.pair, [pair, pair + 1]))

    def coded(self, pair: int) -> tuple[np.ndarray, np.ndarray]:
        """A pair's distinct waits as `clocks` codes them, and their counts."""
        own = self.cells(pair)
        return 2 * self.steps[own] + self.censored[own], self.repeats[own]

    def tally(self, pair: int, size: int) -> np.ndarray:
        """The count of each code. The last takes the rest."""
        coded, counts = self.coded(pair)
        return np.bincount(np.minimum(coded, size - 1), counts, size).astype(np.int64)

    def spikes(self) -> list[int]:
        """The waits that a pair has far more often than those a step to either side together."""
        counts = pd.Series(self.repeats, [self.pair, self.steps])[~self.censored]
        pair, steps = (counts.index.get_level_values(level) for level in (0, 1))
        beside = sum(
            counts.reindex(pd.MultiIndex.from_arrays([pair, steps + side]), fill_value=0).to_numpy()
            for side in (-1, 1)
        )
        chance = stats.binom.sf(counts - 1, counts + beside, 0.5)
        order = np.argsort(chance, kind="stable")
        found = steps[order][(chance[order] < 1e-5) & (steps[order] > 1)]
        return sorted(found.unique()[: MOST_ATOMS - 1].tolist())

    def scarcity(self, every_pair: bool) -> str:
        """A sentence on the pairs that have few waits, or nothing. Those with none may count."""
        counts = np.full((len(self.sites),) * 2, 0.0 if every_pair else np.nan)
        counts[*self.ends.T] = self.ended
        np.fill_diagonal(counts, np.nan)
        names = [f"{self.sites[i]} -> {self.sites[j]}" for i, j in np.argwhere(counts < FEW_WAITS)]
        pairs = np.isfinite(counts).sum()
        return (
            f"{len(names)} of the {pairs} pairs have fewer than {FEW_WAITS} uncensored waits "
            f"({some(names, 3)}), so their laws lean on the prior; a lower threshold gives more."
        ) * bool(names)


def _whole_numbers(name: str, given: Any, least: int, most: int, count: int) -> list[int]:
    if not 1 <= len(values := as_list(given)) <= count:
        raise InputError(f"Option {name!r} must have 1 to {count} numbers, not {len(values)}.")
    for value in values:
        check_count(name, value, least, most)
    return np.array(values).tolist()


def _check_shifts(period: Any, window: Any, length: int) -> None:
    if period and not (isinstance(period, Real) and 2 <= float(period) <= length / 2):
        raise InputError(
            f"Option 'period' must be 0, or from 2 steps to half of the record's {length:,}, not "
            f"{period!r}."
        )
    if window:
        check_count("window", window, max(_rhythms.SHORTEST_WINDOW, int(2 * (period or 0))), length)


def resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The series or waits, with the time, the shifts and the atoms chosen."""
    options = dict(options)
    check_share("threshold", options["threshold"])
    if options["threshold"] < 0.5:
        raise InputError(
            f"Option 'threshold' must be at least 0.5; for the lowest {options['threshold']:.3g} "
            f"of the values, pass tail='lower' and threshold={1 - options['threshold']:.6g}."
        )
    check_count("shifts", options["shifts"], 20, 10_000)
    options["shapes"] = _whole_numbers("shapes", options["shapes"], 1, LARGEST_SHAPE, MOST_SHAPES)
    if is_waits(table):
        check_rows(table)
        check_length(table, MOST_STARTS)
        data = checked(table, _sites(table), 1 - options["threshold"])
    else:
        table, time = with_time(table, options["time"])
        data = series(table, options["columns"], time)
        options |= {"time": time, "columns": [name for name in data.columns if name != time]}
        record = Record.of(data, options)
        shifts = options["period"], options["window"]
        _check_shifts(*shifts, length := record.values.shape[1])
        cycles = _rhythms.shared_cycles(record)
        options["period"], options["window"] = shifts = _rhythms.chosen(cycles, *shifts, length)
        if caution := _rhythms.caution(_rhythms.unexplained(cycles, *shifts, length), length):
            notify(caution)
    grouped = Grouped.of(waits_of(data, options))
    atoms = [0, *grouped.spikes()] if options["atoms"] is None else options["atoms"]
    options["atoms"] = sorted({0, *_whole_numbers("atoms", atoms, 0, MOST_STEPS, MOST_ATOMS)})
    if scarcity := grouped.scarcity(not is_waits(data)):
        notify(scarcity)
    return data, options
