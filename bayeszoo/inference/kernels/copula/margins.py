"""One GARCH series."""

import math
from typing import Any

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.copula import tails
from bayeszoo.inference.kernels.jit import Floats, inline, routine

MEAN, OMEGA, ARCH, LEVERAGE, GARCH, FIRST, NU = range(7)
"""A margin's parameters. FIRST is the first day's variance, and NU is infinite for a normal."""

VARIANCE, SCORE, DENSITY, _SCALED, _ROOT, _STRETCH, _SLOPE, _BY_NU = range(ROWS := 8)
"""The rows of a margin's work, by day."""


@inline
def next_variance(margin: Any, variance: Any, value: Any) -> Any:
    """After a day with this variance and return."""
    shock = value - margin[MEAN]
    reaction = margin[ARCH] + margin[LEVERAGE] * (shock < 0)
    return margin[OMEGA] + reaction * shock * shock + margin[GARCH] * variance


@routine
def _log_constant(nu: float) -> float:
    return -tails.log_beta(nu) - math.log(nu - 2) / 2


@routine
def forward(margin: Floats, values: Floats, table: Floats, work: Floats) -> None:
    """Fill the `work`: each day's variance, normal score and log density."""
    variances, scores, densities = work[VARIANCE], work[SCORE], work[DENSITY]
    scaled, roots, stretch = work[_SCALED], work[_ROOT], work[_STRETCH]
    variance, mean, nu = margin[FIRST], margin[MEAN], margin[NU]
    for t in range(len(values)):
        variances[t] = variance
        variance = next_variance(margin, variance, values[t])
    spread = 1.0 if math.isinf(nu) else nu - 2
    for t in range(len(values)):
        scaled[t] = (values[t] - mean) / math.sqrt(variances[t] * spread)
        densities[t] = -special.log(variances[t]) / 2
    if math.isinf(nu):
        for t in range(len(values)):
            scores[t] = scaled[t]
            densities[t] -= scaled[t] * scaled[t] / 2 + tails.LOG_ROOT_TAU
        return
    constant = _log_constant(nu)
    for t in range(len(values)):
        roots[t], stretch[t] = tails.root_of(scaled[t])
        densities[t] += constant - (nu + 1) / 2 * roots[t] * roots[t]
    tails.tabulate(nu, table)
    tails.to_scores(nu, table, roots, scores, work[_SLOPE], work[_BY_NU])


@routine
def backward(margin: Floats, values: Floats, work: Floats, by_score: Floats, out: Floats) -> None:
    """The gradient of the summed densities, plus that of whatever has this one `by_score`."""
    variances, scaled, roots, nu = work[VARIANCE], work[_SCALED], work[_ROOT], margin[NU]
    mean, arch, leverage, garch = margin[MEAN], margin[ARCH], margin[LEVERAGE], margin[GARCH]
    by_scaled, by_nu, spread = work[_SLOPE], 0.0, 1.0 if math.isinf(nu) else nu - 2
    if math.isinf(nu):
        for t in range(len(values)):
            by_scaled[t] = by_score[t] - scaled[t]
    else:
        for t in range(len(values)):
            by_scaled[t] = (by_score[t] * by_scaled[t] - (nu + 1) * roots[t]) * work[_STRETCH, t]
            own = by_score[t] * work[_BY_NU, t] - roots[t] * roots[t] / 2
            by_nu += own - by_scaled[t] * scaled[t] * (0.5 / spread)
        step = spread * tails.NUDGE
        by_nu += len(values) * (_log_constant(nu + step) - _log_constant(nu - step)) / (2 * step)
    by_variance, by_shock = work[_ROOT], work[_STRETCH]
    for t in range(len(values)):
        by_variance[t] = -(1 + by_scaled[t] * scaled[t]) / (2 * variances[t])
        by_shock[t] = by_scaled[t] / math.sqrt(variances[t] * spread)
    later = by_mean = by_omega = by_arch = by_leverage = by_garch = 0.0
    for t in range(len(values) - 1, -1, -1):
        shock = values[t] - mean
        fall = min(shock, 0.0)
        by_mean -= by_shock[t] + 2 * later * (arch * shock + leverage * fall)
        by_omega += later
        by_arch += later * shock * shock
        by_leverage += later * fall * fall
        by_garch += later * variances[t]
        later = by_variance[t] + garch * later
    out[MEAN], out[OMEGA], out[ARCH], out[LEVERAGE] = by_mean, by_omega, by_arch, by_leverage
    out[GARCH], out[FIRST], out[NU] = by_garch, later, by_nu
