"""Rows of categorical items that are independent within classes, with the class summed out."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.categories import categorical
from bayeszoo.distributions.profiles import by_item, log_sum


def leading_weights(log_shares: Tensor, count: Tensor) -> Tensor:
    """The first `count` shares as weights, and then zeros. There are none for a count past them.

    Under `LogGamma(gamma)` shares, the weights are Dirichlet(gamma) of that length.
    """
    slots = log_shares.shape[0]
    used = (pt.arange(slots) < count) & (count <= slots)
    return pt.special.softmax(log_shares + pt.where(used, 0.0, -np.inf), axis=-1)


def safe_log(p: Tensor) -> Tensor:
    """`log(p)`, with a gradient where p is 0."""
    return pt.where(p > 0, pt.log(pt.where(p > 0, p, 1.0)), -np.inf)


def log_cells(value: Tensor, profiles: Tensor, sizes: Tensor, paired: Any = np.False_) -> Tensor:
    """(class, ..., item): the log probability of each cell in each class, and 0 where it is -1."""
    logs, ends = safe_log(profiles), pt.cumsum(sizes)

    def at(level: Tensor) -> Tensor:
        # The bound is idle, but PyTensor 3's rewrites fail on an index that is a sum of three.
        return logs[:, pt.minimum(ends - sizes + level, ends - 1)]

    known = pt.clip(value, 0, pt.where(paired, sizes * (sizes + 1) // 2, sizes) - 1)
    upper = pt.where(paired, ((pt.sqrt(8.0 * known + 1.5) - 1) / 2).astype("int64"), known)
    lower = pt.where(paired, known - upper * (upper + 1) // 2, 0)
    second = pt.where(paired, at(lower) + np.log(2) * pt.neq(lower, upper), 0.0)
    terms = pt.where(pt.eq(value, known), at(upper) + second, -np.inf)
    return pt.where(pt.eq(value, -1), 0.0, terms)


def draw_cells(profiles: Tensor, sizes: Tensor, rng: Any) -> tuple[Any, Tensor]:
    """The next generator, and a level of each item under (..., level) probabilities."""
    below = pt.cumsum(by_item(profiles, sizes, 0), axis=-2)
    rng, uniform = pt.random.uniform(size=below[..., :1, :].shape, rng=rng, return_next_rng=True)
    return rng, pt.minimum((below < uniform).sum(-2), sizes - 1)


class LatentClassesRV(SymbolicRandomVariable):
    name = "latent_classes"
    extended_signature = "[rng],[size],(k),(k,l),(j),(),()->[rng],(j)"
    _print_name = ("LatentClasses", "\\operatorname{LatentClasses}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        weights, profiles, sizes, paired, repeats = parameters
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        valid = CheckAndRaise(ValueError, "The classes' weights must sum to 1.")
        state, label = categorical(
            valid(weights, pt.isclose(weights.sum(), 1)),
            size=size if isinstance(size, Tensor) else tuple(repeats.shape),
            rng=rng,
            return_next_rng=True,
        )
        state, one = draw_cells(profiles[label], sizes, state)
        state, other = draw_cells(profiles[label], sizes, state)
        upper = pt.maximum(one, other)
        cells = pt.where(paired, upper * (upper + 1) // 2 + pt.minimum(one, other), one)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, cells.astype("int32")])(*inputs)  # as in pm.Data


class LatentClasses(Discrete):
    """Rows of levels, counted from 0, from `sum(weights[h] prod(profiles[h, item, level]))`.

    A cell of -1 is missing.

    Parameters
    ----------
    weights
        Shaped (class,).
    profiles
        Shaped (class, level), as from `Profiles`.
    sizes
        Each item's number of levels.
    paired
        Whether a cell is an unordered pair of draws a <= b, coded as b(b + 1)/2 + a.
    repeats
        How many individuals each row stands for; its log density counts so often. A draw is of
        one individual for each row.
    """

    rv_type = LatentClassesRV
    rv_op = LatentClassesRV.rv_op

    @classmethod
    def dist(
        cls,
        weights: Any,
        profiles: Any,
        sizes: Any,
        paired: bool = False,
        repeats: Any = 1,
        **kwargs: Any,
    ) -> Tensor:
        given = [pt.as_tensor(value).astype("float64") for value in (weights, profiles, repeats)]
        if [value.ndim for value in given[:2]] != [1, 2]:
            raise ValueError(
                "LatentClasses needs weights by class, and profiles by class and level."
            )
        constants = pt.as_tensor(np.asarray(sizes, "int64")), pt.as_tensor(np.array(bool(paired)))
        return super().dist([*given[:2], *constants, given[2]], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        weights, profiles, sizes, paired, repeats = parameters
        by_class = pt.moveaxis(log_cells(value, profiles, sizes, paired).sum(-1), 0, -1)
        return check_parameters(
            repeats * log_sum(safe_log(weights) + by_class, -1),
            weights >= 0,
            pt.isclose(weights.sum(), 1),
            profiles >= 0,
            pt.isclose(by_item(profiles, sizes, 0).sum(-2), 1),
            msg="weights, and each item's profiles, that are at least 0 and sum to 1",
        )
