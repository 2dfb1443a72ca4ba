"""Each row's label in turn, given the others, with the curves and the weights integrated out."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.curves.basis import CHUNK
from bayeszoo.inference.kernels.curves.regression import (
    AMPLITUDE,
    SIGMA,
    Curves,
    Problem,
    Work,
    absorb,
    load_rows,
    reset,
    residual,
    set_posterior,
    variance,
)
from bayeszoo.inference.kernels.draws import categorical
from bayeszoo.inference.kernels.jit import Ints, inline, routine
from bayeszoo.inference.kernels.labels import Labelling, list_rows, next_label_masses
from bayeszoo.inference.kernels.sticks import StickPrior

_UNKNOWN, _KNOWN, _EXACT = range(3)  # the last: also the present row's variance


@inline
def _density(gap: float, total: float, log_unit: float) -> float:
    precision = 1 / total
    return special.exp(-0.5 * gap * gap * precision - log_unit) * math.sqrt(precision)


@routine
def _relabel(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
    rows: Ints,
) -> None:
    """Redraw the labels of the tabulated `rows`.

    A predictive mean costs one product and its variance a matrix. So each slot is first weighed at
    the most favourable variance that it could have, and only a slot that is then drawn is weighed
    exactly, and kept with the ratio of the two: rejection sampling, which is exact.
    """
    scales, spread, known, slots = state.scales, problem.spread, work.known, len(state.scales)
    labels, counts, masses = labelling.labels, labelling.counts, labelling.masses
    gaps, totals, heights = labelling.terms[0], labelling.terms[1], labelling.terms[2]
    for r in range(len(rows)):
        row, old = rows[r], labels[rows[r]]
        for k in range(slots):
            noise, amplitude = scales[k, SIGMA] ** 2, scales[k, AMPLITUDE]
            gap, least = problem.targets[k, row], noise + spread[k] ** 2
            most = least + amplitude**2
            if known[k]:
                gap, least, known[k] = (
                    residual(work, k, r, amplitude, spread[k], gap),
                    noise,
                    _KNOWN,
                )
            gaps[k], totals[k] = gap, min(max(gap * gap, least), most)

        # Most rows stay, so the row's own curve is left as it is, and asked without it.
        noise, own_gap, own_variance = scales[old, SIGMA] ** 2, gaps[old], variance(work, old)
        inflation = noise / max(noise - own_variance, 1e-16 * noise)
        gaps[old], totals[old], known[old] = own_gap * inflation, noise * inflation, _EXACT
        log_unit = -0.5 * gaps[old] ** 2 / totals[old]

        counts[old] -= 1
        if sticks.free:
            next_label_masses(sticks, counts, len(labels) - 1, masses)
        else:
            for k in range(slots):
                masses[k] = special.exp(state.log_weights[k])
        for k in range(slots):
            heights[k] = masses[k] * _density(gaps[k], totals[k], log_unit)
        while True:
            mass = 0.0
            for k in range(slots):
                mass += heights[k]
            new = categorical(rng, heights[:slots], mass)
            if known[new] == _EXACT:
                break
            if known[new] == _UNKNOWN:
                reset(problem, work, new, scales[new])
                load_rows(problem, work, new, scales[new], rows)
                residual(work, new, r, scales[new, AMPLITUDE], spread[new], 0.0)
            totals[new], known[new] = variance(work, new) + scales[new, SIGMA] ** 2, _EXACT
            bound, heights[new] = (
                heights[new],
                masses[new] * _density(gaps[new], totals[new], log_unit),
            )
            if rng.random() * bound < heights[new]:
                break
        labels[row] = new
        counts[new] += 1
        if new != old:
            absorb(work, old, own_gap, own_variance - noise)
            absorb(work, new, gaps[new], totals[new])


@routine
def sweep(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
) -> None:
    """Redraw every row's label. `work.evidence` is then out of date."""
    slots, everyone = len(state.scales), problem.design.everyone
    for k in range(slots):
        if labelling.counts[k]:
            rows = labelling.members[: list_rows(labelling, k)]
            set_posterior(problem, work, k, state.scales[k], rows)
    for start in range(0, len(everyone), CHUNK):
        rows = everyone[start : start + CHUNK]
        for k in range(slots):
            work.known[k] = labelling.counts[k] > 0
            if work.known[k]:
                load_rows(problem, work, k, state.scales[k], rows)
        _relabel(rng, sticks, problem, state, labelling, work, rows)
