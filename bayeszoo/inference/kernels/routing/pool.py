"""Level-pool routing by the trapezoid rule, which is stable however small the storage."""

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, kernel, routine

_SECONDS = 10.0, 1e9  # the range of volume over peak that is searched
_HALVINGS = 16


@routine
def _advance(table: Floats, at: int, step: float, filled: float) -> tuple[int, float]:
    """Where in the (level, storage, outflow) table storage + outflow * step / 2 is `filled`."""
    while at > 0 and table[at, 1] + table[at, 2] * step / 2 > filled:
        at -= 1
    while at < len(table) - 2 and table[at + 1, 1] + table[at + 1, 2] * step / 2 < filled:
        at += 1
    low = table[at, 1] + table[at, 2] * step / 2
    return at, (filled - low) / (table[at + 1, 1] + table[at + 1, 2] * step / 2 - low)


@routine
def _pass(
    table: Floats, start: float, shape: Floats, peak: float, seconds: float, states: Floats
) -> float:
    """The highest level, or infinity past the table. Each step's state goes into `states`."""
    step = seconds / (shape.sum() - (shape[0] + shape[-1]) / 2)
    at = int(np.searchsorted(table[:-1, 0], start, side="right")) - 1
    share = (start - table[at, 0]) / (table[at + 1, 0] - table[at, 0])
    highest = start
    for now in range(len(shape)):
        if now:
            inflow = peak * (shape[now - 1] + shape[now]) / 2
            filled = states[now - 1, 1] + (inflow - states[now - 1, 2] / 2) * step
            at, share = _advance(table, at, step, filled)
            if share > 1:
                states[now:] = np.nan
                return np.inf
        for column in range(3):
            states[now, column] = (1 - share) * table[at, column] + share * table[at + 1, column]
        highest = max(highest, states[now, 0])
    return highest


@kernel
def route(table: Floats, start: float, shape: Floats, peak: float, volume: float) -> Floats:
    """The level, storage and outflow at each ordinate of `shape`; NaN once past the table."""
    states = np.empty((len(shape), 3))
    _pass(table, start, shape, peak, volume / peak, states)
    return states


@kernel
def volumes_to_reach(
    table: Floats, start: float, shape: Floats, level: float, peaks: Floats
) -> Floats:
    """The least volume with which each peak raises the reservoir to `level`."""
    states, volumes = np.empty((len(shape), 3)), np.empty(len(peaks))
    for i, peak in enumerate(peaks):
        short, long = _SECONDS
        for _ in range(_HALVINGS):
            middle = np.sqrt(short * long)
            if _pass(table, start, shape, peak, middle, states) >= level:
                long = middle
            else:
                short = middle
        volumes[i] = np.inf if long == _SECONDS[1] else peak * np.sqrt(short * long)
    return volumes
