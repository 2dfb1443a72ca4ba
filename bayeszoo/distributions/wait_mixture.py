"""Whole waiting times, from a mixture of atoms and negative binomials."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.categories import categorical

_IMPOSSIBLE = -1e30  # for a log chance, since minus infinity would spoil the gradient


def _log_choose(n: Tensor, k: Tensor) -> Tensor:
    ways = pt.gammaln(n + 1) - pt.gammaln(k + 1) - pt.gammaln(n - k + 1)
    return pt.where(k <= n, ways, _IMPOSSIBLE)


def _log_mass(steps: Tensor, logits: Tensor, shapes: Tensor) -> Tensor:
    trials = steps - 1 + shapes
    return _log_choose(trials - 1, shapes - 1) + shapes * logits - trials * pt.softplus(logits)


def _log_survival(steps: Tensor, logits: Tensor, shapes: Tensor) -> Tensor:
    """Of a wait of `steps` or more: too few of the trials so far have succeeded."""
    trials, successes = steps - 2 + shapes, pt.arange(shapes.max())[:, None, None]
    ways = pt.where(successes < shapes, _log_choose(trials, successes), _IMPOSSIBLE)
    return pt.logsumexp(ways + successes * logits, axis=0) - trials * pt.softplus(logits)


class WaitMixtureRV(SymbolicRandomVariable):
    name = "wait_mixture"
    extended_signature = "[rng],[size],(p,c),(p,k),(a),(k),(n),(n),(n)->[rng],(n)"
    _print_name = ("WaitMixture", "\\operatorname{WaitMixture}")

    @classmethod
    def rv_op(cls, *given: Tensor, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        weights, logits, atoms, shapes, pair, limit, _ = given
        state, label = categorical(weights[pair], rng=rng, return_next_rng=True)
        k = pt.maximum(label - atoms.shape[0], 0)
        state, failures = pt.random.negative_binomial(
            shapes[k], pt.sigmoid(logits[pair, k]), rng=state, return_next_rng=True
        )
        steps = pt.where(
            label < atoms.shape[0], pt.concatenate([atoms, shapes])[label], 1 + failures
        )
        steps = pt.minimum(steps, pt.minimum(limit, 2e9)).astype("int32")  # as `pm.Data` holds them
        return cls(inputs=[rng, size, *given], outputs=[state, steps])(rng, size, *given)


class WaitMixture(Discrete):
    """Waits of 0, 1, 2, ... steps. Each belongs to a pair, which has a mixture of its own.

    A component is an atom, or 1 + NegativeBinomial(shape, q), the failures before so many
    successes of chance q.

    Parameters
    ----------
    weights
        Shaped (pair, component), the atoms first.
    logits
        Of q, shaped (pair, negative binomial).
    atoms
        The wait at which each atom lies.
    shapes
        Of the negative binomials: whole numbers.
    pair
        Of each wait.
    limit
        For how many steps each wait could be watched, at least 1. One that reaches it is censored.
    repeats
        How many times each wait's density counts.
    """

    rv_type = WaitMixtureRV
    rv_op = WaitMixtureRV.rv_op

    @classmethod
    def dist(
        cls,
        weights: Any,
        logits: Any,
        atoms: Any,
        shapes: Any,
        pair: Any,
        limit: Any,
        repeats: Any,
        **kwargs: Any,
    ) -> Tensor:
        given = [pt.as_tensor(v) for v in (weights, logits, atoms, shapes, pair, limit, repeats)]
        if [value.ndim for value in given] != [2, 2, 1, 1, 1, 1, 1]:
            raise ValueError("WaitMixture needs weights and logits by pair, and five vectors.")
        if not all(value.dtype.startswith("int") for value in given[2:5]):
            raise ValueError("WaitMixture needs whole numbers for atoms, shapes and pair.")
        return super().dist(given, **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.ones_like(rv)

    def logp(value: Tensor, *given: Tensor) -> Tensor:
        weights, logits, atoms, shapes, pair, limit, repeats = given
        steps, shapes = value[:, None].astype("float64"), shapes.astype("float64")
        censored = value >= limit
        (some,) = pt.nonzero(censored)
        smooth = _log_mass(steps, logits[pair], shapes)
        smooth = smooth[some].set(_log_survival(steps[some], logits[pair[some]], shapes))
        on_atom = pt.where(censored[:, None], atoms >= steps, pt.eq(atoms, steps))
        terms = pt.concatenate([pt.where(on_atom, 0.0, _IMPOSSIBLE), smooth], axis=1)
        density = pt.logsumexp(pt.log(weights)[pair] + terms, axis=1)
        return pt.where((value >= 0) & (value <= limit), repeats * density, -float("inf"))
