"""The weights' factor, with the concentration and discount on a grid that follows their mass."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.jit import Floats
from bayeszoo.inference.kernels.laws import log_law
from bayeszoo.inference.kernels.variational_mixture.weights import draw_weights, update_weights
from bayeszoo.inference.steps.forms import Positive
from bayeszoo.inference.steps.mixture_graph import MixtureGraph
from bayeszoo.inference.steps.stick_reading import PROCESS, stick_roles

_WIDEST = (-30.0, 15.0)  # unconstrained values
_DEPTH = 12.0  # nats below the peak that a grid covers
_NODES, _DRAWN_NODES = (1, 32, 16), (1, 400, 60)  # along an axis, by the number of axes

type Axes = list[Floats]


def _zoom(log_density: Callable[[Axes], Floats], dimensions: int, nodes: int) -> Axes:
    """Even axes that just cover a density's mass."""
    spans = np.tile(_WIDEST, (dimensions, 1))
    while dimensions:
        axes = [np.linspace(low, high, 24) for low, high in spans]
        values = log_density(axes).reshape([24] * dimensions)
        before, inside = np.diff(spans), np.nonzero(values >= values.max() - _DEPTH)
        for span, axis, places in zip(spans, axes, inside, strict=True):
            span[:] = axis.take([places.min() - 1, places.max() + 1], mode="clip")
        if (np.diff(spans) >= np.minimum(0.5 * before, before - 1e-9)).all():
            break
    return [np.linspace(low, high, nodes) for low, high in spans]


class _Learnt(NamedTuple):
    """The concentration or the discount, where it is a variable."""

    place: int
    law: Floats
    form: Positive

    def log_density(self, axis: Floats) -> Floats:
        """Of unconstrained values, up to a constant."""
        x, low, high = self.form.decode(axis), self.form.low, self.form.high
        with np.errstate(divide="ignore"):
            stretch = np.log((1 - low / x) * (1 - x / high))
        return stretch + [log_law(self.law, log_x) for log_x in np.log(x).tolist()]

    def log_total(self) -> float:
        """That constant."""
        (axis,) = _zoom(lambda axes: self.log_density(axes[0]), 1, 64)
        return float(np.logaddexp.reduce(self.log_density(axis)) + np.log(axis[1] - axis[0]))


class Weights:
    """q(alpha, discount) q(sticks | alpha, discount), or weights that are fixed.

    Were the sticks independent of alpha, the empty ones would pin it down as if they were data.

    Attributes
    ----------
    slots
        The slots in the order in which components take them, the largest component first.
    """

    def __init__(self, graph: MixtureGraph, terms: Point) -> None:
        self._prior = prior = graph.sticks(terms)
        self.fixed, self._process = graph.stick_state(terms, {"weights": np.zeros(0)})
        self._learnt = [
            _Learnt(place, prior.laws[place], form)
            for place, role in enumerate(PROCESS)
            if role in graph.claims and isinstance(form := graph.claims[role].form, Positive)
        ]
        self.size = terms["weights"].size
        if self._learnt:
            self.slots = np.arange(self.size)
        else:
            broken = prior.a / (prior.a + prior.b)
            typical = np.append(broken, 1) * np.append(1, np.cumprod(1 - broken))
            typical = typical if prior.free else terms["weights"].ravel()
            self.slots = np.argsort(-typical.round(12), kind="stable")[: np.count_nonzero(typical)]
        self.follow(np.zeros(0))

    @cached_property
    def _log_total(self) -> float:
        return float(sum(own.log_total() for own in self._learnt))

    def _grid(self, axes: Axes) -> tuple[Floats, Floats]:
        """The nodes of (alpha, discount), and their log prior masses."""
        nodes = np.tile(self._process, (*map(len, axes), 1))
        log_masses = np.full(nodes.shape[:-1], -self._log_total)
        for own, axis, spread in zip(self._learnt, axes, np.ix_(*axes), strict=True):
            nodes[..., own.place] = own.form.decode(spread)
            log_masses += own.log_density(axis).reshape(spread.shape) + np.log(axis[1] - axis[0])
        log_masses, nodes = log_masses.ravel(), nodes.reshape(-1, 2)
        impossible = nodes[:, 1] >= 1
        log_masses[impossible], nodes[impossible, 1] = -np.inf, 0.0
        return nodes, log_masses

    def _by_slot(self, counts: Floats) -> Floats:
        # On this grid their sums are exact, so that no rounding is left over for the empty slots.
        by_slot = np.zeros(self.size)
        by_slot[self.slots[: len(counts)]] = np.rint(counts * 2.0**20) / 2.0**20
        return by_slot

    def _log_masses(self, axes: Axes, counts: Floats) -> Floats:
        nodes, log_masses = self._grid(axes)
        update_weights(self._prior, nodes, self._by_slot(counts), log_masses, np.zeros(0))
        return log_masses

    def _axes(self, counts: Floats, nodes: tuple[int, ...]) -> Axes:
        learnt = len(self._learnt)
        return _zoom(lambda axes: self._log_masses(axes, counts), learnt, nodes[learnt])

    def follow(self, counts: Floats) -> None:
        """Move the grid to where the components' `counts` put the mass."""
        self._nodes, self._log_prior = self._grid(self._axes(counts, _NODES))

    def update(self, counts: Floats) -> tuple[Floats, float]:
        """The components' expected log weights, and the factor's divergence from its prior."""
        slots = self.slots[: len(counts)]
        if not self._prior.free:
            return self.fixed[slots], 0.0
        expected, log_masses = np.zeros(slots.max() + 1), self._log_prior.copy()
        by_slot = self._by_slot(counts)
        divergence = update_weights(self._prior, self._nodes, by_slot, log_masses, expected)
        return expected[slots], divergence

    def draw(self, rng: np.random.Generator, counts: Floats, draws: int) -> Point:
        """Independent draws by role, given the components' `counts`."""
        if not self._prior.free:
            return {}
        process, log_weights = np.tile(self._process, (draws, 1)), np.empty((draws, self.size))
        if axes := self._axes(counts, _DRAWN_NODES):
            masses = np.exp(self._log_masses(axes, counts))
            cells = np.unravel_index(rng.choice(len(masses), draws, p=masses), [*map(len, axes)])
            for own, axis, cell in zip(self._learnt, axes, cells, strict=True):
                values = axis[cell] + (axis[1] - axis[0]) * rng.uniform(-0.5, 0.5, draws)
                drawn, nodes = own.form.decode(values), own.form.decode(axis[cell])
                # A discount's prior may reach past 1, and so may its top cell.
                process[:, own.place] = np.where(own.place * drawn < 1, drawn, nodes)
        draw_weights(rng, self._prior, process, self._by_slot(counts), log_weights)
        return stick_roles(log_weights, process)
