"""From features to the regression's columns, by a scaling that the training images fix."""

from typing import Any, NamedTuple, Self

import numpy as np

CURVED, WAVES = 5, 6
"""So many components have a smooth term, of so many basis functions."""

_LENGTH, _BOUNDARY = 0.5, 1.6  # in halves of a component's range
_FREQUENCIES = np.pi * np.arange(1, WAVES + 1) / (2 * _BOUNDARY)
_SPECTRUM = np.sqrt(2 * np.pi) * _LENGTH * np.exp(-((_LENGTH * _FREQUENCIES) ** 2) / 2)


class Scaling(NamedTuple):
    """The features' means, their standardised principal axes, and the components' ranges."""

    feature_mean: np.ndarray
    rotation: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, components: int) -> Self:
        """With at most so many components."""
        mean, sd = values.mean(0), np.where(np.ptp(values, axis=0) > 0, values.std(0), np.inf)
        _, sizes, axes = np.linalg.svd((values - mean) / sd, full_matrices=False)
        axes = axes[sizes > 1e-4 * sizes[0]][:components]
        axes *= np.sign(axes @ np.sqrt(np.arange(1, len(sd) + 1)))[:, None]  # on any machine
        rotated = (values - mean) @ (rotation := (axes / sd).T)
        return cls(mean, rotation, rotated.min(0), rotated.max(0))

    def columns(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The components, and a Hilbert-space basis for a Gaussian process on each of the first.

        Past the training range a smooth term stays level, where the basis would mirror it.
        """
        rotated = (values - self.feature_mean) @ self.rotation
        x = (2 * (rotated - self.least) / (self.greatest - self.least) - 1)[:, :CURVED].clip(-1, 1)
        waves = np.sqrt(_SPECTRUM / _BOUNDARY) * np.sin((x[..., None] + _BOUNDARY) * _FREQUENCIES)
        return rotated, waves.reshape(len(values), -1)


def concentration(precision: Any, mean: Any, error: Any) -> Any:
    """A Beta's precision, lowered by a score's own standard `error`; all on a scale of 0 to 1."""
    return precision if error is None else 1 / (1 / precision + error**2 / (mean * (1 - mean)))
