"""The law of a yield: skew-normal weather, plus normal shocks, plus a mixture of normals."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

COMPONENTS = 6
HALF_MEAN = np.sqrt(2 / np.pi)
"""Of a standard normal's absolute value."""

LOG_ROOT = np.log(2 * np.pi) / 2


def skew_parameters(sd: Any, shape: Any) -> tuple[Any, Any]:
    """The location and scale of a skew normal with mean 0. It takes arrays or tensors."""
    lean = HALF_MEAN * shape / (1 + shape**2) ** 0.5
    scale = sd / (1 - lean**2) ** 0.5
    return -scale * lean, scale


def normal_below(limit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Standard normal draws, given that they are under `limit`."""
    return special.ndtri_exp(special.log_ndtr(limit) - rng.standard_exponential(limit.shape))


def log_lost(log_failing: np.ndarray, wipeout: np.ndarray) -> np.ndarray:
    """The log chance of a zero, by a crop that fails or is wiped out."""
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log(wipeout), np.log1p(-wipeout) + log_failing)


class Mixture(NamedTuple):
    """Normals whose mixture has mean 0; each field is (..., component)."""

    weights: np.ndarray
    centres: np.ndarray
    widths: np.ndarray

    @classmethod
    def of(cls, sticks: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> "Mixture":
        """From the graph's variables."""
        edge = np.zeros((*sticks.shape[:-1], 1))
        left = np.exp(-np.concatenate([edge, sticks.cumsum(-1)], -1))
        weights = left * np.concatenate([-np.expm1(-sticks), edge + 1], -1)
        return cls(weights, centres - (weights * centres).sum(-1, keepdims=True), widths)

    def standardised(self) -> "Mixture":
        """With an sd of 1."""
        sd = np.sqrt((self.weights * (self.centres**2 + self.widths**2)).sum(-1, keepdims=True))
        return Mixture(self.weights, self.centres / sd, self.widths / sd)


class Yields:
    """0 with chance `wipeout`, and otherwise max(0, a mixture of normals plus the weather).

    A normal plus a skew normal is skew normal again, so all is in closed form. The parameters
    broadcast to (draw, row, component), but for `wipeout`, which has no components.
    """

    def __init__(
        self, weights: Any, mean: Any, variance: Any, weather_sd: Any, shape: Any, wipeout: Any
    ) -> None:
        shift, width = skew_parameters(weather_sd, shape)
        self.weights, self.wipeout, self.location = weights, wipeout, mean + shift
        self.scale, self._mean = np.sqrt(variance + width**2), (weights * mean).sum(-1)
        self._lean = width / self.scale * shape / np.sqrt(1 + shape**2)
        self._stretch = (1 - self._lean**2) ** -0.5
        self.shape = self._lean * self._stretch

    def _below(self, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chance of falling under each row's `level`, and the mean shortfall, with no floor."""
        z = (level[:, None] - self.location) / self.scale
        chance = np.maximum(special.ndtr(z) - 2 * special.owens_t(z, self.shape), 0)
        short = z * chance + 2 * np.exp(-(z**2) / 2 - LOG_ROOT) * special.ndtr(self.shape * z)
        short -= HALF_MEAN * self._lean * special.ndtr(z * self._stretch)
        return (self.weights * chance).sum(-1), (self.weights * self.scale * short).sum(-1).clip(0)

    @cached_property
    def _under_zero(self) -> np.ndarray:
        return self._below(np.zeros(1))[1]

    def mean(self) -> np.ndarray:
        """By (draw, row)."""
        return (1 - self.wipeout) * (self._mean + self._under_zero)

    def cover(self, guarantee: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By (draw, row), the mean shortfall as a share of `guarantee`, and the chance of any."""
        chance, short = self._below(guarantee)
        rate = (short - self._under_zero).clip(0) / guarantee
        return rate + self.wipeout * (1 - rate), chance + self.wipeout * (1 - chance)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """By (draw, row); at zero, the log chance of a total loss."""
        z, lost = (values[:, None] - self.location) / self.scale, values == 0
        standard = np.log(2) - z**2 / 2 - LOG_ROOT + special.log_ndtr(self.shape * z)
        terms, z, shape = standard - np.log(self.scale), z[:, lost], self.shape[:, lost]
        chance = special.ndtr(z) - 2 * special.owens_t(z, shape)
        # In a short tail that difference is all rounding; the density over its log slope is not.
        far = standard[:, lost] - np.log(np.maximum(-z * (1 + shape.clip(0) ** 2), 1))
        sound = chance > 1e-10 * special.ndtr(z)
        terms[:, lost] = np.where(sound, np.log(np.where(sound, chance, 1)), far)
        found = special.logsumexp(terms, -1, self.weights)
        return np.where(lost, log_lost(found, self.wipeout), found + np.log1p(-self.wipeout))
