"""pmf and nmf, as a user meets them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.datasets.images import NOISE, PATTERNS, images
from bayeszoo.models.factors._low_rank_cells import log_count_mass
from bayeszoo.models.factors._low_rank_rows import exponential_scores

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayeszoo.FitWarning", "ignore::bayeszoo.InputWarning"
)
BOTH = pytest.mark.parametrize("name", ["pmf", "nmf"])
SHORT = {"draws": 100, "tune": 50, "chains": 2, "cores": 1, "random_seed": 1}


def test_pmf_becomes_the_truncated_svd_as_noise_vanishes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 2)) * [3, 1] @ rng.normal(size=(2, 20)) + rng.normal(0, 0.1, (30, 20))
    left, values, right = np.linalg.svd(x)
    fit = bz.fit("pmf", x, rank=2, priors={"sigma": 1e-3}, **SHORT)
    assert fit.expected().values == pytest.approx(left[:, :2] * values[:2] @ right[:2], abs=1e-3)
    wanted = values[:2, None] * right[:2] / np.sqrt(30)
    wanted *= np.sign((wanted**3).sum(1, keepdims=True))
    assert fit.features().values == pytest.approx(wanted, abs=1e-3)
    strength = fit.quantities()["strength"].mean(("chain", "draw")).values
    assert strength == pytest.approx(values[:2] / np.sqrt(600), rel=1e-3)


def test_nmf_recovers_planted_parts(example_fit):
    fit = example_fit("nmf")
    alike = np.corrcoef(PATTERNS, fit.features())[:4, 4:]
    assert sorted(alike.argmax(1)) == [0, 1, 2, 3]
    assert alike.max(1).min() > 0.95
    assert fit.activations().mean().values == pytest.approx(1, rel=1e-4)
    assert (fit.features(0.05) < fit.features(0.95)).all(axis=None)
    assert PATTERNS[
        alike.argmax(0)[0], fit.matrix.columns.get_indexer(fit.top(3)["column"][:3])
    ].all()


def test_every_nmf_chain_finds_many_parts():
    planted = bz.datasets.capabilities(126, 200, 12, truth=True)
    fit = bz.fit("nmf", planted.data, rank=12, **SHORT | {"draws": 10, "tune": 150, "chains": 4})
    assert fit.findings()[1]["stability"].min() > 0.95
    assert np.corrcoef(planted.loadings, fit.features())[:12, 12:].max(1).min() > 0.9


@BOTH
def test_features_and_activations_give_back_the_table(name, example_fit):
    fit = example_fit(name)
    assert (fit.activations() @ fit.features() - fit.expected()).stack().std() < 0.05
    assert fit.quantities()["sigma"].mean() == pytest.approx(NOISE, rel=0.07)


@BOTH
def test_hidden_cells_have_calibrated_intervals(name):
    data, truth = bz.simulate(name, rank=3, priors={"sigma": 0.3}, random_seed=2)
    hidden = np.random.default_rng(0).random(data.shape) < 0.3
    fit = bz.fit(name, data.mask(hidden), rank=3, **SHORT)
    low, high = np.quantile(fit.predict(random_seed=1)["x"], [0.1, 0.9], axis=(0, 1))
    assert ((low < data) & (data < high)).values[hidden].mean() == pytest.approx(0.8, abs=0.04)
    means = truth["scores"].values @ truth["loadings"].values
    assert (fit.expected().values - means)[hidden].std() < 0.15


@BOTH
def test_units_do_not_matter(name):
    x = images(30)
    plain, scaled = (bz.fit(name, x * unit, rank=4, **SHORT) for unit in (1, 1e9))
    assert (scaled.expected() / 1e9 - plain.expected()).stack().std() < 0.05
    assert scaled.score(x * 1e9).mean() + 36 * np.log(1e9) == pytest.approx(
        plain.score(x).mean(), abs=0.5
    )


def test_a_pmf_row_is_exactly_normal(example_fit):
    fit, rows = example_fit("pmf"), images(3, random_seed=5)
    rows.iloc[1, :4] = rows.iloc[2, 3:] = np.nan
    loadings, sigma = fit._kept("loadings")[::40].astype(float), fit._kept("sigma")[::40]
    for x, own in zip(rows.values, fit._row_log_likelihood(fit.matrix.like(rows)).T, strict=True):
        known = ~np.isnan(x)
        covs = (loadings.mT @ loadings + np.multiply.outer(sigma**2, np.eye(36)))[:, known]
        wanted = [stats.multivariate_normal(cov=cov[:, known]).logpdf(x[known]) for cov in covs]
        assert own[::40] == pytest.approx(wanted, rel=1e-6)
    assert fit.likelihood_error() == 0


@pytest.mark.parametrize(
    ("gram", "pull"),
    [
        ([[9, 8], [8, 9]], [6, 1]),
        ([[4, 4], [4, 4]], [5, 5]),  # one known cell
        ([[0, 0], [0, 0]], [0, 0]),  # none
        ([[50, 10], [10, 3]], [-20, 4]),
    ],
)
def test_an_nmf_row_agrees_with_quadrature(gram, pull):
    ticks = (np.arange(1000) + 0.5) / 1000
    grid = np.stack(np.meshgrid(*[16 * ticks**2] * 2), -1).reshape(-1, 2)
    logs = ((np.subtract(pull, 1) - 0.5 * grid @ gram) * grid + np.log(8e-3 * grid**0.5)).sum(1)
    given = np.tile(gram, (4000, 1, 1)).astype(float), np.tile(pull, (4000, 1)).astype(float)
    estimates, scores = exponential_scores(np.random.default_rng(0), *given)
    assert logsumexp(estimates) - np.log(4000) == pytest.approx(logsumexp(logs), abs=0.005)
    assert estimates.std() < 0.1
    assert scores.mean(0) == pytest.approx(np.exp(logs - logsumexp(logs)) @ grid, rel=0.06)


@BOTH
def test_new_rows_are_completed_from_their_known_cells(name, example_fit):
    rows = pd.DataFrame(PATTERNS[:1], columns=images().columns)
    gap = rows.columns[PATTERNS[0].argmax()]
    expected = example_fit(name).expected(rows.assign(**{gap: np.nan})).iloc[0]
    assert expected[gap] > 0.5 > expected[PATTERNS[0] == 0].max()


def test_count_masses_sum_to_one_and_keep_their_tails():
    masses = log_count_mass(np.arange(60.0), np.array([[-2], [0.3], [7]]), 1.5)
    assert np.exp(masses).sum(1) == pytest.approx(1)
    assert masses[1, 0] == pytest.approx(stats.norm.logcdf(0.5, 0.3, 1.5))
    assert masses[0, 59] == pytest.approx(stats.norm.logsf(58.5, -2, 1.5))


def test_loo_of_counts_is_the_mass_given_the_other_cells():
    x = bz.datasets.capabilities(40, 30, 3).clip(upper=1).values.astype(float)
    loadings = 0.3 * np.random.default_rng(0).normal(size=(3, 30))
    fit = bz.fit("pmf", x, rank=3, priors={"loadings": loadings, "sigma": 0.6}, **SHORT)
    precision = np.linalg.inv(loadings.T @ loadings + 0.36 * np.eye(30))
    variances = 1 / precision.diagonal()
    exact = log_count_mass(x, x - x @ precision * variances, np.sqrt(variances)).sum()
    assert (fit.loo().elpd, fit.waic().elpd) == pytest.approx((exact, exact), abs=5)
    assert fit.loo().p > 50


@pytest.mark.slow
def test_loo_of_counts_agrees_with_hiding_them():
    counts = bz.datasets.capabilities(40, 40, 3).clip(upper=1)
    fit = bz.fit("pmf", counts, rank=3, **SHORT | {"chains": 4})
    held_out = fit.kfold(40).elpd
    assert fit.loo().elpd == pytest.approx(held_out, rel=0.015)
    assert fit.waic().elpd == pytest.approx(held_out, rel=0.015)
    assert held_out + 0.06 * counts.size < fit._cell_scores(counts.values, fit._known).sum()


@BOTH
def test_rank_is_chosen_on_held_out_cells(name):
    model = bz.build(name, images(), rank=[1, 4, 2] + [12] * (name == "pmf"))
    assert len(model.coords["feature"]) == 4


def test_default_rank():
    ranks = [len(bz.build("pmf", images().iloc[:, :n]).coords["feature"]) for n in (36, 6)]
    assert ranks == [15, 6]


@pytest.mark.parametrize("rank", [0, 37, 2.5, "auto", [], [2, None], True])
def test_bad_rank(rank):
    with pytest.raises(bz.InputError, match="'rank' must be a whole number from 1 to 36"):
        bz.build("nmf", images(), rank=rank)


def test_refuses_rows_under_a_prior_of_the_users():
    fit = bz.fit("nmf", images(20), rank=2, priors={"scores": "Exponential(5)"}, **SHORT)
    with pytest.raises(bz.InputError, match="'scores'"):
        fit.score(images(2))


@pytest.mark.slow
def test_a_fit_by_nuts_keeps_its_sides_too():
    x = images(10).iloc[:, :5]
    ours, nuts = (bz.fit("pmf", x, rank=2, method=m, **SHORT) for m in ("auto", "nuts"))
    assert nuts.expected().values == pytest.approx(ours.expected().values, abs=0.15)


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.parametrize("name", ["pmf", "nmf"])
def test_the_noise_is_found_in_cells_far_from_zero(name):
    rng = np.random.default_rng(0)
    cells = 1000 + 5 * rng.random((40, 1)) * rng.random(12) + rng.normal(0, 0.5, (40, 12))
    fit = bz.fit(name, cells, rank=2, draws=100, chains=2, random_seed=1)
    assert 0.4 < fit.quantities()["sigma"].mean() < 0.7
