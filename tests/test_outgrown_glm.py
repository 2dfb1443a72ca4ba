"""`rare_event_glm` on a Dask DataFrame or a folder of Parquet files. All data are simulated."""

from concurrent.futures import ProcessPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit, ndtr, softmax

import bayeszoo as bz
from bayeszoo.distributions import LogitBinomial
from bayeszoo.inference import chances
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.regression._reduction import census, rounds

NAME = "rare_event_glm"
SHORT = {"draws": 100, "chains": 2, "random_seed": 1, "progressbar": False}
pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")


def shrink(patch):
    for module in (census, rounds):
        patch.setattr(module, "MOST_PATTERNS", 500)
        patch.setattr(module, "PILOT_ROWS", 500)
    patch.setattr(rounds, "FIRST_ROWS", 2000)


@pytest.fixture
def small(monkeypatch):
    shrink(monkeypatch)


def simulated(kind="rare", rows=30_000):
    """Sorted, so that no part is a sample."""
    rng = np.random.default_rng(0)
    x, chance = rng.normal(size=(rows, 2)), rng.random(rows)
    if kind == "copies":
        x *= rng.random((rows, 1)) < 0.3
    table = pd.DataFrame({"a": 1e6 + 50 * x[:, 0], "b": np.exp(x[:, 1] / 2)})
    table["c"] = np.array(["u", "v"])[1 * (rng.random(rows) < 0.3)]
    eta = 0.7 * x[:, 0] - 0.3 * table["b"].to_numpy() + 0.5 * (table["c"] == "v").to_numpy()
    options = {"outcome": "y", "covariates": ["a", "b", "c"]}
    table["y"] = np.where(chance < expit(eta - (7.3 if kind == "rare" else 2)), "+", "-")
    if kind == "probit":
        table["y"], options["link"] = chance < ndtr(eta - 3.5), "probit"
    if kind == "groups":
        table["g"], table["h"] = rng.integers(4, size=rows), rng.choice(["n", "s"], rows)
        table.loc[:2, "g"] = 9
        table["y"], options["group"] = chance < expit(eta - 5 + table["g"] % 4 / 2), ["g", "h"]
    if kind == "labels":
        law = softmax(np.column_stack([eta - 1, 0 * eta, x[:, 1] / 2 - 6]), 1)
        table["y"] = np.array(list("pqr"))[(law.cumsum(1) < chance[:, None]).sum(1)]
    if kind in ("trials", "columns"):
        table["n"] = np.exp(rng.normal(2, 2, rows)).astype(int)
        table["y"] = rng.binomial(table["n"], expit(eta - 6))
        options |= {"trials": "n"} if kind == "trials" else {"outcome": ["n", "y"], "success": "y"}
    return table.sort_values(["y", "a"], ignore_index=True), options


def folder(table, path, files=3):
    for i, rows in enumerate(np.array_split(np.arange(len(table)), files)):
        table.iloc[rows].astype({"c": "category"}).to_parquet(path / f"{i}.parquet")
    return path


def log_likelihoods(model, draws):
    """From the graph's own data, without the kernels or the reduction's code."""
    data = {variable.name: variable.get_value() for variable in model.data_vars}
    counts = data["counts"]
    counts = counts if counts.ndim == 2 else np.column_stack([counts, data["trials"] - counts])
    probit, totals = "Probit" in type(model["y"].owner.op).__name__, []
    for i in range(0, draws.sizes["draw"], draws.sizes["draw"] // 40):
        draw = {name: values.values[0, i] for name, values in draws.items()}
        eta = draw["baseline"] + data["centred"] @ draw["coefficients"]
        eta += draw["effects"][data["members"]] if "effects" in draw else 0
        totals.append(chances.log_sequence(eta.reshape(len(eta), -1), counts, probit).sum())
    return np.array(totals)


def check_against_memory(fit, table, options):
    whole = Recipe.of(NAME, table, None, options)
    model, draws = whole.build(), fit.idata["posterior"].to_dataset()
    assert fit.options | {"scaling": None} == whole.options
    assert dict(model.coords, pattern=0) == dict(fit.model.coords, pattern=0)
    error = np.std(log_likelihoods(model, draws) - log_likelihoods(fit.model, draws))
    assert error < 1.5 * rounds.TOLERANCE  # 40 other draws estimate it to about a quarter
    assert error / 4 < fit.reduction["error"] <= min(rounds.TOLERANCE, 4 * error)
    assert len(fit.data) < len(table) / 1.5
    slopes = {"slopes": draws["slopes"].values[0, 0]}
    scaled = model["coefficients"].eval(slopes, mode="FAST_COMPILE")
    assert scaled == pytest.approx(draws["coefficients"].values[0, 0], rel=1e-9)


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    table, options = simulated()
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch)
        fit = bz.fit(NAME, folder(table, tmp_path_factory.mktemp("rare")), **options, **SHORT)
    return fit, table, options


def test_few_events_have_the_likelihood_and_priors_of_the_whole_table(rare):
    fit, table, options = rare
    assert 10 < (events := (table["y"] == "+").sum()) < 30
    check_against_memory(fit, table, options)
    assert f"'+': {events} of 30,000 trials" in repr(fit)
    assert "on 30,000 rows" in repr(fit)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["common", "copies", "probit", "groups", "labels", "trials", "columns"]
)
def test_every_kind_of_model_has_the_likelihood_of_the_whole_table(kind, small):
    table, options = simulated(kind)
    fit = bz.fit(NAME, dd.from_pandas(table, npartitions=4), **options, **SHORT)
    check_against_memory(fit, table, options)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_a_skewed_posterior_is_the_one_in_memory(method, small):
    table, options = simulated()
    options |= {"priors": {"baseline": "Normal(-5, 2)"}, "random_seed": 1, "progressbar": False}
    whole = bz.fit(NAME, table, **options)
    reduced = bz.fit(NAME, dd.from_pandas(table, npartitions=4), method=method, **options)
    first, second = whole.summary(), reduced.summary()
    for name in ("mean", "sd"):
        noise = np.hypot(first[f"mcse_{name}"], second[f"mcse_{name}"])
        assert (abs(first[name] - second[name]) < 4 * noise).all()


def test_the_stand_in_does_not_depend_on_the_cuts_or_the_order(rare, small):
    fit, table, options = rare
    shuffled = dd.from_pandas(table.sample(frac=1, random_state=0), npartitions=5, sort=False)
    other = Recipe.of(NAME, shuffled, None, options).data
    pd.testing.assert_frame_equal(other, fit.data, rtol=1e-4)


@pytest.mark.slow
def test_other_processes_give_the_same_stand_in(tmp_path):
    table, options = simulated("common", 210_000)
    here = Recipe.of(NAME, folder(table, tmp_path), None, options)
    with ProcessPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(
            Recipe.of(NAME, tmp_path, None, options, pool).data, here.data
        )
    assert not here.reduction["exact"]


def test_verbs_answer_for_the_whole_table_or_refuse(rare, tmp_path):
    fit, table, _ = rare
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert loaded.score(table[:50]).equals(fit.score(table[:50]))
    assert loaded.predict(table[:3])["y"].max() <= 1
    assert loaded.score(table[["y", "a", "b", "c"]][:5].to_numpy()).equals(fit.score(table[:5]))
    assert loaded.calibration(table[:900])["trials"].sum() == 900
    verbs = "predict", "rates", "calibration", "loo", "waic", "kfold", "lfo", "add_log_likelihood"
    for verb in verbs:
        with pytest.raises(bz.InputError, match=r"did not keep the table's|stands for many"):
            getattr(loaded, verb)()
    with pytest.raises(bz.InputError, match="did not keep the table's rows"):
        bz.compare({"a": fit, "b": loaded})
    with pytest.raises(bz.InputError, match="needs every trial"):
        bz.fit(NAME, fit.data, **fit.options, method="polya_gamma")


@pytest.mark.slow
def test_a_poor_stand_in_is_refined_or_refused(small, monkeypatch):
    table, options = simulated()
    data = dd.from_pandas(table, npartitions=2)
    monkeypatch.setattr(rounds, "FIRST_ROWS", 40)
    fit = bz.fit(NAME, data, **options, **SHORT)
    assert fit.reduction["passes"] > 3
    check_against_memory(fit, table, options)
    monkeypatch.setattr(rounds, "calibrated", lambda terms, weights, *_: weights)
    with pytest.raises(bz.InputError, match="cannot stand for this table"):
        bz.build(NAME, data, **options)


@pytest.mark.parametrize("kind", ["labels", "groups", "trials", "columns"])
def test_few_patterns_give_the_same_draws(kind, tmp_path):
    table, options = simulated(kind, 3000)
    table = table.assign(a=table["a"].round(-2), b=table["b"] > 1)
    whole, reduced = (bz.fit(NAME, d, **options, **SHORT) for d in (table, folder(table, tmp_path)))
    assert reduced.reduction["exact"]
    assert len(reduced.data) < 300
    assert reduced.idata["posterior"].to_dataset().equals(whole.idata["posterior"].to_dataset())
    assert repr(reduced) == repr(whole)
    assert reduced.calibration().equals(whole.calibration())
    if kind == "groups":
        assert reduced.group_rates().equals(whole.group_rates())
    if kind in ("trials", "columns"):
        with pytest.raises(bz.InputError, match="did not keep"):
            reduced.loo()
        return
    ours, theirs = reduced.loo(), whole.loo()
    assert (ours.elpd, ours.se, ours.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p))
    with pytest.raises(bz.InputError, match="cannot be compared"):
        bz.compare({"a": whole, "b": reduced})


def test_compare_pairs_only_fits_that_tell_the_same_rows_apart(tmp_path):
    table = simulated("common", 2000)[0].assign(d=np.arange(2000) % 2)
    choices = {"covariates": "c"}, {"covariates": "c", "link": "probit"}
    whole, reduced = (
        {str(i): bz.fit(NAME, data, outcome="y", **own, **SHORT) for i, own in enumerate(choices)}
        for data in (table, folder(table, tmp_path))
    )
    columns = ["elpd", "elpd_diff", "dse"]
    pd.testing.assert_frame_equal(bz.compare(whole)[columns], bz.compare(reduced)[columns])
    other = bz.fit(NAME, tmp_path, outcome="y", covariates="d", **SHORT)
    with pytest.raises(bz.InputError, match="different data"):
        bz.compare(reduced | {"other": other})


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"b": [*range(2999), np.nan]}, {}, r"2\.parquet: Column 'b' has no value in row 999"),
        ({"y": [0, 1] * 1499 + [0, None]}, {}, r"2\.parquet: Column 'y' has no value in row 999"),
        ({"y": 2, "n": 1}, {"trials": "n"}, r"0\.parquet: There are more successes than trials"),
        ({"y": range(3000)}, {}, "more than 50 labels"),
        ({"y": 0, "n": 0}, {"trials": "n"}, "There are no trials"),
        ({"b": 1.5}, {}, "'b' is constant"),
        ({"b": pd.Timestamp("2020")}, {}, "'b' must hold real numbers"),
        ({}, {"covariates": ["a", "bb"]}, "did you mean 'b'"),
        ({}, {"categorical": "a"}, "'a' has more than 500 labels"),
        ({"b": np.arange(3000) % 101}, {"categorical": "b"}, "103 coefficients.*limit is 100"),
        ({"g": range(3000)}, {"group": "g"}, "more than 500 combinations"),
        ({}, {"scaling": {"a": [0, 0]}}, "positive scale"),
        ({}, {"scaling": {"c": [0, 1]}}, "no term 'c'"),
    ],
)
def test_bad_input(changes, options, words, tmp_path, small):
    table, usual = simulated("common", 3000)
    with pytest.raises(bz.InputError, match=words):
        bz.build(NAME, folder(table.assign(**changes), tmp_path), **usual | options)


def test_counts_may_be_fractions_only_if_trials_are():
    def logp(trials):
        return pm.logp(LogitBinomial.dist(trials, 0.0), 1.5).eval(mode="FAST_COMPILE")

    assert logp(2) == -np.inf
    assert logp(1.5) == pytest.approx(1.5 * np.log(0.5))
