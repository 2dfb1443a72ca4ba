"""Scores of any factorisation of a matrix: perplexity, coherence and the spread of row sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def perplexities(values: np.ndarray, scores: np.ndarray) -> pd.Series:
    """From hidden cells' true `values` and their log predictive masses. Lower is better."""
    nonzero = scores[values != 0]
    return pd.Series(
        {
            "log_perplexity": -scores.mean(),
            "perplexity": np.exp(-scores.mean()),
            "log_perplexity_nonzero": -nonzero.mean() if len(nonzero) else np.nan,
        }
    )


def umass(present: np.ndarray, loadings: np.ndarray, top: int = 20) -> np.ndarray:
    """Each feature's UMass coherence (Mimno and others, 2011). Higher is better.

    Over the pairs of a feature's `top` columns, it sums the log of (1 + the rows that have both)
    over the rows that have the heavier one. Columns that no row has are passed over.

    Parameters
    ----------
    present
        (row, column): whether the cell is non-zero.
    loadings
        (feature, column).
    """
    usable = np.flatnonzero(present.any(0))
    heaviest = usable[np.argsort(-loadings[:, usable], axis=1, kind="stable")[:, :top]]
    rows = present.T[heaviest].astype(np.float32)
    both = (rows @ rows.mT).astype(float)
    return np.triu(np.log((both + 1) / rows.sum(-1, keepdims=True)), 1).sum((1, 2))


@dataclass(frozen=True, repr=False)
class RowSums:
    """The sums of each row's known cells, and the same sums in (draw, row) replicates."""

    observed: pd.Series
    replicated: np.ndarray

    @cached_property
    def _distances(self) -> np.ndarray:
        pooled = np.sort(self.replicated, axis=None)
        samples = np.sort(np.vstack([self.observed, self.replicated]), axis=1)
        steps = np.linspace(0, 1, samples.shape[1] + 1)
        below, upto = (pooled.searchsorted(samples, side) / pooled.size for side in _SIDES)
        return np.maximum(steps[1:] - upto, below - steps[:-1]).max(1)

    @property
    def distance(self) -> float:
        """The Kolmogorov-Smirnov distance from the observed sums to all the replicated ones."""
        return float(self._distances[0])

    @property
    def p_value(self) -> float:
        """The share of the replicated matrices whose own sums are at least as far."""
        return float((self._distances[1:] >= self.distance).mean())

    def __repr__(self) -> str:
        return (
            f"Row sums have sd {self.observed.std(ddof=0):.4g}, and replicated ones "
            f"{self.replicated.std(1).mean():.4g}. The KS distance is {self.distance:.3f}; "
            f"{self.p_value:.0%} of the replicates are as far."
        )
