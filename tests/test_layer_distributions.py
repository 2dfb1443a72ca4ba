"""The priors of hierarchical_pfa and deep_pfa: their densities, their draws and their limits."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import integrate, stats

from bayeszoo.distributions import Buffet, NoisyOr, StratifiedBuffet
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.units import FORWARD
from tests.test_feature_distributions import logp

STATES = np.array(list(itertools.product((0, 1), repeat=6)), np.int8).reshape(-1, 3, 2)
U, WEIGHTS = [[0, 0], [1, 0], [1, 1]], [[0.4, 1.0], [2.0, 0.1], [0.0, 0.7]]


@pytest.mark.parametrize(
    "rv",
    [StratifiedBuffet.dist([0.5, 1.2], 1.5, [2, 0, 2]), NoisyOr.dist(U, WEIGHTS, [-0.5, -0.2])],
    ids=["stratified", "noisy or"],
)
def test_sums_to_one_and_matches_its_draws(rv):
    masses = np.exp(logp(rv, STATES))
    assert masses.sum() == pytest.approx(1)
    drawn = pm.draw(rv, 4000, random_seed=1, **FORWARD).reshape(-1, 6) @ 2 ** np.arange(5, -1, -1)
    assert stats.chisquare(np.bincount(drawn, minlength=64), 4000 * masses).pvalue > 1e-3
    assert logp(rv, np.full((3, 2), 2)) == -np.inf


def test_only_rows_of_one_stratum_are_correlated():
    masses = np.exp(logp(StratifiedBuffet.dist([0.5, 1.2], 3.0, [0, 0, 1]), STATES))
    correlations = np.cov(STATES[:, :, 1].T, aweights=masses, ddof=0)[0]
    assert masses @ STATES[:, 0] == pytest.approx(np.exp([-0.5, -1.2]))
    assert correlations / correlations[0] == pytest.approx([1, 1 / (1 + 3), 0])


def test_strata_that_follow_the_overall_share_are_a_buffet():
    rarity, z = pt.vector(), np.array([[1], [0], [1]], np.int8)
    term = pm.logp(StratifiedBuffet.dist(rarity, 1e7, [0, 1, 1]), z)
    given = pm.compile([rarity], pt.exp(term), mode=INTERPRETED)
    mass = integrate.quad(lambda r: given([r]) * stats.expon.pdf(r, scale=1 / 0.7), 0, 40)[0]
    assert np.log(mass) == pytest.approx(logp(Buffet.dist(0.7, shape=(3, 1)), z), abs=1e-5)


def test_without_meta_features_the_entries_are_independent():
    rv = NoisyOr.dist(np.zeros((3, 0), np.int8), [[0.4, 1.0]], [0.0, -1.0])
    expected = stats.bernoulli.logpmf(STATES, 1 - np.exp([-0.4, -np.exp(-1)])).sum((1, 2))
    assert logp(rv, STATES) == pytest.approx(expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda logs: StratifiedBuffet.dist(-logs, 2.0, [0, 0, 1]),
        lambda logs: NoisyOr.dist(np.zeros((3, 1), np.int8), np.ones((2, 2)), logs),
    ],
    ids=["stratified", "noisy or"],
)
def test_shares_that_underflow_keep_their_density_and_gradient(make):
    logs, z = pt.vector(), np.array([[0, 0], [0, 0], [1, 0]], np.int8)
    term = pm.logp(make(logs), z)
    function = pm.compile([logs], [term, pt.grad(term, logs)], mode=INTERPRETED)
    with np.errstate(all="ignore"):
        value, slope = function([-5000.0, -5000.0])
    assert (value, *slope) == pytest.approx((-5000, 1, 0))
    assert not pm.draw(make(np.full(2, -5000.0)), 20, random_seed=1, **FORWARD).any()


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="whole numbers"):
        StratifiedBuffet.dist([1.0], 1.0, [0.5, 1.0])
    for rv in (
        StratifiedBuffet.dist([1.0, 1.0], 1.0, [0, -1, 1]),
        NoisyOr.dist(U, np.negative(WEIGHTS), [0.0, 0.0]),
        NoisyOr.dist(np.multiply(U, 2), WEIGHTS, [0.0, 0.0]),
    ):
        with pytest.raises(ParameterValueError):
            logp(rv, STATES[0])
