"""The contract that every registered model keeps, checked on one fit of its example.

A model whose units are not plain rows has a module in `contracts/`, which may define

- `new_units(fit)`: three tables of one unit each, and the labels that results give them;
- `check_pointwise(fit)`: holds `fit.pointwise` to the graph, whose terms are not the units';
- `sampled_loo(fit)`: LOO by importance sampling, if `fit.loo` is exact;
- `check_waic(fit, waic)`: holds WAIC to its closed form, where it cannot be near LOO;
- `simulated_size(data)`: what `rows=` counts in a simulated table.
"""

import inspect
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.inference import large
from bayeszoo.inference.diagnostics import elements
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.extremes._wait_laws import WaitLaws
from bayeszoo.models.factors._matrix_fit import MatrixFit
from bayeszoo.models.features._laws import Law
from bayeszoo.models.tables._table_fit import TableFit
from bayeszoo.registry import catalogue, lookup

SHIPPED = [name for name, (family, _) in catalogue().items() if family != "user"]
pytestmark = [
    pytest.mark.parametrize("name", SHIPPED, scope="module"),  # so a model's tests run together
    pytest.mark.filterwarnings("ignore:.* is unreliable"),
]
example = lru_cache(1)(bz.example)  # some take seconds to simulate


def contract(name, part):
    """A part of the model's own contract, or None."""
    exists = (Path(__file__).parent / "contracts" / f"{name}.py").is_file()
    return getattr(import_module(f"tests.contracts.{name}"), part, None) if exists else None


def test_is_documented(name):
    assert bz.list_models().loc[name, "purpose"].endswith(".")
    entry = lookup(name)
    assert all(f"\n{option}\n" in inspect.getdoc(entry.builder) for option in entry.parameters)
    assert (Path(__file__).parents[1] / "docs" / "models" / f"{name}.md").is_file()


def test_builds_a_plain_graph(name):
    data, options = example(name)
    model = bz.build(name, data, **options)
    assert type(model) is pm.Model
    assert not any(model.rvs_to_initial_values.values())
    assert all(v.name in model.named_vars_to_dims for v in model.named_vars.values() if v.ndim)
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(initial_point(model)))
    prior = pm.sample_prior_predictive(
        20, model, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"}
    )
    for group in ("prior", "prior_predictive"):
        assert all(np.isfinite(values).all() for values in prior[group].data_vars.values())


def test_simulates_data_that_it_accepts(name):
    data, truth = bz.simulate(name, rows=40, random_seed=1)
    model = bz.build(name, data, **example(name)[1])
    assert (contract(name, "simulated_size") or len)(data) == 40
    assert {rv.name for rv in model.free_RVs} <= set(truth)
    assert data.equals(bz.simulate(name, rows=40, random_seed=1).data)


def test_example_is_ok_by_default(name, example_fit):
    fit = example_fit(name)
    diagnosis = fit.diagnose()
    assert diagnosis.ok
    assert diagnosis.max_rhat <= 1.01
    assert diagnosis.min_ess >= 400
    summary, draws = fit.summary(), elements(fit.quantities())
    assert list(summary.index) == list(diagnosis.table.index)
    assert list(summary["mean"]) == pytest.approx([draws[row].mean() for row in summary.index])
    assert "OK: " in repr(fit)
    assert name in fit._repr_html_()


def test_plots(name, example_fit):
    figure = example_fit(name).plot()
    assert isinstance(figure, Figure)
    assert all(ax.get_xlabel() and ax.has_data() for ax in figure.axes)


def new_units(fit):
    """Three of the example's units, each as a table, and their labels."""
    if own := contract(fit.name, "new_units"):
        return own(fit)
    data, places = example(fit.name)[0], [5, 2, 9]
    # A wait takes more than a few rows of a series to make.
    rows = fit.waits(data) if isinstance(fit, WaitLaws) else data
    # A matrix's rows may be labelled by a column, or by two.
    labels = fit.data.index[places] if isinstance(fit, MatrixFit) else places
    return [rows.iloc[[place]] for place in places], labels


def test_predicts_and_scores_new_rows(name, example_fit):
    fit = example_fit(name)
    tables, labels = new_units(fit)
    rows = pd.concat(tables)
    predicted = fit.predict(rows, random_seed=1)
    dim = "row" if isinstance(fit, MatrixFit) else fit.unit
    # A unit may have several predictions, each with its label.
    named = predicted[dim].values
    named = pd.unique(named) if contract(name, "new_units") else named
    assert list(named) == list(plain_labels(labels))
    for label, values in predicted.items():
        assert values.dims[:2] == ("chain", "draw")
        if values.dtype == object:
            assert set(values.values.ravel()) <= set(fit.data[label].dropna())
        else:
            assert np.isfinite(values).all()
    scores = fit.score(rows)
    assert list(scores.index) == list(labels)
    assert np.isfinite(scores).all()
    assert scores[labels[1]] == pytest.approx(fit.score(tables[1])[labels[1]])


def with_large(fit):
    """The draws for which the large variables were kept, with those."""
    kept, model = fit.idata[large.GROUP].to_dataset(), fit.model
    posterior = fit.idata["posterior"].to_dataset().sel(draw=kept["draw"])
    for name, array in kept.items():
        dims, values = model.named_vars_to_dims[name], array.values
        if values.dtype == np.uint8:
            values = large.unpacked(values, len(model.coords[dims[1]]))
        posterior[name] = ("chain", "draw", *dims), values.astype(model[name].dtype)
    return posterior


def given_the_features(fit):
    """The stored draws with their rows' features, and the likelihood that the results give them."""
    posterior = with_large(fit)
    inputs, draws, total = fit.inputs(fit.data, True), fit.row_draws(), 0
    censored = inputs.get("censored", np.zeros(inputs["cells"].shape))
    for d, (x, link) in enumerate(zip(inputs["cells"].T, fit.links, strict=True)):
        terms = Law.of(draws, d, link).log_likelihood(np.nan_to_num(x, nan=1), censored[:, d])
        total += np.where(np.isnan(x), 0, terms)
    return posterior, total.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)


def test_pointwise_likelihood_is_the_graphs(name, example_fit):
    fit = example_fit(name)
    if check := contract(name, "check_pointwise"):
        check(fit)
        return
    if isinstance(fit, MatrixFit):
        # Cell by cell, to the single precision in which the loadings are kept.
        posterior, model, values = with_large(fit), fit.model, fit.matrix.values
        own = np.concatenate([terms[:, :5] for terms in fit.pointwise(posterior, None).blocks], -1)
        draws = named_draws(model, posterior.isel(draw=slice(5)))
        free = {rv: draws[rv] for rv in model.free_RVs}
        (graph,) = over_draws([pm.logp(model["x"], np.nan_to_num(values))], free, 5 * len(own))
        graph = graph[:, ~np.isnan(values)].reshape(own.shape)
        np.testing.assert_allclose(own, graph, rtol=1e-5, atol=1e-5)
        return
    if isinstance(fit, TableFit):
        # The graph has one term for all the individuals of a pattern.
        some, patterns = fit._pointwise_draws().isel(draw=slice(5)), fit.patterns
        own, place = fit.pointwise(some, None)
        own = np.concatenate(list(own), -1)[..., place]
        member = np.eye(len(patterns.codes))[np.repeat(patterns.place, patterns.repeats)]
        assert own @ member == pytest.approx(next(bz.Fit.pointwise(fit, some, None).blocks), 1e-9)
        return
    if isinstance(fit, WaitLaws):
        # The graph has one term for all the equal waits of a pair.
        some = fit.idata["posterior"].to_dataset().isel(draw=slice(5))
        own, place = fit.pointwise(some, None)
        own = np.concatenate(list(own), -1) * np.bincount(place)
        assert own == pytest.approx(next(bz.Fit.pointwise(fit, some, None).blocks), 1e-9)
        return
    if fit.large:
        # The graph's is conditional on them. The family's tests hold `pointwise`, which sums them
        # out, to enumeration. The tolerance is that of two quadratures for a category.
        posterior, own = given_the_features(fit)
        graph = bz.Fit.pointwise(fit, posterior.isel(draw=slice(5)), None).blocks
        assert own[:, :5] == pytest.approx(next(graph), rel=1e-9, abs=1e-6)
        return
    some = fit.idata["posterior"].to_dataset().isel(draw=slice(5))
    (own, place), (graph, _) = fit.pointwise(some, None), bz.Fit.pointwise(fit, some, None)
    assert np.concatenate(list(own), -1)[..., place] == pytest.approx(next(graph), rel=1e-9)


@lru_cache(1)
def likelihoods_of(name):
    return []


@pytest.fixture
def scored(name, example_fit, monkeypatch):
    """The example's fit, whose criteria share one pass over the units. A loaded one has its own."""
    fit, known = example_fit(name), likelihoods_of(name)
    pointwise = type(fit).pointwise

    def remembered(self, posterior, rows, *rest):
        if self is not fit or rows is not None:
            return pointwise(self, posterior, rows, *rest)
        found = next((own for at, how, own in known if how == rest and at.equals(posterior)), None)
        if found is None:
            found = pointwise(self, posterior, rows, *rest)
            found = found._replace(blocks=[block.copy() for block in found.blocks])
            known.append((posterior, rest, found))
        return found._replace(blocks=(block.copy() for block in found.blocks))

    monkeypatch.setattr(type(fit), "pointwise", remembered)
    return fit


def test_criteria_agree_with_arviz(name, scored, monkeypatch):
    fit = scored
    loo, waic = (contract(name, "sampled_loo") or type(fit).loo)(fit), fit.waic()
    monkeypatch.setattr(fit, "idata", fit.idata.copy())  # other tests read the fit without it
    tree = fit.add_log_likelihood()
    (terms,) = tree["log_likelihood"].data_vars.values()
    some = slice(None)
    if fit.unit == "cell":  # ArviZ takes a millisecond for each, and there are thousands
        some = slice(None, None, terms.shape[-1] // 200)
        tree["log_likelihood"] = terms[..., some].to_dataset()
    theirs = az.loo(tree, pointwise=True, reff=1.0)
    assert loo.elpd_i.values[some] == pytest.approx(theirs.elpd_i.values, rel=1e-9)
    assert loo.pareto_k.values[some] == pytest.approx(theirs.pareto_k.values, abs=1e-6)
    if fit.unit != "cell":
        assert (loo.elpd, loo.se, loo.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p))
    terms = terms.values.reshape(-1, terms.shape[-1])
    fitted = logsumexp(terms, axis=0) - np.log(len(terms))
    assert waic.elpd == pytest.approx((fitted - terms.var(0, ddof=1)).sum(), abs=0.1)
    if fit.unit == "cell":
        assert waic.elpd == pytest.approx(loo.elpd, rel=0.01)  # of thousands of terms
    elif fit.large:
        # WAIC flatters a row that has a feature to itself in some draws, and warns. The typical
        # row must still agree.
        assert waic.warning or abs(waic.elpd - loo.elpd) < 1
        assert np.median(abs(waic.elpd_i - loo.elpd_i)) < 0.1
    elif check := contract(name, "check_waic"):
        check(fit, waic)
    else:
        assert abs(waic.elpd - loo.elpd) < 1


def test_saves_and_loads(scored, tmp_path):
    fit, path = scored, tmp_path / "fit.nc"
    fit.save(path)
    loaded, rows = bz.load(path), pd.concat(new_units(fit)[0])
    assert type(loaded) is type(fit)
    assert (loaded.options, repr(loaded)) == (fit.options, repr(fit))
    pd.testing.assert_frame_equal(loaded.data, fit.data.drop(columns=loaded.run.get("unsaved", [])))
    pd.testing.assert_series_equal(loaded.score(rows), fit.score(rows))
    xr.testing.assert_equal(loaded.predict(rows, random_seed=1), fit.predict(rows, random_seed=1))
    assert bz.compare({"saved": loaded, "original": fit})["elpd_diff"].abs().max() == 0
    with az.from_netcdf(path, engine="h5netcdf") as tree:
        xr.testing.assert_equal(tree["posterior"].dataset, fit.idata["posterior"].dataset)


def words(value):
    """An option's value as it is typed in a shell."""
    if isinstance(value, dict):
        return [f"{key}={','.join(map(str, np.atleast_1d(v)))}" for key, v in value.items()]
    return np.atleast_1d(value)


def test_runs_from_the_command_line(name, tmp_path, capsys):
    data, options = example(name)
    data.to_csv(tmp_path / "data.csv", index=False)
    flags = [word for key, value in options.items() for word in (f"--{key}", *words(value))]
    brief = {"chains": 2, "draws": 20, "tune": 10}
    flags += [word for key, value in brief.items() for word in (f"--{key}", value)]
    common = ["--seed", "1", "--out", str(tmp_path / "fit.nc")]
    assert main(["show", name]) == 0
    assert main(["fit", name, str(tmp_path / "data.csv"), *map(str, flags), *common]) == 0
    assert "NOT OK" in capsys.readouterr().out
    with pytest.warns(bz.FitWarning):
        direct = bz.fit(name, data, random_seed=1, **brief, **options)
    xr.testing.assert_equal(bz.load(tmp_path / "fit.nc").quantities(), direct.quantities())
