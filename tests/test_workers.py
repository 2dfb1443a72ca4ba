"""Executors: the same results as without, on a real Dask cluster too."""

import os
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import bayeszoo as bz
from bayeszoo.inference import many, workers
from bayeszoo.inference.fitting import sampler_for
from bayeszoo.inference.methods import Choice
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import result_class
from bayeszoo.inference.sampling import Sampler, Settings
from bayeszoo.models.clinical import binary_design, simulate_trials
from bayeszoo.registry import catalogue

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
SHORT = {"draws": 30, "tune": 30, "random_seed": 1}
SHIPPED = [name for name, (family, _) in catalogue().items() if family != "user"]
MEETING = threading.Barrier(2)


class AtOnce(Executor):
    """Jobs still travel as bytes, and build their graphs anew."""

    jobs = 0

    def submit(self, function, /, *arguments):
        self.jobs += 1
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected


def assert_same_draws(first, second):
    for group in first.children:
        xr.testing.assert_identical(first[group].dataset, second[group].dataset)


def test_a_cluster_gives_the_draws_of_a_run_that_doubles(client, monkeypatch):
    data = bz.datasets.load("galaxies")
    monkeypatch.setattr("bayeszoo.inference.diagnostics.MIN_ESS", 3000)
    here, there = (
        bz.fit("dp_mixture", data, chains=2, tune=50, random_seed=1, executor=executor)
        for executor in (None, client)
    )
    assert here.idata["posterior"].attrs["thin"] > 1
    assert_same_draws(here.idata, there.idata)
    assert_same_draws(here.extend(10).idata, there.extend(10, executor=client).idata)


def test_a_cluster_gives_the_same_folds_and_forecasts(client, faithful):
    fit = bz.fit("dp_mixture", faithful[:40], columns="waiting", **SHORT)
    assert fit.kfold(3).elpd_i.equals(fit.kfold(3, executor=client).elpd_i)
    time = np.arange(40) // 10
    assert fit.lfo(time=time).elpd_i.equals(fit.lfo(time=time, executor=client).elpd_i)


def test_forecasts_that_each_need_a_refit_are_jobs_of_their_own(faithful, monkeypatch):
    fit, pool = bz.fit("dp_mixture", faithful[:60], columns="waiting", **SHORT), AtOnce()
    monkeypatch.setattr(type(fit), "one_step", lambda *_: None)
    here, there = (fit.lfo(2, time=np.arange(60) // 10, executor=own) for own in (None, pool))
    assert here.elpd_i.equals(there.elpd_i)
    assert np.isfinite(here.elpd_i).all()
    assert (here.n_refits, pool.jobs) == (3, 4 + 3)  # the first refit's chains, then whole fits


def test_workers_run_a_model_that_they_have_never_seen(client, faithful, monkeypatch):
    monkeypatch.setitem(bz.registry._ENTRIES, "theirs", None)  # so that it goes again

    @bz.register
    def theirs(data):
        with pm.Model(coords={"row": data.index}) as model:
            pm.Normal("x", pm.Normal("mu", 0, 100), 1, observed=data["waiting"], dims="row")
        return model

    here, there = (bz.fit("theirs", faithful, executor=own, **SHORT) for own in (None, client))
    assert_same_draws(here.idata, there.idata)
    here, there = (bz.sample(theirs(faithful), executor=own, **SHORT) for own in (None, client))
    assert_same_draws(here, there)
    assert len({*here["posterior"]["mu"].values[:, 0]}) == 4


def test_a_killed_worker_loses_nothing(client, faithful, tmp_path, monkeypatch):
    monkeypatch.setitem(bz.registry._ENTRIES, "deadly", None)
    mark, home = tmp_path / "killed", os.getpid()

    @bz.register
    def deadly(data):
        if os.getpid() != home and data.index[0] == 20 and not mark.exists():
            mark.touch()
            os._exit(1)
        return bz.build("gaussian_mixture", data, columns="waiting", components=2)

    data = faithful[:40].assign(part=np.arange(40) // 10)
    here = bz.fit_many("deadly", data, by="part", **SHORT)
    there = bz.fit_many("deadly", data, by="part", executor=client, folder=tmp_path / "f", **SHORT)
    assert len(list(tmp_path.glob("f/*.nc"))) == 4
    assert mark.exists()
    assert list(there) == [0, 1, 2, 3]
    for part, fit in here.items():
        assert_same_draws(fit.idata, there[part].idata)


def test_a_cluster_simulates_the_same_trials(client):
    rates = {"control_rate": 0.3, "planned_rate": 0.5}
    design = bz.fit("crm", "", skeleton=[0.05, 0.12, 0.25, 0.4])
    truth = {"low": [0.05, 0.1, 0.25, 0.4], "high": [0.25, 0.4, 0.5, 0.6]}
    here, there = (
        simulate_trials(design, truth, accrual=2, trials=300, random_seed=1, executor=own)
        for own in (None, client)
    )
    pd.testing.assert_frame_equal(here.summary(), there.summary(), check_exact=True)
    here, there = (
        binary_design(
            [50, 100], **rates, outcome_is="good", trials=300, random_seed=1, executor=own
        )
        for own in (None, client)
    )
    pd.testing.assert_frame_equal(here.summary, there.summary, check_exact=True)


@pytest.mark.parametrize(
    "make", [ThreadPoolExecutor, lambda count: ProcessPoolExecutor(count, get_context("spawn"))]
)
def test_pools_of_the_standard_library(make, faithful):
    models = {"dp": "dp_mixture", "two": ("gaussian_mixture", {"components": 2, "draws": 20})}
    with make(2) as pool:
        fits = bz.fit_many(models, faithful, columns="waiting", executor=pool, **SHORT)
        chains = bz.fit("dp_mixture", faithful, columns="waiting", executor=pool, **SHORT)
    alone = bz.fit("dp_mixture", faithful, columns="waiting", **SHORT)
    assert_same_draws(alone.idata, fits["dp"].idata)
    assert_same_draws(alone.idata, chains.idata)
    assert fits["two"].idata["posterior"].sizes["draw"] == 20


def test_pymcs_steps_carry_nothing_from_one_chain_to_the_next():
    with pm.Model() as model:
        z, c = pm.Bernoulli("z", 0.5, shape=4), pm.Categorical("c", [0.3, 0.3, 0.4], shape=3)
        pm.Normal("y", z.sum() * c.sum() + pm.Poisson("n", [3, 4, 5]).sum(), 3, observed=14)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        here, there = (
            bz.sample(model, 10, tune=10, chains=2, random_seed=1, executor=own)
            for own in (None, AtOnce())
        )
    assert_same_draws(here, there)


def test_ctrl_c_as_a_run_is_doubled_keeps_all_its_draws(monkeypatch):
    monkeypatch.setattr("bayeszoo.inference.diagnostics.MIN_ESS", 3000)
    monkeypatch.setattr("bayeszoo.inference.fitting._SETTLED", np.inf)
    calls, spread = [], workers.spread

    def first_only(*arguments):  # as if Ctrl-C came before any chain of the second had ended
        calls.append(1)
        return spread(*arguments) if len(calls) == 1 else []

    monkeypatch.setattr(workers, "spread", first_only)
    data = bz.datasets.load("galaxies")
    fit = bz.fit("dp_mixture", data, chains=2, tune=50, random_seed=1, executor=AtOnce())
    assert len(calls) == 2
    assert fit.diagnose().interrupted
    assert fit.idata["posterior"].attrs["thin"] == 1


def span():
    began = time.perf_counter()
    time.sleep(0.05)
    return began, time.perf_counter()


def meet():
    with workers.meanwhile():
        return MEETING.wait(30)  # which only ends if both are here at once


def test_threads_take_turns_but_for_compiled_code():
    with ThreadPoolExecutor(2) as pool:
        first, second = sorted(workers.spread([span] * 2, pool))
        assert first[1] <= second[0]
        assert sorted(workers.spread([meet] * 2, pool)) == [0, 1]


def test_finished_fits_are_not_redone_unless_the_request_differs(faithful, tmp_path, monkeypatch):
    sampled, run = [], many.run_recipe
    monkeypatch.setattr(many, "run_recipe", lambda *job: sampled.append(1) or run(*job))

    def redone(data, **changes):
        sampled.clear()
        fits = bz.fit_many("dp_mixture", data, by="kind", folder=tmp_path / "f", **SHORT | changes)
        return len(sampled), fits

    # Labels that a file system would confuse, or take for a path.
    data = faithful[["waiting"]].assign(kind=np.resize(["../a", "A", "a"], len(faithful)))
    (first, fits), (second, loaded) = redone(data), redone(data, cores=1)
    assert (first, second, len(list(tmp_path.glob("f/*.nc")))) == (3, 0, 3)
    assert list(loaded["a"].data) == ["waiting"]
    assert_same_draws(fits["../a"].idata, loaded["../a"].idata)
    data.loc[0, "waiting"] += 1
    assert redone(data)[0] == 1
    for change in ({"truncation": 9}, {"priors": {"alpha": 1}}, {"random_seed": 2}, {"tune": 9}):
        assert redone(data[data["kind"] == "a"], **change)[0] == 1


def test_functions_of_one_source_but_other_values_get_other_files(faithful):
    def scaled(factor):
        return lambda x: factor * x

    job = many._Job.of("dp_mixture", faithful, {}, None)
    functions = [scaled(1), scaled(2), partial(max, 1), partial(max, 2), eval("lambda: 1")]
    functions += [eval("lambda: 2"), lambda: 3, lambda: 4, scaled(1)]
    files = [job._replace(recipe=replace(job.recipe, options={"f": f})).file("") for f in functions]
    assert (len({*files}), files[-1]) == (8, files[0])


def test_a_fit_from_the_folder_has_the_columns_that_were_not_saved(faithful, tmp_path):
    data, given = faithful[:30].assign(name="x"), {"columns": list(faithful), "chains": 1}
    for _ in range(2):
        fit = bz.fit_many("ibp", data, folder=tmp_path, **given, **SHORT)["ibp"]
        assert list(fit.data) == list(data)
    assert "name" not in bz.load(next(tmp_path.iterdir())).data


@pytest.mark.parametrize("mishap", [FloatingPointError, KeyboardInterrupt])
def test_a_failure_or_ctrl_c_keeps_the_other_fits(mishap, faithful, tmp_path, monkeypatch):
    run = many.run_recipe

    def failing(recipe, *rest):
        if recipe.data.index[0] == 1:
            raise mishap
        return run(recipe, *rest)

    monkeypatch.setattr(many, "run_recipe", failing)
    data = faithful[["waiting"]].assign(kind=faithful.index % 3)
    if mishap is KeyboardInterrupt:
        with pytest.warns(bz.FitWarning, match="1 finished fits of 3"):
            fits = bz.fit_many("dp_mixture", data, by="kind", folder=tmp_path, **SHORT)
    else:
        with pytest.raises(mishap, match="the fit 1; 1 of 3 failed") as caught:
            bz.fit_many("dp_mixture", data, by="kind", folder=tmp_path, **SHORT)
        fits = caught.value.fits
    assert list(fits) == ([0] if mishap is KeyboardInterrupt else [0, 2])
    assert len(list(tmp_path.iterdir())) == len(fits)


@pytest.mark.parametrize(
    ("models", "keywords", "message"),
    [
        ("dp_mixture", {"by": "knd"}, "did you mean 'kind'"),
        ("dp_mixture", {"by": "gap"}, "'gap' gives no group for row 5"),
        (["dp_mixture", "dp_mixtur"], {}, "For 'dp_mixtur'.*did you mean"),
        ({"a": "dp_mixture", "b": ("dp_mixture", {"truncation": -1})}, {}, "For 'b'.*truncation"),
        ({"a": 3}, {}, "Model 'a' must be"),
        ([], {}, "needs a model's name"),
        ("dp_mixture", {"executor": 2}, "'executor' must be"),
    ],
)
def test_all_is_checked_before_any_sampling(models, keywords, message, faithful, monkeypatch):
    monkeypatch.delattr(many, "run_recipe")
    data = faithful.assign(kind="a", gap=faithful["waiting"].where(faithful.index != 5))
    with pytest.raises(bz.InputError, match=message):
        bz.fit_many(models, data, columns="waiting", **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
def test_every_models_chains_travel(name):
    data, options = bz.example(name)
    recipe, trees = Recipe.of(name, data, None, options), []
    for executor in (None, AtOnce()):
        model, rng = recipe.build(), np.random.default_rng(1)
        observed = bool(result_class(recipe).observe(recipe, model, rng))
        settings = Settings(6, 12, 2, None, False, executor)
        sampler = sampler_for(recipe, model, Choice("auto", {}, None), settings, None, observed)
        assert isinstance(sampler, Sampler)
        trees.append([sampler.run(rng), sampler.double(rng, 2)])
    for here, there in zip(*trees, strict=True):
        assert_same_draws(here, there)
