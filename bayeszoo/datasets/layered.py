"""Simulated counts whose planted features vary by stratum, or follow from meta-features."""

from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.trade import Planted, capabilities
from bayeszoo.errors import check_count

PREVALENCE = pd.DataFrame(
    [[0.5, 0.8, 0.1, 0.05], [0.5, 0.1, 0.7, 0.05], [0.5, 0.1, 0.1, 0.6]],
    pd.Index(["breast", "colon", "lung"], name="cancer"),
)
"""By stratum, each feature's share of the patients: one is common, and the rest are enriched."""

CHANCES = pd.DataFrame(
    [[0.05] * 6, [0.75] * 3 + [0.0] * 3, [0.0] * 3 + [0.75] * 3],
    pd.Index(["baseline", "simple", "advanced"], name="cause"),
)
"""The chance that the baseline, or each meta-feature, gives a country each capability."""

_META_SHARES = (0.5, 0.4)


def _planted(rng: np.random.Generator, chances: np.ndarray, columns: int) -> Planted:
    """Counts from features that are on with these (row, feature) chances."""
    rows, features = chances.shape
    planted = capabilities(rows, columns, features, strength=1.2, truth=True, random_seed=rng)
    planted.z[:] = (rng.random(chances.shape) < chances).astype(int)
    planted.bias[:] *= 4  # so that a row with no features is seldom empty
    planted.data[:] = rng.poisson(planted.rates)
    return planted


def tumours(rows: int = 90, random_seed: Any = 0) -> Planted:
    """Simulated patients of three kinds of `cancer`, with counts of 32 words and 16 mutations.

    The features have the `PREVALENCE`, and each goes with some words and some genes.
    """
    check_count("rows", rows, len(PREVALENCE))
    strata = PREVALENCE.iloc[np.arange(rows) % len(PREVALENCE)]
    planted = _planted(np.random.default_rng(random_seed), strata.to_numpy(), 48)
    names = pd.Index([f"{'word' if d % 3 else 'gene'}_{d:02}" for d in range(48)])
    planted.data.columns = planted.loadings.columns = planted.bias.index = names
    planted.data["cancer"] = strata.index
    return planted


def economies(rows: int = 100, random_seed: Any = 2) -> tuple[Planted, pd.DataFrame]:
    """Simulated exports of 60 products; and which countries have the meta-features of `CHANCES`."""
    check_count("rows", rows, 2)
    rng, misses = np.random.default_rng(random_seed), 1 - CHANCES.to_numpy()
    u = rng.random((rows, len(_META_SHARES))) < _META_SHARES
    chances = 1 - misses[0] * (misses[1:] ** u[..., None]).prod(1)
    return _planted(rng, chances, 60), pd.DataFrame(u.astype(int), columns=CHANCES.index[1:])
