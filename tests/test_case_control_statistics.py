"""The biomarker procedure's tests and effect sizes, on arrays."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from bayeszoo.models.features import _biomarker_tests as tests
from bayeszoo.models.features._biomarker_slopes import Sample, regress
from bayeszoo.models.features._trial_plots import kaplan_meier

ROWS = 70
ALL = [np.ones(ROWS, bool)]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_one_stratum_gives_scipys_p_values(rng):
    on = rng.random((6, ROWS)) < 0.35
    tied = np.round(rng.exponential(3, ROWS) + 2 * on[0])
    yes, events = 1.0 * (rng.random(ROWS) < 0.3 + 0.4 * on[0]), rng.random(ROWS) < 0.7

    def table(a):
        return [[np.sum((a == i) & (yes == j)) for j in (0, 1)] for i in (0, 1)]

    def times(a):
        return stats.CensoredData.right_censored(tied[a], ~events[a])

    ranks = [stats.mannwhitneyu(tied[a], tied[~a], use_continuity=False).pvalue for a in on]
    assert tests.mann_whitney(on, tied, ALL) == pytest.approx(ranks)
    exact = [stats.fisher_exact(table(a)).pvalue for a in on]
    assert tests.fisher(on, yes, ALL) == pytest.approx(exact)
    survival = [stats.logrank(times(a), times(~a)).pvalue for a in on]
    assert tests.log_rank(on, tied, events, ALL) == pytest.approx(survival)


def test_stratified_fisher_agrees_with_enumeration():
    yes, first = np.array([1.0, 1, 0, 0, 0, 1, 1, 1, 0, 0, 1]), np.arange(11) < 5
    splits = product(combinations(range(5), 2), combinations(range(5, 11), 3))
    on = np.array([np.isin(range(11), a + b) for a, b in splits])
    counts = (on @ yes).astype(int)
    law = np.bincount(counts) / len(counts)
    expected = [law[law <= law[count] + 1e-12].sum() for count in counts]
    assert tests.fisher(on, yes, [first, ~first]) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["number", "binary", "time"])
def test_a_difference_between_arms_is_not_put_down_to_a_feature(kind, rng):
    treated = np.arange(600) < 300
    on, found = (rng.random(600) < 0.15 + 0.6 * treated)[None], np.ones(1, bool)
    values = np.exp(rng.normal(1.5 * treated))
    contrast = {
        "number": tests.Contrast(values),
        "binary": tests.Contrast(1.0 * (values > 2), binary=True),
        "time": tests.Contrast(values, events=rng.random(600) < 0.8),
    }[kind]
    assert tests.p_value(on, found, contrast, [treated | True]) < 1e-8
    assert tests.p_value(on, found, contrast, [treated, ~treated]) > 0.05


def test_draws_are_combined_as_twice_the_median_on_known_cells(rng):
    on, values = rng.random((5, ROWS)) < 0.5, rng.normal(size=ROWS)
    on[:4], values[:10] = (values + rng.normal(size=(4, ROWS)) > 0), np.nan
    p = tests.mann_whitney(on[:, 10:], values[10:], [ALL[0][10:]])
    combined = [
        tests.p_value(on, np.arange(5) >= absent, tests.Contrast(values), ALL) for absent in (0, 3)
    ]
    assert combined == pytest.approx([2 * np.median(p), 1])


def test_effect_sizes_and_their_bootstrap(rng):
    treated = np.arange(4000) < 3000
    on, arms = (rng.random(4000) < 0.2 + 0.3 * treated)[None], [treated, ~treated]
    weights = tests.resamples(arms, 400, rng)
    assert (weights[:, treated].sum(1) == 3000).all()
    difference = tests.mean_difference(on, weights, rng.normal(on[0] + 9.0 * treated, 2), arms)
    assert difference.mean() == pytest.approx(0.5, abs=0.1)
    assert difference.std() == pytest.approx((750 + 160) ** -0.5, rel=0.15)
    yes = rng.logistic(on[0] - 1.0 * treated) > 0
    odds = tests.log_ratio(on, weights, np.array([yes, ~yes]), arms, (0.5, 0.5))
    assert odds.mean() == pytest.approx(1, abs=0.2)


def test_censored_regression_agrees_with_scipy_and_least_squares(rng):
    x, y, end = rng.normal(size=(3, ROWS)) + np.array([[0], [0], [0.5]])
    centre = stats.norm.fit(stats.CensoredData.right_censored(np.minimum(y, end), y > end))[0]
    seen = np.minimum(y, end)
    fitted = regress(np.ones((ROWS, 1)), seen, y > end)
    assert fitted.coefficients[0] + seen.mean() == pytest.approx(centre, abs=2e-3)
    line = stats.linregress(x, y + x)
    fitted = regress(np.c_[np.ones(ROWS), x], y + x, np.zeros(ROWS, bool))
    assert fitted.coefficients[1] == pytest.approx(line.slope, abs=2e-3)
    assert fitted.errors[1] == pytest.approx(line.stderr, rel=0.2)


def _patients(rng, interaction=0.0, noise=0.0):
    """A prognostic marker, a large drug effect, and a third of the treated censored."""
    treated, x = np.arange(180) >= 60, rng.normal(size=180)
    y = rng.normal(0.6 * x + treated * (1.5 + interaction * x), 0.6 + 0.3 * treated)
    end = rng.normal(2, 0.5, 180)
    return Sample(x + noise * treated * rng.normal(size=180), np.minimum(y, end), y > end, treated)


@pytest.mark.parametrize("noise", [0, 1], ids=["constant effect", "the drug blurs the marker"])
def test_a_prognostic_marker_differs_by_arm_only_at_the_nominal_rate(noise, rng):
    p = [_patients(rng, noise=noise).difference_p(99, rng) for _ in range(400)]
    assert np.mean(np.less_equal(p, 0.1)) == pytest.approx(0.1, abs=0.045)  # three standard errors


@pytest.mark.slow
def test_an_interaction_is_found_and_its_interval_covers(rng):
    samples = [_patients(rng, interaction=-0.6) for _ in range(200)]
    estimate, low, high = np.transpose([sample.interaction() for sample in samples])
    assert estimate.mean() == pytest.approx(-0.6, abs=0.03)
    assert np.mean((low < -0.6) & (high > -0.6)) == pytest.approx(0.89, abs=0.065)
    assert np.median([sample.difference_p(199, rng) for sample in samples[:20]]) < 0.02


def test_the_controls_link_ignores_the_treated(rng):
    sample = _patients(rng)
    assert sample.control_p(999, rng) == 0.001
    blank = [np.where(sample.treated, sample.x, rng.normal(size=180)) for _ in range(200)]
    p = [sample._replace(x=x).control_p(99, rng) for x in blank]
    assert np.mean(np.less_equal(p, 0.1)) == pytest.approx(0.1, abs=0.065)


def test_a_marker_that_one_arm_lacks_gives_no_claim(rng):
    sample = _patients(rng, interaction=2)
    sample = sample._replace(x=sample.x * sample.treated)
    assert (sample.control_p(99, rng), sample.difference_p(99, rng)) == (1, 1)
    assert np.isnan(sample.interaction()).all()


def test_weighted_kaplan_meier_agrees_with_scipy(rng):
    times, events = np.round(rng.exponential(4, ROWS)), rng.random(ROWS) < 0.7
    weights, grid = rng.integers(3, size=ROWS), np.linspace(0, 6, 13)
    repeated = stats.CensoredData.right_censored(times.repeat(weights), ~events.repeat(weights))
    expected = stats.ecdf(repeated).sf.evaluate(grid)
    assert kaplan_meier(times, events, weights, grid) == pytest.approx(expected)
