"""A user's own model gets the whole interface; so these also test its defaults."""

import subprocess
import sys
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.inference import psis, units
from bayeszoo.inference.sampling import Sampler, Settings
from bayeszoo.inference.starts import initial_point
from tests.proof.harness import LIMIT, z_against

pytestmark = pytest.mark.filterwarnings("ignore:.* is unreliable")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"dose": RNG.normal(size=50), "cured": RNG.integers(2, size=50)})
TABLE["level"] = 2 * TABLE["dose"] + RNG.normal(size=50)


def closed_form(model, draws, chains, random_seed):
    dose, level = model["dose"].get_value(), model["outcome"].get_value()
    precision = dose @ dose + 1 / 9
    slope = random_seed.normal(dose @ level / precision, precision**-0.5, (chains, draws))
    return az.from_dict({"posterior": {"slope": slope}})


@bz.register(
    example=lambda: (TABLE, {"outcome": "level"}),
    methods={
        "exact": bz.Method(closed_form, exact=True),
        "rough": bz.Method(closed_form, exact=False),
    },
)
def line(data, *, outcome: str, both: bool = False, link=None, notes=None):
    """A slope through the origin."""
    with pm.Model(coords={"patient": data.index}) as model:
        mean = pm.Normal("slope", 0, 3) * pm.Data("dose", data["dose"], dims="patient")
        observed = pm.Data("outcome", data[outcome], dims="patient")
        pm.Normal("y", mean if link is None else link(mean), observed=observed, dims="patient")
        if both:
            cured = pm.Data("cured", data["cured"], dims="patient")
            pm.Bernoulli("z", logit_p=mean / 4, observed=cured, dims="patient")
    return model


@bz.register
def cuts(data):
    with pm.Model(coords={"row": data.index}) as model:
        points = pm.Normal("points", shape=3, transform=pm.distributions.transforms.ordered)
        pm.Normal(
            "y", points[0], 1e-9, observed=pm.Data("level", data["level"], dims="row"), dims="row"
        )
    return model


def exact(data=TABLE, **options):
    return bz.fit(
        "line", data, **{"outcome": "level", "method": "exact", "random_seed": 1} | options
    )


@pytest.fixture(scope="module")
def two_outcomes():
    return bz.fit("line", TABLE, outcome="level", both=True, random_seed=1)


def test_listing_imports_no_model():
    script = "import sys, bayeszoo as bz; print(bz.list_models().shape[1], 'pymc' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"2", b"False"]
    assert list(bz.list_models().loc["line"]) == ["user", "A slope through the origin."]


def test_reserved_and_taken_names_are_refused():
    def clash(data, *, draws=1): ...
    def dp_mixture(data): ...

    for builder, message in ((clash, "'draws'"), (dp_mixture, "already has")):
        with pytest.raises(bz.InputError, match=message):
            bz.register(builder)


def test_nuts_fit_of_a_users_model():
    fit = bz.fit("line", TABLE, outcome="level", random_seed=1)
    truth = TABLE["dose"] @ TABLE["level"] / (TABLE["dose"] @ TABLE["dose"] + 1 / 9)
    assert fit.diagnose().ok
    assert z_against(fit.quantities()["slope"], truth) < LIMIT
    assert [label.get_text() for label in fit.plot().axes[0].get_yticklabels()] == ["slope"]
    predicted = fit.predict({"dose": [0.0, 10.0]}, random_seed=1)["y"]
    assert z_against(predicted[..., 1], 10 * truth) < LIMIT


def test_methods_are_marked():
    assert "by exact (exact)" in repr(exact())
    assert "APPROXIMATE" in exact(method="rough")._repr_html_()


def test_loo_waic_and_kfold_match_the_closed_form(monkeypatch):
    monkeypatch.setattr(units, "BLOCK_CELLS", 4000)  # several blocks, each in several batches
    fit, x, y = exact(), TABLE["dose"].to_numpy(), TABLE["level"].to_numpy()
    precision = x @ x - x**2 + 1 / 9
    truth = stats.norm.logpdf(y, x * (x @ y - x * y) / precision, np.sqrt(1 + x**2 / precision))
    assert fit.loo().elpd_i.values == pytest.approx(truth, abs=0.05)
    assert fit.kfold(50).elpd_i.values == pytest.approx(truth, abs=0.05)
    terms = stats.norm.logpdf(y, fit.quantities()["slope"].values.reshape(-1, 1) * x)
    by_hand = logsumexp(terms, 0) - np.log(len(terms)) - terms.var(0, ddof=1)
    assert fit.waic().elpd_i.values == pytest.approx(by_hand)


def test_psis_matches_arviz_on_heavy_tails():
    terms = (
        -(np.random.default_rng(0).standard_t(4, (30, 2000)) ** 2)
        * np.linspace(0.01, 2, 30)[:, None]
    )
    with warnings.catch_warnings(action="ignore"):
        theirs = az.loo(
            az.from_dict({"log_likelihood": {"y": terms.T[None]}}), reff=1.0, pointwise=True
        )
    elpd, k = psis.leave_one_out(terms)
    assert k.max() > 1
    assert elpd == pytest.approx(theirs.elpd_i.values)
    assert k == pytest.approx(theirs.pareto_k.values)


def test_a_high_pareto_k_is_flagged():
    with pytest.warns(bz.FitWarning, match="k-fold"):
        assert exact(pd.concat([TABLE, TABLE.head(1).assign(dose=60.0, level=0.0)])).loo().warning


def test_several_outcomes_are_one_unit(two_outcomes):
    loo = two_outcomes.loo()
    assert loo.elpd_i.sizes == {"patient": 50}
    assert loo.elpd < exact().loo().elpd - 25
    with pytest.raises(bz.InputError, match="different data"):
        bz.compare({"both": two_outcomes, "one": exact()})


def test_scoring_leaves_the_fit_alone(two_outcomes):
    before = two_outcomes.loo().elpd
    two_outcomes.score(TABLE.head(3))
    assert two_outcomes.loo().elpd == before
    with pytest.raises(bz.InputError, match=r"'cured' must hold whole numbers, but row 0 has 0\.5"):
        two_outcomes.score(TABLE.head(3).assign(cured=0.5))


@pytest.mark.parametrize(
    "change", [lambda t: t.assign(level=t["level"] * 60), lambda t: t[::-1], lambda t: t[1:]]
)
def test_compare_refuses_other_data(change):
    with pytest.raises(bz.InputError, match="different data"):
        bz.compare({"a": exact(), "b": exact(change(TABLE))})


@pytest.mark.parametrize("ic", ["loo", "waic", "kfold"])
def test_compare_ranks_unrounded_and_flags_doubtful_fits(ic, faithful, example_fit):
    with pytest.warns(bz.FitWarning):
        one = bz.fit(
            "gaussian_mixture",
            faithful[["waiting", "eruptions"]],
            components=1,
            draws=20,
            random_seed=1,
        )
    fits, options = (
        {"one": one, "two": example_fit("gaussian_mixture")},
        {"folds": 2} if ic == "kfold" else {},
    )
    with pytest.warns(bz.FitWarning) as caught:
        table = bz.compare(fits, ic, **options)
    assert "['one']" in str(caught[-1].message)
    assert table["ok"].to_dict() == {"two": True, "one": False}
    assert table.loc["two", "elpd"] == getattr(fits["two"], ic)(**options).elpd
    assert table.loc["one", "elpd_diff"] < -100


def test_what_makes_no_sense_is_declared():
    fit = exact()
    fit.refuses = {"pointwise": "it has one summary estimate"}
    for verb in (fit.loo, fit.waic, fit.kfold, lambda: fit.score(TABLE)):
        with pytest.raises(bz.InputError, match="one summary estimate"):
            verb()


def test_an_ordering_holds_in_simulation_and_at_the_start():
    runs = [bz.simulate("cuts", TABLE, random_seed=seed) for seed in range(150)]
    points = np.array([truth["points"] for _, truth in runs])
    assert (np.diff(points) > 0).all()
    assert abs(points[:, 0].mean() + 0.846) < LIMIT * stats.sem(points[:, 0])
    assert [data["level"][0] for data, _ in runs] == pytest.approx(points[:, 0], abs=1e-7)
    model = bz.build("cuts", TABLE)
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(initial_point(model)))


def test_fit_goes_on_until_it_is_ok_but_keeps_given_draws(faithful, monkeypatch):
    monkeypatch.setattr("bayeszoo.inference.steps.mixture.draws_needed", lambda rows: (250, 50))
    with pytest.warns(bz.FitWarning, match="more draws"):
        given = bz.fit("dp_mixture", faithful, columns="waiting", draws=250, random_seed=1)
    free = bz.fit("dp_mixture", faithful, columns="waiting", random_seed=1)
    assert given.idata["posterior"].attrs["thin"] == 1 < free.idata["posterior"].attrs["thin"]
    assert free.idata["posterior"].sizes["draw"] == 250
    assert free.diagnose().ok


def test_priors_replace_fix_and_prune(faithful):
    priors = {"alpha": "LogNormal(mu=0, sigma=1)", "sigma": 0.5, "kappa": "0.2"}
    model = bz.build("dp_mixture", faithful, columns="waiting", priors=priors)
    assert {rv.name for rv in model.free_RVs} == {"alpha", "sticks", "mu"}
    assert not {"variance", "psi"} & set(model.named_vars)
    alpha, mu = pm.draw([model["alpha"], model["mu"]], 1000, random_seed=1, mode="FAST_COMPILE")
    assert stats.kstest(np.log(alpha), "norm").pvalue > 1e-3
    assert mu.std() == pytest.approx(0.5 / 0.2**0.5, rel=0.02)


def test_a_fit_survives_a_new_process(tmp_path):
    index = pd.MultiIndex.from_product(
        [["é/1", None], pd.date_range("2020", periods=25, tz="UTC")], names=["site", None]
    )
    data = TABLE.set_axis(index).assign(
        **{"km/h": pd.array([1, None] * 25, "Int64"), "": ["", None] * 25, "mixed": [1, "a"] * 25},
        grade=pd.Categorical([3, 1] * 25, [3, 2, 1], ordered=True),
    )
    fit = exact(data, notes={"a": None, 1: (True, [0.5, {"b": np.int64(2)}])})
    fit.save(tmp_path / "fit.nc")
    script = "import sys, bayeszoo as bz, tests.test_core; bz.load(sys.argv[1]).save(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, tmp_path / "fit.nc"], check=True)
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.options == fit.options
    pd.testing.assert_frame_equal(loaded.data, data)
    xr.testing.assert_equal(loaded.predict(random_seed=1), fit.predict(random_seed=1))


def test_a_function_is_saved_by_name(tmp_path):
    def identity(mean):
        return mean

    exact(link=identity).save(tmp_path / "fit.nc")
    with pytest.raises(bz.InputError, match="'identity' again: pass link="):
        bz.load(tmp_path / "fit.nc")
    assert bz.load(tmp_path / "fit.nc", link=identity).options["link"] is identity


def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "fit.nc"
    exact().save(path)
    before = path.read_bytes()
    with pytest.raises(bz.InputError, match="option 'notes' holds a set"):
        exact(notes={1}).save(path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        exact(random_seed=2).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_loaded_fit_does_not_follow_its_file(tmp_path):
    exact().save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    exact(random_seed=2).save(tmp_path / "fit.nc")
    assert loaded.quantities().equals(exact().quantities())


def test_a_mixture_saves_only_the_columns_it_models(example_fit, tmp_path):
    example_fit("dp_mixture").save(tmp_path / "fit.nc")
    assert list(bz.load(tmp_path / "fit.nc").data) == ["waiting"]


def test_building_leaves_the_callers_model_alone(faithful):
    with pm.Model() as own:
        assert bz.build("dp_mixture", faithful).parent is None
    assert not own.named_vars


def test_a_doubled_run_is_the_longer_run_thinned(faithful):
    model = bz.build("dp_mixture", faithful, columns="waiting")
    short, long = (Sampler(model, Settings(draws, 10, 2)) for draws in (20, 40))
    short.run(np.random.default_rng(1))
    doubled, whole = short.double(None, 2), long.run(np.random.default_rng(1))
    assert (doubled["posterior"]["mu"].values == whole["posterior"]["mu"].values[:, 1::2]).all()


def test_ctrl_c_in_a_longer_run_keeps_the_run_before(faithful, monkeypatch):
    run = Sampler.run

    def interrupted_when_thinning(self, rng, thin):
        if thin > 1:
            raise KeyboardInterrupt
        return run(self, rng, thin)

    monkeypatch.setattr(Sampler, "run", interrupted_when_thinning)
    monkeypatch.setattr(Sampler, "double", lambda self, thin: self.run(None, thin))
    monkeypatch.setattr("bayeszoo.inference.steps.mixture.draws_needed", lambda rows: (50, 50))
    with pytest.warns(bz.FitWarning, match="interrupted"):
        fit = bz.fit("dp_mixture", faithful, columns="waiting", random_seed=1)
    assert fit.idata["posterior"].sizes["draw"] == 50


def test_a_users_mixture_without_a_density_is_refused():
    @bz.register
    def overweight(data):
        with pm.Model() as model:
            weights, mu = pm.Data("weights", [0.4, 0.9]), pm.Normal("mu", shape=2)
            pm.NormalMixture("y", weights, mu, 1.0, observed=data["level"])
        return model

    with pytest.raises(bz.InputError, match="no density"):
        bz.fit("overweight", TABLE)


def test_a_summary_labels_dims_in_any_order():
    class Crossed(bz.Fit):
        def quantities(self):
            means = xr.DataArray([[0, 10], [20, 30]], {"row": [*"ab"], "column": [*"xy"]})
            noise = xr.DataArray(np.linspace(-1, 1, 20).reshape(2, 10), dims=["chain", "draw"])
            return xr.Dataset({"first": noise + means, "second": noise + means.T})

    fit = Crossed(None, None, xr.DataTree(), {})
    means = fit.summary(kind="stats", round_to=3)["mean"]
    assert list(means[["first[a, y]", "second[y, a]", "second[x, b]"]]) == [10, 10, 20]
    assert fit.summary(kind="stats", fmt="xarray")["second"].sizes["summary"] == 4
