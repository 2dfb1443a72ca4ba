"""What follows from pixels' chances of a dry node and of evenly spaced log rates."""

from typing import Any

import numpy as np
from scipy.special import ndtr, rel_entr


def rate_at(position: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The rate at a position among the nodes, each of which spreads over a cell. The first is 0."""
    return np.where(position < 1, 0, np.exp(logs[0] + (position - 1.5) * (logs[1] - logs[0])))


class Masses:
    """The nodes are of the rain that the channels see: a pixel's own rate times its `depth`."""

    def __init__(self, masses: np.ndarray, logs: np.ndarray, depth: np.ndarray) -> None:
        self.masses, self.logs, self.depth = masses, logs, depth
        self.step, self._rows = logs[1] - logs[0], np.arange(len(masses))
        self._before = masses.cumsum(1) - masses

    def mean(self) -> np.ndarray:
        """Dry outcomes included."""
        return self.masses[:, 1:] @ np.exp(self.logs) / self.depth

    def mode(self, linear: bool) -> np.ndarray:
        """Given rain, the peak of the density of the log rate, or else of the `linear` one."""
        inner = self.logs[1:-1]  # the end nodes hold the tails
        return (
            np.exp(inner[(self.masses[:, 2:-1] * np.exp(-inner * linear)).argmax(1)]) / self.depth
        )

    def quantile(self, share: float) -> np.ndarray:
        """0 where it is at least this likely to be dry."""
        node = (self._before < share).sum(1) - 1
        inside = (share - self._before[self._rows, node]) / self.masses[self._rows, node]
        return rate_at(node + np.minimum(inside, 1 - 1e-9), self.logs) / self.depth

    def up_to(self, rate: Any) -> np.ndarray:
        """The chance of no more rain than this."""
        with np.errstate(divide="ignore"):
            position = (np.log(rate * self.depth) - self.logs[0]) / self.step + 1.5
        position = position.clip(1, len(self.logs) + 1 - 1e-9)
        node = position.astype(int)
        found = self._before[self._rows, node] + (position - node) * self.masses[self._rows, node]
        return found.clip(0, 1)

    def rank(self, radar: np.ndarray, error: float, chances: np.ndarray) -> np.ndarray:
        """The probability integral transform of radar rates; `chances` spread the dry ones out."""
        dry, rate = self.masses[:, 0], np.where(radar > 0, radar, 1)
        if error:
            below = ndtr((np.log(rate * self.depth)[:, None] - self.logs) / error)
            return np.where(radar > 0, dry + (self.masses[:, 1:] * below).sum(1), chances * dry)
        return np.where(radar > 0, self.up_to(rate), chances * dry)

    def information(self, prior: np.ndarray) -> np.ndarray:
        """The Kullback-Leibler divergence from the `prior` chances, in bits."""
        return rel_entr(self.masses, np.maximum(prior, 1e-300)).sum(1) / np.log(2)

    def unresolved(self) -> np.ndarray:
        """Where one rate has so much of the mass that the grid is too coarse to be summed."""
        return self.masses[:, 2:-1].max(1) > 0.6
