"""ADVI: its search against known answers, its diagnosis, its refusals, and every model by it."""

import signal
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from matplotlib.figure import Figure
from pytensor.compile.ops import wrap_py
from scipy import special

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.inference import advi as module
from bayeszoo.inference.advi import advi
from bayeszoo.inference.ascent import Ascent
from bayeszoo.inference.chains import watching
from bayeszoo.inference.diagnostics import Truncation
from tests.test_conformance import SHIPPED, new_units

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning", "ignore:.* is unreliable")

BRIEF = {"draws": 50, "chains": 2, "random_seed": 1}
NOISE = 3e4
_X = np.linspace(2000, 2020, 40)
TABLE = pd.DataFrame({"x": _X, "y": 5e4 * _X + np.random.default_rng(1).normal(0, NOISE, 40)})


@bz.register
def far_line(data):
    """A line in awkward units, whose intercept and slope are correlated at -0.999995."""
    with pm.Model(coords={"row": data.index, "term": ["intercept", "slope"]}) as model:
        x, y = (pm.Data(name, data[name], dims="row") for name in "xy")
        b = pm.Normal("b", 0, 1e9, dims="term")
        pm.Deterministic("middle", b[0] + 2010 * b[1])
        pm.Normal("observed", b[0] + b[1] * x, NOISE, observed=y, dims="row")
    return model


@cache
def line(method):
    return bz.fit("far_line", TABLE, method=method, random_seed=1)


def searched(density, start, full_rank=False):
    with watching(1, False) as watch, np.errstate(all="ignore"):
        ascent = Ascent(density, len(start), np.random.default_rng(1), watch)
        return ascent.run([np.array(start, float)], full_rank, 4000)


@pytest.mark.parametrize("full_rank", [False, True])
def test_a_line_in_awkward_units_has_its_closed_form(full_rank):
    fit, design = line(f"advi(full_rank={full_rank})"), np.c_[np.ones(40), _X]
    precision = design.T @ design / NOISE**2 + np.eye(2) / 1e18
    mean = np.linalg.solve(precision, design.T @ TABLE["y"] / NOISE**2)
    sds = np.sqrt(np.linalg.inv(precision).diagonal())
    drawn = fit.idata["posterior"]["b"].values.reshape(-1, 2)
    assert (abs(drawn.mean(0) - mean) < 0.1 * sds).all()
    # The best independent law has the conditional sds.
    assert drawn.std(0) == pytest.approx(sds if full_rank else precision.diagonal() ** -0.5, 0.1)
    assert fit.idata["posterior"]["middle"].values.ravel() == pytest.approx(drawn @ [1, 2010])
    assert fit.diagnose().ok
    assert ("close to the posterior" if full_rank else "too narrow") in repr(fit.diagnose())


def test_the_bound_is_the_evidence_when_the_posterior_is_normal():
    design = np.c_[np.ones(40), _X]
    precision = design.T @ design / NOISE**2 + np.eye(2) / 1e18
    mean = np.linalg.solve(precision, design.T @ TABLE["y"] / NOISE**2)
    squares = (((TABLE["y"] - design @ mean) / NOISE) ** 2).sum() + mean @ mean / 1e18
    evidence = -(squares + np.linalg.slogdet(precision * 1e18)[1]) / 2
    evidence -= 40 * np.log(NOISE * np.sqrt(2 * np.pi))
    found = line("advi(full_rank=True)").diagnose().optimisation
    assert found.elbo == pytest.approx(evidence, abs=0.01)


def test_it_finds_the_best_normal_law_and_not_the_peak():
    # For the log of a Gamma(a), that has the variance 1 / a and the mean log(a) - 1 / (2 a).
    a = np.array([1.0, 2.0, 50.0])
    found = searched(lambda x: ((a * x - np.exp(x)).sum(1), a - np.exp(x)), [20, -20, 0])
    assert found.converged
    assert (found.law.mean - np.log(a) + 0.5 / a) * a**0.5 == pytest.approx(0, abs=0.08)
    assert found.law.root == pytest.approx(a**-0.5, 0.08)
    assert found.bound == pytest.approx(special.gammaln(a).sum(), abs=0.3)


def test_it_stays_out_of_a_funnels_neck():
    def funnel(x):
        log_sd, z = x[:, 0], x[:, 1:] * np.exp(-x[:, :1])
        squares = (z**2).sum(1)
        slopes = np.c_[squares - 9 - log_sd / 9, -z * np.exp(-x[:, :1])]
        return -squares / 2 - 9 * log_sd - log_sd**2 / 18, slopes

    with watching(1, False) as watch, np.errstate(all="ignore"):
        ascent = Ascent(funnel, 10, np.random.default_rng(1), watch)
        found = ascent.run([np.ones(10), np.ones(10)], False, 4000)
    # The density peaks at -81. The best law has the mean 0, and the prior an sd of 3.
    assert abs(found.law.mean[0]) < 1
    assert found.law.root[0] == pytest.approx((18 + 1 / 9) ** -0.5, 0.1)


def test_it_has_not_converged_while_far_along_a_ridge():
    """A random walk that is seen twice, so that steps along its level are short."""
    seen, steps = np.arange(400) % 200 == 100, np.diff(np.eye(400), axis=0)
    precision = 100 * steps.T @ steps + np.diag(seen * 1.0)
    mean = np.linalg.solve(precision, seen * 30 * np.sin(np.arange(400) / 150))

    def walk(x):
        slopes = (mean - x) @ precision
        return (slopes * (x - mean)).sum(1) / 2, slopes

    found = searched(walk, np.zeros(400))
    assert found.converged
    assert abs((found.law.mean - mean) / np.linalg.inv(precision).diagonal() ** 0.5).max() < 0.1


class Cramped(bz.Fit):
    def truncation(self):
        return Truncation(self.options["truncation"], 1.0)


@bz.register(result=Cramped)
def cramped(data, *, truncation: int = 130):
    """Normal values, whose truncation always binds."""
    with pm.Model() as model:
        pm.Normal("x", shape=truncation)
    return model


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_truncation_is_not_enlarged_past_the_limit_or_after_ctrl_c(interrupt, monkeypatch):
    calls = iter(range(10**6))

    def normal(x):
        if next(calls) == 1500 and interrupt:
            signal.raise_signal(signal.SIGINT)
        return -x @ x / 2, -x

    monkeypatch.setattr(module, "compiled_gradient", lambda *_: normal)
    method = "advi(steps=200)" if interrupt else "advi(full_rank=True, steps=2)"
    diagnosis = bz.fit("cramped", TABLE, method=method, **BRIEF).diagnose()
    assert diagnosis.truncation.size == 130
    assert diagnosis.interrupted == interrupt


def test_draws_with_no_density_are_replaced_and_reported(monkeypatch):
    def wall(x):
        return (-x[0], -np.ones(1)) if x[0] > -1 else (np.nan, np.full(1, np.nan))

    monkeypatch.setattr(module, "compiled_gradient", lambda *_: wall)
    with pm.Model() as model:
        pm.Normal("x")
    posterior = advi(model, draws=500, chains=2, random_seed=1, steps=400)["posterior"]
    assert posterior["x"].min() > -1
    assert abs(posterior["x"].mean()) < 0.5
    found = bz.Fit(None, model, posterior.parent, {}).diagnose()
    assert any("no density" in problem for problem in found.problems)


def test_too_few_steps_are_not_ok_although_the_chains_agree():
    with pytest.warns(bz.FitWarning, match="had not converged after 20 steps"):
        fit = bz.fit("far_line", TABLE, method="advi(steps=20)", random_seed=1)
    assert fit.diagnose().mixed
    assert "NOT OK" in repr(fit)


def test_it_is_seeded_flagged_saved_and_listed(tmp_path, capsys):
    fit = line("advi(full_rank=True)")
    again = bz.fit("far_line", TABLE, method=fit.approximation, random_seed=1)
    xr.testing.assert_identical(again.idata["posterior"].dataset, fit.idata["posterior"].dataset)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert "(APPROXIMATE)" in repr(loaded)
    assert loaded.loo().approximation == "advi(full_rank=True, steps=10000)"
    assert main(["show", "far_line"]) == 0
    assert '"advi(full_rank=False, steps=10000)" (approximate)' in capsys.readouterr().out


@pytest.mark.parametrize(("after", "keeps"), [(5, False), (2000, True)])
def test_ctrl_c_keeps_the_law_once_there_is_one(after, keeps, monkeypatch):
    calls = iter(range(10**6))

    def normal(x):
        if next(calls) == after:
            signal.raise_signal(signal.SIGINT)
        return -x @ x / 2, -x

    monkeypatch.setattr(module, "compiled_gradient", lambda *_: normal)
    if keeps:
        fit = bz.fit("far_line", TABLE, method="advi", random_seed=1)
        assert fit.diagnose().interrupted
        assert fit.idata["posterior"].sizes["draw"] == 25
    else:
        with pytest.raises(KeyboardInterrupt):
            bz.fit("far_line", TABLE, method="advi", random_seed=1)


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        (lambda x: pm.Poisson("n", 1) * x, "'n', which is discrete"),
        (lambda x: pt.switch(x > np.arange(3), 1.0, 0.0), "'x' has none: the density only jumps"),
        (lambda x: wrap_py([pt.dscalar], [pt.dscalar])(np.sin)(x), "'x' has none: it passes"),
        (lambda x: pm.Normal("z", shape=500).sum() + x, "at most 500 values at full rank"),
    ],
)
def test_graphs_that_are_refused(mean, message):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Normal("x")), observed=np.ones(3))
    with pytest.raises(bz.InputError, match=message):
        advi(model, full_rank=True, **BRIEF)


@pytest.mark.parametrize("setting", ["steps=0", "steps=2.5", "full_rank=1", "full_rank='no'"])
def test_bad_settings(setting):
    with pytest.raises(bz.InputError, match=f"'{setting.partition('=')[0]}' must be"):
        line(f"advi({setting})")


@pytest.mark.slow
def test_kfold_refits_by_it():
    fit = line("advi(full_rank=True)")
    folds = fit.kfold(3)
    assert folds.approximation == fit.approximation
    assert folds.elpd == pytest.approx(fit.loo().elpd, abs=3)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
def test_every_model_is_fitted_or_refused(name, tmp_path):
    data, options = bz.example(name)
    if discrete := bz.build(name, data, **options).discrete_value_vars:
        with pytest.raises(bz.InputError, match=f"'{discrete[0].name}', which is discrete"):
            bz.fit(name, data, method="advi", **options)
        return
    fit = bz.fit(name, data, method="advi(steps=50)", **BRIEF, **options)
    assert "APPROXIMATE" in repr(fit)
    assert "Pareto k is" in repr(fit.diagnose())
    assert isinstance(fit.plot(), Figure)
    assert np.isfinite(fit.summary()["mean"]).all()
    assert np.isfinite(fit.loo().elpd)
    assert fit.predict(pd.concat(new_units(fit)[0])).attrs["approximation"]
    fit.save(tmp_path / "fit.nc")
    assert repr(bz.load(tmp_path / "fit.nc")) == repr(fit)


def test_sample_takes_it_too():
    with pm.Model() as model:
        pm.Normal("x", 1e4, 300)
    tree = bz.sample(model, method="advi", random_seed=1)
    assert tree.attrs["approximation"] == "advi"
    draws = tree["posterior"]["x"].values
    assert (draws.mean(), draws.std()) == pytest.approx((1e4, 300), abs=30)
