"""The chance that claims ever outrun the capital and the premiums, or do so by a horizon.

With gamma claims its Laplace transform in the capital is known, and so is that in time. They are
inverted by Euler summation (Abate and Whitt's method), at a cost that no portfolio's size affects.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bayeszoo.errors import InputError

SMALLEST = 1e-6
"""Chances under this are lost in the inversion's error."""

_DAMPING = 17.0  # aliasing errs by exp(-this), and rounding grows as exp(this / 2) in each variable
_TERMS, _AVERAGED, _MOST_TERMS = 20, 11, 300
_CELLS = 1_000_000


def _euler(terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights such that f(t) is the sum of `weights * Re F(nodes / t) / t`."""
    k = np.arange(terms + _AVERAGED + 1)
    weights = (-1.0) ** k * stats.binom.sf(k - terms - 1, _AVERAGED, 0.5) * np.exp(_DAMPING / 2)
    weights[0] /= 2
    return _DAMPING / 2 + 1j * np.pi * k, weights


class Surplus(NamedTuple):
    """By draw, an insurer whose money is counted in mean claims."""

    rates: np.ndarray  # (draw, size): batches in a unit of time
    shape: np.ndarray  # (draw, 1): of a claim's gamma law
    premium: np.ndarray  # (draw, 1): in a unit of time

    @property
    def margin(self) -> np.ndarray:
        """By (draw, 1), the premium less the expected claims."""
        return self.premium - self.rates @ np.arange(1.0, self.rates.shape[1] + 1)[:, None]

    def _exponent(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log E exp(s * the gain in a unit of time), and its derivative."""
        fall = special.expm1(-self.shape * special.log1p(s / self.shape))
        z, at_least, lost, slope = 1 + fall, 0.0, 0.0, 0.0
        for j in range(self.rates.shape[1], 0, -1):
            at_least = at_least + self.rates[:, j - 1 : j]
            lost, slope = lost * z + at_least, slope * z + j * self.rates[:, j - 1 : j]
        return self.premium * s + fall * lost, self.premium - slope * z / (1 + s / self.shape)

    def _root(self, q: np.ndarray) -> np.ndarray:
        """Where the exponent is q. There is one such point in the right half-plane."""
        s = (q + self.rates.sum(1, keepdims=True)) / self.premium
        for _ in range(500):
            value, slope = self._exponent(s)
            newton = s - (value - q) / slope
            # The plain iteration is slow, but never leaves that half-plane.
            s, before = np.where(newton.real > 0, newton, s - (value - q) / self.premium), s
            if (abs(s - before) <= 1e-10 * abs(s)).all():
                return s
        raise InputError("Ruin by this horizon cannot be computed; try a shorter one, or none.")

    def _ever(self, capitals: np.ndarray) -> np.ndarray:
        (nodes, weights), margin, found = _euler(2 * _TERMS), self.margin, []
        for u in capitals.T[..., None]:
            transform = 1 / nodes - margin / (u * self._exponent(nodes / u)[0])
            found.append(np.where(margin[:, 0] > 0, transform.real @ weights, 1.0))
        return np.column_stack(found)

    def _by(self, capitals: np.ndarray, horizon: float, terms: int) -> np.ndarray:
        nodes, weights = _euler(terms)
        q = nodes / horizon
        level, found = (q / self._root(q))[:, None], []
        # The transform in time is complex, so that in capital is needed on both sides of the axis.
        both, halves = np.r_[nodes, nodes.conj()], np.r_[weights, weights] / 2
        for u in capitals.T[..., None]:
            value = self._exponent(s := both / u)[0]
            transform = ((value / s)[..., None] - level) / (value[..., None] - q)
            found.append((halves @ transform / nodes).real @ weights / u[:, 0])
        return np.column_stack(found)

    def _terms(self, horizon: float) -> int:
        """A steady loss makes ruin nearly a step in capital and in time, which needs more terms."""
        sizes = np.arange(1, self.rates.shape[1] + 1)
        variance = (self.rates * (sizes**2 + sizes / self.shape)).sum(1, keepdims=True)
        sharpness = max((-self.margin * np.sqrt(horizon / variance)).max(), 0)
        if (terms := _TERMS + int(2 * sharpness)) > _MOST_TERMS:
            raise InputError(
                f"By this horizon the expected loss is {sharpness:,.0f} sds, so ruin is all but "
                "fixed by the capital; check that the premium is for one unit of time."
            )
        return terms

    def ruin(self, capitals: np.ndarray, horizon: float | None = None) -> np.ndarray:
        """The chances, for `capitals` by (draw, capital)."""
        capitals = np.maximum(capitals, 1e-12)
        if horizon is None:
            return self._ever(capitals).clip(0, 1)
        terms = self._terms(horizon)
        size = max(1, _CELLS // (2 * (terms + _AVERAGED) ** 2))
        runs = [slice(at, at + size) for at in range(0, len(capitals), size)]
        found = [Surplus(*(x[at] for x in self))._by(capitals[at], horizon, terms) for at in runs]
        return np.concatenate(found).clip(0, 1)
