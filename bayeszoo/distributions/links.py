"""How a table's column is made from normal latent variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

KINDS = ("real", "positive", "count", "ordinal", "categorical")


class Link(NamedTuple):
    """The map from a column's latent `y` to its value `x`.

    ===========  ==================================================================
    real         x = y
    positive     x = unit softplus(y / unit), or exp(y) if `log`; 0 if below `limit`
    count        the floor of a positive x
    ordinal      the number of thresholds below y, of which there are `levels` - 1
    categorical  which of `levels` latents is largest; that of `reference` has mean 0
    ===========  ==================================================================
    """

    kind: str = "real"
    unit: float = 1.0
    log: bool = False
    limit: float = 0.0
    levels: int = 0
    reference: int = 0

    @property
    def labelled(self) -> bool:
        """Whether the values are the codes of levels."""
        return self.kind in ("ordinal", "categorical")

    @property
    def width(self) -> int:
        """How many latent means the column takes: one, or one a level but for the reference."""
        return self.levels - 1 if self.kind == "categorical" else 1

    @property
    def gaps(self) -> int:
        """How many gaps lie between its thresholds."""
        return self.levels - 2 if self.kind == "ordinal" else 0

    def latent(self, x: np.ndarray) -> np.ndarray:
        """The `y` at which a numeric column reaches `x`."""
        if self.kind == "real":
            return x
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(x) if self.log else x + self.unit * np.log(-np.expm1(-x / self.unit))

    def value(self, y: np.ndarray) -> np.ndarray:
        """A numeric column's `x`."""
        if self.kind == "real":
            return y
        x = np.exp(y) if self.log else self.unit * np.logaddexp(0, y / self.unit)
        return np.floor(x) if self.kind == "count" else np.where(x < self.limit, 0.0, x)

    def bounds(self, x: np.ndarray, censored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where a numeric column's `y` lies: at a point, in an interval, or anywhere if x is NaN.

        A `censored` cell is only known to exceed x.
        """
        low = high = self.latent(x)
        if self.kind == "count":
            high = self.latent(x + 1)
        elif self.limit:
            high = np.where(x == 0, self.latent(np.float64(self.limit)), high)  # type: ignore[arg-type]
        low, high = np.where(censored, high, low), np.where(censored, np.inf, high)
        return np.where(np.isnan(x), -np.inf, low), np.where(np.isnan(x), np.inf, high)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        """`log(dy / dx)` at an `x` that fixes `y`."""
        if self.kind != "positive":
            return np.zeros_like(x)
        with np.errstate(divide="ignore", invalid="ignore"):
            return -np.log(x if self.log else -np.expm1(-x / self.unit))


def spans(sizes: Sequence[int]) -> list[slice]:
    """Slices of these sizes, laid end to end: each column's latent means, or its gaps."""
    ends = np.cumsum(sizes, dtype=int).tolist()
    return [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]


def packed(links: Sequence[Link]) -> np.ndarray:
    """Links as a table of numbers, which a graph can hold."""
    return np.array([(KINDS.index(link.kind), *link[1:]) for link in links], float)


def unpacked(table: np.ndarray) -> list[Link]:
    """What `packed` took."""
    return [
        Link(KINDS[int(kind)], unit, bool(log), limit, int(levels), int(reference))
        for kind, unit, log, limit, levels, reference in table.tolist()
    ]
