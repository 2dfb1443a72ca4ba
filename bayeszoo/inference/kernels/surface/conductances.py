"""A row's two conductances, summed over a grid that is refined until it is stable.

The axes are w = log(ga / gs) and u = -log(ga). At a fixed w the surface's warmth is linear in
exp(u), so the stretch of u that crosses the likelihood's narrow ridge has a closed form.
A cost is -2 log density, without constants.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine

TOWER_NU = 4.0

_LOG_STUDENT = math.log(3 / 8)  # its density at 0
_MARGIN = 32.0  # of cost above the least, beyond which lies about 1e-7 of the mass
_FIRST, _MOST = 18, 4608  # nodes on an axis
_ROUGH = 0.06  # a ripple of this size leaves a normal curve an error of 1e-10


class Rows(NamedTuple):
    """The weather and the observations, which may be NaN."""

    available: Floats
    deficit: Floats
    slope: Floats
    psychrometric: Floats
    capacity: Floats
    warmth: Floats  # Ts - Ta
    sensible: Floats
    latent: Floats


class Draws(NamedTuple):
    """The site's terms by draw, and the median log conductances by (draw, row)."""

    log_ga: Floats
    log_gs: Floats
    sa: Floats
    ss: Floats
    bias: Floats
    closure: Floats
    tower_sd: Floats


class _Line(NamedTuple):
    """At one w: the prior of u, and a warmth of `gain * exp(u) - cooling`."""

    w: float
    mean: float
    sd: float
    gain: float
    cooling: float


@inline
def _line(rows: Rows, draws: Draws, d: int, i: int, z: float) -> _Line:
    sa, ss = draws.sa[d], draws.ss[d]
    spread = math.sqrt(sa * sa + ss * ss)
    w = draws.log_ga[d, i] - draws.log_gs[d, i] + spread * z
    resisted = rows.psychrometric[i] * (1 + math.exp(w))
    total = rows.slope[i] + resisted
    gain = rows.available[i] * resisted / (rows.capacity[i] * total)
    mean = -draws.log_ga[d, i] - sa * sa / spread * z
    return _Line(w, mean, sa * ss / spread, gain, rows.deficit[i] / total)


@inline
def _misfit(
    rows: Rows, draws: Draws, d: int, i: int, error: float, line: _Line, ra: float
) -> float:
    """The observations' cost at an aerodynamic resistance."""
    warmth, cost, tower = line.gain * ra - line.cooling, 0.0, 1.0
    if not math.isnan(rows.warmth[i]):
        cost = ((rows.warmth[i] - draws.bias[d] - warmth) / error) ** 2
    if math.isnan(rows.sensible[i]) and math.isnan(rows.latent[i]):
        return cost
    sensible = rows.capacity[i] * warmth / ra
    for seen, flux in (
        (rows.sensible[i], sensible),
        (rows.latent[i], rows.available[i] - sensible),
    ):
        if not math.isnan(seen):
            tower *= 1 + ((seen - draws.closure[d] * flux) / draws.tower_sd[d]) ** 2 / TOWER_NU
    return cost + (TOWER_NU + 1) * math.log(tower)


@routine
def _across(
    rows: Rows,
    draws: Draws,
    d: int,
    i: int,
    error: float,
    line: _Line,
    least: float,
    shift: float,
    masses: Floats,
) -> tuple[float, float, float]:
    """Fill `masses` along u, relative to a cost of `least`: the first u, step and least cost."""
    reach = math.sqrt(max(least + _MARGIN, 0.0))
    low, high = line.mean - reach * line.sd, line.mean + reach * line.sd
    if not math.isnan(rows.warmth[i]):
        target = rows.warmth[i] - draws.bias[d] + line.cooling
        lower, upper = target - reach * error, target + reach * error
        low = max(low, math.log(lower / line.gain)) if lower > 0 else low
        high = min(high, math.log(upper / line.gain)) if upper > 0 else low
    step, found = max(high - low, 0.0) / len(masses), math.inf
    first = low + shift * step
    ra, ratio = math.exp(first), math.exp(step)
    for k in range(len(masses)):
        masses[k] = 0.0
        if step > 0:
            cost = ((first + k * step - line.mean) / line.sd) ** 2
            cost += _misfit(rows, draws, d, i, error, line, ra)
            masses[k] = math.exp(0.5 * (least - cost)) * step / line.sd
            found, ra = min(found, cost), ra * ratio
    return first, step, found


@inline
def _ripple(masses: Floats) -> tuple[float, float]:
    """The sum, and how far the three sums over every third node differ, in whatever phase."""
    a, b, c = 0.0, 0.0, 0.0
    for k in range(0, len(masses), 3):
        a, b, c = a + masses[k], b + masses[k + 1], c + masses[k + 2]
    return a + b + c, math.sqrt(0.5 * ((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2))


@inline
def _chosen(masses: Floats, share: float) -> int:
    left = share * _ripple(masses)[0]
    for k in range(len(masses)):
        left -= masses[k]
        if left < 0:
            return k
    return len(masses) // 2


@inline
def _cost_of_a_guess(rows: Rows, draws: Draws, d: int, i: int, error: float) -> float:
    line = _line(rows, draws, d, i, 0.0)
    u, target = line.mean, rows.warmth[i] - draws.bias[d] + line.cooling
    if target > 0:
        weight = (target * line.sd / error) ** 2
        u += (math.log(target / line.gain) - u) * weight / (1 + weight)
    return ((u - line.mean) / line.sd) ** 2 + _misfit(rows, draws, d, i, error, line, math.exp(u))


@routine
def _one(
    rows: Rows, draws: Draws, d: int, i: int, error: float, chance: Floats, scratch: Floats
) -> tuple[float, float, float]:
    """The log marginal density, and the log conductances that four uniform numbers pick."""
    least, outer, inner = _cost_of_a_guess(rows, draws, d, i, error), _FIRST, _FIRST
    while True:
        sums, masses = scratch[0, :outer], scratch[1, :inner]
        reach = math.sqrt(least + _MARGIN)
        step, found, rough = 2 * reach / outer, least, 0.0
        for j in range(outer):
            z = (j + chance[0]) * step - reach
            line = _line(rows, draws, d, i, z)
            cost = _across(rows, draws, d, i, error, line, least - z * z, chance[1], masses)[2]
            sums[j], ripple = _ripple(masses)
            found, rough = min(found, cost + z * z), rough + ripple
        total, ripple = _ripple(sums)
        if found < least - _MARGIN / 2:  # a narrower grid will do
            least = found
        elif not ripple < _ROUGH * total and outer < _MOST:
            outer *= 2
        elif rough > _ROUGH * total and inner < _MOST:
            inner *= 2
        else:
            break
    z = (_chosen(sums, chance[2]) + chance[0]) * step - reach
    line = _line(rows, draws, d, i, z)
    first, gap, _ = _across(rows, draws, d, i, error, line, least - z * z, chance[1], masses)
    log_ga = -first - gap * _chosen(masses, chance[3])
    density = math.log(total * step / (2 * math.pi)) - 0.5 * least
    if not math.isnan(rows.warmth[i]):
        density -= math.log(error * math.sqrt(2 * math.pi))
    for seen in (rows.sensible[i], rows.latent[i]):
        if not math.isnan(seen):
            density += _LOG_STUDENT - math.log(draws.tower_sd[d])
    return density, log_ga, log_ga - line.w


@kernel
def integrate(rows: Rows, draws: Draws, error: float, chances: Floats) -> Floats:
    """By (draw, row): the observations' log density, and a draw of log ga and log gs given them.

    `chances` are four uniform numbers for each. Two shift the grid, so that its draws are
    continuous. The available energy and both spreads must be positive.
    """
    count, size = draws.log_ga.shape
    found, scratch = np.empty((3, count, size)), np.empty((2, _MOST))
    for d in range(count):
        for i in range(size):
            found[0, d, i], found[1, d, i], found[2, d, i] = _one(
                rows, draws, d, i, error, chances[d, i], scratch
            )
    return found
