"""A column's cells by stratum, all of one width, and weighted rows that stand for them."""

from bisect import bisect_left
from typing import NamedTuple, Self

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, Ints
from bayeszoo.inference.kernels.tallied.cells import Cells

_WIDTHS = np.append(0.0, 2.0 ** np.arange(-400, 400))


class StrataSketch(NamedTuple):
    """Cells in order of stratum, then of value. A `width` of 0 pools only equal values."""

    cells: Cells
    stratum: Ints
    shown: Floats  # one of each cell's values as the user gave it, before any logarithm
    width: float = 0.0

    @classmethod
    def of(cls, values: Floats, counts: Floats, stratum: Ints, shown: Floats) -> Self:
        """A cell for each row."""
        order = _order(values, stratum)
        cells = Cells.of(values[order], counts[order].astype(np.int64))
        return cls(cells, stratum[order], shown[order])

    def _firsts(self, width: float) -> np.ndarray:
        keys = np.floor(self.cells.low / width) if width else self.cells.low
        return np.append(True, (keys[1:] != keys[:-1]) | (self.stratum[1:] != self.stratum[:-1]))

    def pooled(self, width: float) -> "StrataSketch":
        """With cells between the multiples of `width`."""
        starts = np.flatnonzero(self._firsts(width))
        cells = self.cells.pooled(starts)
        return StrataSketch(cells, self.stratum[starts], self.shown[starts], width)

    def within(self, most: int) -> "StrataSketch":
        """Pooled to the least power of two that leaves at `most` so many cells.

        That depends on the set of values alone, so not on how they were cut or ordered.
        """
        widths = _WIDTHS[np.searchsorted(_WIDTHS, self.width) :]
        return self.pooled(
            float(widths[bisect_left(widths, True, key=lambda w: self._firsts(w).sum() <= most)])
        )

    def merged(self, other: "StrataSketch", most: int) -> "StrataSketch":
        """The sketch of the rows of both."""
        parts: list[np.ndarray] = [np.append(*p) for p in zip(self.cells, other.cells, strict=True)]
        stratum, shown = np.append(self.stratum, other.stratum), np.append(self.shown, other.shown)
        order = _order(Cells(*parts).low, stratum)
        cells, width = Cells(*(part[order] for part in parts)), max(self.width, other.width)
        return StrataSketch(cells, stratum[order], shown[order], width).within(most)

    def nodes(self) -> tuple[Floats, Floats, Ints]:
        """`Cells.pairs`, in the cells' order."""
        values, counts, cell = self.cells.pairs()
        order = np.argsort(cell, kind="stable")
        return values[order], counts[order].astype(float), cell[order]


def _order(values: Floats, stratum: Ints) -> Ints:
    """As `np.lexsort`, but small whole numbers sort in linear time."""
    order, small = np.argsort(values), stratum.astype(np.min_scalar_type(stratum.max()))
    return order[np.argsort(small[order], kind="stable")]
