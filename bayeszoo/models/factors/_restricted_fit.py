"""What a restricted buffet adds to a factor model's results."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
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
    def _symmetric(self) -> np.ndarray:
        """(draw, slot + 1): the logs of the odds' symmetric polynomials e, at the kept draws."""
        logits = np.array(self._kept("logits"), float)
        return np.array([symmetric(own, len(own) + 1) for own in logits])

    @cached_property
    def _log_f(self) -> np.ndarray:
        """(draw, slot + 1). With no restriction, it is the law that the logits imply."""
        f, (draws, terms) = self.options["f"], self._symmetric.shape
        if f is None:
            logs = self._symmetric
        elif isinstance(f, str):
            given = zip(self._kept("f_mean"), self._kept("f_dispersion"), strict=True)
            logs = np.array([log_negative_binomial(mean, r, terms) for mean, r in given])
        else:
            with np.errstate(divide="ignore"):
                logs = np.tile(np.log(np.pad(f, (0, terms - len(f)))), (draws, 1))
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

    @cached_property
    def _lost(self) -> tuple[np.ndarray, np.ndarray]:
        """By (draw, total): a new row's probability, and the features it would take beyond K."""
        alpha, c, sigma, logits = map(self._kept, ("alpha", "c", "sigma", "logits"))
        mass = (alpha * betainc(1 - sigma, c + sigma, expit(logits.min(1))))[:, None]
        if self.options["f"] is None:
            return np.ones_like(mass), mass
        # A row with J features takes a rare one at its odds times e[J - 1] / e[J].
        with np.errstate(divide="ignore"):
            logs = np.log(mass) - np.diff(self._symmetric)
        return np.exp(self._log_f[:, 1:]), np.exp(np.minimum(logs, np.log1p(range(logs.shape[1]))))

    def lost_mass(self) -> float:
        """How many features a new row is expected to take from the atoms beyond the truncation."""
        chance, taken = self._lost
        return float((chance * taken).sum(1).mean())

    def truncation(self) -> Truncation:
        """It binds where two slots or fewer are unused, or a new row would take a further atom.

        Used and unused atoms are interleaved here, so free slots alone are no proof of room.
        """
        slots, (chance, taken) = super().truncation(), self._lost
        beyond = float((chance * -np.expm1(-taken)).sum(1).mean())
        return slots._replace(pressure=max(slots.pressure, beyond))

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """As for any factor model, with the mass that the truncation loses."""
        lines, table = super().findings()
        return [*lines, f"The truncation costs a row {self.lost_mass():.2g} features."], table

    def plot_totals(self, *, ax: "Axes | None" = None) -> "Figure":
        """See `totals`."""
        from bayeszoo.models.factors._restricted_plots import totals

        return totals(self.totals(), ax)

    def plot_popularity(self, *, ax: "Axes | None" = None) -> "Figure":
        """See `popularity`. The scales are logarithmic, so that a power law is a line."""
        from bayeszoo.models.factors._restricted_plots import popularity

        return popularity(self.popularity(), ax)
