"""A regression whose main effects and pairwise interactions are switched on and off."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable
from scipy.special import expit

HEREDITY = {"independent": 0, "weak": 1, "strong": 2}
"""How many of its two factors must be included for a pair to count."""


class Terms(NamedTuple):
    """Which coefficient belongs to which factor or pair. Pairs of genes come first."""

    owners: np.ndarray  # by column of the design: its factor
    pairs: np.ndarray  # (pair, 2): factors
    products: np.ndarray  # (interaction, 3): its two columns, and its pair

    @classmethod
    def of(cls, owners: np.ndarray, genes: int) -> "Terms":
        """For every two genes, and every gene with every later factor."""
        pairs = np.column_stack(np.triu_indices(owners.max() + 1, 1))
        pairs = pairs[pairs[:, 0] < genes]
        pairs = pairs[np.argsort(pairs[:, 1] >= genes, kind="stable")]
        place = np.full((owners.max() + 1,) * 2, -1)
        place[*pairs.T] = np.arange(len(pairs))
        columns = np.argwhere((of_columns := place[np.ix_(owners, owners)]) >= 0)
        products = np.column_stack([columns, of_columns[*columns.T]])
        return cls(owners, pairs, products[products[:, 2].argsort(kind="stable")])

    def included(self, main: Any, wanted: Any, heredity: Any) -> Any:
        """By pair, along the last axis: whether it is `wanted`, and its factors allow it."""
        return wanted * (main[..., self.pairs[:, 0]] + main[..., self.pairs[:, 1]] >= heredity)

    def predictor(self, x: np.ndarray, effects: np.ndarray, interactions: np.ndarray) -> np.ndarray:
        """By row, given coefficients that are 0 where they are switched off."""
        used = np.flatnonzero(interactions)
        first, second = self.products[used, :2].T
        return x @ effects + (x[:, first] * x[:, second]) @ interactions[used]


class InteractionsRV(RandomVariable):
    name = "interactions"
    signature = "(f),(g),(e),(),(c),(m),(i),(),(n,c),(n,m),(),(m),(p,a),(i,b),(),()->(n)"
    dtype = "float64"
    _print_name = ("Interactions", "\\operatorname{Interactions}")

    @classmethod
    def rng_fn(cls, rng: Any, *given: Any) -> np.ndarray:
        main, genes, exposures, intercept, slopes, effects, interactions, sigma = given[:8]
        covariates, x, offset, owners, pairs, products, heredity, binary = given[8:-1]
        terms = Terms(owners, pairs, products)
        on = terms.included(main, np.append(genes, exposures), heredity)
        eta = offset + intercept + covariates @ slopes
        eta += terms.predictor(x, effects * main[owners], interactions * on[products[:, 2]])
        return rng.random(len(eta)) < expit(eta) if binary else rng.normal(eta, sigma)


class Interactions(Continuous):
    """Outcomes that are Normal about a predictor or, with no `sigma`, 0 or 1 with its logit.

    The predictor is `offset + intercept + covariates @ slopes`, plus the `effects` of the columns
    of `x` whose factor is on, plus the `interactions` of the products whose pair is on and allowed.

    Parameters
    ----------
    switches
        Zeros and ones: by factor, by pair of genes, and by pair of a gene and an exposure.
    coefficients
        The intercept, slopes, effects and interactions.
    heredity
        A key of `HEREDITY`.
    """

    rv_op = InteractionsRV()

    @classmethod
    def dist(
        cls,
        switches: tuple[Any, Any, Any],
        coefficients: tuple[Any, Any, Any, Any],
        *,
        covariates: Any,
        x: Any,
        terms: Terms,
        heredity: str = "strong",
        sigma: Any = None,
        offset: Any = 0.0,
        **kwargs: Any,
    ) -> Tensor:
        numbers = np.float64(1) if sigma is None else sigma, covariates, x, offset
        constants = *terms, np.array(HEREDITY[heredity]), np.array(sigma is None)
        return super().dist([*switches, *coefficients, *numbers, *constants], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, *given: Tensor) -> Tensor:
        main, genes, exposures, intercept, slopes, effects, interactions, sigma = given[:8]
        (covariates, x, offset), (*layout, heredity, binary) = (
            given[8:11],
            (c.data for c in given[11:]),
        )
        terms = Terms(*layout)
        on = terms.included(main, pt.concatenate([genes, exposures]), heredity)
        first, second, pair = terms.products.T
        square = pt.zeros((len(terms.owners),) * 2)[first, second].set(interactions * on[pair])
        eta = offset + intercept + covariates @ slopes
        eta += (x * (effects * main[terms.owners] + x @ square)).sum(-1)
        if binary:
            return -pt.softplus(pt.where(value, -eta, eta))
        return pm.logp(pm.Normal.dist(eta, sigma), value)
