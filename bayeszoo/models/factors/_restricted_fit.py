"""What a restricted buffet adds to a factor model's results."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betainc, expit

from bayeszoo.inference.diagnostics import BAND, Truncation
from bayeszoo.inference.kernels.factors.totals import log_negative_binomial, symmetric
from bayeszoo.models.factors._fit import FactorFit
from bayeszoo.models.factors._matrix import Matrix
from bayeszoo.models.factors._rows import RowPrior

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _banded(name: str, draws: np.ndarray, index: pd.Index) -> pd.DataFrame:
    low, high = np.quantile(draws, BAND, axis=0)
    return pd.DataFrame({name: draws.mean(0), "low": low, "high": high}, index)


class RestrictedFit(FactorFit):
    """A posterior over features, with the law f of how many a row has."""

    @cached_property
    def _log_f(self) -> np.ndarray:
        """(draw, slot + 1) at the kept draws. With no restriction, the law that the logits imply."""
        f, logits = self.options["f"], self._kept("logits")
        terms = logits.shape[1] + 1
        if f is None:
            logs = np.array([symmetric(np.array(own, float), terms) for own in logits])
        elif isinstance(f, str):
            given = zip(self._kept("f_mean"), self._kept("f_dispersion"), strict=True)
            logs = np.array([log_negative_binomial(*map(float, own), terms) for own in given])
        else:
            with np.errstate(divide="ignore"):
                logs = np.tile(np.log(np.pad(f, (0, terms - len(f)))), (len(logits), 1))
        return logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)

    def _row_prior(self, matrix: Matrix) -> RowPrior:
        log_counts = None if self.options["f"] is None else self._log_f
        return RowPrior(self._kept("logits")[:, None, None], log_counts=log_counts)

    def totals(self) -> pd.DataFrame:
        """By number of features, the share of the `rows` that have so many, beside its prior `f`.

        `low` and `high` are an 89% interval for that share. Numbers that neither reaches are cut.
        """
        f = np.exp(self._log_f).mean(0)
        shares = [np.bincount(own, minlength=len(f)) for own in self._z.sum(2, dtype=int)]
        index = pd.RangeIndex(len(f), name="features")
        table = _banded("rows", np.array(shares) / len(self.data), index).assign(f=f)
        return table.iloc[: np.flatnonzero((table["rows"] > 0) | (f > 1e-3))[-1] + 1]

    def popularity(self) -> pd.DataFrame:
        """By rank, the share of the rows that have a draw's commonest feature, its next, and so on.

        Unlisted features count too. `used` is the probability that there are so many features.
        """
        shares = -np.sort(-self._variable("size")) / len(self.data)
        index = pd.RangeIndex(1, shares.shape[1] + 1, name="rank")
        table = _banded("share", shares, index).assign(used=(shares > 0).mean(0))
        return table[table["used"] > 0]

    def _lost(self) -> np.ndarray:
        """By draw, the sum of the atoms beyond the truncation, as expected."""
        alpha, c, sigma = map(self._variable, ("alpha", "c", "sigma"))
        return alpha * betainc(1 - sigma, c + sigma, expit(self._variable("logits").min(1)))
