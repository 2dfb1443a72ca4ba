"""The likelihood of one series' years under any patterns of features, given the loadings."""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels.factors.state import Cells, Flags
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, simd
from bayeszoo.inference.kernels.special import chance_of_any, log


class Series(NamedTuple):
    """The loadings of a series' non-zero cells, side by side so that loops over them vectorise."""

    starts: Ints  # (year + 1,): where each year's cells begin
    counts: Floats  # (cell,)
    loads: Floats  # (slot, cell), times the exposure
    costs: Floats  # (year, slot): its rates, summed over the known cells
    rates: Floats  # room for a year's
    binary: bool


@kernel
def gather(cells: Cells, first: int, stop: int, loadings: Floats, sums: Floats) -> Series:
    """The series from row `first` up to `stop`. `sums` are those of each slot's `loadings`."""
    starts = cells.starts[first : stop + 1] - cells.starts[first]
    counts = cells.counts[cells.starts[first] : cells.starts[stop]].astype(np.float64)
    loads, costs = np.empty((len(sums), len(counts))), np.empty((stop - first, len(sums)))
    for k in range(len(sums)):
        for t, n in enumerate(range(first, stop)):
            own, exposure, known = loads[k, starts[t] :], cells.exposure[n], sums[k]
            columns = cells.columns[cells.starts[n] : cells.starts[n + 1]]
            for c in range(len(columns)):
                own[c] = exposure * loadings[k, columns[c]]
            for d in cells.gaps[cells.gap_starts[n] : cells.gap_starts[n + 1]]:
                known -= loadings[k, d]
            costs[t, k] = exposure * known
    return Series(starts, counts, loads, costs, np.empty(loadings.shape[1]), cells.binary)


@simd
def log_year(series: Series, t: int, on: Flags) -> float:
    """Year t's log likelihood with these slots `on`, but for the counts' factorials."""
    counts = series.counts[series.starts[t] : series.starts[t + 1]]
    rates, total, impossible = series.rates[: len(counts)], 0.0, 0
    rates[:] = 0.0
    for k in range(len(on)):
        if on[k]:
            loads = series.loads[k, series.starts[t] :]
            total -= series.costs[t, k]
            for c in range(len(rates)):
                rates[c] += loads[c]
    for c in range(len(rates) if series.binary else 0):
        total += rates[c]
        rates[c] = chance_of_any(rates[c])
    for c in range(len(rates)):
        total += counts[c] * log(rates[c])
        impossible += rates[c] == 0
    return -math.inf if impossible else total
