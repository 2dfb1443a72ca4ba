"""Hidden cells, the criteria and the metrics of the matrix models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayeszoo as bz
from bayeszoo.datasets import capabilities
from bayeszoo.models.factors._metrics import RowSums, perplexities, umass

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning", "ignore:.* all zero")

PLANTED = capabilities(truth=True)  # the example
HIDDEN = np.random.default_rng(1).random(PLANTED.data.shape) < 0.05
SHORT = {"draws": 100, "tune": 50, "chains": 2, "cores": 1, "random_seed": 1}


@pytest.fixture(scope="module")
def masked():
    return bz.fit("sparse_pfa", PLANTED.data.mask(HIDDEN), **SHORT)


def test_a_masked_value_changes_nothing(masked):
    spoilt = np.ma.array(np.where(HIDDEN, 99, PLANTED.data), mask=HIDDEN)
    other = bz.fit("sparse_pfa", spoilt, **SHORT)
    xr.testing.assert_equal(other.quantities(), masked.quantities())
    assert np.array_equal(other.expected(), masked.expected())


def test_hidden_cells_are_imputed_and_not_taken_for_zeros(masked):
    rates = PLANTED.rates.to_numpy()[HIDDEN]
    assert masked.expected().to_numpy()[HIDDEN].mean() == pytest.approx(rates.mean(), rel=0.05)
    cells = masked.score_hidden(PLANTED.data.iloc[::-1, ::-1])
    assert cells["value"].equals(PLANTED.data.stack()[HIDDEN.ravel()].astype(float))
    best = stats.poisson.logpmf(cells["value"], rates).mean()
    assert best - 0.06 < cells["score"].mean() < best + 0.01
    assert masked.perplexity(PLANTED.data)["log_perplexity"] == -cells["score"].mean()


def test_loo_by_cell_is_what_hiding_the_cell_gives(masked, example_fit):
    fit = example_fit("sparse_pfa")
    loo, held_out = fit.loo(), masked.score_hidden(PLANTED.data)["score"].to_numpy()
    assert loo.n_data_points == HIDDEN.size
    own = loo.elpd_i[HIDDEN.ravel()]
    assert list(zip(own["row"].values, own["column"].values, strict=True)) == list(
        PLANTED.data.stack().index[HIDDEN.ravel()]
    )
    change = own.values - held_out
    optimism = loo.p / HIDDEN.size  # of scoring cells by a fit that has seen them
    assert abs(change.mean()) < min(3 * stats.sem(change) + 0.005, optimism / 2)
    assert np.corrcoef(own, held_out)[0, 1] > 0.98


def test_hidden_cells_are_no_units_and_kfold_hides_the_known_ones(masked):
    loo, folds = masked.loo(), masked.kfold(4)
    assert loo.n_data_points == folds.n_data_points == (~HIDDEN).sum()
    # Each refit sees a quarter less, so it does a little worse.
    assert 0 < loo.elpd - folds.elpd < 0.6 * loo.p


def test_loo_by_row_sums_the_features_out():
    data = capabilities(120, 8, 2, strength=3.0)
    fit = bz.fit("sparse_pfa", data, **SHORT)
    by_row, folds = fit.loo("row"), fit.kfold(4, unit="row")
    assert by_row.n_data_points == folds.n_data_points == 120
    assert by_row.elpd == pytest.approx(folds.elpd, abs=15)
    assert fit.waic("row").elpd == pytest.approx(by_row.elpd, abs=3)
    # Knowing a row's two features would be worth about a nat.
    assert by_row.elpd < fit.quantities()["log_likelihood"].mean() - 100
    assert fit.likelihood_error() < 0.01
    fit.beam = 1
    assert fit.likelihood_error() > 0.01


def test_compare_needs_the_same_cells_and_the_same_measure(masked, example_fit):
    fits = {name: example_fit(name) for name in ("bep_pfa", "sparse_pfa")}
    fits["pmf"] = bz.fit("pmf", PLANTED.data, rank=4, **SHORT)
    assert list(bz.compare(fits).index) == ["sparse_pfa", "bep_pfa", "pmf"]
    with pytest.raises(bz.InputError, match="mass of each row and 'pmf' the density"):
        bz.compare(fits, unit="row")
    with pytest.raises(bz.InputError, match="different data"):
        bz.compare({"whole": fits["sparse_pfa"], "masked": masked})
    reversed_ = replace(masked.recipe, data=masked.data.iloc[:, ::-1])
    with pytest.raises(bz.InputError, match="different data"):
        bz.compare({"a": masked, "b": type(masked)(reversed_, masked.model, masked.idata, {})})


def test_perplexities():
    scores = perplexities(np.array([0, 0, 1, 2]), np.log([0.5, 0.5, 0.25, 0.0625]))
    assert scores.tolist() == pytest.approx([np.log(4), 4, np.log(8)])


def test_umass():
    present = np.zeros((6, 5), bool)
    present[:4, :3], present[3:, 4] = True, True
    # The column that no row has is passed over, and the heavier column gives the denominator.
    loadings = np.array([[3, 2, 1, 9, 0], [0, 0, 1, 0, 2], [0, 0, 2, 0, 1]])
    assert umass(present, loadings, 3)[0] == pytest.approx(3 * np.log(5 / 4))
    assert umass(present, loadings, 2)[1:] == pytest.approx(np.log([2 / 3, 2 / 4]))


def test_coherence_is_that_of_the_planted_features(masked):
    planted = umass(PLANTED.data.to_numpy() > 0, PLANTED.loadings.to_numpy()).mean()
    assert masked.coherence(PLANTED.data) == pytest.approx(planted, rel=0.2)
    assert masked.coherence() < masked.coherence(PLANTED.data)


def test_the_ks_distance_is_scipys():
    rng = np.random.default_rng(1)
    observed, replicated = rng.poisson(5, 30), rng.poisson(6, (20, 30))
    sums = RowSums(pd.Series(observed), replicated)
    assert sums.distance == pytest.approx(stats.ks_2samp(observed, replicated.ravel()).statistic)


def test_only_fresh_rows_show_that_the_prior_cannot_spread_the_row_sums(masked):
    assert masked.row_sums().p_value > 0.05
    assert masked.row_sums().replicated.mean() == pytest.approx(
        masked.data.sum(axis=1).mean(), rel=0.03
    )
    fit = bz.fit("sparse_pfa", capabilities(100, 80, 8, unequal=True), **SHORT)
    fresh, given = fit.row_sums(), fit.row_sums(fresh=False)
    assert fresh.p_value < 0.02 and given.p_value > 0.05
    assert fresh.distance > 2 * given.distance
