"""Finding the normal law with the highest evidence lower bound, whatever the data's units.

L-BFGS does the travelling, on the density and then on the bound at fixed draws. Rounds of
stochastic steps then remove the bias of those draws. Each round works in the units of the last
one's law, and gives the average of its iterates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from bayeszoo.inference.chains import Watch
from bayeszoo.inference.elbo import PAIRS, Density, Elbo, Normal, opposites

TYPICAL_CHANGE, LARGEST_CHANGE = 0.05, 0.25
"""It has converged when a round moves the means (in sds) and the log sds by no more than these."""

_FIRST_RATE, _SETTLED_RATE = 0.2, 0.05
_FIRST_ROUND, _TRIAL_ROUND = 50, 20  # steps
_PROBES = 30
_MOST_DENSE = 1000  # values, up to which the steps are scaled in every direction
_MOST_SLOPES = 4_000_000  # numbers kept to estimate that scaling
_STRIDE = 0.3  # the most that a step may change a log sd


class Found(NamedTuple):
    """A law, and how the search for it ended."""

    law: Normal
    bound: float
    steps: int
    change: np.ndarray  # of each value in the last round; infinite if there were too few to tell

    @property
    def converged(self) -> bool:
        """Whether the last round changed next to nothing."""
        typical = np.sqrt(np.mean(self.change**2))
        return bool(typical <= TYPICAL_CHANGE and self.change.max() <= LARGEST_CHANGE)


class _Curvature(NamedTuple):
    """The log density's, in a law's units. It is 1 in the directions that `axes` leave out.

    A quadratic's gradients have its Hessian squared as their covariance. The root of that is
    positive for any density, and larger where gradients are noisy, so that steps are shorter there.
    """

    axes: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, slopes: np.ndarray) -> Self:
        _, sizes, axes = np.linalg.svd(slopes - slopes.mean(0), full_matrices=False)
        # With few draws, a direction may look flat only because none went that way.
        least = 1e-8 if len(slopes) >= 3 * slopes.shape[1] else 1.0
        return cls(axes, np.maximum(sizes / np.sqrt(len(slopes)), least))

    def times(self, vectors: np.ndarray, power: float) -> np.ndarray:
        return vectors + (vectors @ self.axes.T * (self.sizes**power - 1)) @ self.axes


class _Round(NamedTuple):
    law: Normal
    curvature: _Curvature
    bound: float  # a median, since single estimates have a long lower tail
    error: float
    change: np.ndarray


class Ascent:
    """The search, for one density. Ctrl-C raises until there is a law worth keeping."""

    def __init__(self, density: Density, size: int, rng: np.random.Generator, watch: Watch) -> None:
        self._density, self._size, self._rng, self._watch = density, size, rng, watch
        self._elbo = Elbo(density, size, full_rank=False)

    def scales(self, position: np.ndarray) -> np.ndarray:
        """Roughly, how far each value can move before the log density bends by 1."""
        scales = np.ones(self._size)
        for _ in range(_PROBES):
            moves = scales * self._rng.choice([-1.0, 1.0], (2, self._size))
            heights, gradients = self._density(position + np.concatenate([moves, -moves]))
            bends = np.abs(gradients[:2] - gradients[2:]).mean(0) * scales / 2
            factors = np.clip(bends**-0.5, 0.1, 10) if np.isfinite(heights).all() else 0.25
            scales = scales * factors
            if np.abs(np.log(factors)).max() < 1:
                break
        return scales

    def _highest(
        self, height: Callable[[np.ndarray], tuple[float, np.ndarray]], size: int, iterations: int
    ) -> tuple[np.ndarray, float]:
        """Where L-BFGS gets to from zeros, and what it gains."""
        first = height(np.zeros(size))[0]
        if not np.isfinite(first):
            return np.zeros(size), 0.0

        def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
            if self._watch.stop.is_set():
                raise KeyboardInterrupt
            value, gradient = height(position)
            if np.isfinite(value) and np.isfinite(gradient).all():
                return first - value, -gradient
            return 1.0, np.zeros(size)  # the line search backs off from this, but not from infinity

        options = {"maxiter": iterations, "maxfun": 2 * iterations, "gtol": 0.01, "maxcor": 20}
        found = minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options)
        return (found.x, -found.fun) if found.fun < 0 else (np.zeros(size), 0.0)

    def _climbed(self, law: Normal) -> tuple[Normal, float]:
        """Towards the density's peak."""

        def height(shift: np.ndarray) -> tuple[float, np.ndarray]:
            heights, gradients = self._density(law.at(shift[None]))
            return heights[0], law.pulled(gradients[0])

        shift, gain = self._highest(height, self._size, 50)
        return Normal(law.at(shift), self.scales(law.at(shift))), gain

    def _fitted(self, law: Normal) -> tuple[Normal, float]:
        """Towards the bound's peak at fixed draws, which a funnel's neck does not attract."""
        noise = opposites(self._rng, self._size)
        noise /= noise.std(0)

        def height(both: np.ndarray) -> tuple[float, np.ndarray]:
            found = self._elbo(law, both[: self._size], both[self._size :], noise)
            return -np.inf if found.failures else found.bound, np.r_[found.shift, found.spread]

        both, gain = self._highest(height, 2 * self._size, 30)
        return law.moved(*np.split(both, 2)), gain

    def _repeated(
        self, improve: Callable[[Normal], tuple[Normal, float]], law: Normal, most: int
    ) -> Normal:
        """Scales go stale as a search moves, so it starts again in new ones while that pays."""
        for _ in range(most):
            law, gain = improve(law)
            if gain < 1 + self._size / 4:
                break
        return law

    def _begun(self, law: Normal) -> _Round:
        zeros = np.zeros(self._size)
        noises = (opposites(self._rng, self._size) for _ in range(3))
        slopes = [self._elbo(law, zeros, zeros, noise).slopes for noise in noises]
        curvature = _Curvature.of(np.concatenate(slopes))
        unknown = np.full(self._size, np.inf)
        start = _Round(law, curvature, -np.inf, 0.0, unknown)
        if (tried := self._round(self._elbo, start, _FIRST_RATE, _TRIAL_ROUND)) is None:
            raise KeyboardInterrupt
        return tried._replace(change=unknown)

    def _round(self, elbo: Elbo, last: _Round, rate: float, steps: int) -> _Round | None:
        """Steps of `rate` times Newton's, averaged after the first quarter; None on Ctrl-C."""
        frame, curvature, dense = last.law, last.curvature, last.law.root.ndim == 2
        shift, spread = np.zeros(self._size), np.zeros(frame.root.shape)
        mean_shift, mean_spread, first = shift.copy(), spread.copy(), steps // 4
        mean_slope = shift.copy()
        room = min(max(4 * self._size, 400), _MOST_SLOPES // self._size) if self._dense else 64
        bounds, slopes, identity = [], [], np.eye(self._size) if dense else 1.0
        for step in range(steps):
            if self._watch.stop.is_set():
                return None
            noise = opposites(self._rng, self._size)
            found = elbo(frame, shift, spread, noise)
            # What a standard normal density would add to the gradient is noise with a mean of 0.
            squares = np.tril(noise.T @ noise) if dense else (noise**2).sum(0)
            widening = rate * (found.spread + squares / len(noise) - identity) / (1 + identity)
            if dense:
                widening /= max(np.linalg.norm(widening, axis=1).max() / _STRIDE, 1)
            spread = spread + np.nan_to_num(widening).clip(-_STRIDE, _STRIDE)
            move = np.nan_to_num(rate * curvature.times(found.shift, -0.5)).clip(-1, 1)
            shift = shift + curvature.times(move, -0.5)
            if step >= first:
                mean_shift += shift / (steps - first)
                mean_spread += spread / (steps - first)
                mean_slope += np.nan_to_num(found.shift).clip(-1e100, 1e100) / (steps - first)
                bounds.append(found.bound)
            if (steps - step - 1) * len(noise) < room:
                slopes.append(np.nan_to_num(found.slopes).clip(-1e100, 1e100))
        low, bound, high = np.quantile(np.nan_to_num(bounds, nan=-np.inf), [0.16, 0.5, 0.84])
        # One set of units serves all the slopes: each step's own would blur a narrow ridge.
        units = 1 if dense else np.exp(mean_spread)
        curvature = _Curvature.of(np.concatenate(slopes) * units)
        if dense:
            moves, widenings = mean_shift, np.sqrt(np.mean(mean_spread**2, 0) * 2)
            widenings = np.maximum(widenings, np.abs(mean_spread.diagonal()))
        else:
            moves, widenings = curvature.times(mean_shift / units, 0.5), mean_spread
        # Steps that were too short for a ridge move little, but leave a slope along it.
        remaining = curvature.times(mean_slope * units, -0.5)
        change = np.abs([moves, widenings, remaining]).max(0)
        error = (high - low) / np.sqrt(len(bounds))
        return _Round(frame.moved(mean_shift, mean_spread), curvature, bound, error, change)

    @property
    def _dense(self) -> bool:
        return self._size <= _MOST_DENSE

    def _settled(self, elbo: Elbo, last: _Round, steps: int) -> tuple[_Round, Found]:
        """Rounds until one changes nothing. When the bound stops rising, the rate is halved."""
        rate, length, taken = _FIRST_RATE, _FIRST_ROUND, 0
        fewest = self._size // PAIRS if self._dense else 0
        found = Found(last.law, last.bound, 0, np.full(self._size, np.inf))
        while not found.converged and taken < steps:
            planned = max(length, fewest)
            # A last round that was cut short would move little whether or not it had arrived.
            count = steps - taken if steps - taken < 2 * planned else planned
            if (latest := self._round(elbo, last, rate, count)) is None:
                break
            taken += count
            self._watch.advance(count)
            gain, doubt = latest.bound - last.bound, 2 * np.hypot(latest.error, last.error)
            if gain > -3 * last.error - 1 - self._size / 20:  # else the steps were too long
                last = latest
                telling = rate <= _SETTLED_RATE and count >= length
                found = Found(last.law, last.bound, taken, last.change if telling else found.change)
            if not gain > doubt + self._size / 100:
                rate, length = rate / 2, length * 2
        return last, found._replace(steps=taken)

    def run(self, starts: Sequence[np.ndarray], full_rank: bool, steps: int) -> Found:
        """The best of the laws that `starts` lead to, refined for at most `steps`."""
        trials = []
        for turn, start in enumerate(starts):
            law = Normal(start, self.scales(start))
            # The density's peak is the quickest guide, but in a funnel it misleads.
            if turn != 1:
                law = self._repeated(self._climbed, law, 8)
            trials.append(self._begun(self._repeated(self._fitted, law, 4)))
        best = max(trials, key=lambda trial: trial.bound)
        last, found = self._settled(self._elbo, best, steps // 2 if full_rank else steps)
        if not full_rank:
            return found
        # For a normal posterior this is already the answer.
        wide = last.curvature.times(np.eye(self._size), -0.5)
        root = last.law.root[:, None] * np.linalg.qr(wide, mode="r").T
        law = Normal(last.law.mean, root * np.sign(root.diagonal()))
        elbo, flat = Elbo(self._density, self._size, True), _Curvature(wide[:0], np.empty(0))
        # Along a curved ridge it is too wide, and the independent law is the better start.
        options = [last._replace(law=own, curvature=flat) for own in (law, _as_dense(last.law))]
        tried = [self._round(elbo, own, _SETTLED_RATE, _TRIAL_ROUND) for own in options]
        best = max(filter(None, tried), key=lambda trial: trial.bound, default=options[1])
        final = self._settled(elbo, best, steps - found.steps)[1]
        return final._replace(steps=found.steps + final.steps)


def _as_dense(law: Normal) -> Normal:
    return Normal(law.mean, np.diag(law.root))
