"""One column as cells with their moments, which merge exactly, and nodes that stand for them."""

from typing import NamedTuple, Self

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, Ints
from bayeszoo.inference.kernels.mixture.summary import two_nodes

_SPIKE = 0.05  # rows times squared width, in variances; a spike on a node would win from about 7
_SHARE = 1 / 1024  # of the rows
_WIDTH = 0.02  # of the distance from the median, or of the interquartile range
_GRADE = 0.04  # of the distance from a narrower cell
_PEAK_ROWS = 100
_TILT = 1e-7


class Cells(NamedTuple):
    """In rising order. Means are held from `low`, so that a huge offset costs no digits."""

    low: Floats
    high: Floats
    size: Ints
    lift: Floats  # the mean less `low`
    squares: Floats  # summed about the mean
    cubes: Floats

    @classmethod
    def of(cls, values: Floats, counts: Ints) -> Self:
        """A cell for each of the sorted `values`."""
        return cls(values, values, counts, *np.zeros((3, len(values))))

    def pooled(self, starts: Ints) -> "Cells":
        """With the cells from each of `starts` up to the next made one."""
        lengths = np.diff(starts, append=len(self.low))
        low, size = np.minimum.reduceat(self.low, starts), np.add.reduceat(self.size, starts)
        gap = self.low - np.repeat(low, lengths) + self.lift
        lift = np.add.reduceat(self.size * gap, starts) / size
        gap -= np.repeat(lift, lengths)
        between = self.size * gap * gap
        squares = np.add.reduceat(self.squares + between, starts)
        cubes = np.add.reduceat(self.cubes + gap * (3 * self.squares + between), starts)
        return Cells(low, np.maximum.reduceat(self.high, starts), size, lift, squares, cubes)

    def joined(self, other: "Cells") -> "Cells":
        """Both sets, in the order of their lowest values; they may overlap until `pooled`."""
        parts = [np.concatenate(both) for both in zip(self, other, strict=True)]
        order = np.argsort(parts[0], kind="stable")
        return Cells(*(part[order] for part in parts))

    @property
    def variance(self) -> float:
        """Of the whole column."""
        whole = self.pooled(np.zeros(1, np.int64))
        return float(whole.squares[0] / whole.size[0])

    def _limits(self, slack: float) -> tuple[float, float, Floats]:
        """On a cell's rows times squared width, on its rows, and on its width from each `low`.

        A component of m rows is no narrower than about sd / sqrt(m) under the default prior,
        whence the first. The others hold where outliers have inflated the sd.
        """
        ranks = np.cumsum(self.size)
        lower, median, upper = self.low[np.searchsorted(ranks, ranks[-1] * np.arange(1, 4) / 4)]
        widths = slack * _WIDTH * (upper - lower + np.abs(self.low - median))
        return slack**3 * _SPIKE * self.variance, slack * _SHARE * float(ranks[-1]), widths

    def _gathered(self, spike: float, rows: float, widths: Floats) -> "Cells":
        """With neighbours pooled up to these limits."""
        starts, held, low, widest = [], np.inf, 0.0, 0.0
        listed = zip(self.size.tolist(), self.high.tolist(), widths.tolist(), strict=True)
        for i, (size, high, width) in enumerate(listed):
            held, widest = held + size, min(widest, width)
            if held > rows or high - low > widest or held * (high - low) ** 2 > spike:
                starts.append(i)
                held, low, widest = size, float(self.low[i]), width
        return self.pooled(np.array(starts))

    def _graded(self, slack: float) -> tuple[float, float, Floats]:
        """`_limits`, with widths that grow slowly away from a peak, where its component ends."""
        spike, rows, widths = self._limits(slack)
        peaks = self._gathered(*(plain := self._limits(1.0)))
        full = peaks.size >= _PEAK_ROWS
        own = np.maximum(1.5 * (peaks.high - peaks.low), 0.05 * np.sqrt(plain[0] / peaks.size))
        graded = np.full(len(self.low), np.inf)
        graded[np.searchsorted(self.low, peaks.low[full])] = own[full]
        slope = _GRADE * (self.low - self.low[len(self.low) // 2])
        rising = np.minimum.accumulate(graded - slope) + slope
        falling = np.minimum.accumulate((graded + slope)[::-1])[::-1] - slope
        return spike, rows, np.minimum(widths, slack * np.minimum(rising, falling))

    def crowded(self) -> np.ndarray:
        """A mask of the cells for which two nodes might not do."""
        spike, rows, widths = self._graded(2.0)
        width = self.high - self.low
        over = (self.size * width**2 > spike) | (self.size > rows) | (width > widths)
        return over & (width > 0) & (self.size > 2)

    def coarsened(self, slack: float = 1.0) -> "Cells":
        """With neighbours pooled while two nodes will do, or to `slack` times that width."""
        return self._gathered(*self._graded(slack))

    def pairs(self) -> tuple[Floats, Ints, Ints]:
        """One or two values for each cell, their whole counts, and the cell of each.

        They keep its size, mean and variance, and its skewness to the nearest row.
        """
        variance, third = self.squares / self.size, self.cubes / self.size
        # Rounding must not decide which node takes the odd row of a symmetric cell.
        third += _TILT * variance**1.5
        lifts, counts, cell = two_nodes(1.0 * self.size, self.lift, variance, third, variance == 0)  # type: ignore[arg-type]
        return self.low[cell] + lifts, counts, cell

    def nodes(self) -> tuple[Floats, Ints]:
        """The values of the `pairs`, sorted, and their counts."""
        values, counts, _ = self.pairs()
        order = np.argsort(values, kind="stable")
        return values[order], counts[order]


def run_starts(keys: np.ndarray) -> Ints:
    """Where each run of equal `keys` begins."""
    return np.append(0, np.flatnonzero(keys[1:] != keys[:-1]) + 1)


class Sketch(NamedTuple):
    """Cells of the values that agree but for their last `bits` bits.

    As few bits go as leave at most so many cells. That depends on the set of values alone, so
    sketches merge to the same cells however the rows were cut or ordered.
    """

    cells: Cells
    bits: int

    @classmethod
    def of(cls, cells: Cells, most: int, bits: int = 0) -> Self:
        """From cells that lie within those of `bits`."""
        patterns = cells.low.view(np.uint64)
        changes = patterns[1:] ^ patterns[:-1]
        if len(changes) >= most:
            bits = max(bits, int(np.partition(changes, -most)[-most]).bit_length())
        return cls(cells.pooled(run_starts(patterns >> np.uint64(bits))), bits)

    def merged(self, other: Self, most: int) -> Self:
        """The sketch of both columns."""
        return self.of(self.cells.joined(other.cells), most, max(self.bits, other.bits))
