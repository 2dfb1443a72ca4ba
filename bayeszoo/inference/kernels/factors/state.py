"""The arrays of a Poisson factor model. Its slots are the features, and then the fixed terms."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import gammaln

from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine

type Flags = NDArray[np.uint8]
type Places = NDArray[np.uint32]  # unsigned, which spares each lookup a test for negative indices


class Cells(NamedTuple):
    """The data, row by row. A row with no known cell has no exposure, and lists no gaps."""

    starts: Ints  # (row + 1,): where each row begins in `columns` and `counts`
    columns: Places  # of the cells that are not zero
    counts: Ints
    gap_starts: Ints  # (row + 1,)
    gaps: Places  # the columns of the hidden cells
    exposure: Floats  # (row,)
    view_of: Places  # (column,)
    widths: Floats  # (view,): how many columns it has
    binary: bool  # whether a 1 stands for any count but 0
    log_factorials: float

    @classmethod
    def of(cls, values: Floats, exposure: Floats, view: Ints, views: int, binary: bool) -> "Cells":
        """From (row, column) counts that are NaN where hidden."""
        hidden = np.isnan(values)
        blank = hidden.all(1)

        def listed(mask: np.ndarray) -> tuple[Ints, Places]:
            return np.append(0, np.cumsum(mask.sum(1))), np.nonzero(mask)[1].astype(np.uint32)

        counts = values[present := values > 0].astype(np.int64)
        return cls(
            *listed(present),
            counts,
            *listed(hidden & ~blank[:, None]),
            np.where(blank, 0.0, exposure),
            view.astype(np.uint32),
            np.bincount(view, minlength=views).astype(float),
            binary,
            float(gammaln(counts + 1).sum()),
        )

    def thinned(self, rng: Generator, share: float) -> "Cells":
        """Each count kept with probability `share`: data of the same model, with less exposure."""
        counts = rng.binomial(self.counts, share)
        return self._replace(
            starts=np.append(0, np.cumsum(counts > 0))[self.starts],
            columns=self.columns[counts > 0],
            counts=counts[counts > 0],
            exposure=self.exposure * share,
        )


class State(NamedTuple):
    """The graph's variables, but for the prior on z. A shape of 0 holds a slot's loadings still."""

    features: int
    z: Flags  # (row, slot); a fixed term's column says which rows have it
    loadings: Floats  # (slot, column)
    log_loadings: Floats  # (slot, column)
    shape: Floats  # (slot,) of the loadings' Gamma prior; the same for all features
    mean: Floats  # (slot, view), likewise
    shape_law: Floats  # (4,) of the features' shape
    mean_laws: Floats  # (view, 4)


class Shares(NamedTuple):
    """Each row's counts as they are shared out: entries of one cell and one slot, cell by cell."""

    starts: Ints  # (row + 1,): where the row's room begins
    ends: Ints  # (row,): where its entries end
    column: Places
    slot: NDArray[np.uint16]
    amount: NDArray[np.int32]


class Tally(NamedTuple):
    """The shares, summed over the rows. Slots that are held have none."""

    counts: Floats  # (slot, column)
    totals: Floats  # (slot, view)
    sizes: Ints  # (slot,): the rows that have it
    exposed: Floats  # (slot,): their exposure
    sums: Floats  # (slot,): of its loadings
    imputed: Floats  # (slot, column): those of `counts` that stand in for hidden cells
    hidden: Floats  # (slot, column): the part of `exposed` that is hidden


def by_row(cells: Cells, values: np.ndarray) -> Ints:
    """Where each row would begin if each of its cells took `values` places."""
    return np.append(0, np.cumsum(values))[cells.starts]


def make_shares(cells: Cells, slots: int) -> Shares:
    """Room for any sharing of the counts."""
    most = np.full(len(cells.counts), slots) if cells.binary else np.minimum(cells.counts, slots)
    starts = by_row(cells, most) + np.arange(len(cells.starts))  # a spare entry in each row
    return with_room(starts, starts[-1])


def with_room(starts: Ints, entries: int) -> Shares:
    """Rows that begin at `starts`, with nothing entered."""
    room = np.empty(entries, np.uint32), np.empty(entries, np.uint16), np.empty(entries, np.int32)
    return Shares(starts, starts[:-1].copy(), *room)


def make_tally(cells: Cells, state: State) -> Tally:
    """Room for the sums."""
    slots, columns = state.loadings.shape
    return Tally(
        np.zeros((slots, columns)),
        np.zeros(state.mean.shape),
        np.zeros(slots, np.int64),
        np.zeros(slots),
        state.loadings.sum(1),
        *np.zeros((2, slots, columns if len(cells.gaps) else 0)),
    )


@inline
def gamma_rate(state: State, tally: Tally, slot: int, view: int) -> float:
    """The rate of a slot's loadings given its rows, in a column where none of them is hidden."""
    return state.shape[slot] / state.mean[slot, view] + tally.exposed[slot]


@inline
def expected_total(cells: Cells, state: State, tally: Tally, n: int, slot: int) -> float:
    """What a slot's loadings add to the rates of row n's known cells, in all."""
    known = tally.sums[slot]
    for d in cells.gaps[cells.gap_starts[n] : cells.gap_starts[n + 1]]:
        known -= state.loadings[slot, d]
    return cells.exposure[n] * known


@inline
def add_count(cells: Cells, tally: Tally, slot: int, column: int, amount: float) -> None:
    """Keep the totals in step with the counts."""
    tally.counts[slot, column] += amount
    tally.totals[slot, cells.view_of[column]] += amount


@inline
def enter(shares: Shares, i: int, column: int, slot: int, amount: int) -> int:
    """Write entry i; return the next place."""
    shares.column[i], shares.slot[i], shares.amount[i] = column, slot, amount
    return i + 1


@routine
def recount(cells: Cells, state: State, shares: Shares, tally: Tally) -> None:
    """Make the tally afresh, with nothing imputed."""
    tally.counts[:] = 0.0
    tally.totals[:] = 0.0
    tally.sizes[:] = 0
    tally.exposed[:] = 0.0
    for n in range(len(state.z)):
        for k in range(len(state.shape)):
            tally.sizes[k] += state.z[n, k]
            tally.exposed[k] += state.z[n, k] * cells.exposure[n]
        for i in range(shares.starts[n], shares.ends[n]):
            if state.shape[shares.slot[i]]:
                add_count(cells, tally, shares.slot[i], shares.column[i], shares.amount[i])
