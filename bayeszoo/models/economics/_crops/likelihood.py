"""The joint density of each farm's yields, with its level and trend integrated out."""

import numpy as np
from scipy import special

from bayeszoo.inference.quadrature import log_marginal
from bayeszoo.models.economics._crops.farms import Root
from bayeszoo.models.economics._crops.laws import LOG_ROOT, Mixture, log_lost


class Harvests:
    """Rows in the order of their `farm`. Arrays are by (draw, row), and `loadings` are two such."""

    def __init__(
        self, farm: np.ndarray, yields: np.ndarray, mean: np.ndarray, loadings: np.ndarray
    ) -> None:
        _, self.starts, self.farm = np.unique(farm, return_index=True, return_inverse=True)
        self.yields, self.mean, self.loadings = yields, mean, loadings

    def _summed(self, terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, self.starts, -1)

    def log_density(self, sd: np.ndarray, mixture: Mixture, wipeout: np.ndarray) -> np.ndarray:
        """By (draw, farm); in closed form for normal noise and a farm with no zero."""
        if mixture.weights.shape[-1] > 1:
            return self._by_quadrature(sd, mixture, wipeout)
        error, (level, trend) = (self.yields - self.mean) / sd, self.loadings / sd
        sums = np.stack([*map(self._summed, (level**2, level * trend, trend**2))], -1)
        root = Root.of(np.ones(()), np.ones(()), sums)
        explained = root.whitened(self._summed(level * error), self._summed(trend * error))
        found = np.square(explained).sum(0) / 2 - np.log(root.first * root.second)
        found -= self._summed(error**2 / 2 + np.log(sd) + LOG_ROOT - np.log1p(-wipeout))
        if (struck := self._summed(self.yields == 0) > 0).any():
            own = struck[self.farm]
            parts = self.farm, self.yields, self.mean, self.loadings
            some = Harvests(*(part[..., own] for part in parts))
            found[:, struck] = some._by_quadrature(sd[:, own], mixture, wipeout)
        return found

    def _by_quadrature(self, sd: np.ndarray, mixture: Mixture, wipeout: np.ndarray) -> np.ndarray:
        weights, centres, widths = (np.moveaxis(own, -1, 0) for own in mixture)
        lost, scale = self.yields == 0, sd * widths
        gap, log_weights = self.yields - self.mean - sd * centres, np.log(weights + 1e-300)
        heights = log_weights - np.log(scale) - LOG_ROOT + np.log1p(-wipeout)

        def terms(effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """By (component, draw, row), the standardised noise and its weighted log density."""
            z = (gap - (self.loadings * np.moveaxis(effects, -1, 0)[..., self.farm]).sum(0)) / scale
            logs = heights - z**2 / 2
            logs[..., lost] = log_weights + log_lost(special.log_ndtr(z[..., lost]), wipeout)
            return z, logs

        def log_likelihood(effects: np.ndarray) -> np.ndarray:
            top = (logs := terms(effects)[1]).max(0)
            return self._summed(top + np.log(np.exp(logs - top).sum(0)) if len(logs) > 1 else top)

        def derivatives(effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """A mixture is not log concave, so its curvature is that given the components."""
            slope, logs = terms(effects)
            z, bend, shares = slope[..., lost], np.ones(slope.shape), special.softmax(logs, 0)
            hazard = np.exp(-(z**2) / 2 - LOG_ROOT - special.log_ndtr(z))
            failed = (1 - wipeout) * np.exp(special.log_ndtr(z) + log_weights - logs[..., lost])
            slope[..., lost], bend[..., lost] = -failed * hazard, failed * hazard * (hazard + z)
            gradient = self._summed(self.loadings * (shares * slope / scale).sum(0))
            pairs = self.loadings * self.loadings[:, None] * (shares * bend / scale**2).sum(0)
            return gradient.transpose(1, 2, 0), self._summed(pairs).transpose(2, 3, 0, 1)

        origin = np.zeros((len(self.mean), len(self.starts), 2))
        return log_marginal(log_likelihood, derivatives, origin, np.ones(1))
