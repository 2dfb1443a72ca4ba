"""Draws of the shared parameters, as laws of pixels."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import stats
from scipy.special import gammaln, logsumexp

from bayeszoo.datasets.overpasses import Curves
from bayeszoo.inference.kernels.rain.nodes import Channels, Climate, weigh
from bayeszoo.models.environment._rain.pixels import Pixels
from bayeszoo.models.tables._table_fit import pick

_PAIRS, _PIXELS = 100_000, 512  # in a call of the kernel: Ctrl-C waits, and the cache is small


class Block(NamedTuple):
    """Some pixels that have the same channels, by their positions, and what the nodes give."""

    at: np.ndarray
    seen: np.ndarray
    masses: np.ndarray  # (pixel, node), the first node being dry
    log_density: np.ndarray  # (draw, pixel), of the channels
    position: np.ndarray  # (draw, pixel), of a draw of the rain among the nodes


class Laws(NamedTuple):
    """Every array has draws along its first axis. The `curves` broadcast over pixels."""

    climate: Climate
    curves: Curves
    nu: np.ndarray
    correlation: np.ndarray
    logs: np.ndarray
    radar_error: float

    @classmethod
    def of(
        cls, value: Callable[[str], np.ndarray | None], logs: np.ndarray, radar_error: float
    ) -> Self:
        """From each variable's draws, which are None if the graph lacks it."""

        def get(name: str) -> np.ndarray:
            found = value(name)
            return np.array(np.ones((len(p), 1, 1)) if found is None else found, float, order="C")

        p = np.array(value("p"), float)
        mixture = (get(name).reshape(len(p), -1) for name in ("weights", "m", "s"))
        curves, root = Curves(*(get(n)[:, None] for n in Curves._fields)), get("correlation_root")
        return cls(Climate(p, *mixture), curves, get("nu"), root @ root.mT, logs, radar_error)

    def _student(self, rain: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, ...]:
        """The whitener, mean, sd and peak log density of the channels `seen`, at these rates."""
        mean, sd = Curves(*(x[..., seen] for x in self.curves)).at(rain)
        root, count = np.linalg.cholesky(self.correlation[:, seen][:, :, seen]), seen.sum()
        constant = gammaln((self.nu + count) / 2) - gammaln(self.nu / 2)
        constant -= count / 2 * np.log(self.nu * np.pi) + np.log(root.diagonal(0, 1, 2)).sum(1)
        return np.linalg.inv(root), mean, sd, constant[:, None] - np.log(sd).sum(-1)

    def blocks(
        self, pixels: Pixels, *, radar: bool = False, rng: np.random.Generator | None = None
    ) -> Iterator[Block]:
        """The sum over nodes, given the channels and, if `radar`, each pixel's blurred rate."""
        (patterns, place), shift, count = pixels.patterns(), np.log(pixels.depth), len(self.nu)
        known = np.log(pixels.rain) + shift if radar else np.full(len(shift), np.nan)
        size = max(1, min(_PIXELS, _PAIRS // count))
        for k, seen in enumerate(patterns):
            whitener, mean, sd, peak = self._student(np.append(0, np.exp(self.logs)), seen)
            tables = (self.nu, whitener, mean.mT, 1 / sd.mT, peak)
            law, own = Channels(*map(np.ascontiguousarray, tables)), np.flatnonzero(place == k)
            for at in np.split(own, range(size, len(own), size)):
                index = np.ascontiguousarray(pixels.channels[at][:, seen])
                chances = np.empty((0, 0)) if rng is None else rng.random((count, len(at)))
                given = (index, shift[at], known[at], float(self.radar_error), chances)
                masses, found = weigh(self.climate, law, self.logs, *given)
                yield Block(at, seen, masses, *found)

    def priors(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        """The nodes' chances before any channel is seen, and each pixel's row among them.

        Depths within 0.1% of each other share one.
        """
        _, first, place = np.unique(np.log(pixels.depth).round(3), True, True)
        blind = pixels.take(first)
        blind = blind._replace(channels=np.nan * blind.channels)
        return np.concatenate([block.masses for block in self.blocks(blind)]), place

    def log_evidence(self, pixels: Pixels, *, radar: bool = False) -> np.ndarray:
        """log p(channels) by (draw, pixel); or given the `radar`'s blurred rate."""
        found = np.empty((len(self.nu), len(pixels.rain)))
        for block in self.blocks(pixels, radar=radar):
            found[:, block.at] = block.log_density
        return found

    def log_radar(self, rain: np.ndarray) -> np.ndarray:
        """The (draw, pixel) log density of the radar's rates, given only whether it rains."""
        _, weights, m, s = (x[:, None] for x in self.climate)
        logs = np.log(np.where(rain > 0, rain, 1))
        terms = stats.norm.logpdf(logs[:, None], m, np.hypot(s, self.radar_error))
        return np.where(rain > 0, logsumexp(terms, -1, weights) - logs, 0)

    def log_joint(self, pixels: Pixels, given_rain: bool = False) -> np.ndarray:
        """log p(channels, radar) by (draw, pixel); without the chance of rain if `given_rain`."""
        found, (patterns, place) = self.log_radar(pixels.rain), pixels.patterns()
        if not given_rain:
            with np.errstate(divide="ignore"):
                p = self.climate.p[:, None]
                found += np.log(np.where(pixels.rain > 0, p, 1 - p))
        blurred = (pixels.rain > 0) & (self.radar_error > 0)
        found[:, blurred] += self.log_evidence(pixels.take(blurred), radar=True)
        for k, seen in enumerate(patterns):
            own, nu = pixels.take(at := (place == k) & ~blurred), self.nu[:, None]
            whitener, mean, sd, peak = self._student(own.rain * own.depth, seen)
            distance = ((((own.channels[:, seen] - mean) / sd) @ whitener.mT) ** 2).sum(-1)
            found[:, at] += peak - (nu + seen.sum()) / 2 * np.log1p(distance / nu)
        return found

    def saturation(self, seen: np.ndarray) -> float:
        """The rate past which doubling the rain moves these channels by under two sds of noise."""
        rates = np.exp(self.logs)
        whitener, mean, sd, _ = self._student(rates, seen)
        change = ((self.curves.at(2 * rates)[0][..., seen] - mean) / sd) @ whitener.mT
        clear = np.median(np.linalg.norm(change, axis=-1), axis=0) >= 2
        # Far past the training rates the quadratic noise may shrink again, which means nothing.
        start = int(clear.argmax())
        return float(rates[start + np.append(clear[start:-1], False).argmin()])

    def drawn(self, depth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The true rain by (draw, pixel) and its channels, for new pixels of these depths."""
        p, weights, m, s = self.climate
        shape, nu = (len(p), len(depth)), self.nu[:, None]
        own = pick(rng, np.broadcast_to(weights[:, None], (*shape, weights.shape[1])))
        amounts = rng.lognormal(np.take_along_axis(m, own, 1), np.take_along_axis(s, own, 1))
        rain = amounts * (rng.random(shape) < p[:, None])
        mean, sd = self.curves.at(rain * depth)
        noise = rng.standard_normal(mean.shape) @ np.linalg.cholesky(self.correlation).mT
        return rain, mean + sd * noise * np.sqrt(nu / rng.chisquare(nu, shape))[..., None]
