"""Simulated countries, and what their planted capabilities let them export."""

from typing import Any, Literal, NamedTuple, overload

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import check_size
from bayeszoo.errors import InputError, check_count, check_share

FIRST_YEAR = 1965
_BIAS = 0.04


class Planted(NamedTuple):
    """Simulated counts, Poisson(bias + z @ loadings), with the values that produced them."""

    data: pd.DataFrame  # (row, product)
    z: pd.DataFrame  # (row, feature)
    loadings: pd.DataFrame  # (feature, product)
    bias: pd.Series  # (product,)

    @property
    def rates(self) -> pd.DataFrame:
        """Each cell's mean."""
        return self.z @ self.loadings + self.bias

    @property
    def switches(self) -> pd.DataFrame:
        """A panel's gains and losses: country, year (the first in the new state), feature."""
        steps = self.z.groupby(level=0).diff().stack()
        return (steps[steps.abs() == 1] > 0).rename("gained").reset_index()


@overload
def capabilities(*sizes: int, truth: Literal[True], **options: Any) -> Planted: ...
@overload
def capabilities(*sizes: int, **options: Any) -> pd.DataFrame: ...
def capabilities(  # type: ignore[misc]
    rows: int = 60,
    columns: int = 90,
    features: int = 4,
    *,
    density: float | None = None,
    strength: float = 2.0,
    unequal: bool = False,
    years: int | None = None,
    switching: float = 0.3,
    truth: bool = False,
    random_seed: Any = 0,
) -> pd.DataFrame | Planted:
    """Simulated counts of countries by products. Each product needs one capability, or two.

    Parameters
    ----------
    density
        The share of cells that are not zero, roughly; by default 0.2, or more for few features.
    strength
        The mean count that a capability adds to one of its products.
    unequal
        Whether some countries have nearly all capabilities and many have few, as in real trade.
    years
        Makes a panel of this many years, indexed by `country` and `year`.
    switching
        In a panel, the chance that a country gains or loses a given capability, once.
    truth
        Whether to return a `Planted`, which has the table as `data` beside the true values.
    """
    check_count("rows", rows, 2)
    check_count("features", features, 1)
    check_count("columns", columns, max(features, 2))
    check_count("years", 1 if years is None else years, 1)
    density = np.clip(1.5 / features, 0.2, 0.5) if density is None else density
    check_share("density", density)
    check_share("switching", switching)
    if not 0 < strength < 1e6:
        raise InputError(f"Option 'strength' must be a positive number, not {strength!r}.")
    check_size(rows * (years or 1), columns)
    rng = np.random.default_rng(random_seed)
    loadings = _loadings(rng, features, columns, strength)
    bias = _BIAS * rng.gamma(4, 1 / 4, columns)
    # A country has the capabilities whose difficulty, with noise, is below a common bar.
    difficulty = rng.logistic(size=(rows, 1, features)) + np.linspace(-0.5, 0.5, features)
    difficulty += 2.5 * unequal * rng.normal(size=(rows, 1, 1))
    index = pd.RangeIndex(rows)
    if years:
        switch = rng.integers(years // 5, years - years // 5, (rows, 1, features))
        later = difficulty + rng.logistic(size=difficulty.shape) * 4
        moved = (np.arange(years)[:, None] > switch) & (rng.random(switch.shape) < 2 * switching)
        difficulty = np.where(moved, later, difficulty)
        index = pd.MultiIndex.from_product(
            [index, range(FIRST_YEAR, FIRST_YEAR + years)], names=["country", "year"]
        )
    z = _below_bar(difficulty.reshape(-1, features), loadings, bias, density)
    products, names = _codes(columns), pd.RangeIndex(features, name="feature")
    planted = Planted(
        pd.DataFrame(rng.poisson(bias + z @ loadings), index, products),
        pd.DataFrame(z, index, names),
        pd.DataFrame(loadings, names, products),
        pd.Series(bias, products),
    )
    return planted if truth else planted.data


def _codes(columns: int) -> pd.Index:
    """Product codes as customs write them: a chapter, and a heading within it."""
    chapter, heading = np.divmod(np.arange(columns), max(10, -(-columns // 97)))
    return pd.Index([f"{c + 1:02}{h + 1:02}" for c, h in zip(chapter, heading, strict=True)])


def _loadings(rng: np.random.Generator, features: int, columns: int, mean: float) -> np.ndarray:
    """Each feature has a run of the products, and a few from the others' runs."""
    own = np.arange(columns) * features // columns == np.arange(features)[:, None]
    needed = own | (rng.random(own.shape) < 0.15 / features)
    return needed * rng.gamma(8, mean / 8, own.shape)


def _below_bar(
    difficulty: np.ndarray, loadings: np.ndarray, bias: np.ndarray, density: float
) -> np.ndarray:
    """The capabilities under the bar that gives about this share of non-zero cells."""
    low, high = difficulty.min(), difficulty.max()
    some = difficulty[:: -(-len(difficulty) // 500)]
    for _ in range(12):
        bar = (low + high) / 2
        sparser = -np.expm1(-bias - (some < bar) @ loadings).mean() < density
        low, high = (bar, high) if sparser else (low, bar)
    return (difficulty < high).astype(np.int64)
