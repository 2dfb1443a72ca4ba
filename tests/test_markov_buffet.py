"""The Markov buffet: its density sums to one, and matches its draws."""

import itertools

import numpy as np
import pymc as pm
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import stats

from bayeszoo.distributions import MarkovBuffet
from bayeszoo.inference.units import FORWARD
from tests.test_feature_distributions import logp

STATES = np.array(list(itertools.product((0, 1), repeat=8)), np.int8).reshape(-1, 4, 2)


@pytest.mark.parametrize(("initial", "first"), [("off", 0.3), ("on", 0.8), ("stationary", 0.6)])
def test_sums_to_one_and_matches_its_draws(initial, first):
    # The second feature tends to alternate. A first row has nothing to follow, whatever it says.
    rv = MarkovBuffet.dist(np.log([0.3, 0.7]), [0.8, 0.4], [1, 1, 1, 0], initial)
    masses = np.exp(logp(rv, STATES))
    assert masses.sum() == pytest.approx(1)
    assert masses @ STATES[:, [0, 3], 0] == pytest.approx(first)
    assert masses @ STATES[:, :, 0].prod(1) == pytest.approx(first * 0.8 * 0.8 * first)
    assert logp(rv, np.full((4, 2), 2)) == -np.inf
    many = MarkovBuffet.dist(np.log([0.3, 0.7]), [0.8, 0.4], [0, 1, 1, 0] * 50_000, initial)
    drawn = pm.draw(many, random_seed=1, **FORWARD).reshape(-1, 8) @ 2 ** np.arange(7, -1, -1)
    assert stats.chisquare(np.bincount(drawn, minlength=256), 50_000 * masses).pvalue > 1e-3


def test_years_are_independent_when_staying_is_as_likely_as_gaining():
    rv = MarkovBuffet.dist(np.log([0.3, 0.6]), [0.3, 0.6], [0, 1, 1, 1])
    assert logp(rv, STATES) == pytest.approx(stats.bernoulli([0.3, 0.6]).logpmf(STATES).sum((1, 2)))


def test_autocorrelation_falls_geometrically():
    masses = np.exp(logp(MarkovBuffet.dist(np.log([0.1, 0.5]), 0.9, [0, 1, 1, 1]), STATES))
    covariance = np.cov(STATES[:, :, 0].T, aweights=masses, bias=True)
    assert covariance[0] / covariance[0, 0] == pytest.approx((0.9 - 0.1) ** np.arange(4))


def test_a_gain_that_underflows_keeps_its_density():
    rv = MarkovBuffet.dist([-5000.0], 0.9, [0, 1, 1])
    assert logp(rv, np.array([[0], [1], [1]])) == pytest.approx(-5000 + np.log(0.9))
    assert logp(rv, np.zeros((3, 1))) == 0


def test_refuses_bad_parameters():
    with pytest.raises(ValueError, match="initial"):
        MarkovBuffet.dist([-1.0], 0.9, [0, 1], "steady")
    with pytest.raises(ParameterValueError):
        logp(MarkovBuffet.dist([-1.0], 1.0, [0, 1]), np.zeros((2, 1)))
