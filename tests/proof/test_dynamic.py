"""The Markov buffet's moves against its graph, and against all paths."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats
from scipy.special import logsumexp, softmax

import bayeszoo as bz
from bayeszoo.distributions import MarkovBuffet
from bayeszoo.inference.kernels.factors import markov, switching
from bayeszoo.inference.kernels.factors.chain import Schedule
from bayeszoo.inference.kernels.factors.markov import MarkovPrior
from bayeszoo.inference.kernels.factors.path_sum import sum_paths
from bayeszoo.inference.kernels.factors.paths import redraw_paths
from bayeszoo.inference.kernels.factors.state import Cells
from tests.proof import factors
from tests.proof.factors import MOVES, STILL, count_model, hidden
from tests.proof.harness import LIMIT, joint_test, z_against
from tests.test_feature_distributions import logp

EVERY = Schedule(sweeps=2, pairs=3, restarts=0.5)
FOLLOWS = np.array([0, 1, 1, 1, 0, 1])  # `hidden` makes the third row a missing year
COUNTS = [pytest.param(400, id="short"), pytest.param(8000, id="long", marks=pytest.mark.slow)]


def prior(initial="stationary", held=()):
    def make(rows, slots):
        rarity, stay = np.linspace(0.5, 3, slots), 0.7
        if "rarity" not in held:
            rarity = pm.Exponential("rarity", pm.Gamma("alpha", 4, 2) / slots, shape=slots)
        if "stay" not in held:
            stay = pm.Beta("stay", 3, 1.5, shape=slots)
        return MarkovBuffet("z", -rarity, stay, FOLLOWS, initial)

    return make


def statistics(draws, data):
    z, found = draws["z"], factors.statistics(draws, data)
    gains, losses = ((np.diff(z, axis=1)[:, FOLLOWS[1:] > 0] == s).sum(1) for s in (1, -1))
    found |= {"gains": gains.sum(1), "losses": losses.sum(1), "starts": z[:, [0, 4]].sum((1, 2))}
    if "rarity" in draws:
        found["gain with z"] = (np.exp(-draws["rarity"]) * (z.mean(1) - 0.4)).sum(1)
        found["alpha with rarity"] = draws["alpha"] * draws["rarity"].sum(1)
    if "stay" in draws:
        found["stay with z"] = ((draws["stay"] - 0.67) * (z.mean(1) - 0.4 - losses)).sum(1)
    return found


def shifts_of(model, schedule, count):
    (step,) = bz.steps_for(model)
    assert set(step.vars) == set(model.value_vars)
    step.schedule, step.cycles = schedule, 1
    shifts, moved = joint_test(model, step, statistics, hide=hidden(), count=count, steps=2)
    return max(shifts.values()), min(moved.values()), shifts


def without_paths(monkeypatch):
    monkeypatch.setattr(MarkovPrior, "redraw_rows", lambda *_: False)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize(
    ("make", "options"),
    [
        pytest.param(prior(), {"extras": True, "scale": 1.5}, id="stationary"),
        pytest.param(prior("off", ["stay"]), {"extras": True, "link": "bernoulli"}, id="off"),
        pytest.param(prior("on"), {}, id="on"),
        pytest.param(prior(held=["rarity"]), {}, id="held gains"),
    ],
)
def test_keeps_the_joint_distribution(make, options, count):
    worst, moved, shifts = shifts_of(count_model(make, **options), EVERY, count)
    assert worst < LIMIT, shifts
    assert moved > 0.5


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("move", ["paths", "scan", "pairs"])
def test_each_move_alone_keeps_the_joint_distribution(move, count, monkeypatch):
    if move != "paths":
        without_paths(monkeypatch)
    worst, moved, shifts = shifts_of(count_model(prior()), MOVES.get(move, STILL), count)
    assert worst < LIMIT, shifts
    assert moved > 0.3


def test_the_joint_test_finds_paths_drawn_without_their_prior(monkeypatch):
    def flat(*given):
        redraw_paths(*given[:5], 0 * given[5], given[6])

    monkeypatch.setattr(markov, "redraw_paths", flat)
    assert shifts_of(count_model(prior()), STILL, 400)[0] > LIMIT


def test_split_merge_alone_agrees_with_enumeration(monkeypatch):
    """Without a bias every row has a feature, so split-merge reaches every z."""
    without_paths(monkeypatch)
    x, follows = np.array([[4.0, 1, 0], [2, 0, 0], [0, 1, 3]]), [0, 1, 1]

    def make(rows, slots):
        rarity, stay = pm.Exponential("rarity", 1, shape=2), pm.Beta("stay", 2, 1, shape=2)
        return MarkovBuffet("z", -rarity, stay, follows)

    def chance(path):
        def density(a, b):
            on = np.array([a / (a + 1 - b), *np.where(path[:-1], b, a)])
            return 2 * b * np.where(path, on, 1 - on).prod()

        return integrate.dblquad(density, 0, 1, 0, 1, epsabs=1e-4)[0]

    every, log_joint = factors.log_likelihoods(x, bias=0)
    priors = np.log([chance(path) for path in itertools.product((0, 1), repeat=3)])
    masses = softmax(log_joint + priors[[4, 2, 1] @ every].sum(1))
    drawn = factors.chains_of_z(factors.fixed_model(x, make, bias=0), MOVES["pairs"], draws=1500)
    for summary in (
        lambda z: z.any(-2).sum(-1),
        lambda z: z.sum((-2, -1)),
        lambda z: z[..., 0, :].sum(-1),
        lambda z: abs(np.diff(z, axis=-2)).sum((-2, -1)),
    ):
        assert z_against(summary(drawn), masses @ summary(every)) < LIMIT


def test_rates_are_proposed_well_for_a_feature_that_is_never_gained():
    """Half the series have it throughout. The weights' spread bounds split-merge's acceptance."""
    z, rng = np.repeat(np.arange(100) % 2, 40).astype(np.uint8)[:, None], np.random.default_rng(0)
    shapes, follows = np.array([[[0.07, 1], [1, 9]]]), np.arange(len(z)) % 40 > 0
    rates = switching.Switching(-np.ones((1, 2)), shapes, np.ones(2, bool), np.zeros(4), follows, 2)
    counts, slots = switching.tally(rates, z), np.arange(1)
    weights = softmax([switching.weigh(rng, rates, *counts, slots, True) for _ in range(2000)])
    assert 1 / (weights @ weights) > 200


class Panel:
    """Five years, one of them missing, with hidden cells and exposures; and all their paths."""

    GAIN, STAY = np.array([0.2, 0.4]), np.array([0.8, 0.6])

    def __init__(self, binary):
        rng = np.random.default_rng(3)
        self.loadings, exposure = rng.gamma(2, 0.25, (3, 4)), rng.uniform(0.5, 2, 5)
        x = np.minimum(rng.poisson(1.2, (5, 4)), 1 if binary else 9).astype(float)
        x[2], x[0, 1], x[4, 2:] = np.nan, np.nan, np.nan
        self.cells = Cells.of(x, exposure, np.zeros(4, int), 1, binary)
        self.paths = np.reshape(list(itertools.product((0, 1), repeat=10)), (-1, 5, 2))
        rates = exposure[:, None] * (self.paths @ self.loadings[:2] + self.loadings[2])
        law = stats.bernoulli(-np.expm1(-rates)) if binary else stats.poisson(rates)
        rv = MarkovBuffet.dist(np.log(self.GAIN), self.STAY, np.ones(5))
        self.log_joint = np.nansum(law.logpmf(x), axis=(1, 2)) + logp(rv, self.paths)
        on = np.column_stack([self.GAIN, self.STAY, self.GAIN / (self.GAIN + 1 - self.STAY)])
        self.moves = np.log(np.stack([1 - on, on], axis=-1))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("block", [1, 2])
def test_paths_match_enumeration(block, binary):
    panel, rng, drawn = Panel(binary), np.random.default_rng(0), []
    z, places = np.ones((6, 3), np.uint8), 2 ** np.arange(10)[::-1]  # row 5 keeps both in use
    for _ in range(8000):
        for _ in range(1 if block == 2 else 4):  # a pair's draws are independent
            redraw_paths(rng, panel.cells, np.array([0, 5]), z, panel.loadings, panel.moves, block)
        drawn.append(z[:5, :2].ravel() @ places)
    counts, expected = np.bincount(drawn, minlength=1024), 8000 * softmax(panel.log_joint)
    pooled = np.where(expected > 5, np.cumsum(expected > 5), 0)
    assert stats.chisquare(*(np.bincount(pooled, w) for w in (counts, expected))).pvalue > 1e-3


@pytest.mark.parametrize("binary", [False, True])
def test_the_forward_pass_is_exact_and_the_particle_filter_unbiased(binary):
    panel, rng = Panel(binary), np.random.default_rng(0)
    moves = np.ascontiguousarray([panel.moves[:, [2, 2]], *[panel.moves[:, :2]] * 4])
    exact = sum_paths(rng, panel.cells, panel.loadings, moves, 4)
    assert exact == pytest.approx(logsumexp(panel.log_joint), abs=1e-9)
    ratios = np.exp(
        [sum_paths(rng, panel.cells, panel.loadings, moves, 3) - exact for _ in range(4000)]
    )
    assert 0 < stats.sem(ratios) < 0.03
    assert abs(ratios.mean() - 1) < LIMIT * stats.sem(ratios)
