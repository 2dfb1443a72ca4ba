"""One chain of a shifted mixture: it alternates between the effects and the components."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept
from bayeszoo.inference.kernels.jit import Floats
from bayeszoo.inference.kernels.laws import FIXED
from bayeszoo.inference.kernels.shifted import component_moves
from bayeszoo.inference.kernels.shifted.component_moves import Plan, run_components
from bayeszoo.inference.kernels.shifted.density import Rows, log_likelihood, make_cells
from bayeszoo.inference.kernels.shifted.effects import (
    Design,
    EffectPrior,
    ridge_fit,
    run_effects,
    shifts,
)
from bayeszoo.inference.kernels.shifted.effects import Plan as EffectPlan
from bayeszoo.inference.kernels.shifted.nodes import Nodes, node_log_likelihood, summarise
from bayeszoo.inference.kernels.shifted.state import SIGMA, SPREAD, CoefPrior, Components
from bayeszoo.inference.kernels.sticks import StickPrior

_GREEDY_CYCLES = 30
_LONG, _LONGEST = 75.0, 1500.0  # trajectories: those of 2.5 million rows, and of a billion


class State(NamedTuple):
    """One draw. The effects are held less their prior means."""

    components: Components
    effects: Floats
    hypers: Floats  # (block, 2)

    def copy(self) -> "State":
        """One that a chain's moves leave alone."""
        return State(_copy(self.components), self.effects.copy(), self.hypers.copy())


class Problem(NamedTuple):
    """All that stays as it is while the chain runs.

    The last effects, one for each free feature, are not the model's: they move every component at
    once, along the ridge on which the likelihood cannot tell components from effects.
    """

    rows: Rows
    design: Design
    sticks: StickPrior
    coef_prior: CoefPrior
    effect_prior: EffectPrior


class Work(NamedTuple):
    """What one draw takes."""

    cycles: int
    moves: int  # of the components, in a cycle
    duration: float  # of a trajectory
    redraws: int  # of the effects, in a cycle
    walks: int  # of their hyperparameters, in a cycle
    steps: int  # in a walk
    gliding: float = 0.5  # the share of trajectories, among them and the recounts


def work_needed(rows: int) -> Work:
    """About enough to forget half of the last draw.

    Trajectories must lengthen with the rows; past a point they get fewer, and the cost stays.
    """
    cycles, steps = (1, 22) if rows <= 30_000 else (2, 35)
    moves = int(min(50 + 6 * rows**0.33, 190)) // cycles
    duration = min(4 + 0.045 * math.sqrt(rows), _LONGEST)
    return Work(cycles, moves, duration, 2, 2, steps, 0.5 * min(1, _LONG / duration))


def draws_needed(rows: int) -> tuple[int, int]:
    """Draws and tuning steps that usually do."""
    return (500, 100) if rows <= 30_000 else (400, 50)


def mean_and_sd(values: Floats, counts: Floats) -> tuple[float, float]:
    """Of `values`, each taken `counts` times."""
    mean = np.average(values, weights=counts)
    return mean, math.sqrt(np.average((values - mean) ** 2, weights=counts))


def _copy(components: Components) -> Components:
    return Components(*(part.copy() for part in components))


class Chain:
    """Advances `state`. Its step sizes and the width of its bins adapt while tuning."""

    def __init__(self, rng: Generator, problem: Problem, state: State) -> None:
        self.rng, self.problem, self.state = rng, problem, state
        rows = problem.rows
        self.work = work_needed(int(rows.counts.sum()))
        self._width, self._fineness = 0.1 * (mean_and_sd(*rows[:2])[1] or 1.0), 0.9
        self._step, self._boldness, self._tuned = 0.5, 0.7, 0
        self._anchor = ridge_fit(rows, problem.design)

    def shares(self) -> Floats:
        """How often to try each kind of move on the components."""
        shares = np.zeros(3)
        shares[component_moves.GLIDE] = 2 * self.work.gliding
        shares[component_moves.RECOUNT] = 2 * (1 - self.work.gliding)
        shares[component_moves.STRETCH] = self.problem.coef_prior.laws[SPREAD, 0] != FIXED
        return shares

    def _adapt(self, value: float, error: float, least: float, most: float) -> float:
        """The floors bound the cost of refusals that no smaller step would cure."""
        return min(max(value * math.exp(2 * error / math.sqrt(4 + self._tuned)), least), most)

    def _move_effects(self, work: Work, tuning: bool, greedy: bool) -> float:
        """Returns the log likelihood reached."""
        (rows, design, _, prior, effect_prior), (now, effects, hypers) = self.problem, self.state
        if not len(self._anchor):
            return self.log_likelihood(rows)
        sd = prior.sd.copy()
        if prior.laws[SPREAD, 0] != FIXED:
            sd[:, 1:] = now.scales[SPREAD]
        precision = sd[:, prior.free] ** -2.0
        levels = np.average((now.coefs - prior.centre)[:, prior.free], 0, precision)
        effect_prior.nugget[len(effects) :] = 1 / precision.sum(0)
        now.coefs[:, prior.free] -= levels
        cells = make_cells(rows.features, now.log_weights, now.coefs, now.scales[SIGMA])
        together = np.append(effects, levels)
        # The anchor holds where the mixture's mean should be, which no move of the levels changes.
        mean = np.append(0 * effects, np.exp(now.log_weights) @ now.coefs[:, prior.free])
        walking = effect_prior.laws[..., 0].any() and not greedy
        plan = EffectPlan(
            work.redraws, self._boldness, work.walks * int(walking), work.steps, greedy
        )
        fit, accepted = run_effects(
            self.rng, cells, rows, design, effect_prior, together, hypers, self._anchor - mean, plan
        )
        effects[:] = together[: len(effects)]
        now.coefs[:, prior.free] += together[len(effects) :]
        if tuning:
            self._anchor += (together + mean - self._anchor) * 3 / (3 + self._tuned)
        if tuning and not greedy:
            self._boldness = self._adapt(self._boldness, accepted / work.redraws - 0.5, 0.01, 1.0)
        return fit

    def _move_components(self, fit: float, tuning: bool, greedy: bool) -> None:
        """Run on the nodes, and let the exact likelihood accept or refuse the whole run."""
        (rows, _, sticks, prior, _), now = self.problem, self.state.components
        if tuning:
            wanted = self._fineness * now.scales[SIGMA]
            self._width = min(wanted, self._width**0.8 * wanted**0.2)
        shift = self._shifts()
        # Some runs use finer bins, in case sigma has fallen since the width was tuned.
        width = self._width / (2 if not tuning and self.rng.random() < 0.1 else 1)
        nodes, proposal = summarise(rows, shift, width, len(now.coefs)), _copy(now)
        step, duration = (0.15, 1.5) if greedy else (self._step, self.work.duration)
        plan = Plan(self.shares(), self.work.moves, step, duration, greedy)
        tried, accepted = run_components(
            self.rng, sticks, prior, proposal, nodes, _leverage(nodes), plan
        )
        before, after = ((*s[:2], s.scales[SIGMA]) for s in (now, proposal))
        error = log_likelihood(rows, shift, *after) - node_log_likelihood(nodes, *after)
        error -= fit - node_log_likelihood(nodes, *before)
        if accept(self.rng, error) or greedy:
            self.state = self.state._replace(components=proposal)
        if tuning and tried and not greedy:
            self._step = self._adapt(self._step, 0.5 * (accepted / tried - 0.7), 0.2, 1.2)
            self._fineness = self._adapt(self._fineness, 0.25 - min(abs(error), 1), 0.2, 1.0)

    def advance(self, thin: int, tuning: bool) -> State:
        """The state `thin` steps on."""
        scouting = _GREEDY_CYCLES if tuning and not self._tuned else 0
        for cycle in range(scouting + thin * self.work.cycles):
            greedy = cycle < scouting
            self._move_components(self._move_effects(self.work, tuning, greedy), tuning, greedy)
            self._tuned += tuning and not greedy
        return self.state

    def retreat(self) -> State:
        """One step with its moves in the opposite order, which is that step's time reversal."""
        for _ in range(self.work.cycles):
            self._move_components(self.log_likelihood(self.problem.rows), False, False)
            self._move_effects(self.work._replace(walks=0), False, False)
            self._move_effects(self.work._replace(redraws=0), False, False)
        return self.state

    def _shifts(self) -> Floats:
        levels = np.zeros(self.problem.coef_prior.free.sum())
        return shifts(self.problem.design, np.append(self.state.effects, levels))

    def log_likelihood(self, rows: Rows) -> float:
        """Of any rows in the problem's strata, at the present state."""
        now = self.state.components
        return log_likelihood(rows, self._shifts(), *now[:2], now.scales[SIGMA])


def _leverage(nodes: Nodes) -> Floats:
    """By feature, a mean square that bounds their whole cross product (Gershgorin)."""
    gram = nodes.features * nodes.counts @ nodes.features.T / nodes.counts.sum()
    roots = np.sqrt(np.diag(gram)) + 1e-100
    return roots * (np.abs(gram) @ (1 / roots))
