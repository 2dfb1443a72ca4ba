"""What `pmf` and `nmf` share before they are fitted: the choice of rank, and the graph's noise."""

import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.datasets.columns import as_list
from bayeszoo.distributions import LowRankNormal
from bayeszoo.errors import InputError, check_count
from bayeszoo.inference.fitting import run_recipe
from bayeszoo.inference.graph import data_with_gaps
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.sampling import Settings
from bayeszoo.models.factors._matrix import Matrix, resolve_values
from bayeszoo.registry import Options, lookup

DEFAULT_RANK, MAX_RANK = 15, 100
_TRIAL = Settings(draws=100, tune=100, chains=2, progressbar=False)


def resolve_rank(name: str, table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """`resolve_values`, with one rank."""
    data, options = resolve_values(table, options)
    matrix, given = Matrix.of(data, options), options["rank"]
    if not np.nan_to_num(matrix.values).any():
        raise InputError("Every known cell is 0, so there is nothing to factorise.")
    most = min(*matrix.values.shape, MAX_RANK)
    ranks: list = [min(DEFAULT_RANK, most)] if given is None else as_list(given) or [given]
    for rank in ranks:
        check_count("rank", rank, 1, most)
    choices = [options | {"rank": rank} for rank in sorted(set(map(int, ranks)))]
    return data, _best(name, matrix, choices) if choices[1:] else choices[0]


def _best(name: str, matrix: Matrix, choices: list[Options]) -> Options:
    """The options under which a short fit best predicts a tenth of the known cells."""
    rng, truth = np.random.default_rng(0), matrix.table(matrix.values)
    known, values = np.flatnonzero(~np.isnan(matrix.values)), matrix.values.copy()
    values.flat[rng.choice(known, -(-len(known) // 10), replace=False)] = np.nan
    scores = []
    for options in choices:
        recipe = Recipe(lookup(name), matrix.table(values), options, {})
        trial = run_recipe(recipe, _TRIAL, "auto", rng, 0)
        if trial.idata["posterior"].attrs["interrupted"]:
            raise KeyboardInterrupt
        scores.append(trial.score_hidden(truth)["score"].mean())  # type: ignore[attr-defined]
        message = "Rank %d scores %.4f a held-out cell."
        logging.getLogger("bayeszoo").info(message, options["rank"], scores[-1])
    return choices[int(np.argmax(scores))]


def coords(matrix: Matrix, rank: int) -> dict[str, pd.Index | range]:
    """The dimensions."""
    return {"row": matrix.rows, "column": matrix.columns, "feature": range(rank)}


def root_mean_square(matrix: Matrix) -> float:
    """The size of a known cell, to which the priors are scaled. In a fold, all may be 0."""
    return float(np.sqrt(np.nanmean(matrix.values**2))) or 1.0


def singular_values(left: Tensor, right: Tensor) -> Tensor:
    """Of `left @ right`, without forming it."""
    basis, squares, _ = pt.linalg.svd(left.T @ left)
    half = basis * pt.sqrt(squares)
    return pt.sqrt(pt.linalg.svd(half.T @ (right @ right.T) @ half, compute_uv=False))


def observe(matrix: Matrix, scores: Tensor, loadings: Tensor) -> None:
    """The noise and the likelihood."""
    # Scaled to the cells' size instead, the prior would put a floor under the noise of data that
    # lie far from 0.
    spread = np.ma.masked_invalid(matrix.values).var(0).mean()
    least = (1e-6 * root_mean_square(matrix)) ** 2
    variance = pm.InverseGamma("variance", 2, 0.5 * max(spread, least))
    sigma = pm.Deterministic("sigma", pt.sqrt(variance))
    cells = data_with_gaps("cells", matrix.values, ("row", "column"))
    LowRankNormal("x", scores, loadings, sigma, observed=cells, dims=("row", "column"))
