"""The buffet prior and the links: their densities sum to one, and match their draws."""

import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from scipy import integrate, stats

from bayeszoo.distributions import Buffet, Link, LinkedNormal
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.units import FORWARD
from tests.proof.features import MIXED

GAPS = [0.7, 1.1]


def logp(rv, values):
    with np.errstate(all="ignore"):
        return pm.logp(rv, values).eval(mode=INTERPRETED)


def column(link, mu, values, censored=0):
    """The density of each of `values`."""
    mu = np.tile(mu, (len(values), 1))
    rv = LinkedNormal.dist(mu, 0.8, [link], gaps=GAPS[: link.gaps], censored=[censored])
    return np.exp(logp(rv, np.array(values, float)[:, None]))


def draws(link, mu):
    rv = LinkedNormal.dist(np.tile(mu, (20_000, 1)), 0.8, [link], gaps=GAPS[: link.gaps])
    return pm.draw(rv, random_seed=1, **FORWARD)[:, 0]


def test_buffet_sums_to_one_and_matches_its_draws():
    rv = Buffet.dist(1.5, [1, 0, 1], shape=(3, 2))
    states = np.array(list(itertools.product((0, 1), repeat=6)), np.int8).reshape(-1, 3, 2)
    masses = np.exp(logp(rv, states))
    assert masses.sum() == pytest.approx(1)
    assert not masses[states[:, 1].any(1)].any()
    drawn = pm.draw(rv, 4000, random_seed=1, **FORWARD).reshape(-1, 6) @ 2 ** np.arange(5, -1, -1)
    counts = np.bincount(drawn, minlength=64)
    assert stats.chisquare(counts[masses > 0], 4000 * masses[masses > 0]).pvalue > 1e-3
    assert logp(rv, np.full((3, 2), 2)) == -np.inf


def test_buffet_tends_to_the_poisson_means():
    z = pm.draw(Buffet.dist(3.0, shape=(10, 1000)), 1500, random_seed=1, **FORWARD)
    assert z.sum(2).mean() == pytest.approx(3, abs=0.1)
    assert z.any(1).sum(1).mean() == pytest.approx(3 * (1 / np.arange(1, 11)).sum(), abs=0.3)


def test_buffet_needs_rows_and_features():
    with pytest.raises(ValueError, match="rows and features"):
        Buffet.dist(1.0, shape=5)


@pytest.mark.parametrize(
    ("link", "mu"),
    [
        (Link("count", unit=2.0), [1.0]),
        (Link("count", log=True), [0.5]),
        (Link("ordinal", levels=2), [0.3]),
        (Link("ordinal", levels=4), [0.9]),
        (Link("categorical", levels=2, reference=1), [0.6]),
        (Link("categorical", levels=4, reference=1), [0.6, -1.0, 0.2]),
    ],
)
def test_discrete_links_sum_to_one_and_match_their_draws(link, mu):
    masses = column(link, mu, range(link.levels or 400))
    assert masses.sum() == pytest.approx(1, abs=1e-8)
    shares = np.bincount(draws(link, mu).astype(int), minlength=len(masses)) / 20_000
    assert (abs(shares - masses) < 4 * np.sqrt(masses / 20_000) + 1e-4).all()
    assert not column(link, mu, [-1, 0.5]).any()


@pytest.mark.parametrize(
    "link",
    [Link(), Link("positive", 1.5), Link("positive", log=True), Link("positive", 1.5, limit=1.2)],
)
def test_continuous_links_integrate_to_one_and_match_their_draws(link):
    grid = (
        np.linspace(-6, 7, 4001)
        if link.kind == "real"
        else np.geomspace(link.limit or 1e-4, 200, 4001)
    )
    at_zero = column(link, [0.4], [0])[0] if link.limit else 0.0
    cdf = at_zero + integrate.cumulative_simpson(column(link, [0.4], grid), x=grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-6)
    assert np.sort(draws(link, [0.4])).searchsorted(grid) / 20_000 == pytest.approx(cdf, abs=0.015)
    assert column(link, [0.4], grid[::500], censored=1) == pytest.approx(1 - cdf[::500], abs=1e-6)


def test_categories_have_the_specified_probabilities():
    link = Link("categorical", levels=3, reference=2)
    expected = [0.5250, 0.1895, 0.2855]
    assert column(link, [0.5, -0.3], range(3)) == pytest.approx(expected, abs=1e-4)
    two = column(Link("categorical", levels=2), [0.9], [1])
    assert two == pytest.approx(stats.norm.cdf(0.9 / np.sqrt(2)))


def test_far_tails_and_missing_cells_have_finite_densities_and_gradients():
    x = np.array([[2, 1.0, 0, 4, 0, 1, 2.0], [0, -3, 40, 0, 30, 0, 1e-9], [np.nan] * 7])
    mu, sigma, gaps = pt.matrix(), pt.vector(), pt.vector()
    terms = pm.logp(LinkedNormal.dist(mu, sigma, MIXED, gaps=gaps), x)
    outputs = [terms, *pt.grad(terms.sum(), [mu, sigma, gaps])]
    function = pytensor.function([mu, sigma, gaps], outputs, mode=Mode("py", "fast_run"))
    for mean in (-40.0, 0.0, 40.0):
        found = function(np.full((3, 8), mean), np.ones(4), np.ones(3))
        assert all(np.isfinite(part).all() for part in found)
        assert found[0][2] == 0
