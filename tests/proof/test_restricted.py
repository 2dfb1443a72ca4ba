"""The factor step under the restricted and three-parameter buffets, against its graph."""

import functools

import numpy as np
import pymc as pm
import pytest
from scipy.special import expit, softmax

import bayeszoo as bz
from bayeszoo.distributions import (
    NegativeBinomialBuffet,
    RestrictedBuffet,
    StableBeta,
    ThreeParameterBuffet,
)
from bayeszoo.inference.kernels.factors import restricted
from bayeszoo.inference.kernels.factors.logits import Atoms, _redraw_process
from tests.proof import factors
from tests.proof.factors import MOVES, STILL
from tests.proof.harness import LIMIT, joint_test, z_against
from tests.proof.test_factors import EVERY, MIXED, summaries

COUNTS = [pytest.param(200, id="short"), pytest.param(20_000, id="long", marks=pytest.mark.slow)]
HELD = np.array([0.5, -2, 1.5, -0.5, -1, -3])


def free_process(slots):
    parameters = pm.Gamma("alpha", 2, 1), pm.LogNormal("c", 0.5, 1), pm.Beta("sigma", 1.5, 3)
    return StableBeta("logits", *parameters, shape=slots)


def negative_binomial(logits, **shape):
    f = pm.Gamma("f_mean", 3, 2), pm.LogNormal("f_dispersion", 0.7, 1)
    return NegativeBinomialBuffet("z", logits, *f, **shape)


PRIORS = {
    "negative binomial": lambda n, k: negative_binomial(free_process(k), shape=(n, k)),
    "unrestricted": lambda n, k: ThreeParameterBuffet("z", free_process(k), shape=(n, k)),
    "gaps, and c below 0": lambda n, k: RestrictedBuffet(
        "z", StableBeta("logits", 1.5, -0.2, 0.4, shape=k), [0, 0.5, 0, 0, 0.3, 0.2], shape=(n, k)
    ),
    "no stability": lambda n, k: RestrictedBuffet(
        "z", StableBeta("logits", pm.Gamma("alpha", 1, 1), shape=k), [0.5, 0.3, 0.2], shape=(n, k)
    ),
    "held logits": lambda n, k: negative_binomial(HELD, shape=(n, k)),
}


def statistics(draws, data):
    found, sizes = factors.statistics(draws, data), draws["z"].sum(1)
    logits = draws.get("logits", HELD + 0 * sizes)
    centred = logits - logits.mean(1, keepdims=True)
    found |= {"top": logits.max(1), "lowest": logits.min(1), "spread": centred.std(1)}
    found |= {"logits with z": (centred * sizes).sum(1), "unused": (centred * (sizes == 0)).sum(1)}
    if "alpha" in draws:
        found["alpha with logits"] = expit(logits).sum(1) / draws["alpha"]
    if "f_mean" in draws:
        found["f with z"] = (sizes.sum(1) + 1) / draws["f_mean"]
    return found


def shifts_of(case, schedule, count, **options):
    model = factors.count_model(PRIORS[case], slots=6, **options)
    (step,) = bz.steps_for(model)
    assert set(step.vars) == set(model.value_vars)
    step.schedule = schedule
    return joint_test(model, step, statistics, hide=factors.hidden(), count=count, steps=2)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("case", PRIORS)
def test_keeps_the_joint_distribution(case, count):
    shifts, moved = shifts_of(case, EVERY, count)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.5, moved


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("case", ["negative binomial", "unrestricted"])
def test_split_merge_alone_keeps_the_joint_distribution(case, count, monkeypatch):
    monkeypatch.setattr(restricted, "redraw", lambda *_: None)
    shifts, moved = shifts_of(case, STILL._replace(pairs=8), count)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved["z"], moved["logits"]) > 0.3


@pytest.mark.parametrize("count", COUNTS)
def test_leaps_alone_keep_the_joint_distribution(count):
    shifts, moved = shifts_of("gaps, and c below 0", STILL, count, extras=True, link="bernoulli")
    assert max(shifts.values()) < LIMIT, shifts
    assert moved["z"] > 0.3


def test_the_joint_test_finds_a_planted_error(monkeypatch):
    refit = restricted.refit
    monkeypatch.setattr(restricted, "refit", lambda *given: refit(*given) + 3)
    assert max(shifts_of("unrestricted", STILL._replace(pairs=8), 300)[0].values()) > LIMIT


def test_the_tail_that_is_drawn_afresh_holds_no_used_atom():
    """The joint test needs 10,000 replicates to see this."""
    rng, sizes = np.random.default_rng(0), np.array([3, 1, 5, 0, 0, 0])
    atoms = Atoms(HELD.copy(), np.array([2, 1, 0.25, 1, 1]), np.zeros((5, 4)), np.empty(0), True)
    for _ in range(100):
        _redraw_process(rng, atoms, sizes, np.array([0.0, 6]))
    assert (atoms.logits == HELD).tolist() == [True] * 5 + [False]


@functools.cache
def two_logits():
    grid = np.stack(np.meshgrid(*[np.arange(-10, 7, 0.2)] * 2), -1).reshape(-1, 2)
    return grid, pm.logp(StableBeta.dist(1.5, 1, 0.3, shape=2), grid).eval(mode="FAST_COMPILE")


def log_prior(every, f):
    """Of each z with two slots, with the logits integrated out on a grid."""
    grid, density = two_logits()
    patterns = np.exp(grid @ [[0, 0, 1, 1], [0, 1, 0, 1]])
    if f is None:
        patterns /= patterns.sum(1, keepdims=True)
    else:
        patterns[:, 1:3] *= f[1] / patterns[:, 1:3].sum(1, keepdims=True)
        patterns[:, [0, 3]] = f[0], f[2]
    with np.errstate(divide="ignore"):
        return np.log(softmax(density) @ patterns[:, every @ [2, 1]].prod(-1))


@pytest.mark.parametrize(
    ("f", "move", "bias"),
    [
        ([0.2, 0.3, 0.5], "scan", 0.1),
        ([0.2, 0.3, 0.5], "pairs", 0),
        ([0, 0.7, 0.3], "exchange", 0.1),
        ([0.8, 0, 0.2], "scan", 0.1),
        (None, "scan", 0.1),
        (None, "pairs", 0),
    ],
)
def test_each_move_agrees_with_enumeration(f, move, bias):
    def prior(rows, slots):
        logits = StableBeta("logits", 1.5, 1, 0.3, shape=slots)
        if f is None:
            return ThreeParameterBuffet("z", logits, shape=(rows, slots))
        return RestrictedBuffet("z", logits, f, shape=(rows, slots))

    every, log_likelihood = factors.log_likelihoods(MIXED, bias=bias)
    exact = softmax(log_prior(every, f) + log_likelihood)
    draws = 3000 if move == "pairs" else 1000  # it must visit some rare z often enough to be judged
    drawn = factors.chains_of_z(factors.fixed_model(MIXED, prior, bias=bias), MOVES[move], draws)
    for own, values in zip(summaries(drawn), summaries(every), strict=True):
        truth = exact @ values  # some are all but certain, and so have no Monte Carlo error
        assert abs(own.mean() - truth) < 1e-4 or z_against(own, truth) < LIMIT
