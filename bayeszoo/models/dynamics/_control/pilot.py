"""Quick fits with constant noise, which size the basis and guide the sampler."""

from typing import NamedTuple

import numpy as np

from bayeszoo.models.dynamics._control.frame import QUIETEST, Frame
from bayeszoo.models.dynamics._control.log import Transitions

_LENGTHS = (0.12, 0.2, 0.35, 0.6, 1.0, 2.0)
_RATIOS = np.logspace(-3, 8, 34)[:, None]  # of the field's variance to the noise's
_ANCHORS = 100
_SHORT = 30  # transitions, under which a curve may pass through random inputs by chance
_WEAKEST = 0.2  # of the typical gain, under which a guess at its log would say little


class Ridge(NamedTuple):
    """A regression with flat linear terms, and the penalty on the others that the data favour."""

    evidence: float
    variance: float
    linear: np.ndarray
    weights: np.ndarray


def _ridge(y: np.ndarray, linear: np.ndarray, table: np.ndarray) -> Ridge:
    both = np.vstack([table, y])
    slopes = np.linalg.lstsq(linear.T, both.T)[0]
    rest, free = both - slopes.T @ linear, len(y) - len(linear)
    values, vectors = np.linalg.eigh(rest[:-1] @ rest[:-1].T)
    pulls, growth = vectors.T @ (rest[:-1] @ rest[-1]), 1 + _RATIOS * np.maximum(values, 0)
    squares = rest[-1] @ rest[-1] - (_RATIOS * pulls**2 / growth).sum(1)
    variance = np.maximum(squares / free, QUIETEST)
    evidence = -(np.log(growth).sum(1) + free * np.log(variance)) / 2
    best = evidence.argmax()
    weights = vectors @ (_RATIOS[best] * pulls / growth[best])
    return Ridge(evidence[best], variance[best], slopes[:, -1] - slopes[:, :-1] @ weights, weights)


def _table(frame: Frame, name: str, z: np.ndarray, length: float) -> np.ndarray:
    """The functions of a field of variance 1, by (function, point)."""
    if name not in frame.bases:
        return np.zeros((1, z.shape[1]))
    basis, where = frame.bases[name], frame.argument(z)
    lengths = np.full((1, len(where)), length)
    return basis.spread(lengths).T * basis.table(where, lengths[0])


def plant(frame: Frame, seen: Transitions) -> tuple[Ridge, np.ndarray]:
    """The best fit of the standardised plant, and its gain at each transition."""
    z, y = frame.standard(seen.points), (seen.outputs - frame.output_mean) / frame.output_sd
    linear, fits = np.vstack([np.ones(len(y)), z]), []
    for length in _LENGTHS:
        f = _table(frame, "f", z, length)
        for g_length in sorted({length, 1.0}) if "g" in frame.bases else [1.0]:
            g = _table(frame, "g", z, g_length) / 2
            fit = _ridge(y, linear, np.vstack([f, g * z[-1]]))
            fits.append((fit, fit.linear[-1] + fit.weights[-len(g) :] @ g))
    return max(fits, key=lambda own: own[0].evidence)


def freedom(frame: Frame, seen: Transitions) -> float:
    """The share of the input's variance that the state leaves open. The frame is affine."""
    z = frame.standard(seen.points)
    linear = np.vstack([np.ones(z.shape[1]), z[:-1]])
    frame = frame._replace(bases={}) if len(seen.rows) < _SHORT else frame
    fits = (_ridge(z[-1], linear, _table(frame, "f", z, length)) for length in _LENGTHS)
    return max(fits, key=lambda fit: fit.evidence).variance


def anchors_of(count: int) -> np.ndarray:
    """A few of so many transitions, evenly spread, which stand for them all."""
    return np.arange(0, count, -(-count // _ANCHORS))


def log_gains(frame: Frame, seen: Transitions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some transitions, and for each a guess at the log of the gain's size, and 1 / its error."""
    fit, gain = plant(frame, seen)
    anchors = anchors_of(len(gain))
    signal = np.maximum(frame.sign * gain[anchors], 0)
    size = np.maximum(signal, max(_WEAKEST * signal.mean(), QUIETEST))
    return anchors, np.log(size), size * np.sqrt(len(gain) / len(anchors) / fit.variance)
