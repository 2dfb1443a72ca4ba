"""Whether a value at risk is breached as often as it says, and at independent times."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats


def _best(counts: np.ndarray) -> float:
    """The largest log likelihood of (..., 2) counts, with one chance for each pair."""
    return float(special.xlogy(counts, counts / np.maximum(counts.sum(-1, keepdims=True), 1)).sum())


class Backtest(NamedTuple):
    """`days` has each one's loss, value at risk, expected shortfall and whether it is a breach."""

    days: pd.DataFrame
    level: float
    in_sample: bool

    @property
    def tests(self) -> pd.DataFrame:
        """Likelihood ratios of the rate (Kupiec), of independence (Christoffersen) and of both."""
        breach = self.days["breach"].to_numpy(int)
        counts = np.bincount(breach, minlength=2)
        moves = np.bincount(2 * breach[:-1] + breach[1:], minlength=4).reshape(2, 2)
        rate = 2 * (_best(counts) - counts @ np.log([self.level, 1 - self.level]))
        bunching = 2 * (_best(moves) - _best(moves.sum(0)))
        ratios = np.array([rate, bunching, rate + bunching])
        table = {"statistic": ratios, "p_value": stats.chi2.sf(ratios, [1, 1, 2])}
        return pd.DataFrame(table, ["kupiec", "christoffersen", "both"])

    def __repr__(self) -> str:
        count, kind = len(self.days), "fitted" if self.in_sample else "new"
        return (
            f"{self.days['breach'].sum():,} breaches of the {100 * self.level:g}% value at risk in "
            f"{count:,} {kind} days, against {count * (1 - self.level):.1f} expected.\n"
            f"{self.tests.round(3)}"
        )
