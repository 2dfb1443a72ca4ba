"""`addp` on weighted rows, and on tables that it must reduce to them."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo import cli
from bayeszoo.datasets.durations import clock_text
from bayeszoo.inference import partitions
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.steps import shifted_screen
from bayeszoo.models.mixtures import _runner_reduction as reduction
from bayeszoo.models.mixtures._runner_fit import RunnerFit
from bayeszoo.models.mixtures._runners import quantiles
from tests.proof.harness import LIMIT, z_between

COLUMNS = {"outcome": "seconds", "age": "age", "gender": "gender", "group": "year"}
SHORT = {"draws": 50, "tune": 10, "chains": 2, "cores": 1, "random_seed": 1}

pytestmark = pytest.mark.filterwarnings("ignore:addp. NOT OK")


def banded(rows):
    """Few strata, so that each has many rows."""
    table = bz.datasets.marathon(rows)[list(COLUMNS.values())]
    return table.assign(age=table["age"].clip(20, 59) // 20 * 20)


def cut(table, parts=3):
    return dd.from_pandas(table, npartitions=parts, sort=False)


def recipe(data, **options):
    return Recipe.of("addp", data, None, COLUMNS | options)


def few_cells(patch, cells):
    patch.setattr(reduction, "CELLS", cells)
    patch.setattr(reduction, "CELLS_A_STRATUM", 1)


@pytest.fixture(scope="module")
def table():
    return banded(6000)


@pytest.fixture(scope="module")
def fit(table):
    with pytest.MonkeyPatch.context() as patch:
        few_cells(patch, 1000)
        return bz.fit("addp", cut(table), **COLUMNS, **SHORT)


@pytest.fixture(scope="module")
def whole(fit, table):
    """The same draws, held with every row."""
    own = recipe(table)
    idata = fit.idata.copy()
    del idata["quantities"]
    return RunnerFit(own, own.build(), idata, fit.run)


def test_quantiles_are_those_of_the_copies():
    values, counts = np.array([3.0, 1, 7, 2]), np.array([2, 5, 1, 3])
    shares = np.linspace(0, 1, 23)
    for method in ("linear", "nearest"):
        ours = quantiles(values, counts, shares, method == "nearest")
        assert ours == pytest.approx(np.quantile(values.repeat(counts), shares, method=method))


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_few_distinct_rows_are_kept_exactly(table, scale):
    reduced = recipe(cut(table), scale=scale)
    assert reduced.reduction == {
        "rows": 6000,
        "passes": 2,
        "exact": True,
        "width": 0,
        "weights": None,
    }
    ours = {tuple(row[:4]): row[4] for row in reduced.data.itertuples(index=False)}
    assert ours == table.value_counts().to_dict()


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_options_and_priors_are_those_of_the_whole_table(table, scale, monkeypatch):
    few_cells(monkeypatch, 500)
    ours, plain = (recipe(d, scale=scale, speed_dependent=True) for d in (cut(table), table))
    assert len(ours.data) <= 1000 and ours.data["count"].sum() == len(table)
    assert ours.options == plain.options | {"weights": "count"}
    first, second = ours.build(), plain.build()
    for name in ("centre", "sd", "basis"):
        assert first[name].get_value() == pytest.approx(second[name].get_value(), rel=1e-11)


def test_the_cut_and_the_order_do_not_matter(table, monkeypatch, tmp_path):
    few_cells(monkeypatch, 4000)
    table = table.assign(seconds=table["seconds"] // 10)  # so that many cells are symmetric
    first = recipe(cut(table, 1))
    assert first.reduction["width"] > 1
    monkeypatch.setattr(partitions, "BLOCK_ROWS", 900)
    table.rename(columns=str.title).to_parquet(tmp_path, partition_cols=["Year"])
    counted = table.value_counts().rename("n").reset_index()
    for other in (
        recipe(cut(table.sort_values("seconds"), 4)),
        recipe(tmp_path),
        recipe(cut(counted), weights="n"),
    ):
        pd.testing.assert_frame_equal(other.data, first.data, rtol=1e-11)


def test_typed_times_are_read_as_in_one_table(table):
    quick = table.assign(seconds=table["seconds"] // 4).sort_values("seconds").head(3000)
    text = quick["seconds"].map(clock_text).str.removeprefix("0:")
    typed = quick.assign(seconds=text).rename(columns={"seconds": "net"})
    assert text.head(1000).str.count(":").max() == 1  # alone, these could be hours
    ours = recipe(cut(typed), outcome="net")
    assert ours.options["clock"]
    assert ours.data["net"].equals(recipe(cut(quick)).data["seconds"])
    with pytest.raises(bz.InputError, match="could be hours or minutes"):
        recipe(cut(typed.head(1000)), outcome="net")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"seconds": 0}, {}, "b.parquet.*above 0, but row 4 has 0"),
        ({"seconds": np.nan}, {}, "b.parquet.*'seconds' has no value in row 4"),
        ({"seconds": 359_999}, {}, "b.parquet.*row 4 has 359999.0, so far from"),
        ({"seconds": 1}, {"scale": "log"}, "b.parquet.*row 4 has 1.0, so far from"),
        ({"age": 0}, {}, "b.parquet.*row 4 has 0.0, which looks like a code"),
        ({"age": 30}, {"ages": [20, 40]}, "b.parquet.*row 4 has 30.0, which is not among"),
        ({"gender": "n/a"}, {}, "b.parquet.*'gender' has no value in row 4"),
        ({"gender": "f"}, {}, "'gender' has both 'F' and 'f'"),
        ({"n": 0.5}, {"weights": "n"}, "b.parquet.*must hold counts.*row 4 has 0.5"),
        ({"n": 1e9}, {"weights": "n"}, "past addp's limit of 1,000,000,000"),
        ({}, {"weights": "age"}, "a column of their own"),
        ({}, {"age": "agee"}, "did you mean 'age'"),
        ({}, {"outcome": "year", "group": None}, "'year' is rounded"),
        ({}, {"outcome": "n"}, "'n' is constant"),
        ({}, {"outcome": "year", "group": "seconds"}, "past the limit of 300"),
    ],
)
def test_bad_tables_are_refused_by_file_and_row(table, change, options, message, tmp_path):
    good = table.head(400).astype({"seconds": float, "age": float}).assign(n=1.0)
    good.to_parquet(tmp_path / "a.parquet")
    for name, value in change.items():
        good.loc[4, name] = value
    good.to_parquet(tmp_path / "b.parquet")
    with pytest.raises(bz.InputError, match=message):
        recipe(tmp_path, **options)


def test_a_row_of_count_0_is_no_row(table):
    plain = table.head(300).assign(n=2)
    padded = pd.concat([plain.assign(n=0, seconds=0, year=1999), plain], ignore_index=True)
    for kind in (lambda own: own, cut):
        ours, theirs = (recipe(kind(own), weights="n") for own in (padded, plain))
        assert ours.options == theirs.options
        assert np.array_equal(ours.data, theirs.data)
        with pytest.raises(bz.InputError, match="no rows"):
            recipe(kind(plain.assign(n=0)), weights="n")


def test_too_many_strata_are_refused(table, monkeypatch):
    monkeypatch.setattr(reduction, "_MOST_CELLS", 2500)
    with pytest.raises(bz.InputError, match=r"12 combinations .* limit of 10 "):
        recipe(cut(table))


def test_the_measured_error_is_the_true_one_and_small(fit, whole, table):
    error = fit.reduction_error(cut(table, 2), draws=100)
    posterior = fit.idata["posterior"].to_dataset()
    exact, ours = (
        np.concatenate(list(blocks), axis=-1)[..., place] @ f.repeats
        for f in (whole, fit)
        for blocks, place in [f.pointwise(posterior, None)]
    )
    assert error.to_numpy() == pytest.approx((exact - ours).ravel(), abs=1e-6)
    assert 1e-5 < error.std() < 0.02
    with pytest.raises(bz.InputError, match="100 rows, but the fitted ones had 6,000"):
        fit.reduction_error(cut(table.head(100)))


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_verbs_answer_for_the_whole_table(fit, whole, table):
    assert "on 6,000 rows" in repr(fit)
    for name in ("median_time", "race_effect", "density"):
        assert fit.quantities()[name].values == pytest.approx(whole.quantities()[name].values)
    fits = [f.quantities()["log_likelihood"].values for f in (fit, whole)]
    assert fits[0] == pytest.approx(fits[1], abs=0.2)
    assert fit.truncation() == whole.truncation()
    whole.idata["observed_data"] = bz.sample(whole.model, 1, tune=0, chains=1)["observed_data"]
    for verb in ("loo", "waic"):
        ours, plain = (getattr(f, verb)() for f in (fit, whole))
        assert ours.n_data_points == 6000
        for field in ("elpd", "se", "p"):
            assert getattr(ours, field) == pytest.approx(getattr(plain, field), abs=0.1)
    rows = table.head(5)
    pd.testing.assert_frame_equal(fit.grade(rows), whole.grade(rows))
    pd.testing.assert_series_equal(fit.score(rows), whole.score(rows))
    assert fit.predict(rows, random_seed=1).equals(whole.predict(rows, random_seed=1))


def test_plots_count_the_runners(fit, whole, table):
    bars = fit.plot("density").axes[0].patches
    edges = [bars[0].get_x(), *(bar.get_x() + bar.get_width() for bar in bars)]
    heights = np.histogram(table["seconds"], np.array(edges) - 0.5, density=True)[0]
    assert [bar.get_height() for bar in bars] == pytest.approx(heights, abs=0.03 * heights.max())
    ours, plain = (f.plot().axes[0].collections[0] for f in (fit, whole))
    assert ours.get_sizes() == pytest.approx(plain.get_sizes())
    assert ours.get_offsets().data == pytest.approx(plain.get_offsets().data, abs=100)


@pytest.mark.parametrize(
    "verb", ["grade", "equivalent_times", "predict", "kfold", "lfo", "add_log_likelihood"]
)
def test_stand_ins_are_never_taken_for_runners(fit, verb):
    with pytest.raises(bz.InputError, match="rows stands for many"):
        getattr(fit, verb)()


def test_simulation_is_refused(table):
    with pytest.raises(bz.InputError, match="stands for many"):
        bz.simulate("addp", cut(table), **COLUMNS)


def test_cells_that_are_wide_beside_sigma_are_not_ok(fit):
    assert not any("coarse" in problem for problem in fit.diagnose().problems)
    wide = replace(fit.recipe, reduction=fit.reduction | {"width": 1024})
    assert "too coarse" in repr(type(fit)(wide, fit.model, fit.idata, fit.run).diagnose())


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_compare_pairs_only_equal_stand_ins(fit, table, monkeypatch):
    few_cells(monkeypatch, 1000)
    one = bz.fit("addp", cut(table), truncation=1, genders=["F", "M"], **COLUMNS, **SHORT)
    ranks = bz.compare({"many": fit, "one": one})
    assert ranks.loc["one", "elpd_diff"] == pytest.approx(one.loo().elpd - fit.loo().elpd)
    logged = bz.fit("addp", cut(table), truncation=1, scale="log", **COLUMNS, **SHORT)
    with pytest.raises(bz.InputError, match="made on the log scale"):
        bz.compare({"linear": one, "log": logged})


def test_a_loaded_fit_is_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit) and loaded.reduction == fit.reduction
    assert loaded.scored() == fit.scored()


def test_command_line(table, tmp_path, capsys):
    table.head(500).to_parquet(tmp_path / "races", partition_cols=["year"])
    options = "--outcome seconds --age age --group year --draws 5 --tune 1 --chains 1"
    cli.main(["fit", "addp", str(tmp_path / "races"), *options.split()])
    assert "addp on 500 rows" in capsys.readouterr().out


@pytest.mark.slow
def test_agrees_with_the_fit_in_memory(monkeypatch):
    table, options = banded(20_000), COLUMNS | {"draws": 150, "tune": 50, "cores": 1}

    def judged(data, seed):
        # A fit's own densities are at points that it chooses, which differ from run to run.
        fit = bz.fit("addp", data, random_seed=seed, **options)
        return fit.quantities().assign(density=fit.density(table.head(7)))

    plain = judged(table, 1)
    few_cells(monkeypatch, 4000)
    monkeypatch.setattr(shifted_screen, "MANY", 0)
    monkeypatch.setattr(shifted_screen, "SAVING", 1)
    ours = judged(cut(table), 2)
    for name, values in plain.items():
        first, second = (np.reshape(v.values, (4, 150, -1)) for v in (values, ours[name]))
        for i in range(first.shape[-1]):
            assert z_between(first[..., i], second[..., i]) < LIMIT, name
