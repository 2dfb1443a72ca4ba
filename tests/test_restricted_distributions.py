"""The stable-beta process and the buffets on its atoms, against closed forms."""

import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import stats
from scipy.integrate import quad
from scipy.special import beta, betaincc, expit, gammaln, logit

from bayeszoo.distributions import (
    NegativeBinomialBuffet,
    RestrictedBuffet,
    StableBeta,
    ThreeParameterBuffet,
)
from bayeszoo.distributions.restricted_buffet import log_symmetric
from bayeszoo.distributions.stable_beta import log_tail
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.kernels.factors import stable_beta, totals
from bayeszoo.inference.units import FORWARD

LOGITS = logit([0.5, 0.3, 0.1])
F = np.array([0.1, 0.2, 0.3, 0.4])
PATTERNS = np.array(list(itertools.product((0, 1), repeat=3)), "int8")


def value(graph):
    return pytensor.function([], graph, mode=INTERPRETED)()


def draws(rv, count):
    return pm.draw(rv, count, random_seed=1, **FORWARD)


def masses(distribution, *parameters):
    one_row = distribution.dist(*parameters, shape=(1, 3))
    return np.exp(value([pm.logp(one_row, z[None]) for z in PATTERNS]))


def tail(logits, c, sigma):
    return np.exp(value(log_tail(np.asarray(logits, float), np.float64(c), np.float64(sigma))))


def closed_tail(logits, c, sigma):
    u, rest = expit(logits), expit(-logits)
    edge = u**-sigma * rest ** (c + sigma) / beta(1 - sigma, c + sigma)
    return (edge - c * betaincc(1 - sigma, c + sigma, u)) / sigma


@pytest.mark.parametrize(("c", "sigma"), [(1, 0.25), (-0.49, 0.5), (50, 0.1), (3, 0.99)])
def test_the_tail_matches_its_closed_form(c, sigma):
    logits = np.array([-300, -40, -8, -3, -1.0] + [0.5, 4] * (c < 10))
    assert tail(logits, c, sigma) == pytest.approx(closed_tail(logits, c, sigma), rel=1e-7)
    assert 2 * tail(logit(0.1), 1, 0.5) == pytest.approx(4.458768, abs=1e-6)


@pytest.mark.parametrize("sigma", [0, 1e-14])
def test_the_tail_is_accurate_as_sigma_vanishes(sigma):
    logits = np.array([-2000, -30, -1, 2, 25.0])
    assert tail(logits, 1, sigma) == pytest.approx(np.logaddexp(0, -logits), rel=1e-8)


@pytest.mark.parametrize(("c", "sigma"), [(1, 0), (-0.49, 0.5), (3, 0.99), (5000, 1e-12)])
def test_the_kernels_tail_is_the_graphs(c, sigma):
    logits, process = np.array([-500, -9, -7, -0.3, 0, 5.0]), stable_beta.process_of(1, c, sigma)
    own = [stable_beta.tail(process, at) for at in logits]
    assert own == pytest.approx(tail(logits, c, sigma), rel=1e-7)


def test_the_kernels_polynomials_are_the_graphs_over_any_range():
    logits = np.random.default_rng(0).permutation(500 - np.geomspace(1, 3000, 160))
    expected, product = value(log_symmetric(pt.as_tensor(logits))[-1]), np.empty(161)
    totals.multiply(*(totals.symmetric(half, 161) for half in logits.reshape(2, -1)), product)
    assert product == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("alpha", "c", "sigma"), [(2, 1, 0.5), (0.05, 200, 0.1), (9, -0.2, 0.3)])
def test_the_atoms_tails_are_the_arrivals_of_a_poisson_process(alpha, c, sigma):
    logits = draws(StableBeta.dist(alpha, c, sigma, shape=6), 300)
    arrivals = alpha * closed_tail(-np.sort(-logits), c, sigma)
    for k in (2, 3, 6):
        assert stats.kstest(arrivals[:, k - 1], stats.gamma(k).cdf).pvalue > 1e-3
    assert stats.chisquare(np.bincount(logits.argmax(1))).pvalue > 1e-3


def test_without_stability_the_atoms_are_the_buffets_sticks():
    shares = -np.sort(-expit(draws(StableBeta.dist(2, shape=4), 600)))
    assert (abs(shares.mean(0) - (2 / 3) ** np.arange(1, 5)) < 4 * stats.sem(shares)).all()


def test_the_atoms_density_is_normalised_and_has_a_gradient():
    x = pt.dvector()
    logp = pm.logp(StableBeta.dist(2, 1, 0.5, shape=1), x)
    density = pytensor.function([x], pt.exp(logp), mode=INTERPRETED)
    assert quad(lambda at: density([at]), -15, 25)[0] == pytest.approx(1)
    p = expit(LOGITS)
    exact = np.log(2 * p**-0.5 * (1 - p) ** 1.5 / beta(0.5, 1.5)).sum() - 4.458768 - np.log(6)
    assert value(pm.logp(StableBeta.dist(2, 1, 0.5, shape=3), LOGITS)) == pytest.approx(exact)

    # In the atoms, alpha, c, sigma and f's mean at once, with two logits tied.
    logp = pm.logp(StableBeta.dist(x[3], x[4], x[5], shape=3), x[:3])
    logp += pm.logp(NegativeBinomialBuffet.dist(x[:3], x[6], 2, shape=(8, 3)), PATTERNS[[1, 3] * 4])
    both = pytensor.function([x], [logp, pt.grad(logp, x)], mode=INTERPRETED)
    at = np.array([0.3, 0.3, -4, 2, 1.5, 0.2, 3])
    slopes = [(both(at + step)[0] - both(at - step)[0]) / 2e-5 for step in 1e-5 * np.eye(7)]
    assert both(at)[1] == pytest.approx(slopes, rel=1e-5)


@pytest.mark.parametrize(("c", "sigma", "expected"), [(1, 0.5, 28.154), (1, 0, 8.998)])
@pytest.mark.slow
def test_fifty_rows_bring_as_many_features_as_the_three_parameter_buffet_says(c, sigma, expected):
    n = np.arange(1, 51)
    logs = gammaln(1 + c) + gammaln(n + c + sigma - 1) - gammaln(n + c) - gammaln(c + sigma)
    assert 2 * np.exp(logs).sum() == pytest.approx(expected, abs=1e-3)
    logits = StableBeta.dist(2, c, sigma, shape=200)
    z, logits = draws([ThreeParameterBuffet.dist(logits, shape=(50, 200)), logits], 100)
    beyond = 50 * 2 * (1 - betaincc(1 - sigma, c + sigma, expit(logits.min(1))))
    used = z.any(1).sum(1) + beyond
    assert abs(used.mean() - expected) < 4 * stats.sem(used)


def test_the_restricted_buffet_has_the_mass_of_its_formula():
    mass = masses(RestrictedBuffet, LOGITS, F)
    assert mass[0b101] == pytest.approx(0.056757, abs=1e-6)
    assert np.bincount(PATTERNS.sum(1), mass) == pytest.approx(F)
    assert masses(RestrictedBuffet, LOGITS - 900, F) == pytest.approx(mass)


def test_a_poisson_binomial_f_removes_the_restriction():
    free = masses(ThreeParameterBuffet, LOGITS)
    assert free == pytest.approx(stats.bernoulli(expit(LOGITS)).pmf(PATTERNS).prod(1))
    f = np.bincount(PATTERNS.sum(1), free)
    assert masses(RestrictedBuffet, LOGITS, f) == pytest.approx(free)


def test_the_negative_binomial_is_renormalised():
    f = stats.nbinom(2, 2 / 7).pmf(range(4))
    expected = masses(RestrictedBuffet, LOGITS, f / f.sum())
    assert masses(NegativeBinomialBuffet, LOGITS, 5, 2) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("distribution", "f"),
    [(RestrictedBuffet, [F]), (NegativeBinomialBuffet, [1.5, 2]), (ThreeParameterBuffet, [])],
)
def test_rows_are_drawn_as_their_mass_says(distribution, f):
    z = draws(distribution.dist(LOGITS, *f, shape=(5000, 3)), 1)
    expected = 5000 * masses(distribution, LOGITS, *f)
    assert stats.chisquare(np.bincount(z @ [4, 2, 1]), expected).pvalue > 1e-3


def test_totals_follow_f_however_far_apart_the_logits_are():
    f = np.bincount([0, 80, 160]) / 3
    rv = RestrictedBuffet.dist(np.linspace(-3000, 500, 160), f, shape=(300, 160))
    z = draws(rv, 1)
    found, counts = np.unique(z.sum(1, dtype=int), return_counts=True)
    assert found.tolist() == [0, 80, 160] and stats.chisquare(counts).pvalue > 1e-3
    assert value(pm.logp(rv, z)) == pytest.approx(300 * np.log(1 / 3))


@pytest.mark.parametrize(
    "rv",
    [
        lambda: StableBeta.dist(2, -0.3, 0.25, shape=3),
        lambda: StableBeta.dist(2, 1, 1, shape=3),
        lambda: RestrictedBuffet.dist(LOGITS, 2 * F, shape=(1, 3)),
        lambda: NegativeBinomialBuffet.dist(LOGITS, 0, 2, shape=(1, 3)),
    ],
)
def test_bad_parameters_have_no_density(rv):
    with (
        pytest.raises(ParameterValueError),
        np.errstate(all="ignore"),
    ):
        value(pm.logp(rv(), np.zeros((1, 3), "int8")))


@pytest.mark.slow
def test_they_compile_for_prior_predictive_draws_and_for_nuts():
    with pm.Model(coords={"row": range(9), "feature": range(3)}) as model:
        logits = StableBeta("logits", pm.Gamma("alpha", 2, 1), 1, 0.25, dims="feature")
        RestrictedBuffet("z", logits, [0, 0.5, 0.5], dims=("row", "feature"))
        z = pm.sample_prior_predictive(50, random_seed=1).prior["z"]
    assert np.unique(z.sum("feature")).tolist() == [1, 2]
    slopes = model.compile_dlogp([model["alpha"], logits])(model.initial_point())
    assert np.isfinite(slopes).all()
