"""A new row's features, summed out and drawn, against enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from bayeszoo.models.factors._matrix import Matrix
from bayeszoo.models.factors._rows import NewRows, RowPrior

ROWS = 6


def patterns(slots):
    return np.array(list(product((0, 1), repeat=slots)))


def prior_of(kind, rng, slots):
    """The fields of a `RowPrior` under one draw, and the (row, pattern) masses that they mean."""
    z = patterns(slots)

    def independent(odds):
        share = expit(odds)[..., None, :]
        return np.where(z, share, 1 - share).prod(-1)

    odds = rng.normal(-1, 1.5, (3, slots))
    if kind == "strata":
        odds[2, :2] = np.inf, -np.inf
        context = np.arange(ROWS) % 3
        return {"log_odds": odds[:, None]}, context, independent(odds)[context]
    if kind == "mixture":
        weights = np.array([0.2, 0.5, 0.3])
        fields = {"log_odds": odds[None], "log_weights": np.log(weights)}
        return fields, None, np.tile(weights @ independent(odds), (ROWS, 1))
    fields, masses = {"log_odds": odds[:1, None]}, independent(odds[0])
    if kind == "restricted":
        law = np.arange(slots + 1) % 3 * 1.0  # with gaps
        law /= law.sum()
        masses *= (law / np.bincount(z.sum(1), masses))[z.sum(1)]
        fields["log_counts"] = np.log(law, out=np.full(slots + 1, -np.inf), where=law > 0)
    return fields, None, np.tile(masses, (ROWS, 1))


def case(kind, slots, binary=False, draws=1, columns=12):
    """Rows under copies of one draw, and their (row, pattern) prior and joint log masses."""
    rng, z = np.random.default_rng(slots), patterns(slots)
    fields, context, masses = prior_of(kind, rng, slots)
    loadings, backgrounds = rng.gamma(0.3, 1.5, (slots, columns)), rng.gamma(1, 0.2, (2, columns))
    kinds, exposure = np.arange(ROWS) % 2, rng.uniform(0.5, 2, ROWS)
    rates = exposure[:, None, None] * (backgrounds[kinds, None] + z @ loadings)
    x = rng.poisson(rates[range(ROWS), [rng.choice(len(z), p=own) for own in masses]]) * 1.0
    x[0] = 0
    if binary:
        x = np.sign(x)
        terms = np.where(x[:, None], np.log(-np.expm1(-rates)), -rates)
    else:
        terms = stats.poisson.logpmf(x[:, None], rates)
    x[rng.random(x.shape) < 0.2] = np.nan
    with np.errstate(divide="ignore"):
        joint = np.log(masses) + np.where(np.isnan(x[:, None]), 0, terms).sum(-1)

    def copies(array):
        return np.broadcast_to(array, (draws, *array.shape))

    matrix = Matrix.of(pd.DataFrame(x).assign(e=exposure), {"exposure": "e"})
    prior = RowPrior(context=context, **{name: copies(v) for name, v in fields.items()})
    shared = copies(backgrounds), kinds, copies(np.log(loadings)), np.ones((draws, slots))
    return NewRows(matrix, prior, *shared, binary), masses, joint


def frequencies(z):
    """From (draw, row, slot), by (row, pattern)."""
    codes = z @ (2 ** np.arange(z.shape[-1]))[::-1]
    return np.array([np.bincount(own, minlength=2 ** z.shape[-1]) for own in codes.T]) / len(z)


KINDS = pytest.mark.parametrize("kind", ["buffet", "strata", "mixture", "restricted"])


@KINDS
@pytest.mark.parametrize("binary", [False, True])
def test_the_sum_is_exact_for_six_features(kind, binary):
    new, _, joint = case(kind, 6, binary)
    terms, _ = new.sum_out(np.random.default_rng(1), 64, range(1))
    assert terms[0] == pytest.approx(logsumexp(joint, axis=1), abs=1e-7)


@KINDS
def test_the_sum_is_unbiased_for_ten_and_a_wider_beam_is_closer(kind):
    new, _, joint = case(kind, 10, draws=300)
    rng, exact = np.random.default_rng(1), logsumexp(joint, axis=1)
    narrow, usual = (new.sum_out(rng, beam, range(300))[0] - exact for beam in (8, 64))
    ratios = np.exp(narrow)
    assert (abs(ratios.mean(0) - 1) < 4 * ratios.std(0) / 300**0.5 + 0.01).all()
    assert np.sqrt((usual**2).mean()) < min(0.15, narrow.std() / 2)


@KINDS
def test_features_are_drawn_from_their_prior_and_their_posterior(kind):
    new, masses, joint = case(kind, 3, draws=600, columns=3)
    rng = np.random.default_rng(1)
    fresh = np.array([new.prior.draw(rng, draw, ROWS) for draw in range(600)])
    given = new.sum_out(rng, 64, range(600))[1]
    for z, exact in ((fresh, masses), (given, softmax(joint, axis=1))):
        error = np.sqrt(exact * (1 - exact) / 600)
        assert (abs(frequencies(z) - exact) <= 4 * error + 0.002 * (exact > 0)).all()
