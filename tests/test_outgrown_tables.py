"""The models of tables on a Dask DataFrame or a folder of Parquet files. All data are simulated."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.inference import partitions
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.tables import _reduction

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
SHORT = {"draws": 50, "tune": 30, "chains": 2, "random_seed": 1, "progressbar": False}


def survey(rows=600):
    rng = np.random.default_rng(0)
    agrees = rng.random((4, rows)) < np.where(rng.random(rows) < 0.4, 0.85, 0.2)
    table = pd.DataFrame(
        {
            "a": np.where(rng.random(rows) < 0.1, np.nan, agrees[0]),
            "count": np.where(rng.random(rows) < 0.1, None, np.where(agrees[1], "yes", "no")),
            "c": np.array(["z", "m", "a"])[agrees[2] * rng.integers(1, 3, rows)],
            "d": agrees[3],
        }
    )
    return table.sort_values("c", ascending=False, ignore_index=True)


def folder(table, path, files=4):
    """Each file has only its own categories."""
    for i, rows in enumerate(np.array_split(np.arange(len(table)), files)):
        table.iloc[rows].astype({"c": "category"}).to_parquet(path / f"{i}.parquet")
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("latent_class", {}),
        pytest.param("loglinear", {"order": 2}, marks=pytest.mark.slow),
        pytest.param("collapsed_tucker", {}, marks=pytest.mark.slow),
    ],
)
def test_draws_and_criteria_are_those_of_the_table_in_memory(name, options, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "BLOCK_ROWS", 70)
    table = survey()
    whole, reduced = (bz.fit(name, d, **options, **SHORT) for d in (table, folder(table, tmp_path)))
    assert reduced.idata["posterior"].to_dataset().equals(whole.idata["posterior"].to_dataset())
    assert len(reduced.data) == len(table.drop_duplicates())
    assert not reduced.data.index.isin(table.index).any()
    assert "on 600 rows" in repr(reduced)
    reduced.save(tmp_path / "_fit.nc")
    loaded = bz.load(tmp_path / "_fit.nc")
    assert loaded.reduction == reduced.reduction
    assert bz.compare({"a": whole, "b": loaded}, "waic")["elpd_diff"].abs().max() < 1e-9
    assert loaded.score(table[:5]).equals(whole.score(table[:5]))


@pytest.mark.parametrize("cuts", [1, 7])
def test_a_column_of_counts_is_added_up(cuts):
    table = survey().assign(N=lambda t: (t["c"] != "z") * (t.index % 4))
    recipes = (
        Recipe.of("latent_class", data, None, {"weights": "n", "levels": {"count": ["yes", "no"]}})
        for data in (table, dd.from_pandas(table, npartitions=cuts))
    )
    whole, reduced = (recipe.build() for recipe in recipes)
    assert whole.coords == reduced.coords
    for name in ("patterns", "repeats"):
        assert np.array_equal(whole[name].get_value(), reduced[name].get_value())


def test_declared_categories_keep_their_order_and_a_level_named_all_is_no_total(tmp_path):
    kinds = pd.CategoricalDtype(["none", "some", "all"], ordered=True)
    table = pd.DataFrame(
        {"a": pd.Categorical(["all", "none"] * 4, dtype=kinds), "b": [0, 0, 1, 1] * 2}
    )
    for i in range(2):
        table.to_parquet(tmp_path / f"{i}.parquet")
    assert Recipe.of("latent_class", tmp_path, None, {}).data["a"].dtype == kinds


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({}, {"columns": ["a", "dd"]}, "did you mean 'd'"),
        ({}, {"weights": "n"}, "no column 'n'"),
        ({"Freq": 2}, {}, "name it as 'weights'"),
        ({"n": [1] * 599 + [-1]}, {"weights": "n"}, r"3\.parquet.*row 149 has -1"),
        ({"n": 0}, {"weights": "n"}, "must add up to between 1"),
        ({}, {"levels": {"c": ["z", "m"]}}, r"In \d\.parquet: In column 'c', row \d+ has 'a'"),
        ({"e": np.arange(600) % 50 / 7}, {"columns": "e"}, "'e' has 50 different values"),
    ],
)
def test_bad_input(changes, options, words, tmp_path):
    with pytest.raises(bz.InputError, match=words):
        bz.build("latent_class", folder(survey().assign(**changes), tmp_path), **options)


def test_too_many_patterns_are_refused_before_the_rest_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(_reduction, "MOST_PATTERNS", 200)
    table = survey().assign(id=range(600), n=[1] * 599 + [-1])
    with pytest.raises(bz.InputError, match=r"more than 200 different rows.*'id'"):
        bz.build("latent_class", folder(table, tmp_path), weights="n")


@pytest.mark.slow
def test_billions_of_individuals_cost_only_their_patterns(tmp_path):
    rng, chances = np.random.default_rng(0), np.array([[0.85], [0.2]])
    cells = np.indices((2,) * 5).reshape(5, -1).T
    law = [0.4, 0.6] @ (chances ** cells.sum(1) * (1 - chances) ** (5 - cells.sum(1)))
    table = pd.DataFrame(cells, columns=list("abcde")).assign(n=rng.multinomial(1.5e9, law))
    data = dd.from_pandas(pd.concat([table] * 2, ignore_index=True), npartitions=3)
    fit = bz.fit("latent_class", data, weights="n", classes=2, **SHORT | {"draws": 200})
    assert fit.individuals == 3 * 10**9
    tracemalloc.start()
    loo, text = fit.loo(), repr(fit)
    for kind in ("profiles", "memberships", "coclustering", "association"):
        fit.plot(kind)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert "3,000,000,000 individuals" in text
    assert loo.elpd / 3e9 == pytest.approx(law @ np.log(law), abs=2e-4)
    assert sorted(fit.components(merge=False)["weight"]) == pytest.approx([0.4, 0.6], abs=2e-4)
    with pytest.raises(bz.InputError):
        fit.predict()


def test_cells_without_their_weights_are_refused():
    cells = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [40, 7, 12, 31]})
    with pytest.raises(bz.InputError, match="'n' looks like the cells' counts"):
        bz.build("latent_class", dd.from_pandas(cells, npartitions=2))


def test_times_are_not_paired_with_patterns_that_happen_to_be_one_a_row(tmp_path):
    table = survey().drop_duplicates()
    fit = bz.fit("latent_class", folder(table, tmp_path), **SHORT)
    with pytest.raises(bz.InputError, match="did not keep the table's rows"):
        fit.lfo(time=np.arange(len(table)) // 5)
