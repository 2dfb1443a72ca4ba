import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

from bayeszoo.distributions import (
    Arrivals,
    FlooredNormal,
    GenExtreme,
    GenLogistic,
    GenPareto,
    LogPearsonIII,
    TwoComponentGumbel,
)
from bayeszoo.inference.graph import INTERPRETED, point_function

X = np.array([-20, 0.5, 1.5, 2.5, 4, 9, 60.0])
P = np.array([0.001, 0.2, 0.9, 0.99999])
QUICK = {"mode": "FAST_COMPILE"}


def value(tensor):
    with np.errstate(all="ignore"):
        return tensor.eval(mode=INTERPRETED)


@pytest.mark.parametrize("xi", [-0.3, -1e-12, 0, 0.3])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (GenExtreme, lambda xi: stats.genextreme(-xi, 2, 1.5)),
        (GenPareto, lambda xi: stats.genpareto(xi, 2, 1.5)),
        (
            GenLogistic,
            lambda xi: stats.kappa4(-1, -xi, 2, 1.5) if abs(xi) > 0.1 else stats.logistic(2, 1.5),
        ),
    ],
)
def test_laws_are_scipys(ours, theirs, xi):
    law, theirs = ours.dist(2, 1.5, xi), theirs(xi)
    assert np.exp(value(pm.logp(law, X))) == pytest.approx(theirs.pdf(X), rel=1e-4)
    assert np.exp(value(pm.logcdf(law, X))) == pytest.approx(theirs.cdf(X), rel=1e-4)
    assert value(pm.icdf(law, P)) == pytest.approx(theirs.ppf(P), rel=1e-6)


@pytest.mark.parametrize(("skew", "within"), [(-1.2, 1e-9), (0, 5e-3), (0.4, 1e-9)])
def test_log_pearson_is_scipys_on_the_logs(skew, within):
    law, theirs, x = LogPearsonIII.dist(1, 0.8, skew), stats.pearson3(skew, 1, 0.8), X[1:]
    assert np.exp(value(pm.logp(law, x))) == pytest.approx(theirs.pdf(np.log(x)) / x, abs=within)
    assert np.exp(value(pm.logcdf(law, x))) == pytest.approx(theirs.cdf(np.log(x)), abs=within)
    assert np.log(value(pm.icdf(law, P))) == pytest.approx(theirs.ppf(P), abs=within)
    assert value(pm.logp(law, 0.0)) == value(pm.logcdf(law, 0.0)) == -np.inf


@pytest.mark.parametrize(("rare", "ratio"), [(0.2, 3), (0.005, 30), (3, 1.1)])
def test_two_components_are_the_larger_of_two_gumbels(rare, ratio):
    law = TwoComponentGumbel.dist(2, 1.5, rare, ratio)
    a, b = stats.gumbel_r(2, 1.5), stats.gumbel_r(2 + 1.5 * ratio * np.log(rare), 1.5 * ratio)
    assert np.exp(value(pm.logp(law, X))) == pytest.approx(
        a.pdf(X) * b.cdf(X) + a.cdf(X) * b.pdf(X)
    )
    assert np.exp(value(pm.logcdf(law, X))) == pytest.approx(a.cdf(X) * b.cdf(X))
    assert np.exp(value(pm.logcdf(law, pm.icdf(law, P)))) == pytest.approx(P, abs=1e-10)


def test_draws_follow_the_law_and_pickle():
    law = GenExtreme.dist([0, 5], 2, 0.2, shape=(4000, 2))
    assert pickle.loads(pickle.dumps(type(law.owner.op))) is type(law.owner.op)
    drawn = pm.draw(law, random_seed=1, **QUICK)
    assert stats.kstest(drawn[:, 1], stats.genextreme(-0.2, 5, 2).cdf).pvalue > 0.01


def test_the_gradient_in_xi_is_right_at_zero():
    xi = pt.scalar()
    slope = pt.grad(pm.logp(GenExtreme.dist(0, 1, xi), 2.0), xi).eval({xi: 0}, mode=INTERPRETED)
    low, high = stats.genextreme.logpdf(2, [1e-4, -1e-4])
    assert slope == pytest.approx((high - low) / 2e-4, rel=1e-5)


def test_a_floor_changes_the_sampler_and_not_the_law():
    with pm.Model() as model:
        x = FlooredNormal("x", [0, 2], 1, 0.5, np.log([0.3, 0.7]))
    assert (pm.draw(x, 500, random_seed=1, **QUICK) < 0.5).mean() == pytest.approx(0.254, abs=0.06)
    logp = model.compile_logp(**QUICK)
    mass = integrate.quad(lambda v: np.exp(logp({"x_floored__": np.array(v)})), -20, 12)[0]
    assert mass == pytest.approx(stats.norm.sf(0.5, [0, 2]) @ [0.3, 0.7])
    assert point_function(model, {"x": x})({"x_floored__": np.array(-5.0)})["x"] > 0.5


def test_arrivals_follow_rate_and_exposure():
    law = Arrivals.dist([1.0, 2, 5], [[1.0, 1, 0], [0, 1, 1]], np.repeat([0, 1], 2000))
    drawn = pm.draw(law, random_seed=1, **QUICK)
    counts = np.bincount(drawn + np.repeat([0, 3], 2000), minlength=6)
    shares = np.array([1 / 3, 2 / 3, 0, 0, 2 / 7, 5 / 7])
    assert counts / 2000 == pytest.approx(shares, abs=0.03)
    assert value(pm.logp(law, drawn)) == pytest.approx(
        counts[shares > 0] @ np.log(shares[shares > 0])
    )
