"""Seeds, the step's contract with PyMC, what is claimed, and Ctrl-C."""

import os
import signal
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

import bayeszoo as bz
from bayeszoo.inference.steps.mixture import MixtureStep
from tests.proof.harness import LIMIT, z_against
from tests.proof.mixtures import broken, by_hand, ours

QUIET = {"quiet": True, "compute_convergence_checks": False}


def posterior(tree):
    return tree["posterior"].to_dataset()


def claimed(model):
    return {model.values_to_rvs[value].name for step in bz.steps_for(model) for value in step.vars}


@pytest.mark.parametrize("rows", [30, 600])
def test_a_seed_gives_the_same_draws_whatever_the_cores(rows):
    model, before = ours(rows=rows), np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [
        posterior(bz.sample(model, 20, tune=5, cores=cores, random_seed=7)) for cores in (1, 2, 1)
    ]
    assert runs[0].equals(runs[1])
    assert runs[0].equals(runs[2])
    assert len(np.unique(runs[0]["alpha"])) == 80
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("rows", [30, 600])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_pymc_makes_the_same_draws_from_our_steps(rows, cores):
    model = ours(rows=rows)
    options = {"tune": 5, "chains": 3, "random_seed": 7, "initvals": {"alpha": 2.0}}
    own = posterior(bz.sample(model, 20, **options))
    theirs = pm.sample(20, model=model, step=bz.steps_for(model), cores=cores, **options, **QUIET)
    xr.testing.assert_allclose(own, posterior(theirs)[list(own)], rtol=1e-7)


def test_a_step_leaves_the_point_alone_and_in_order():
    model = ours()
    point = model.initial_point()
    point, kept = (
        dict(reversed(point.items())),
        {name: value.copy() for name, value in point.items()},
    )
    moved, _ = bz.steps_for(model)[0].step(point)
    assert list(moved) == list(point)
    assert all(
        (point[name] == kept[name]).all() and (moved[name] != kept[name]).all() for name in kept
    )


def test_chains_start_with_one_component_and_with_many():
    model, rng = ours(truncation=20), np.random.default_rng(0)
    (step,), point = bz.steps_for(model), model.initial_point()
    first = [
        -np.expm1(-np.exp(step.disperse(point, chain, rng)["sticks_log__"][0])) for chain in (0, 1)
    ]
    assert first[0] > 0.99
    assert first[1] < 0.1


def test_draws_are_the_same_cold_and_warm(tmp_path):
    script = (
        "import pymc as pm, bayeszoo as bz\n"
        "with pm.Model():\n"
        "    pm.StudentT('y', 4, mu=pm.Normal('m'), sigma=pm.HalfNormal('s'), "
        "observed=[.1, 2, -1, 3] * 9)\n"
        "    print(bz.sample(draws=200, tune=200, random_seed=1).posterior['m'].sum().item())"
    )
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", script], env=environment) for _ in "12"
    )
    assert float(cold) == float(warm)


def test_non_finite_draws_are_an_error(monkeypatch):
    monkeypatch.setattr(MixtureStep, "run", lambda *_: {"mu": np.full((1, 4), np.nan)})
    with pytest.raises(FloatingPointError, match="mu"):
        bz.sample(ours(), 10)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_ctrl_c_keeps_the_draws_so_far(method, faithful, monkeypatch):
    from rich.progress import Progress

    done = []

    def interrupt_after_some(self, task, draws):
        if sum(done) <= 400 < sum(done) + draws:
            os.kill(os.getpid(), signal.SIGINT)
        done.append(draws)

    monkeypatch.setattr(Progress, "advance", interrupt_after_some)
    signal.signal(signal.SIGINT, handler := signal.default_int_handler)  # CI may ignore it
    options = {"columns": "waiting", "draws": 200_000, "tune": 100, "cores": 1, "method": method}
    with pytest.warns(bz.FitWarning, match="interrupted"):
        fit = bz.fit("gaussian_mixture", faithful, random_seed=1, **options)
    assert 100 < fit.idata["posterior"].sizes["draw"] < 200_000
    assert np.isfinite(fit.idata["posterior"]["mu"]).all()
    assert "interrupted" in repr(fit)
    assert signal.getsignal(signal.SIGINT) is handler


def test_discrete_variables_get_pymcs_samplers():
    with pm.Model() as model:
        coin = pm.Bernoulli("coin", 0.5)
        pm.Normal("y", coin + pm.Normal("shift"), observed=2.0)
    draws = bz.sample(model, 1000, tune=300, random_seed=1)["posterior"]["coin"]
    assert z_against(draws, 1 / (1 + np.exp(-0.75))) < LIMIT


def normal_mixture(
    weights=lambda v: broken(pt.concatenate([v, [1.0]])),
    mean=lambda mu, sigma: mu,
    sd=lambda mu, sigma: sigma,
    centre=lambda sigma: 0.0,
):
    with pm.Model() as model:
        v = pm.Beta("v", 1, pm.Gamma("alpha", 2, 2), shape=2)
        sigma = pm.HalfNormal("sigma", shape=3)
        mu = pm.Normal("mu", centre(sigma), 1, shape=3)
        pm.NormalMixture("y", weights(v), mean(mu, sigma), sd(mu, sigma), observed=np.arange(5.0))
    return model


@pytest.mark.parametrize(
    ("change", "declined"),
    [
        ({}, set()),
        ({"sd": lambda mu, sigma: pt.sqrt(sigma)}, set()),
        ({"sd": lambda mu, sigma: 2 * sigma}, {"sigma"}),
        ({"sd": lambda mu, sigma: pt.minimum(sigma, 1e3)}, {"sigma"}),
        ({"sd": lambda mu, sigma: 1e3 - pt.abs(sigma - 1e3)}, {"sigma"}),
        ({"sd": lambda mu, sigma: sigma[::-1]}, {"sigma"}),
        ({"sd": lambda mu, sigma: sigma * pt.exp(mu)}, {"sigma", "mu"}),
        ({"mean": lambda mu, sigma: pt.clip(mu, -50, 50)}, {"mu"}),
        ({"mean": lambda mu, sigma: pt.sort(mu)}, {"mu"}),
        ({"mean": lambda mu, sigma: mu * sigma}, {"mu", "sigma"}),
        ({"centre": lambda sigma: sigma}, {"sigma"}),
        ({"weights": lambda v: broken(pt.concatenate([v**2, [1.0]]))}, {"v", "alpha"}),
        ({"mean": lambda mu, sigma: mu + np.arange(5.0)[:, None]}, {"v", "alpha", "mu", "sigma"}),
    ],
)
def test_only_what_is_understood_is_claimed(change, declined):
    assert {"v", "alpha", "mu", "sigma"} - claimed(normal_mixture(**change)) == declined


@pytest.mark.parametrize(
    ("edit", "declined"),
    [
        (lambda m: pm.Potential("p", -m["alpha"]), {"alpha"}),
        (lambda m: pm.Potential("p", -m["weights"][0]), {"alpha", "sticks"}),
        (lambda m: pm.Potential("p", -m["sigma"].sum()), {"variance"}),
        (lambda m: pm.Normal("z", m["mu"][0], observed=1.0), {"mu"}),
        (lambda m: pm.Normal("z", m["mu"][0]), {"mu", "z"}),
        (lambda m: pm.Deterministic("d", m["mu"] * m["alpha"]), set()),
    ],
)
def test_an_edit_costs_only_the_variables_it_touches(edit, declined, caplog):
    with ours() as model:
        edit(model)
    assert {rv.name for rv in model.free_RVs} - claimed(model) == declined
    assert all(name in caplog.text for name in declined)
    assert bool(caplog.text) == bool(declined)


def test_an_edit_after_the_steps_were_found_is_noticed():
    with ours() as model:
        steps = bz.steps_for()
        pm.Potential("late", -model["mu"].sum())
        with pytest.raises(ValueError, match="call steps_for again"):
            pm.sample(5, tune=5, step=steps, cores=1, **QUIET)


def test_a_step_reads_the_data_as_they_are_at_the_chains_start():
    with by_hand("dirichlet", "one_sigma") as model:
        steps = bz.steps_for()
        pm.set_data({"data": np.random.default_rng(0).normal(4, 0.1, 50)})
        draws = posterior(pm.sample(50, tune=50, step=steps, cores=1, random_seed=1, **QUIET))
    assert float((draws["w"].values * draws["mu"].values).sum(-1).mean()) == pytest.approx(
        4, abs=0.5
    )
    assert claimed(model) == {"w", "mu", "sigma"}


@pytest.mark.filterwarnings("ignore:.*diverged")
def test_chains_start_inside_a_hard_constraint():
    with ours("gaussian_mixture", rows=20, components=6) as model:
        pm.Potential("order", pt.switch(pt.all(pt.diff(model["mu"]) > 0), 0, -np.inf))
    draws = posterior(bz.sample(model, 20, tune=20, random_seed=1))
    assert (draws["mu"].diff("component") > 0).all()


@pytest.mark.parametrize(
    ("weights", "sigma", "last"),
    [([0.4, 0.9], [1, 1], 2), ([0.5, 0.5], [-1, 1], 2), ([0.5, 0.5], [1, 1], np.inf)],
)
def test_a_graph_without_a_density_is_refused(weights, sigma, last):
    with pm.Model():
        pm.NormalMixture(
            "y",
            pm.Data("w", weights),
            pm.Normal("mu", shape=2),
            pm.Data("s", sigma),
            observed=[0.0, last],
        )
        with pytest.raises(bz.InputError, match="no density"):
            bz.sample(draws=5)


def test_starts_can_be_given_by_chain():
    model = ours()
    with pytest.raises(bz.InputError, match="did you mean 'alpha'"):
        bz.sample(model, initvals={"alhpa": 1})
    options = {"draws": 1, "tune": 0, "chains": 2, "random_seed": 1}
    same, apart = (
        posterior(bz.sample(model, initvals=[{"alpha": 1}, {"alpha": second}], **options))[
            "alpha"
        ].values
        for second in (1, 30)
    )
    assert list(same == apart) == [True, False]


@pytest.mark.parametrize("rows", [50, 600])
def test_a_textbook_vague_prior(rows):
    y = np.random.default_rng(0).normal(3, 2, rows)
    with pm.Model():
        w, tau = pm.Dirichlet("w", np.full(5, 0.1)), pm.Gamma("tau", 0.001, 0.001, shape=5)
        pm.NormalMixture("y", w, pm.Normal("mu", 0, 100, shape=5), tau=tau, observed=y)
        draws = posterior(bz.sample(draws=200, random_seed=1))
    heaviest = draws["w"].values.argmax(-1)[..., None]
    assert np.median(np.take_along_axis(draws["tau"].values, heaviest, -1)) == pytest.approx(
        1 / y.var(), rel=0.2
    )


@pytest.mark.slow
def test_nuts_does_not_start_high_on_a_wall():
    with pm.Model() as model:
        pm.Potential("wall", -pm.math.exp(200 * abs(pm.Normal("x", shape=3))).sum())
    drawn = bz.sample(model, 200, tune=200, random_seed=1)["posterior"]["x"]
    assert abs(drawn).max() < 0.02
