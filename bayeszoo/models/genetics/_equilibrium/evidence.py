"""Three measures of the evidence on equilibrium, for (locus, genotype) counts."""

import numpy as np
from scipy import stats
from scipy.special import gammaln, logsumexp, xlogy

from bayeszoo.models.genetics._equilibrium.loci import expected, layout

_SHUFFLED = 20_000_000  # alleles, in the permutation test of one locus


def e_values(rng: np.random.Generator, shapes: np.ndarray, draws: int) -> np.ndarray:
    """How many of so many Dirichlet draws are no denser than the best point in equilibrium.

    The density is on the simplex itself. Where it is unbounded in equilibrium, the result is NaN.
    """
    powers, bounded = shapes - 1, (shapes - 1) @ layout(shapes.shape[1])[2]
    with np.errstate(invalid="ignore", divide="ignore"):
        best = xlogy(powers, expected(powers)).sum(1)
        gammas = rng.standard_gamma(shapes[..., None], (*shapes.shape, draws))
        logs = np.einsum("lg,lgd->ld", powers, np.log(gammas))
    logs -= powers.sum(1)[:, None] * np.log(gammas.sum(1))
    return np.where(
        (bounded >= 0).all(1) & np.isfinite(best), (logs <= best[:, None]).sum(1), np.nan
    )


def standardised(e_value: np.ndarray, genotypes: np.ndarray, alleles: np.ndarray) -> np.ndarray:
    """An e-value on the scale of a p-value, whatever the dimension."""
    return stats.chi2.sf(stats.chi2.isf(e_value, genotypes - 1), genotypes - alleles)


def _log_beta(shapes: np.ndarray) -> np.ndarray:
    return gammaln(shapes).sum(-1) - gammaln(shapes.sum(-1))


def log_bayes_factors(counts: np.ndarray, shape: float) -> np.ndarray:
    """Of equilibrium over the saturated model, each under a symmetric Dirichlet."""
    high, low, copies = layout(counts.shape[1])
    equilibrium, saturated = (
        _log_beta(own + shape) - _log_beta(np.full(own.shape[1], shape))
        for own in (counts @ copies, counts)
    )
    return np.log(2) * counts @ (high != low) + equilibrium - saturated


def _log_table(counts: np.ndarray) -> np.ndarray:
    """Levene's probability of genotype counts given the alleles', up to a constant."""
    high, low, _ = layout(counts.shape[-1])
    return np.log(2) * counts @ (high != low) - gammaln(counts + 1).sum(-1)


def _of_two_alleles(first: int, mixed: int, second: int) -> float:
    rare, people = mixed + 2 * min(first, second), first + mixed + second
    # Tables further out than this are below the smallest float.
    centre, reach = rare * (1 - rare / (2 * people)), 80 * rare**0.5 + 2
    hets = np.arange(
        max(0, int(centre - reach)) // 2 * 2 + rare % 2, min(rare, centre + reach) + 1, 2
    )
    hets = hets[hets <= rare]
    logs = _log_table(np.c_[(rare - hets) // 2, hets, people - (rare + hets) // 2])
    seen = _log_table(np.array([first, mixed, second]))
    return float(np.exp(logs - logsumexp(logs)) @ (logs <= seen + 1e-7 + 1e-14 * abs(seen)))


def _by_permutation(rng: np.random.Generator, counts: np.ndarray) -> float:
    copies = (counts @ layout(len(counts))[2]).astype(int)
    if (tries := min(_SHUFFLED // copies.sum(), 20_000)) < 100:
        return np.nan
    alleles = np.repeat(np.arange(len(copies), dtype=np.int16), copies)
    first, second = np.hsplit(rng.permuted(np.tile(alleles, (tries, 1)), axis=1), 2)
    high, low = np.maximum(first, second).astype(np.int64), np.minimum(first, second)
    cells = high * (high + 1) // 2 + low + len(counts) * np.arange(tries)[:, None]
    tables = np.bincount(cells.ravel(), minlength=tries * len(counts)).reshape(tries, -1)
    return (1 + np.sum(_log_table(tables) <= _log_table(counts) + 1e-7)) / (1 + tries)


def exact_p(rng: np.random.Generator, counts: np.ndarray) -> np.ndarray:
    """The chance of a table no likelier, given the alleles; by permutation for three or more."""
    two = counts.shape[1] == 3
    return np.array(
        [_of_two_alleles(*own.tolist()) if two else _by_permutation(rng, own) for own in counts]
    ).clip(0, 1)
