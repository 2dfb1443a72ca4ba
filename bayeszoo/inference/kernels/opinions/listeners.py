"""A listener's likelihood, with the two standard normal effects integrated out.

The integrand is a curved ridge with heavy shoulders, which a Gauss-Hermite rule at its mode would
cut short. So a lattice is laid over the prior, then over the moments found, and is made finer and
wider until its alternate nodes agree and its rim is empty.
"""

import math

import numpy as np

from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, kernel, routine, simd
from bayeszoo.inference.kernels.opinions.answers import cell, mass
from bayeszoo.inference.kernels.opinions.rules import VARIANCES, bayesian, first_state, rival
from bayeszoo.inference.kernels.special import exp, log

# The spacing and radius of each pass's lattice, in sds.
_PASSES = ((1.0, 4.3), (0.65, 5.2), (0.5, 6.5), (0.35, 7.0), (0.2, 8.0), (0.1, 9.0))
_ROUGH, _RIM, _NARROW = 0.08, 2e-3, 0.7


def _disc(spacing: float, radius: float) -> np.ndarray:
    """The whole-numbered points nearest to the origin, as many as fill whole vectors."""
    reach = int(radius / spacing) + 2
    points = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    far = np.hypot(*points)
    return points[
        :, np.argsort(far, kind="stable")[: (far <= radius / spacing).sum() // LANES * LANES]
    ]


_DISCS = [_disc(*own) for own in _PASSES]
LATTICES = np.hstack(_DISCS), np.cumsum([0, *(disc.shape[1] for disc in _DISCS)])
"""The passes' (2, node) points laid end to end, and where each pass starts."""


@simd
def _add_rows(
    rule: int, shared: Floats, rows: Floats, scale: Floats, work: Floats, size: int
) -> None:
    """Add the rows' log likelihood at each node to `work[0]`, given its terms in the next two."""
    logs, logit, first, state, pull = work[0], work[1], work[2], work[3], work[4]
    shape, inverse, stay, span = shared[4], 1 / shared[5], shared[6], scale[1] - scale[0]
    for i in range(len(rows)):
        before, gap, stated, after = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        if rows[i, 4]:
            for n in range(size):
                state[n] = first[n]
        if rule <= VARIANCES:
            for n in range(size):
                pull[n], state[n] = bayesian(rule, logit[n], state[n], shape, gap, stated, span)
        else:
            for n in range(size):
                pull[n] = rival(rule, logit[n], state[n], shape, gap)
        lower, upper, same = cell(after, before, scale)
        for n in range(size):
            target = before + pull[n] * gap
            moved = mass((lower - target) * inverse, (upper - target) * inverse)
            logs[n] += log(stay * same + (1 - stay) * moved)


@routine
def _integrate(
    rule: int, shared: Floats, rows: Floats, scale: Floats, points: Ints, starts: Ints, work: Floats
) -> float:
    # The effects at the point (x, y), in sds, are (e + ex x, f + fx x + fy y).
    e, f, ex, fx, fy, found = 0.0, 0.0, 1.0, 0.0, 1.0, 0.0
    for level in range(len(_PASSES)):
        (h, radius), at, size = _PASSES[level], starts[level], starts[level + 1] - starts[level]
        for n in range(size):
            x, y = h * points[0, at + n], h * points[1, at + n]
            one, two = e + ex * x, f + fx * x + fy * y
            work[0, n], work[1, n] = -(one * one + two * two) / 2, shared[0] + shared[1] * one
            work[2, n] = first_state(rule, shared[2] + shared[3] * two)
        _add_rows(rule, shared, rows, scale, work, size)
        top = -np.inf
        for n in range(size):
            top = max(top, work[0, n])
        total = mx = my = xx = xy = yy = rim = odd_x = odd_y = odd_both = 0.0
        for n in range(size):
            i, j, w = points[0, at + n], points[1, at + n], exp(work[0, n] - top)
            total, mx, my = total + w, mx + w * i, my + w * j
            xx, xy, yy = xx + w * i * i, xy + w * i * j, yy + w * j * j
            odd_x, odd_y, odd_both = (
                odd_x + w * (i & 1),
                odd_y + w * (j & 1),
                odd_both + w * (i + j & 1),
            )
            rim += w * (h * h * (i * i + j * j) > (radius - 0.8) ** 2)
        found = top + math.log(total * h * h * ex * fy / (2 * math.pi))
        mx, my = mx / total, my / total
        xx, xy, yy = xx / total - mx * mx, xy / total - mx * my, yy / total - my * my
        rough = max(abs(total - 2 * odd_x), abs(total - 2 * odd_y), abs(total - 2 * odd_both))
        thinnest = (xx + yy) / 2 - math.hypot((xx - yy) / 2, xy)
        if rough < _ROUGH * total and rim < _RIM * total and thinnest > _NARROW:
            break
        # A peak that fell on one node may be anywhere in that node's cell.
        across = math.sqrt(xx + 0.1)
        shear, along = xy / across, math.sqrt(yy + 0.1 - (xy / across) ** 2)
        e, f = e + ex * h * mx, f + h * (fx * mx + fy * my)
        ex, fx, fy = h * ex * across, h * (fx * across + fy * shear), h * fy * along
    return found


@kernel
def log_marginals(
    rule: int, shared: Floats, rows: Floats, edges: Ints, scale: Floats, points: Ints, starts: Ints
) -> Floats:
    """By (draw, listener). A listener's rows lie between two `edges`.

    A draw of `shared` is the logit's mean and sd, the log width's, the shape, tau and stay. A row
    is before, gap, stated, after and fresh.
    """
    found, work = np.empty((len(shared), len(edges) - 1)), np.empty((5, starts[-1] - starts[-2]))
    for d in range(len(shared)):
        for who in range(len(edges) - 1):
            own = rows[edges[who] : edges[who + 1]]
            found[d, who] = _integrate(rule, shared[d], own, scale, points, starts, work)
    return found
