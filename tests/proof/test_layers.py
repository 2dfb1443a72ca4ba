"""The stratified and the two-layer priors of the factor step, against their graphs."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import beta, softmax

import bayeszoo as bz
from bayeszoo.distributions import Buffet, LogGamma, NoisyOr, StratifiedBuffet
from bayeszoo.inference.kernels.factors import layers, strata
from tests.proof import factors
from tests.proof.factors import MOVES, count_model, hidden
from tests.proof.harness import LIMIT, joint_test, z_against
from tests.proof.test_factors import EVERY, MIXED, summaries

COUNTS = [pytest.param(250, id="short"), pytest.param(5000, id="long", marks=pytest.mark.slow)]
GROUP = np.array([0, 0, 2, 0, 2, 1])


def stratified(held=()):
    def prior(rows, slots):
        rarity = np.linspace(0.3, 2, slots)
        if "rarity" not in held:
            rarity = pm.Exponential("rarity", pm.Gamma("alpha", 3, 1) / slots, shape=slots)
        kappa = 1.5 if "kappa" in held else pm.Gamma("kappa", 1.5, 0.5)
        return StratifiedBuffet("z", rarity, kappa, GROUP, shape=(rows, slots))

    return prior


def deep(held=(), metas=3):
    def prior(rows, slots):
        rng = np.random.default_rng(0)
        u, weights = rng.integers(2, size=(rows, metas)), rng.gamma(1, 1, (1 + metas, slots))
        log_scale = np.linspace(-2, 0, slots)
        if metas and "u" not in held:
            u = Buffet("u", pm.Gamma("meta_alpha", 2, 1), shape=u.shape)
        if "weights" not in held:
            weights = pm.Gamma("weights", 0.5, 0.8, shape=weights.shape)
        if "log_scale" not in held:
            log_scale = LogGamma("log_scale", pm.Gamma("alpha", 3, 1) / slots, shape=slots)
        return NoisyOr("z", u, weights, log_scale, shape=(rows, slots))

    return prior


PRIORS = {
    "strata": stratified(),
    "strata, held rarity": stratified(["rarity"]),
    "strata, held kappa": stratified(["kappa"]),
    "deep": deep(),
    "deep, no meta-features": deep(metas=0),
    "deep, held u and scale": deep(["u", "log_scale"]),
    "deep, held weights": deep(["weights"]),
}


def statistics(draws, data):
    """Adds how the prior's parameters sit with z, and with each other."""
    found, z = factors.statistics(draws, data), draws["z"]
    sizes, free = z.sum(1), draws.keys()
    if "kappa" in free:
        unlike = (z[:, 0] != z[:, 1]).sum(1) + (z[:, 2] != z[:, 4]).sum(1) - sizes.sum(1) / 3
        found["kappa with z"] = np.log(draws["kappa"] / 2) * unlike
    for name in [name for name in ("rarity", "log_scale") if name in free]:
        logs = -draws[name] if name == "rarity" else draws[name]
        found |= {"of the used": (logs * sizes).sum(1), "of the rest": (logs * (sizes == 0)).sum(1)}
        found["with alpha"] = logs.sum(1) * draws["alpha"]
    if "u" in free:
        u = draws["u"]
        found |= {"meta ones": u.sum((1, 2)), "meta used": u.any(1).sum(1)}
        found["u with z"] = (u.sum(2) * (z.sum(2) - z.sum(2).mean(1, keepdims=True))).sum(1)
    if "weights" in free:
        weights = draws["weights"]
        rates = weights[:, :1] + (draws["u"] @ weights[:, 1:] if "u" in free else 0)
        rates = rates * (np.exp(draws["log_scale"])[:, None] if "log_scale" in free else 1)
        found["weights of the used"] = (np.log(weights).sum(1) * (sizes > 0)).sum(1)
        found["misfit of z"] = ((z + np.expm1(-rates)) ** 2).sum((1, 2))
    return found


def shifts_of(prior, schedule, count, **options):
    model = count_model(PRIORS[prior], **options)
    (step,) = bz.steps_for(model)
    assert set(step.vars) == set(model.value_vars)
    step.schedule = schedule
    return joint_test(model, step, statistics, hide=hidden(), count=count, steps=2)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("prior", PRIORS)
def test_keeps_the_joint_distribution(prior, count):
    shifts, moved = shifts_of(prior, EVERY, count, extras=prior == "strata")
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.5, moved


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("prior", ["strata", "deep"])
def test_split_merge_alone_keeps_the_joint_distribution(prior, count):
    shifts, moved = shifts_of(prior, MOVES["pairs"], max(count, 600))  # enough to find an error
    assert max(shifts.values()) < LIMIT, shifts
    assert moved["z"] > 0.3


@pytest.mark.parametrize(("prior", "module"), [("strata", strata), ("deep", layers)])
def test_the_joint_test_finds_a_planted_error(prior, module, monkeypatch):
    right = module._refit
    monkeypatch.setattr(module, "_refit", lambda *given: right(*given) + 2)
    assert max(shifts_of(prior, MOVES["pairs"], 600)[0].values()) > LIMIT


def check_against_enumeration(x, prior, masses_of, move):
    """Without a bias every row has a feature, so split-merge alone reaches every z."""
    bias = 0 if move == "pairs" else 0.1
    every, log_likelihood = factors.log_likelihoods(x, bias=bias)
    masses = masses_of(every)
    assert masses.sum() == pytest.approx(1)
    drawn = factors.chains_of_z(factors.fixed_model(x, prior, bias=bias), MOVES[move], draws=1500)
    for own, values in zip(summaries(drawn), summaries(every), strict=True):
        assert z_against(own, softmax(np.log(masses) + log_likelihood) @ values) < LIMIT


@pytest.mark.parametrize("move", ["scan", "pairs"])
def test_two_strata_of_two_rows_agree_with_enumeration(move):
    def prior(rows, slots):
        rarity = pm.Exponential("rarity", 0.5, shape=slots)
        return StratifiedBuffet("z", rarity, 0.7, [0, 0, 1, 1], shape=(rows, slots))

    def masses_of(every):
        shares = ((np.arange(2000) + 0.5) / 2000) ** 2  # the quantiles of Beta(0.5, 1)
        rows = (
            stats.betabinom.pmf(np.c_[:3], 2, 0.7 * shares, 0.7 * (1 - shares)) / np.c_[[1, 2, 1]]
        )
        return (rows @ rows.T / 2000)[every[:, :2].sum(1), every[:, 2:].sum(1)].prod(1)

    x = np.array([[2.0, 1, 0], [1, 0, 0], [0, 1, 2], [0, 0, 1]])
    check_against_enumeration(x, prior, masses_of, move)


def noisy_or_masses(every, rates):
    """With one meta-feature of uniform share, averaged over `rates` by (draw, cause, slot)."""
    total, rows = 0, every.shape[1]
    for u in itertools.product((0, 1), repeat=rows):
        off = np.exp(-rates[:, :1] - np.c_[list(u)] * rates[:, 1:])
        given = [np.where(z, 1 - off, off).prod(1).mean(0).prod() for z in every]
        total += beta(sum(u) + 1, rows - sum(u) + 1) * np.array(given)
    return total


@pytest.mark.parametrize("move", ["scan", "pairs"])
def test_a_fixed_second_layer_agrees_with_enumeration(move):
    weights, scale = np.array([[0.2, 0.5], [3.0, 1.0]]), np.array([1.0, 0.4])

    def prior(rows, slots):
        u = Buffet("u", 1.0, shape=(rows, 1))
        return NoisyOr("z", u, weights, np.log(scale), shape=(rows, slots))

    check_against_enumeration(
        MIXED[1:], prior, lambda every: noisy_or_masses(every, (weights * scale)[None]), move
    )


@pytest.mark.parametrize("move", ["scan", "pairs"])
def test_a_free_second_layer_agrees_with_enumeration(move):
    def prior(rows, slots):
        u, weights = Buffet("u", 1.0, shape=(rows, 1)), pm.Gamma("weights", 0.5, 0.5, shape=(2, 2))
        return NoisyOr("z", u, weights, LogGamma("log_scale", 0.5, shape=2), shape=(rows, slots))

    even = stats.qmc.Sobol(3, rng=0).random(2**11)
    rates = stats.gamma.ppf(even[:, :2], 0.5, scale=2) * stats.gamma.ppf(even[:, 2:], 0.5)
    check_against_enumeration(
        MIXED, prior, lambda every: noisy_or_masses(every, rates[..., None]), move
    )
