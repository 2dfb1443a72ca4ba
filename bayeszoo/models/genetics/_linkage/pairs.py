"""Disequilibrium between two markers."""

import numpy as np
from scipy.special import chdtri, gammaln


def measures(h: np.ndarray) -> dict[str, np.ndarray]:
    """D, |D'| and r^2 from (..., 2, 2) haplotype frequencies."""
    a, b = h[..., 1, :].sum(-1), h[..., 1].sum(-1)
    d = h[..., 1, 1] - a * b
    most = np.where(
        d > 0, np.minimum(a * (1 - b), (1 - a) * b), np.minimum(a * b, (1 - a) * (1 - b))
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return {"D": d, "D_prime": abs(d) / most, "r2": d**2 / (a * (1 - a) * b * (1 - b))}


def tables(codes: np.ndarray, counts: np.ndarray, states: int) -> np.ndarray:
    """(marker, marker, state, state): the counts of the rows that have both."""
    cells = (codes[..., None] == np.arange(states)).reshape(len(codes), -1).astype(float)
    return (cells.T * counts @ cells).reshape(codes.shape[1], states, -1, states).swapaxes(1, 2)


def haplotype_draws(rng: np.random.Generator, table: np.ndarray, draws: int) -> np.ndarray:
    """(draw, 2, 2) frequencies under a flat Dirichlet, given haplotypes' or genotypes' counts.

    People who are heterozygous at both are summed over their two phases, assuming random mating.
    """
    shapes = table + 1
    if len(table) == 3:
        copies, doubles = np.array([[2, 1, 0], [0, 1, 2]]), table[1, 1]
        plain = table * (np.arange(9).reshape(3, 3) != 4)
        cis = np.arange(doubles + 1)[:, None, None]
        shapes = 1 + copies @ plain @ copies.T / 2 + np.where(np.eye(2), cis, doubles - cis)
        logs = (
            gammaln(shapes).sum((1, 2))
            - gammaln(cis + 1).ravel()
            - gammaln(doubles - cis + 1).ravel()
        )
        masses = np.exp(logs - logs.max())
        shapes = shapes[rng.choice(len(shapes), draws, p=masses / masses.sum())]
    gammas = rng.standard_gamma(shapes, (draws, 2, 2))
    return gammas / gammas.sum((1, 2), keepdims=True)


def mutual_information(counts: np.ndarray) -> np.ndarray:
    """In bits, of the last two axes."""
    joint = counts / np.maximum(counts.sum((-2, -1), keepdims=True), 1)
    apart = joint.sum(-1, keepdims=True) * joint.sum(-2, keepdims=True)
    return (
        joint * np.log2(np.divide(joint, apart, out=np.ones(joint.shape), where=joint > 0))
    ).sum((-2, -1))


def chance_information(counts: np.ndarray) -> np.ndarray:
    """By pair, the bits that any two independent markers exceed in about 1% of samples."""
    markers, _, states, _ = counts.shape
    statistic = chdtri((states - 1) ** 2, 0.01 / (markers * (markers - 1) / 2))
    return statistic / (2 * np.log(2) * np.maximum(counts.sum((-2, -1)), 1))
