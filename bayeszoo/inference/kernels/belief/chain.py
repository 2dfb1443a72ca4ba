"""Sweeps of all the moves."""

from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.belief.births import bear_or_bury
from bayeszoo.inference.kernels.belief.completion import Whole, complete
from bayeszoo.inference.kernels.belief.prior import Prior, redraw_process
from bayeszoo.inference.kernels.belief.regressions import regress, rerank, reverse
from bayeszoo.inference.kernels.belief.reshaping import reshape
from bayeszoo.inference.kernels.belief.state import Net, Rows, put_last, tally
from bayeszoo.inference.kernels.belief.values import nudge
from bayeszoo.inference.kernels.draws import index_below
from bayeszoo.inference.kernels.jit import kernel, routine


class Plan(NamedTuple):
    """The moves of a sweep. Births include deaths; the last two are for `IndianChefs` alone."""

    flips: bool = True
    toggles: bool = True
    reranks: bool = True
    tweaks: int = 5  # for each hidden unit
    births: int = 16
    replacements: int = 4
    reversals: int = 2  # for each unit


@routine
def _sweep(rng: Generator, prior: Prior, net: Net, trial: Net, rows: Rows, plan: Plan) -> None:
    visible, size = prior.visible, net.size[0]
    for unit in range(size):
        unknown = unit >= visible and not rows.linear
        for n in range(len(rows.means) * (unit < visible)):
            unknown |= rows.gaps[unit, n]
        if unknown:
            nudge(rng, net, rows, unit)
    for _ in range(visible, size):
        put_last(net, rows, visible + index_below(rng, size - visible))
        reshape(rng, prior, net, trial, rows, plan.tweaks, plan.toggles)
    for at in range(size):
        unit = at if at < visible else visible + index_below(rng, size - visible)
        regress(rng, prior, net, rows, unit, plan.flips)
        if plan.reranks:
            rerank(rng, prior, net, unit)
    for _ in range(size * plan.reversals * prior.chefs):
        reverse(rng, prior, net, trial, rows)
    for move in range(plan.births + plan.replacements * prior.chefs):
        bear_or_bury(rng, prior, net, trial, rows, move >= plan.births)
    redraw_process(rng, prior, net, index_below(rng, 3))


@kernel
def advance(
    rng: Generator,
    prior: Prior,
    nets: tuple[Net, Net],
    rows: Rows,
    plan: Plan,
    whole: Whole,
    sweeps: int,
) -> None:
    """Fill `whole` with draws that are so many `sweeps` apart. The second net is scratch space."""
    net, trial = nets
    for draw in range(len(whole.edges)):
        for unit in range(net.size[0]):
            tally(rows, unit + 1, unit)
        for _ in range(sweeps):
            _sweep(rng, prior, net, trial, rows, plan)
        complete(rng, prior, net, rows, whole, draw)
