"""Starts for the chains, from many climbs: an oscillator's posterior has false peaks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.inference.gradient import compiled_gradient
from bayeszoo.inference.graph import INTERPRETED, Point, point_function
from bayeszoo.inference.kernels.odes.course import READ
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.dram import DRAM
from bayeszoo.inference.units import FORWARD
from bayeszoo.models.dynamics._ode.steering import Steered, steer

type Density = Callable[[np.ndarray], tuple[float, Callable[[], np.ndarray]]]
"""The log density, and a function for its gradient."""

RIVAL = 4.0
"""A separate peak within this much log density of the highest gets chains of its own."""

_CLIMBS = {False: (8, 4, 32), True: (3, 2, 6)}  # fewest, agreeing and most; for a black box too
_SHARES = (1 / 8, 1 / 4, 1 / 2)  # of the times, which a climb takes in by stages
_PRIOR_DRAWS, _STAGE_STEPS, _VALLEY, _NUDGE = 200, 12, 2.0, 1e-3


class Peak(NamedTuple):
    """Where a climb ended, with its estimate of the covariance there."""

    height: float
    position: np.ndarray
    covariance: np.ndarray


def climb(density: Density, x: np.ndarray, scale: np.ndarray, steps: int) -> Peak:
    """BFGS, by at most one `scale` a step. SciPy's line search gives up at a failed solve."""
    (height, gradient), inverse = density(x), np.diag(scale**2)
    slope = gradient() if np.isfinite(height) else np.zeros(len(x))
    for _ in range(steps):
        step = inverse @ slope
        if not (np.isfinite(step).all() and step @ slope > 1e-3):
            break
        step /= max(np.abs(step[scale > 0] / scale[scale > 0]).max(), 1)
        for _ in range(12):
            higher, gradient = density(x + step)
            if higher > height + 1e-4 * step @ slope:
                break
            step *= 0.25
        else:
            break
        x, height, before, slope = x + step, higher, slope, gradient()
        bend = (before - slope) * (scale > 0)
        if (curvature := step @ bend) > 0:
            pulled = np.outer(inverse @ bend, step)
            inverse += (1 + bend @ inverse @ bend / curvature) / curvature * np.outer(step, step)
            inverse -= (pulled + pulled.T) / curvature
    return Peak(height if np.isfinite(height) else -np.inf, x, inverse)


def _unconstrained(model: pm.Model, rv: Any) -> Any:
    transform = model.rvs_to_transforms[rv]
    return rv if transform is None else transform.forward(rv, *rv.owner.inputs)


class _Landscape:
    """A model's density over its unconstrained values, end to end."""

    def __init__(self, model: pm.Model, black_box: bool, rng: np.random.Generator) -> None:
        self._point = point = initial_point(model)
        self._ends = np.cumsum([value.size for value in point.values()])[:-1]
        graphs = [_unconstrained(model, rv) for rv in model.free_RVs]
        drawn = pm.draw(graphs, _PRIOR_DRAWS, random_seed=rng, **FORWARD)
        self.draws = np.column_stack([np.reshape(own, (_PRIOR_DRAWS, -1)) for own in drawn])
        low, self.middle, high = np.quantile(self.draws, [0.16, 0.5, 0.84], axis=0)
        self.scale = (high - low) / 2
        self.names = np.repeat([rv.name for rv in model.free_RVs], [v.size for v in point.values()])
        self.is_sd = np.isin(self.names, ["noise_sd", "process_sd", "run_sd"])
        self._step = DRAM(model=model) if black_box else None
        self._function = None if black_box else compiled_gradient(model, point)

    def point(self, x: np.ndarray) -> Point:
        parts = zip(self._point.items(), np.split(x, self._ends), strict=True)
        return {name: part.reshape(value.shape) for (name, value), part in parts}

    def __call__(self, x: np.ndarray) -> tuple[float, Callable[[], np.ndarray]]:
        if self._function:
            height, gradient = self._function(x)
            return float(height), gradient.copy
        height, nudges = self._height(x), 1e-5 * self.scale
        return height, lambda: (np.r_[[*map(self._height, x + np.diag(nudges))]] - height) / nudges

    def _height(self, x: np.ndarray) -> float:
        assert self._step
        return self._step.height(self.point(x))


@contextmanager
def _hiding(model: pm.Model, hidden: np.ndarray) -> Iterator[None]:
    seen = model["reading_seen"]
    values = seen.get_value()
    seen.set_value(np.where(hidden, np.nan, values))
    try:
        yield
    finally:
        seen.set_value(values)


def _separate(land: _Landscape, higher: Peak, lower: Peak) -> bool:
    between = np.linspace(higher.position, lower.position, 7)[1:-1]
    return not all(land(x)[0] > lower.height - _VALLEY for x in between)


def _near(land: _Landscape, peak: Peak, rng: np.random.Generator) -> np.ndarray:
    """Twice as far out as a draw, unless the density says otherwise."""
    values, vectors = np.linalg.eigh(peak.covariance / np.outer(land.scale, land.scale))
    sds = np.sqrt(np.clip(values, 0, 0.25))
    offset = 2 * land.scale * (vectors @ rng.normal(0, sds))
    for _ in range(30):
        if land(peak.position + offset)[0] > peak.height - 3 * len(offset) - 3:
            break
        offset /= 2
    return peak.position + offset


def _steered(model: pm.Model, land: _Landscape, tops: list[Peak]) -> list[Peak]:
    """Steer by what each experiment says at the highest peak; the peaks in the new coordinates."""
    rv = model.named_vars.get("run_value")
    if not isinstance(transform := model.rvs_to_transforms.get(rv), Steered):
        return tops
    graphs = dict(zip(("value", "mu", "sd"), (rv, *rv.owner.inputs[-4:-2]), strict=True))
    values = [point_function(model, graphs)(land.point(top.position)) for top in tops]
    (value, mu, sd), x = values[0].values(), tops[0].position
    runs, count = value.shape
    own = [np.flatnonzero(land.names == name) for name in ("run_value", "initial_z")]
    places = np.hstack([part.reshape(runs, -1) for part in own])
    # Given what they share the experiments are independent, so all can be nudged at once.
    slope, nudges = land(x)[1](), (np.isin(np.arange(len(x)), some) for some in places.T)
    bends = np.stack([(slope - land(x + _NUDGE * n)[1]())[places] / _NUDGE for n in nudges], 1)
    sizes, axes = np.linalg.eigh(np.nan_to_num(bends + bends.mT, posinf=0, neginf=0) / 2)
    variance = np.matvec(axes**2, 1 / np.maximum(sizes, 1))[:, :count]
    precision = np.maximum(1 / variance - 1, 0) / sd**2
    steer(rv, precision, precision * value + (value - mu) / sd**2)
    moved = []
    for top, given in zip(tops, values, strict=True):
        x = top.position.copy()
        x[own[0]] = (
            transform.forward(*map(pt.as_tensor, given.values()), *rv.owner.inputs[-2:])
            .eval(mode=INTERPRETED)
            .ravel()
        )
        moved.append(climb(land, x, land.scale, 100 + 5 * len(x)))
    return moved


def search(
    model: pm.Model, stops: np.ndarray, black_box: bool, chains: int, rng: np.random.Generator
) -> tuple[list[Point] | None, dict[str, Any]]:
    """The chains' starts, and how many climbs there were, reached the top, or found rivals.

    Every other climb first fits the early readings alone, which settles an oscillator's period.
    """
    land, (fewest, agreeing, most) = _Landscape(model, black_box, rng), _CLIMBS[black_box]
    readings = stops[stops[:, 1] == READ]
    times = readings[np.argsort(readings[:, 3]), 0]
    distinct = np.unique(times)
    horizons = {distinct[place] for share in _SHARES if (place := int(share * len(distinct))) > 1}
    peaks: list[Peak] = []
    for turn in range(most):
        x = np.where(land.is_sd | (turn < 2), land.middle, land.draws[turn])
        for horizon in sorted(horizons) if turn % 2 == 0 else ():
            with _hiding(model, times > horizon):
                x = climb(land, x, land.scale * ~land.is_sd, _STAGE_STEPS).position
        peaks.append(climb(land, x, land.scale, 100 + 5 * len(x)))
        peaks.sort(key=lambda peak: -peak.height)
        reached = sum(peak.height > peaks[0].height - 0.5 for peak in peaks)
        if len(peaks) >= fewest and reached >= agreeing:
            break
    tops = peaks[:1]
    for peak in peaks[1:]:
        if peak.height > tops[0].height - RIVAL and all(_separate(land, t, peak) for t in tops):
            tops.append(peak)
    notes = {"climbs": len(peaks), "reached": int(reached), "peaks": len(tops)}
    if not np.isfinite(tops[0].height):
        return None, notes
    tops = _steered(model, land, tops)
    values = point_function(model, {rv.name: rv for rv in model.free_RVs})
    return [values(land.point(_near(land, top, rng))) for top in islice(cycle(tops), chains)], notes
