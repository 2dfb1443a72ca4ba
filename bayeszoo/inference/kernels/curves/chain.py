"""The sampler: draw labels, move them and the scales for some rounds, then draw the rest."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.curves.basis import trace_curve
from bayeszoo.inference.kernels.curves.pair_moves import cross_over, redeal, split_or_merge
from bayeszoo.inference.kernels.curves.regression import (
    AMPLITUDE,
    LENGTH,
    SIGMA,
    Curves,
    Problem,
    Work,
    draw_curve,
    empty_work,
)
from bayeszoo.inference.kernels.curves.scales import update_scales
from bayeszoo.inference.kernels.curves.sweep import sweep
from bayeszoo.inference.kernels.draws import categorical
from bayeszoo.inference.kernels.jit import Floats, kernel, routine
from bayeszoo.inference.kernels.labels import Labelling, empty_labelling, follow_order, list_rows
from bayeszoo.inference.kernels.sticks import (
    StickPrior,
    break_sticks,
    set_process,
    swap_counts,
    update_process,
)

_SCOUTED_ROWS = 100


class Plan(NamedTuple):
    """The work behind one draw."""

    rounds: int = 4
    crossovers: int = 1
    splits: int = 1  # split-merge proposals a round
    twin_share: float = 0.7  # of those
    redeal_chance: float = 0.1
    sweep: bool = True
    swap: bool = True


@routine
def _draw_labels(
    rng: Generator, problem: Problem, state: Curves, labelling: Labelling, work: Work, fits: Floats
) -> None:
    slots, masses = len(fits), labelling.masses
    for k in range(slots):
        weights, sigma = work.means[k], state.scales[k, SIGMA]
        for m in range(state.coefficients.shape[1]):
            weights[m] = state.scales[k, AMPLITUDE] * state.coefficients[k, m]
        length = state.scales[k, LENGTH:]
        trace_curve(problem.design, length, weights, work.whiteners[0], work.tables[0], fits[k])
        height, labelling.counts[k] = state.log_weights[k] - math.log(sigma), 0
        for i in range(fits.shape[1]):
            gap = (problem.targets[k, i] - state.level[k] - fits[k, i]) / sigma
            fits[k, i] = height - 0.5 * gap * gap
    for i in range(fits.shape[1]):
        top, mass = -math.inf, 0.0
        for k in range(slots):
            top = max(top, fits[k, i])
        for k in range(slots):
            masses[k] = math.exp(fits[k, i] - top)
            mass += masses[k]
        labelling.labels[i] = categorical(rng, masses[:slots], mass)
        labelling.counts[labelling.labels[i]] += 1


@kernel
def run_rounds(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
    fits: Floats,
    plan: Plan,
) -> None:
    """Move `state` on by one draw. The other arrays are scratch space."""
    slots = len(state.scales)
    paired = slots > 1 and len(labelling.labels) > 1
    movable = sticks.free and problem.exchangeable
    set_process(sticks, state.process)
    _draw_labels(rng, problem, state, labelling, work, fits)
    for _ in range(plan.rounds):
        if plan.sweep and slots > 1:
            sweep(rng, sticks, problem, state, labelling, work)
        for k in range(slots):
            rows = labelling.members[: list_rows(labelling, k)]
            update_scales(rng, problem, work, k, state.scales[k], rows)
        for _ in range(plan.crossovers):
            cross_over(rng, sticks, problem, state, labelling, work)
        if paired and rng.random() < plan.redeal_chance:
            redeal(rng, sticks, problem, state, labelling, work)
        for _ in range(plan.splits if paired and movable else 0):
            split_or_merge(rng, sticks, problem, state, labelling, work, plan.twin_share)
        if plan.swap and movable:
            for k in range(slots):
                labelling.order[k] = k
            swap_counts(rng, sticks, labelling.counts, labelling.order)
            follow_order(labelling, state.scales, work.evidence)
        if sticks.free:
            update_process(rng, sticks, state.process, labelling.counts)
    if sticks.free:
        break_sticks(rng, sticks, labelling.counts, 0, 0.0, state.log_weights)
    for k in range(slots):
        draw_curve(rng, problem, state, work, k, labelling.members[: list_rows(labelling, k)])


class Chain:
    """Advances `state`, which is all that one draw hands to the next."""

    def __init__(self, rng: Generator, sticks: StickPrior, problem: Problem, state: Curves) -> None:
        self.rng, self.sticks, self.problem, self.state = rng, sticks, problem, state
        (slots, functions), (covariates, rows) = state.coefficients.shape, problem.design.x.shape
        self.labelling = empty_labelling(np.empty((rows, 0)), slots, slots)
        self._work = empty_work(slots, functions, covariates, rows), np.empty((slots, rows))

    def plan(self, tuning: bool) -> Plan:
        """The work behind one draw. Early on, wrongly joined curves are the likelier trouble."""
        return Plan(redeal_chance=0.8) if tuning else Plan()

    def scout(self) -> None:
        """Find the curves on ever more of the rows: on all, a wrong join can hold for very long."""
        design, targets = self.problem.design, self.problem.targets
        # Too few rows to a bend would lose the short lengths that the chain starts with.
        bends = np.maximum(3 * design.x.std(1) / self.state.scales[0, LENGTH:], 1).prod()
        order, size = self.rng.permutation(len(design.everyone)), max(_SCOUTED_ROWS, int(5 * bends))
        while len(targets) > 1 and size < 0.75 * len(order):
            some = order[:size]
            fewer = design._replace(x=design.x.take(some, 1), everyone=design.everyone[:size])
            problem = self.problem._replace(design=fewer, targets=targets.take(some, 1))
            steps = max(4, 5000 // size)
            Chain(self.rng, self.sticks, problem, self.state).advance(steps, 1, True)
            size = int(1.5 * size)

    def advance(self, draws: int, thin: int, tuning: bool) -> Curves:
        """The next `draws` states, each `thin` steps apart."""
        out = Curves(*(np.empty((draws, *part.shape)) for part in self.state))
        plan = self.plan(tuning)
        plan = plan._replace(rounds=thin * plan.rounds)
        for draw in range(draws):
            run_rounds(
                self.rng, self.sticks, self.problem, self.state, self.labelling, *self._work, plan
            )
            for stored, part in zip(out, self.state, strict=True):
                stored[draw] = part
        return out
