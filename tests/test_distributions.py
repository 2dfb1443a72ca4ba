import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.distributions import GaussianMixture, Sticks, stick_weights
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.mixtures._draws import Draws

WEIGHTS, MU = np.array([0.3, 0.7]), np.array([[0.0, 1.0], [2.0, -1.0]])
COV = np.array([[[1.0, 0.6], [0.6, 0.8]], [[0.5, -0.2], [-0.2, 1.5]]])


def logp(dist, value):
    return pm.logp(dist, np.asarray(value, float)).eval(mode="FAST_COMPILE")


def draw(dist, count):
    return pm.draw(dist, count, random_seed=1, mode="FAST_COMPILE")


def test_sticks_are_transformed_betas():
    lengths = np.array([0.1, 2.0, 0.7])
    betas = stats.beta(0.75, 1.5 + 0.25 * np.arange(1, 4))
    expected = (betas.logpdf(-np.expm1(-lengths)) - lengths).sum()
    assert logp(Sticks.dist(1.5, 0.25, shape=3), lengths).sum() == pytest.approx(expected)
    fractions = -np.expm1(-draw(Sticks.dist(1.5, 0.25, shape=(4000, 3)), 1))
    assert stats.kstest(betas.cdf(fractions).ravel(), "uniform").pvalue > 1e-3


def test_sticks_stay_finite_at_a_small_concentration():
    lengths = draw(Sticks.dist(0.01, shape=(500, 29)), 1)
    assert np.isfinite(logp(Sticks.dist(0.01, shape=(500, 29)), lengths)).all()


def test_truncated_weights_lose_no_mass():
    weights = draw(stick_weights(Sticks.dist(5.0, shape=4)), 4000)
    assert weights.sum(1) == pytest.approx(1)
    assert abs(weights[:, -1].mean() - (5 / 6) ** 4) < 4 * stats.sem(weights[:, -1])


@pytest.mark.parametrize(("discount", "slots", "clusters"), [(0, 40, 5.187), (0.25, 1000, 9.977)])
def test_prior_cluster_counts(discount, slots, clusters):
    weights = draw(stick_weights(Sticks.dist(1.0, discount, shape=slots)), 3000)
    expected, together = (1 - (1 - weights) ** 100).sum(1), (weights**2).sum(1)
    assert abs(expected.mean() - clusters) < 4 * stats.sem(expected)
    assert abs(together.mean() - (1 - discount) / 2) < 4 * stats.sem(together)


def test_no_discount_is_the_dirichlet_process(faithful):
    dp = bz.build("dp_mixture", faithful)
    py = bz.build("pitman_yor_mixture", faithful, truncation=30, priors={"discount": 0})
    first, second = (m.compile_logp(mode="FAST_COMPILE")(initial_point(dp)) for m in (dp, py))
    assert first == pytest.approx(second)


def test_missing_cells_are_integrated_out():
    rows = [[0.5, 0.2], [np.nan, 0.2], [0.5, np.nan], [np.nan, np.nan]]
    normals = list(map(stats.multivariate_normal, MU, COV))
    margins = [stats.norm(MU[:, i], COV[:, i, i] ** 0.5).pdf(rows[0][i]) @ WEIGHTS for i in (1, 0)]
    expected = [WEIGHTS @ [normal.pdf(rows[0]) for normal in normals], *margins, 1]
    assert np.exp(logp(GaussianMixture.dist(WEIGHTS, MU, cov=COV), rows)) == pytest.approx(expected)


def test_one_rounded_column_is_interval_censoring():
    dist = GaussianMixture.dist(WEIGHTS, MU, cov=COV, resolution=[2.0, 0])
    line = np.column_stack([np.linspace(1, 3, 2001), np.full(2001, 0.2)])
    density = WEIGHTS @ [
        stats.multivariate_normal(m, c).pdf(line) for m, c in zip(MU, COV, strict=True)
    ]
    assert np.exp(logp(dist, [2.0, 0.2])) == pytest.approx(
        np.trapezoid(density, line[:, 0]) / 2, 1e-6
    )


@pytest.mark.parametrize("spread", [{"cov": COV}, {"sigma": [[1, 0.4], [0.3, 2]]}, {"cov": COV[0]}])
def test_rounded_rows_are_drawn_from_their_own_probabilities(spread):
    options = spread | {"resolution": [1.0, 2.0], "origin": [0.5, 0.0]}
    grid = np.array(list(itertools.product(np.arange(-8.5, 10), np.arange(-14, 16, 2))))
    masses = 2 * np.exp(logp(GaussianMixture.dist(WEIGHTS, MU, **options), grid))
    assert masses.sum() == pytest.approx(1)
    rows = draw(GaussianMixture.dist(WEIGHTS, MU, **options, size=50_000), 1)
    seen = np.array([(rows == cell).all(1).sum() for cell in grid])
    assert seen.sum() == len(rows)
    common = masses > 2e-4
    assert stats.chisquare(seen[common], masses[common] * len(rows), sum_check=False).pvalue > 1e-3


@pytest.mark.parametrize("resolution", [[0, 0], [0.5, 0], [1.0, 3.0]])
def test_kernel_density_is_the_graphs_far_into_the_tails(resolution):
    rows = np.random.default_rng(0).standard_cauchy((700, 2)) * 3
    rows[::7, 0] = rows[::11, 1] = np.nan
    draws = Draws(
        np.log(WEIGHTS)[None],
        MU[None, :, None].copy(),
        COV[None, :, None].copy(),
        np.array(resolution, float),
    )
    expected = logp(GaussianMixture.dist(WEIGHTS, MU, cov=COV, resolution=resolution), rows)
    assert draws.log_density(rows)[0] == pytest.approx(expected, rel=1e-10, abs=1e-12)
    assert expected.min() < -1000 < logsumexp(expected)
