"""CPL-DS's base learners. `cells` lists each row's weights, as the kernels take them."""

import numpy as np

from bayeszoo.inference.kernels.drift.linear import (
    class_chances,
    logistic,
    naive_bayes,
    pair_counts,
    shared_counts,
)

_MOST_ROUNDS = 50  # of EM


def inverse_curvatures(cells: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    """A `Learner`'s steps at the pooled logistic `weights`, for random `shares` of these rows."""
    (classes, width), chances = weights.shape, class_chances(weights, cells)
    curvature, prior = np.empty((2, *(classes - 1, width) * 2))
    for a in range(classes - 1):
        for b in range(a + 1):
            block = pair_counts(cells, chances[:, a] * ((a == b) - chances[:, b]), width)
            curvature[a, :, b] = curvature[b, :, a] = block
            prior[a, :, b] = prior[b, :, a] = ((a == b) - 1 / classes) * np.eye(width)
    size = weights[:-1].size
    return np.array([np.linalg.inv((s * curvature + prior).reshape(size, size)) for s in shares])


def newton_step(cells: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These rows' base and steps for a `Learner`, from the pooled logistic `weights`.

    Those sum to zero over the classes, as at any mode.
    """
    width, chances = weights.shape[1], class_chances(weights, cells)
    (steps,), base = inverse_curvatures(cells, weights, [1.0]), weights.copy()
    centre = shared_counts(cells, chances, width) + weights
    base[:-1] -= (steps @ centre[:-1].ravel()).reshape(-1, width)
    return base - base.mean(0), steps


def soft_em(
    starts: np.ndarray, shape: float, cells: np.ndarray, shares: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Naive Bayes from labelled rows, and then with `others` shared among the classes."""
    counts, guesses = shared_counts(cells, shares, starts[-1]), np.zeros(())
    weights = naive_bayes(starts, shape, counts)
    for _ in range(_MOST_ROUNDS if len(others) else 0):
        last, guesses = guesses, class_chances(weights, others)
        if np.abs(guesses - last).max() < 1e-4:
            break
        weights = naive_bayes(starts, shape, counts + shared_counts(others, guesses, starts[-1]))
    return weights


def hard_em(
    start: np.ndarray, cells: np.ndarray, labels: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Logistic regression, with `others` in their likeliest classes; shares would not move it."""
    weights, guesses = logistic(cells, labels, start), np.full(len(others), -1)
    cells = np.vstack([cells, others])
    for _ in range(_MOST_ROUNDS):
        last, guesses = guesses, class_chances(weights, others).argmax(1)
        if (guesses == last).all():
            break
        weights = logistic(cells, np.append(labels, guesses), weights)
    return weights
