"""A priority sample of units (Duffield, Lund and Thorup), whose random numbers are their hashes.

It is therefore the same however the table is ordered or cut.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.models._tally import firsts
from bayeszoo.models.regression._reduction.units import Units


class Sample(NamedTuple):
    """The distinct units of lowest rank, in order, with the counts of their copies added up."""

    units: Units
    hashes: np.ndarray
    sizes: np.ndarray
    room: int  # one more unit is held, whose rank is the threshold

    @classmethod
    def of(cls, units: Units, hashes: np.ndarray, sizes: np.ndarray, room: int) -> "Sample":
        """Each distinct unit is taken with a chance in proportion to its size, or else surely."""
        ranks, reach = _ranks(hashes, sizes), room + room // 8 + 2
        near = np.arange(len(ranks))
        while reach < len(ranks):
            # The margin is for copies whose sizes were rounded differently.
            low = np.flatnonzero(ranks <= np.partition(ranks, reach)[reach] * (1 + 1e-9))
            if len(pd.unique(hashes[low])) > room + 1:
                near = low
                break
            reach *= 4
        place = pd.factorize(hashes[near])[0]
        first, totals = near[firsts(place)], np.bincount(place, units.counts[near])
        order = np.lexsort((hashes[first], ranks[first]))[: room + 1]
        kept = first[order]
        return cls(Units(units.words[:, kept], totals[order]), hashes[kept], sizes[kept], room)

    def merged(self, other: "Sample") -> "Sample":
        """The sample of the units behind both."""
        hashes, sizes = np.append(self.hashes, other.hashes), np.append(self.sizes, other.sizes)
        return Sample.of(Units.joined([self.units, other.units]), hashes, sizes, self.room)

    def weighted(self, room: int) -> tuple[Units, np.ndarray]:
        """So many units at most, with counts that are unbiased for the table's; their chances."""
        if len(self.hashes) <= room:
            return self.units, np.ones(len(self.hashes))
        chances = np.minimum(self.sizes[:room] * _ranks(self.hashes, self.sizes)[room], 1.0)
        return Units(self.units.words[:, :room], self.units.counts[:room] / chances), chances


def _ranks(hashes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return ((hashes >> np.uint64(11)).view(np.int64) + 0.5) * 2.0**-53 / sizes
