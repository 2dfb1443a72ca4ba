"""A gamma-Poisson factorisation, in which rows have features by degrees. It only suggests a z."""

import numpy as np
from numpy.typing import NDArray

from bayeszoo.inference.kernels.factors.state import Cells
from bayeszoo.inference.kernels.jit import kernel, simd

type Singles = NDArray[np.float32]

_SMOOTHING = np.float32(0.02)  # counts added to every degree and loading


@simd
def _row(
    cells: Cells, n: int, degrees: Singles, loadings: Singles, pulls: Singles, own: Singles
) -> None:
    """Add the slopes of the row's log terms, by its degrees to `own` and by loading to `pulls`."""
    for i in range(cells.starts[n], cells.starts[n + 1]):
        d, rate = cells.columns[i], np.float32(0)
        for k in range(len(degrees)):
            rate += degrees[k] * loadings[d, k]
        ratio = np.float32(cells.counts[i]) / rate
        for k in range(len(degrees)):
            own[k] += ratio * loadings[d, k]
        for k in range(len(degrees)):
            pulls[d, k] += ratio * degrees[k]


@kernel
def relax(cells: Cells, degrees: Singles, loadings: Singles, iterations: int) -> None:
    """EM on (row, slot) `degrees`, which hold the exposure and are fixed in slot 0."""
    slots, one = degrees.shape[1], np.float32(1)
    pulls, exposed = np.empty_like(loadings), np.empty_like(loadings)
    work = np.empty((4, slots), np.float32)
    own, known, totals, whole = work[0], work[1], work[2], work[3]
    for _ in range(iterations):
        pulls[:] = 0
        exposed[:] = 0
        work[:] = 0
        for d in range(len(loadings)):
            for k in range(slots):
                totals[k] += loadings[d, k]
        for n in range(len(degrees)):
            row, gaps = degrees[n], cells.gaps[cells.gap_starts[n] : cells.gap_starts[n + 1]]
            for k in range(slots):
                own[k], known[k] = 0, totals[k]
            _row(cells, n, row, loadings, pulls, own)
            for d in gaps:
                for k in range(slots):
                    known[k] -= loadings[d, k]
            for k in range(1, slots):
                row[k] = (row[k] * own[k] + _SMOOTHING) / (abs(known[k]) + _SMOOTHING)
            for k in range(slots):
                whole[k] += row[k]
            for d in gaps:
                for k in range(slots):
                    exposed[d, k] -= row[k]
        for d in range(len(loadings)):
            for k in range(slots):
                shared = loadings[d, k] * pulls[d, k] + _SMOOTHING
                loadings[d, k] = shared / (abs(whole[k] + exposed[d, k]) + one)
