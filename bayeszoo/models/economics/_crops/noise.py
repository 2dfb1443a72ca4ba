"""The farms' own noise: its scale by region, its mixture, and what lies behind a zero yield."""

from typing import Any

import numpy as np
import pymc as pm
from scipy import special

from bayeszoo.models.economics._crops.lattice import Unknowns, normal_step
from bayeszoo.models.economics._crops.laws import COMPONENTS, Mixture, log_lost, normal_below
from bayeszoo.models.economics._crops.reading import Panel, normal_prior


class Noise:
    """Normal noise. `latent` holds the yields, with a draw in place of each zero."""

    def __init__(self, model: pm.Model, panel: Panel, unknowns: Unknowns) -> None:
        self.panel, self.unknowns, self.rng = panel, unknowns, unknowns.rng
        self.latent = np.tile(panel.yields, (unknowns.chains, 1, 1))
        self.lost = (slice(None), *np.nonzero(panel.seen & (panel.yields == 0)))
        self.counts = panel.by_region(panel.seen.sum(1)[None])
        self.z = np.zeros((unknowns.chains, panel.regions))
        # Of each row's component, in units of its region's scale.
        self.centre: Any = 0.0
        self.precision: Any = panel.seen.astype(float)

    def _scales(self) -> np.ndarray:
        u = self.unknowns
        spread = u["noise_spread"][:, None] if "noise_spread" in u else 0
        return u["noise"][:, None] * np.exp(spread * self.z)

    def _by_farm(self) -> np.ndarray:
        return self._scales()[:, self.panel.region, None]

    def normals(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows' precisions, and their values less the mean of their noise."""
        scale = self._by_farm()
        return self.precision / scale**2, self.latent - scale * self.centre

    def update(self, mean: np.ndarray) -> None:
        """One sweep, given the rows' means."""
        self._update_scales(self.latent - mean)
        self._draw_lost(mean)

    def _draw_lost(self, mean: np.ndarray) -> None:
        """A failed crop's latent yield is under 0; that of one wiped out could be anything."""
        u, scale = self.unknowns, self._scales()[:, self.panel.region[self.lost[1]]]
        centre, precision = (
            np.broadcast_to(own, mean.shape)[self.lost] for own in (self.centre, self.precision)
        )
        centre, sd = mean[self.lost] + scale * centre, scale / np.sqrt(precision)
        limit = -centre / sd
        if "wipeout" in u:
            failing, spared = special.log_ndtr(limit), self.counts.sum() - limit.shape[1]

            def likelihood(chance: np.ndarray) -> np.ndarray:
                return spared * np.log1p(-chance) + log_lost(failing, chance[..., None]).sum(-1)

            u.move("wipeout", "collapsed", likelihood)
            chance = u["wipeout"][:, None]
            limit[self.rng.random(limit.shape) * np.exp(log_lost(failing, chance)) < chance] = (
                np.inf
            )
        self.latent[self.lost] = centre + sd * normal_below(limit, self.rng)

    def _update_scales(self, error: np.ndarray) -> None:
        u, weighted = self.unknowns, self.precision * error
        squares = self.panel.by_region(np.vecdot(weighted, error))
        cross = self.panel.by_region(np.vecdot(weighted, np.broadcast_to(self.centre, error.shape)))

        def likelihood(log_scale: np.ndarray) -> np.ndarray:
            inverse = np.exp(-log_scale)
            return inverse * (cross - squares * inverse / 2) - self.counts * log_scale

        def pooled(noise: np.ndarray, spread: np.ndarray) -> np.ndarray:
            return likelihood(np.log(noise)[..., None] + spread[..., None] * self.z).sum(-1)

        u.move("noise", "scaled", lambda noise: pooled(noise, u.get("noise_spread", np.zeros(1))))
        if "noise_spread" not in u:
            return
        u.move("noise_spread", "scaled", lambda spread: pooled(u["noise"], spread))
        logs = np.log(self._scales())

        def prior(logs: np.ndarray, noise: np.ndarray, spread: np.ndarray) -> np.ndarray:
            z = (logs - np.log(noise)[..., None]) / spread[..., None]
            return -(z**2) / 2 - np.log(spread)[..., None]

        def own(step: np.ndarray) -> np.ndarray:
            return likelihood(logs + step) + prior(logs + step, u["noise"], u["noise_spread"])

        logs += u.shift("scales", own, self.panel.regions)
        u.move("noise", "held", lambda noise: prior(logs, noise, u["noise_spread"]).sum(-1))
        u.move("noise_spread", "held", lambda spread: prior(logs, u["noise"], spread).sum(-1))
        self.z = (logs - np.log(u["noise"])[:, None]) / u["noise_spread"][:, None]

    def values(self) -> dict[str, np.ndarray]:
        """The graph's variables."""
        return {"noise_z": self.z}


class MixedNoise(Noise):
    """Noise from a mixture of normals, with each row's component drawn."""

    def __init__(self, model: pm.Model, panel: Panel, unknowns: Unknowns) -> None:
        super().__init__(model, panel, unknowns)
        self.centre_prior, self.width_prior = (
            normal_prior(model, n) for n in ("centres", "widths")
        )
        self.sticks = self.rng.uniform(0.3, 2, (unknowns.chains, COMPONENTS - 1))
        self.centres = self.rng.normal(0, 0.5, (unknowns.chains, COMPONENTS))
        self.widths = np.ones(self.centres.shape)

    def _mixture(self) -> Mixture:
        return Mixture.of(self.sticks, self.centres, self.widths)

    def update(self, mean: np.ndarray) -> None:
        """See `Noise.update`."""
        seen, chain = self.panel.seen, np.arange(len(mean))[:, None, None]
        self._reshape(((self.latent - mean) / self._by_farm())[:, seen])
        label = self._labels((self.panel.yields - mean) / self._by_farm()) + COMPONENTS * chain
        self._assign(label)
        self._draw_lost(mean)
        error = self.latent - mean
        own, standard = label[:, seen].ravel(), (error / self._by_farm())[:, seen].ravel()
        sums = [np.bincount(own, standard**k, self.centres.size) for k in range(3)]
        self._update_mixture(*np.reshape(sums, (3, *self.centres.shape)))
        self._rescale()
        self._assign(label)
        self._update_scales(error)

    def _log_prior(self, sticks: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> Any:
        """Of the log ratios of the weights, the centres and the log widths."""
        z = (centres - self.centre_prior[0]) / self.centre_prior[1]
        z = np.hstack([z, (np.log(widths) - self.width_prior[0]) / self.width_prior[1]])
        own = np.log(-np.expm1(-sticks)) - self.unknowns["concentration"][:, None] * sticks
        return own.sum(1) - (z**2).sum(1) / 2

    def _reshape(self, standard: np.ndarray) -> None:
        """Metropolis with the labels summed out, since given them a weight can only creep."""
        rng, chain = self.rng, np.arange(len(standard))

        def fit(state: Any) -> np.ndarray:
            weights, centres, widths = Mixture.of(*state)
            z = (standard[:, None] - centres[..., None]) / widths[..., None]
            return np.log(np.vecmat(weights / widths, np.exp(-(z**2) / 2))).sum(1)

        state = np.array([self.centres, np.log(self.widths)])
        left = np.c_[np.zeros(len(chain)), self.sticks.cumsum(1)]
        log_weights = np.c_[np.log(-np.expm1(-self.sticks)), np.zeros(len(chain))] - left
        state, now = np.array([log_weights, *state]), fit((self.sticks, self.centres, self.widths))
        for swap in (True, False, True, False):
            new, k = state.copy(), rng.integers(COMPONENTS - swap, size=len(chain))
            if swap:  # which leaves the mixture as it is
                new[:, chain, k], new[:, chain, k + 1] = state[:, chain, k + 1], state[:, chain, k]
            else:
                reach = np.array([[3.0], [1.0], [0.3]]) * rng.choice([0.1, 1.0], (3, len(chain)))
                new[:, chain, k] += reach * rng.standard_normal(reach.shape)
            left = np.logaddexp.accumulate(new[0, :, ::-1], 1)[:, ::-1]
            mixture = np.logaddexp(0, new[0, :, :-1] - left[:, 1:]), new[1], np.exp(new[2])
            then, old = now if swap else fit(mixture), (self.sticks, self.centres, self.widths)
            gain = then - now + self._log_prior(*mixture) - self._log_prior(*old)
            taken = gain > -rng.standard_exponential(len(chain))
            state, now = np.where(taken[:, None], new, state), np.where(taken, then, now)
            self.sticks, self.centres, self.widths = (
                np.where(taken[:, None], *both) for both in zip(mixture, old, strict=True)
            )

    def _assign(self, label: np.ndarray) -> None:
        self.centre = self._mixture().centres.ravel()[label]
        self.precision = (self.widths**-2).ravel()[label] * self.panel.seen

    def _labels(self, standard: np.ndarray) -> np.ndarray:
        """A zero's component is drawn with its latent yield integrated out."""
        weights, centres, widths = (own.T[..., None, None] for own in self._mixture())
        z = (standard - centres) / widths
        logs = np.log(weights / widths) - z**2 / 2
        lost = (slice(None), *self.lost)
        wipeout = self.unknowns.get("wipeout", np.zeros(1))[:, None]
        logs[lost] = np.log(weights[..., 0]) + log_lost(special.log_ndtr(z[lost]), wipeout)
        masses = np.exp(logs - logs.max(0)).cumsum(0)
        return (masses < masses[-1] * self.rng.random(standard.shape)).sum(0)

    def _update_mixture(self, counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
        u, rng, precision = self.unknowns, self.rng, self.widths**-2

        def fit(sticks: np.ndarray) -> np.ndarray:
            centres = Mixture.of(sticks, self.centres, self.widths).centres
            return (precision * centres * (sums - counts * centres / 2)).sum(1)

        # The weights move the mixture's mean, so their conjugate law is only a proposal.
        later = counts[:, :0:-1].cumsum(1)[:, ::-1]

        def seating(alpha: np.ndarray) -> np.ndarray:
            own = alpha[..., None]
            return (np.log(own) + special.betaln(1 + counts[:, :-1], own + later)).sum(-1)

        for _ in range(2):
            before = u["concentration"]
            u.move("concentration", "collapsed", seating)
            shapes = np.array([1 + counts[:, :-1], u["concentration"][:, None] + later])
            logs = np.log(rng.gamma(shapes + 1)) - rng.standard_exponential(shapes.shape) / shapes
            sticks = np.logaddexp(0, logs[0] - logs[1])
            taken = fit(sticks) - fit(self.sticks) > -rng.standard_exponential(len(sticks))
            self.sticks = np.where(taken[:, None], sticks, self.sticks)
            u["concentration"] = np.where(taken, u["concentration"], before)

        (mean, sd), recentre = (
            self.centre_prior,
            np.eye(COMPONENTS) - self._mixture().weights[:, None],
        )
        bend = recentre.mT @ ((precision * counts)[..., None] * recentre) + np.diag(sd**-2)
        self.centres = normal_step(bend, np.vecmat(precision * sums, recentre) + mean / sd**2, rng)

        centres, logs = self._mixture().centres, np.log(self.widths)
        scatter, (mean, sd) = squares - centres * (2 * sums - counts * centres), self.width_prior

        def density(step: np.ndarray) -> np.ndarray:
            x = logs + step
            return -counts * x - (scatter * np.exp(-2 * x) + ((x - mean) / sd) ** 2) / 2

        self.widths = np.exp(logs + u.shift("widths", density, COMPONENTS, points=32))

    def _rescale(self) -> None:
        """Trade the mixture's scale for `noise`, which only the priors tell apart."""
        old = self.unknowns["noise"]

        def density(noise: np.ndarray) -> np.ndarray:
            factor = (old / noise)[..., None]
            centres = (factor * self.centres - self.centre_prior[0]) / self.centre_prior[1]
            widths = (np.log(factor * self.widths) - self.width_prior[0]) / self.width_prior[1]
            return (np.log(factor) - (centres**2 + widths**2) / 2).sum(-1)

        self.unknowns.move("noise", "traded", density)
        factor = (old / self.unknowns["noise"])[:, None]
        self.centres, self.widths = factor * self.centres, factor * self.widths

    def values(self) -> dict[str, np.ndarray]:
        """See `Noise.values`."""
        own = {"sticks": self.sticks, "centres": self.centres, "widths": self.widths}
        return super().values() | own
