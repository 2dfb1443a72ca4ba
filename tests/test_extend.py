"""`Fit.extend`."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayeszoo as bz
from bayeszoo.inference import engines, large
from bayeszoo.inference.graph import labelled, point_function
from bayeszoo.inference.steps.classes import ClassStep
from bayeszoo.registry import catalogue

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
SHIPPED = [name for name, (family, _) in catalogue().items() if family != "user"]


def short(name, **settings):
    data, options = bz.example(name)
    return bz.fit(name, data, random_seed=1, **options, **settings)


def check_extends(fit, more, folder, **settings):
    before = fit.idata.copy(deep=True)
    longer, done = fit.extend(more, **settings), before["posterior"].sizes["draw"]
    posterior = longer.idata["posterior"].to_dataset()
    assert list(posterior["draw"]) == list(range(done + more))
    xr.testing.assert_equal(posterior.isel(draw=slice(done)), before["posterior"].to_dataset())
    xr.testing.assert_equal(fit.idata["posterior"].dataset, before["posterior"].dataset)
    assert longer.quantities().sizes["draw"] > fit.quantities().sizes["draw"]
    assert (type(longer), longer.approximation) == (type(fit), fit.approximation)
    assert f"{done + more:,} draws" in repr(longer)
    fit.save(folder / "fit.nc")
    again = bz.load(folder / "fit.nc").extend(more, **settings)
    xr.testing.assert_equal(again.quantities(), longer.quantities())
    return longer


def test_a_short_fit_becomes_ok_and_agrees_with_a_long_one(example_fit, tmp_path):
    fit = short("dp_mixture", draws=40)
    assert not fit.diagnose().ok
    longer = check_extends(fit, 1000, tmp_path).extend(2000)
    assert longer.diagnose().ok
    ours, theirs = longer.summary(), example_fit("dp_mixture").summary()
    errors = np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
    assert (abs(ours["mean"] - theirs["mean"]) < 4 * errors).all()


def test_each_chain_goes_on_from_its_own_end(monkeypatch):
    fit, starts, run = short("latent_class", draws=20), [], engines.run_chain
    monkeypatch.delattr(ClassStep, "_grow")  # the search for a better start
    monkeypatch.setattr(engines, "run_chain", lambda *leg: starts.append(leg[1]) or run(*leg))
    fit.extend(1, tune=1, cores=1)
    values = point_function(fit.model, {rv.name: rv for rv in fit.model.free_RVs})
    assert len(starts) == 4
    for chain, start in enumerate(starts):
        for name, value in values(start).items():
            assert value == pytest.approx(fit.idata["posterior"][name].values[chain, -1])


def test_large_variables_stay_with_their_draws(tmp_path):
    longer = check_extends(short("ibp", draws=150, tune=20, chains=2), 60, tmp_path)
    kept = longer.idata["large"]
    assert list(kept["draw"]) == list(range(0, 210, 3))
    sizes = large.unpacked(kept["z"].values, longer.options["truncation"]).sum(2)
    assert (sizes == longer.idata["posterior"]["size"].sel(draw=kept["draw"]).values).all()
    assert list(longer.extend(6, tune=1).idata["large"]["draw"][-3:]) == [207, 210, 213]


def test_large_variables_count_towards_the_limit(monkeypatch):
    fit = short("ibp", draws=10, tune=5, chains=1)
    small, kept = (
        sum(own.nbytes for own in fit.idata[name].values()) for name in ("posterior", "large")
    )
    monkeypatch.setattr("bayeszoo.inference.extension.ARRAY_BYTES", 2 * small + kept)
    with pytest.raises(bz.InputError, match="leaves room for"):
        fit.extend(10)


def test_refits_are_as_long_as_the_longer_fit():
    longer = short("dp_mixture", draws=10, tune=10, chains=2).extend(15).extend(5)
    assert longer.kfold(2).n_samples == 2 * 30


def test_a_few_more_draws_of_a_method_come_from_a_whole_run(faithful, monkeypatch):
    monkeypatch.setitem(bz.registry._ENTRIES, "counting", None)

    def count(model, *, draws, chains, random_seed):
        mu = np.tile(np.arange(draws) + float(draws), (chains, 1))
        return xr.DataTree.from_dict({"posterior": labelled(model, {"mu": mu}, ("chain", "draw"))})

    @bz.register(methods={"count": bz.Method(count, exact=True, draws=100)})
    def counting(data):
        with pm.Model() as model:
            pm.Normal("mu")
        return model

    mu = bz.fit("counting", faithful, method="count").extend(4).idata["posterior"]["mu"]
    assert list(mu["draw"][-5:]) == [99, 100, 101, 102, 103]
    assert list(mu[0, -4:]) == [100, 125, 150, 175]


def test_a_method_without_chains_draws_anew(tmp_path):
    longer = check_extends(short("flood_frequency", draws=50), 50, tmp_path).extend(50)
    first, second, third = np.split(longer.idata["posterior"]["xi"].values, 3, axis=1)
    assert (first == second).mean() + (second == third).mean() < 0.05  # resampling may repeat a few


@pytest.mark.parametrize(
    ("draws", "message"), [(0, "at least 1"), (None, "'draws'"), (10**9, "GB")]
)
def test_refuses(draws, message, example_fit):
    with pytest.raises(bz.InputError, match=message):
        example_fit("dp_mixture").extend(draws)


def test_two_approximations_are_not_mixed():
    with pytest.raises(bz.InputError, match="keeps no chains"):
        short("dp_mixture", method="variational").extend(10)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
def test_every_model(name, tmp_path):
    check_extends(short(name, draws=12, tune=30, chains=2), 12, tmp_path, tune=10).plot()
