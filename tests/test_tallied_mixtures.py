"""Mixtures of rows with counts, and of tables that outgrow memory. All data are simulated."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo import cli
from bayeszoo.inference.graph import point_function
from bayeszoo.inference.kernels.tallied.cells import Cells
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.mixtures import _reduction, _tallied_fit
from tests.proof.harness import LIMIT, z_between

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")

SHORT = {"draws": 30, "tune": 3, "chains": 2, "random_seed": 1, "progressbar": False}


def two_groups(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=rows) + 7.0 * (rng.random(rows) < 0.3)


def cut(table, parts=3):
    return dd.from_pandas(pd.DataFrame(table), npartitions=parts)


def reduced(data, **options):
    return Recipe.of("dp_mixture", data, None, options)


def log_density(model):
    terms = [pm.logp(rv, model.rvs_to_values[rv]).sum() for rv in model.observed_RVs]
    rng = np.random.default_rng(0)
    point = {k: v + 0.3 * rng.normal(size=v.shape) for k, v in initial_point(model).items()}
    return point_function(model, {"x": terms[0]})(point)["x"]


@pytest.fixture
def few_cells(monkeypatch):
    monkeypatch.setattr(_reduction, "MOST_VALUES", 2048)


@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_ties_give_the_graph_of_the_whole_table(columns):
    table = pd.DataFrame({"a": two_groups(3000).round(), "b": two_groups(3000, 1).round()})
    table.loc[::7, "a"] = table.loc[::11, "b"] = np.nan
    options = {"columns": columns, "truncation": 3}
    recipe, whole = reduced(cut(table), **options), reduced(table, **options)
    assert recipe.reduction == {"exact": True, "passes": 1, "rows": 3000, "weights": None}
    assert len(recipe.data) == len(table[columns].drop_duplicates())
    assert recipe.options["resolution"] == whole.options["resolution"] == dict.fromkeys(columns, 1)
    assert log_density(recipe.build()) == pytest.approx(log_density(whole.build()), rel=1e-11)


HARD = {
    "plain": lambda x: x,
    "offset": lambda x: x + 1e9,
    "outliers": lambda x: np.append(x + 1000, [-1e7, 3e8]),
    "heavy tails": lambda x: x / np.random.default_rng(1).normal(size=len(x)),
    "narrow": lambda x: np.where(x > 4, 7 + 1e-5 * x, x),
    "heap and gaps": lambda x: np.where(x > 7, np.nan, np.maximum(x, 0)),
}


@pytest.mark.parametrize("case", HARD)
def test_nodes_keep_the_priors_and_ignore_order_and_cuts(case, few_cells):
    x = HARD[case](two_groups(40_000))
    recipe, other = reduced(cut({"x": x}, 1)), reduced(cut({"x": np.sort(x)[::-1]}, 5))
    assert not recipe.reduction["exact"]
    assert recipe.data["count"].sum() == len(x)
    pd.testing.assert_frame_equal(recipe.data, other.data, rtol=1e-12, atol=1e-9)
    model, sd = recipe.build(), np.nanstd(x)
    assert model["centre"].get_value() == pytest.approx(np.nanmean(x), rel=1e-14, abs=1e-9 * sd)
    assert model["scale"].get_value() == pytest.approx(sd, rel=1e-8)
    low, high = np.nanquantile(x, [0.2, 0.6])

    @np.errstate(invalid="ignore")
    def total(values, counts=1):
        narrow = stats.norm.logpdf(values, high, (high - low) / 10)
        return np.nansum(
            counts * np.logaddexp(narrow, stats.cauchy.logpdf(values, low, high - low))
        )

    assert total(*recipe.data.to_numpy().T) == pytest.approx(total(x), abs=0.02)


def test_rounding_does_not_choose_the_node_of_a_symmetric_cell_s_odd_row():
    cell = Cells.of(np.arange(3.0), np.ones(3, int)).pooled(np.zeros(1, int))
    first, second = (cell._replace(cubes=cell.cubes + slip).nodes() for slip in (-1e-13, 1e-13))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("spell", [str, Decimal])
def test_by_default_numbers_that_are_text_are_modelled_as_in_memory(spell, tmp_path):
    table = pd.DataFrame({"a": np.arange(12.0), "b": [spell(i % 5) for i in range(12)], "c": "w"})
    table.loc[:5, "b"] = None
    table.to_parquet(tmp_path / "a.parquet")
    assert reduced(tmp_path).options["columns"] == reduced(table).options["columns"] == ["a", "b"]
    with pytest.raises(bz.InputError, match="'b' must hold numbers, but row 1 has '2,5'"):
        reduced(cut({"a": [1.0, 2, 3], "b": ["1", "2,5", "3"]}))


def test_a_row_of_count_0_is_not_read_in_memory_or_not():
    table = pd.DataFrame({"x": [np.inf, np.inf, 1, 2, 3, 3], "n": [0, 0, 4, 5, 0, 6]})
    for data in (table, cut(table)):
        assert reduced(data, weights="n").data.to_numpy().tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize("columns", [None, "x"])
def test_a_table_past_the_limit_is_refused_before_it_is_read(columns):
    table = pd.DataFrame({"x": np.broadcast_to(np.inf, 10**7 + 1)}, copy=False)
    with pytest.raises(bz.InputError, match="10,000,000 cells"):
        reduced(table, columns=columns)


def test_rounding_is_found_among_too_many_values_to_tally(few_cells):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.append(rng.poisson(4, 20), np.arange(3000)) + 0.5})
    table["n"] = np.append(np.full(20, 10**6), np.ones(3000, int))
    recipe = reduced(cut(table), weights="n")
    assert not recipe.reduction["exact"]
    assert recipe.options["resolution"] == reduced(table, weights="n").options["resolution"]
    assert recipe.options["resolution"] == {"x": 1}
    assert reduced(cut(table), weights="n", resolution=0).options["resolution"] == {"x": 0}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (np.random.default_rng(0).random((10_001, 2)), {}, "at most 10,000 distinct rows"),
        ({"x": [1.0, 2, np.inf]}, {}, "must be finite, but row 2"),
        ({"x": [1.0, 1, 1]}, {}, "'x' is constant"),
        ({"x": [1.0]}, {}, "only one row"),
        ({"x": [np.nan] * 3}, {}, "'x' has no values"),
        ({"x": [1.0, 2]}, {"columns": "y"}, "column 'y'"),
        ({"x": [1.0, 2]}, {"resolution": -1}, "rounding step"),
        ({"x": [1.0, 2]}, {"weights": "n"}, "column 'n'"),
        ({"x": [1.0, 2]}, {"weights": ["x"]}, "name of one column"),
        ({"x": [1.0, 2]}, {"weights": "x", "columns": "x"}, "again in 'weights'"),
        ({"x": [1.0, 2], "n": [1, 0.5]}, {"weights": "n"}, "must hold counts"),
    ],
)
def test_bad_input_is_refused_in_memory_or_not(table, options, message):
    for data in [cut(table, 1), table][: 1 + isinstance(table, dict)]:
        with pytest.raises(bz.InputError, match=message):
            reduced(data, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows")
    x = two_groups(80_000)
    x[:10] = np.nan
    for i, part in enumerate(np.split(x, 2)):
        pd.DataFrame({"X": part, "note": "a"}).to_parquet(path / f"{i}.parquet")
    return path


@pytest.fixture(scope="module")
def fit(folder):
    return bz.fit("dp_mixture", folder, columns="x", truncation=12, **SHORT)


def test_verbs_answer_for_the_whole_table(fit, folder, tmp_path):
    rows = pd.read_parquet(folder).rename(columns={"X": "x"})
    assert "80,000 rows" in repr(fit)
    assert "Rows with no values at all: 10." in repr(fit)
    for merge in (True, False):
        table = fit.components(merge)
        assert table["size"].sum() == pytest.approx(80_000, rel=0.05)
    large = fit.components().iloc[:2]
    assert large["weight"].tolist() == pytest.approx([0.7, 0.3], abs=0.01)
    assert large["size"].tolist() == pytest.approx([56_000, 24_000], rel=0.02)
    assert (fit.cluster_sizes().sum(1) == 80_000).all()
    assert fit.clusters([0.0, 7.0]).tolist() == [0, 1]
    assert fit.outlier_scores([0.0, 30.0]).gt(3).tolist() == [False, True]
    assert float(fit.density(0.0).mean()) == pytest.approx(0.7 / np.sqrt(2 * np.pi), rel=0.02)
    assert float(fit.predict(rows[:50], random_seed=1)["x"].mean()) == pytest.approx(2.1, abs=0.3)
    assert float(fit.new_clusters().mean()) < 1e-4
    scores = fit.score(rows)
    for criterion in (fit.loo(), fit.waic()):
        assert criterion.n_data_points == 80_000
        assert criterion.elpd + criterion.p == pytest.approx(scores.sum(), abs=0.01)
    terms = scores - np.log(fit.density(rows)).var(("chain", "draw"), ddof=1).values
    assert fit.waic().elpd == pytest.approx(terms.sum(), abs=0.01)
    assert fit.waic().se == pytest.approx(terms.std() * np.sqrt(80_000), rel=1e-5)
    bars = fit.plot().axes[0].patches
    assert max(bar.get_height() for bar in bars) == pytest.approx(0.279, rel=0.05)
    for kind in ("clusters", "count", "sizes"):
        fit.plot(kind)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.reduction == fit.reduction
    pd.testing.assert_series_equal(loaded.score(rows[:20]), scores[:20])


def test_the_error_is_measured_and_judged(fit, folder, monkeypatch):
    assert 0 < fit.reduction_error(folder).std() < fit.reduction["error"] < 0.005
    with pytest.raises(bz.InputError, match="have 2 rows"):
        fit.reduction_error(cut({"x": [1.0, 2]}))
    assert "nodes" not in str(fit.diagnose())
    monkeypatch.setattr(_tallied_fit, "MAX_ERROR", 0.0)
    assert "nodes" in str(type(fit)(fit.recipe, fit.model, fit.idata, fit.run).diagnose())


@pytest.mark.parametrize(
    "verb",
    [
        "clusters",
        "memberships",
        "outlier_scores",
        "predict",
        "coclustering",
        "kfold",
        "lfo",
        "add_log_likelihood",
    ],
)
def test_verbs_that_need_the_rows_refuse(fit, verb):
    with pytest.raises(bz.InputError, match="rows stands for many"):
        getattr(fit, verb)()


def test_compare_counts_every_row_and_pairs_only_equal_tallies():
    table = pd.DataFrame({"x": two_groups(300).round()}).value_counts().reset_index()
    options = SHORT | {"weights": "count"}
    fits = {str(k): bz.fit("gaussian_mixture", table, components=k, **options) for k in (1, 2)}
    gap = fits["1"].loo().elpd - fits["2"].loo().elpd
    assert bz.compare(fits).loc["1", "elpd_diff"] == pytest.approx(gap)
    assert gap < -100
    assert fits["2"].clusters().tolist() == (table["x"] > 3.5).astype(int).tolist()
    other = bz.fit("gaussian_mixture", table.assign(count=table["count"] + 1), **options)
    with pytest.raises(bz.InputError, match="different data"):
        bz.compare({"one": fits["2"], "other": other})


@pytest.mark.slow
def test_the_command_line_takes_a_folder(folder, capsys):
    cli.fit("pitman_yor_mixture", str(folder), "--truncation=10", "--draws=10", "--tune=2")
    assert "80,000 rows" in capsys.readouterr().out


@pytest.mark.slow
def test_a_reduced_fit_agrees_with_that_of_all_the_rows():
    from benchmarks.cases import simulated

    table = pd.DataFrame({"x": simulated(100_000)[:, 0]})
    options = {"draws": 150, "chains": 2, "random_seed": 1, "progressbar": False}
    whole, small = (bz.fit("dp_mixture", data, **options) for data in (table, cut(table)))
    assert not small.reduction["exact"]
    found = [
        {name: fit.quantities()[name].values for name in ("alpha", "n_clusters", "log_likelihood")}
        | {x: fit.density(x).values[..., 0] for x in (-1.0, 0.0, 1.5, 4.0, 8.0, 13.0)}
        for fit in (whole, small)
    ]
    for name, draws in found[0].items():
        assert z_between(draws, found[1][name]) < LIMIT, name
        assert found[1][name].std() == pytest.approx(draws.std(), rel=0.3), name


@pytest.mark.slow
def test_a_million_tied_rows_of_two_columns():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(10**6, 2)) + np.outer(rng.random(10**6) < 0.3, [6, 3])
    rows = rows.round()
    rows[::50, 1] = np.nan
    fit = bz.fit("gaussian_mixture", cut(rows), **SHORT | {"draws": 5})
    found = fit.components()[["weight", "mean[0]", "mean[1]", "sd[0]", "sd[1]"]].to_numpy()
    assert found == pytest.approx(np.array([[0.7, 0, 0, 1, 1], [0.3, 6, 3, 1, 1]]), abs=0.01)
    fit.plot()
