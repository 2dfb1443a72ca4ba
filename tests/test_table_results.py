"""What all models of a table share: individuals as units, margins, new individuals and gaps."""

import itertools
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference import comparison
from bayeszoo.inference.psis import leave_one_out
from bayeszoo.models.tables._table_fit import TableFit

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")


def short(data, **options):
    settings = {"draws": 200, "tune": 50, "chains": 2, "cores": 1, "random_seed": 1}
    return bz.fit("latent_class", data, **settings | options)


def as_rows(cells):
    rows = cells.loc[cells.index.repeat(cells["Freq"])].drop(columns="Freq")
    return rows.sample(frac=1, random_state=0).set_axis([f"p{i}" for i in range(len(rows))])


@pytest.fixture(scope="module")
def cells():
    return bz.datasets.load("values")


@pytest.fixture(scope="module")
def two(cells):
    return short(cells, weights="Freq", classes=2)


@pytest.fixture(scope="module")
def one(cells):
    return short(cells, weights="Freq", classes=1, draws=1000)


@pytest.fixture(scope="module")
def by_row(cells):
    return short(as_rows(cells), classes=2)


@pytest.mark.parametrize("ic", ["loo", "waic", pytest.param("kfold", marks=pytest.mark.slow)])
def test_rows_and_cells_give_the_same_criteria(two, by_row, ic):
    xr.testing.assert_equal(two.quantities(), by_row.quantities())
    options = {"folds": 2} if ic == "kfold" else {}
    ours, theirs = (getattr(fit, ic)(**options) for fit in (two, by_row))
    assert (ours.elpd, ours.se, ours.p) == (theirs.elpd, theirs.se, theirs.p)
    assert ours.n_data_points == ours.elpd_i.size == 216
    terms = theirs.elpd_i.values
    assert (ours.elpd, ours.se) == pytest.approx((terms.sum(), 216**0.5 * terms.std(ddof=1)))
    assert not bz.compare({"cells": two, "rows": by_row}, ic, **options)["elpd_diff"].any()


def test_terms_belong_to_their_rows(two, by_row):
    terms, posterior = by_row.loo().elpd_i.to_series(), by_row._pointwise_draws()
    assert terms.index.equals(by_row.data.index)
    logs = by_row._log_probabilities(posterior, by_row.patterns.like(by_row.data))
    assert terms.to_numpy() == pytest.approx(leave_one_out(logs.T.copy())[0])
    assert np.bincount(two.loo().elpd_i["row"]).tolist() == two.data["Freq"].tolist()


def test_loo_of_one_class_is_the_closed_form(cells, one):
    margins = [cells.groupby(item)["Freq"].sum() for item in "ABCD"]
    exact = sum((counts * np.log(counts / (216 + 1))).sum() for counts in margins)
    assert one.loo().elpd == pytest.approx(exact, abs=0.3)


def test_ranking_by_pattern_is_arvizs_by_individual(cells, one, two):
    fits = {"one": one, "two": two, "three": short(cells, weights="Freq", classes=3)}
    ours = bz.compare(fits).drop(columns="ok")
    theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=0.01)


@pytest.mark.parametrize("ic", ["loo", "waic", "kfold"])
def test_the_order_of_items_and_levels_changes_no_comparison(cells, ic):
    """A saturated model's posterior is the same however its table is laid out."""
    levels = {"A": sorted(set(cells["A"]), reverse=True)}
    run = {"weights": "Freq", "draws": 2000, "chains": 1, "cores": 1, "random_seed": 1}
    fits = {
        "plain": bz.fit("loglinear", cells, **run),
        "turned": bz.fit("loglinear", cells[["C", "A", "Freq", "D", "B"]], levels=levels, **run),
    }
    table = bz.compare(fits, ic, **({"folds": 2} if ic == "kfold" else {}))
    assert abs(table[["elpd_diff", "dse"]]).max(axis=None) < {"loo": 1e-9}.get(ic, 0.5)


def test_a_level_that_never_occurs_is_no_other_data(cells, two):
    levels = {"B": ["never", *sorted(set(cells["B"]))]}
    fits = {"two": two, "wider": short(cells, weights="Freq", classes=2, levels=levels)}
    gaps = fits["wider"].loo().elpd_i.values - two.loo().elpd_i.values
    assert bz.compare(fits)["dse"].max() == pytest.approx(216**0.5 * gaps.std())


def test_other_counts_are_other_data(two):
    data = two.data.assign(Freq=two.data["Freq"][::-1].to_numpy())
    other = type(two)(replace(two.recipe, data=data), two.model, two.idata, two.run)
    with pytest.raises(bz.InputError, match="different data"):
        bz.compare({"two": two, "other": other})


def test_folds_leave_out_individuals_at_random(two, by_row, monkeypatch):
    kept = []
    monkeypatch.setattr(
        comparison, "_refit", lambda recipe, *_: kept.append(recipe.data["count"]) or two
    )
    for seed in range(60):
        (by_row if seed % 2 else two).kfold(4, random_seed=seed)
    held = two.patterns.counts - np.reshape(kept, (60, 4, -1))
    assert (held.sum(1) == two.patterns.counts).all()
    assert (held.sum(2) == 54).all()
    law = stats.hypergeom(216, two.patterns.counts, 54)
    assert (held.var((0, 1)) / law.var()).mean() == pytest.approx(1, abs=0.1)


def test_billions_cost_what_their_patterns_cost(cells):
    huge = cells.assign(Freq=cells["Freq"] * 10**8)
    fits = {classes: short(huge, weights="Freq", classes=classes, chains=1) for classes in (1, 2)}
    loo, folds = fits[2].loo(), fits[1].kfold(2)
    assert loo.n_data_points == folds.n_data_points == 216 * 10**8
    assert loo.elpd / 10**8 == pytest.approx(-504.468, abs=0.01)
    assert folds.elpd / 10**8 == pytest.approx(-543.650, abs=0.01)
    table = bz.compare({str(classes): fit for classes, fit in fits.items()})
    assert table.loc["1", "elpd_diff"] / 10**8 == pytest.approx(504.468 - 543.650, abs=0.01)
    assert table.loc["2", "weight"] == pytest.approx(1, abs=0.01)
    assert fits[2].components()["size"].sum() == 216 * 10**8
    with pytest.raises(bz.InputError, match="limit is 5,000,000"):
        fits[2].add_log_likelihood()


def test_margins_are_sums_of_the_whole_table(two):
    whole = two.margin(list("ABCD"))
    scores = np.log(whole.mean(("chain", "draw")).to_series())
    assert two.score(scores.index.to_frame()).to_numpy() == pytest.approx(scores.to_numpy())
    pair = whole.sum(["B", "D"]).transpose(..., "C", "A")
    xr.testing.assert_allclose(two.margin(["C", "A"]), pair)
    xr.testing.assert_allclose(two.margin("C", given="A"), pair / pair.sum("C"))
    level = pair["A"].values[1]
    given = (pair / pair.sum("C")).sel(A=level, drop=True)
    xr.testing.assert_allclose(two.margin("C", given={"A": level}), given)


def test_cramers_v_is_that_of_the_population(two):
    tables = two.margin(["B", "D"]).values.reshape(-1, 2, 2)
    values = abs(np.linalg.det(tables)) / np.sqrt(tables.sum(1).prod(1) * tables.sum(2).prod(1))
    expected = [values.mean(), values.std(), *np.quantile(values, [0.055, 0.945])]
    assert two.cramers_v().loc["B", "D"].tolist() == pytest.approx(expected)


def test_a_declared_level_that_never_occurs_keeps_its_place(tmp_path):
    grades = pd.Categorical(["low", "low", "high"], ["low", "mid", "high"], ordered=True)
    data = pd.DataFrame({"A": [1, 1, 1], "draw": [True, True, False], "grade": grades})
    short(data, levels={"A": [1, 0]}, classes=1, draws=1000).save(tmp_path / "fit.nc")
    fit = bz.load(tmp_path / "fit.nc")
    assert fit.data["grade"].dtype == grades.dtype
    table = fit.margin("grade", given="A").mean(("chain", "draw"))
    assert (list(table["grade"]), list(table["A"])) == (["low", "mid", "high"], [1, 0])
    assert table.values == pytest.approx(np.array([[3, 3], [1, 1], [2, 2]]) / 6, abs=0.02)
    assert fit.profiles().loc[0, "grade"].index.tolist() == ["low", "mid", "high"]
    assert "draw=True" in repr(fit)
    predicted = fit.predict(random_seed=1)
    assert set(predicted["grade"].values.ravel()) == {"low", "mid", "high"}
    assert predicted["draw_"].dtype == bool
    with pytest.raises(bz.InputError, match=r"'A'.* 2"):
        fit.score(data.assign(A=2))


@pytest.fixture(scope="module", params=[False, True], ids=["labels", "genotypes"])
def gapped(request):
    """Items of unequal sizes, with missing cells."""
    data = bz.datasets.survey(300, 4, 2, levels=3, separation=0.7, missing=0.15)
    if request.param:
        other = bz.datasets.survey(300, 4, 2, levels=3, separation=0.7).astype(str)
        data = data.astype(str) + "/" + other
    return short(data, classes=2, genotypes=request.param)


def test_predictions_follow_the_table(gapped):
    items = list(gapped.patterns.items[:3])
    table = gapped.margin(items).mean(("chain", "draw")).to_series()
    drawn = gapped.predict(gapped.data.head(50), random_seed=1).to_dataframe()[items]
    counts = drawn.value_counts().reindex(table.index, fill_value=0)
    assert stats.chisquare(counts, table * len(drawn)).pvalue > 0.001


def test_shortcuts_agree_with_the_general_definitions(gapped):
    draws, codes = gapped._pointwise_draws().isel(draw=slice(20)), gapped.patterns.codes
    assert gapped._margin(draws, [3, 0]) == pytest.approx(TableFit._margin(gapped, draws, [3, 0]))
    assert (gapped._likeliest(draws, codes) == TableFit._likeliest(gapped, draws, codes)).all()
    draw, rows = draws.isel(chain=[0], draw=[0]), np.tile([-1, -1, -1, 0], (5000, 1))
    law = gapped._margin(draw, [0, 1, 3])[0, ..., 0]
    for completed in (type(gapped)._completed, TableFit._completed):
        filled = completed(gapped, np.random.default_rng(0), draw, rows)
        counts = np.bincount(np.ravel_multi_index(filled.T[:2], law.shape), minlength=law.size)
        assert stats.chisquare(counts, 5000 * law.ravel() / law.sum()).pvalue > 0.001


def test_imputation_fills_the_gaps_and_nothing_else(gapped):
    data = gapped.data.assign(note="kept")
    tables = [gapped.impute(data), *gapped.impute(data, draws=2, random_seed=1)]
    for table in tables:
        assert table.notna().all(axis=None)
        pd.testing.assert_frame_equal(table.mask(data.isna()), data)
    assert not any(a.equals(b) for a, b in itertools.combinations(tables, 2))


def test_nothing_to_impute(two):
    for table in (two.impute(), *two.impute(draws=1)):
        pd.testing.assert_frame_equal(table, two.data)


def test_simulated_cells_follow_the_truth(cells):
    data, truth = bz.simulate(
        "latent_class", cells.assign(Freq=10**9), weights="Freq", classes=2, random_seed=1
    )
    assert data["Freq"].sum() == 16 * 10**9
    shares = np.concatenate([data.groupby(item)["Freq"].sum() / 16e9 for item in "ABCD"])
    assert shares == pytest.approx(truth["weights"].values @ truth["profiles"].values, abs=1e-4)


def test_new_rows_need_no_counts(cells, two, tmp_path):
    rows = cells.drop(columns="Freq")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for form in (rows, rows.to_numpy(), tmp_path / "rows.csv"):
        pd.testing.assert_series_equal(two.score(form), two.score(cells))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.margin("a"), "did you mean 'A'"),
        (lambda fit: fit.margin("A", given="A"), "each once"),
        (lambda fit: fit.margin("A", given={"B": "x"}), "'B'.*'x'"),
        (lambda fit: fit.cramers_v("A"), "two columns"),
        (lambda fit: fit.kfold(217), "from 2 to 216"),
        (lambda fit: fit.impute(fit.data.assign(A=None), draws=2), "one row for each"),
        (lambda fit: fit.plot("profile"), "did you mean 'profiles'"),
        (lambda fit: fit.subsamples(), "fixed"),
    ],
)
def test_bad_requests(two, call, message):
    with pytest.raises(bz.InputError, match=message):
        call(two)
