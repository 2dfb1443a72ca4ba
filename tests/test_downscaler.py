"""The filter and its draws are held to dense Gaussian algebra, which is written out here."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import special, stats
from scipy.spatial.distance import cdist, pdist

import bayeszoo as bz
from bayeszoo.datasets.monitors import NOISE, air_quality
from bayeszoo.distributions.guided import Guided
from bayeszoo.inference.fitting import as_fit
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.sampling import with_data
from bayeszoo.inference.spacetime import sampler
from bayeszoo.inference.spacetime.ahead import Forecaster
from bayeszoo.inference.spacetime.distribution import Field, SummedFields
from bayeszoo.inference.spacetime.filtering import Network, System, Terms, log_density, part
from bayeszoo.inference.spacetime.paths import Targets, drawn
from bayeszoo.models.environment._downscaling import rebuilding, uncertainty, validation
from bayeszoo.models.environment._downscaling.design import points, range_prior

pytestmark = pytest.mark.filterwarnings("ignore:.*a gap on either side")

INF = np.inf
TERMS = Terms(
    sd=np.array([2.0, 0.8, 1.2, 1.5, 0.6, 0.7]),
    length=np.array([INF, 0.5, INF, 0.4, 0.9, INF]),
    memory=np.array([1, 1, 0.8, 0.6, 1, -0.5]),
    noise=0.4,
)
PINNED = {"bias_sd": 2, "bias_range": 80, "regional_sd": 2, "regional_memory": 0.5, "noise_sd": 2}
PINNED |= {"weather_sd": 4, "weather_range": 60, "weather_memory": 0.6, "local_slope_sd": 1}
PINNED |= {"local_slope_range": 90, "passing_slope_sd": 1, "passing_slope_memory": 0.3}

DAILY = air_quality(6, 12, side=8)
HOURLY = air_quality(6, 40, side=8, hourly=True, gaps=0)
HOUR = pd.Timedelta(hours=1)


def dense(terms, at, steps, columns):
    """The covariance of readings."""
    total = terms.noise**2 * np.eye(len(steps))
    for sd, length, memory, column in zip(*terms[:3], columns.T, strict=True):
        r = np.sqrt(3) * cdist(at, at) / length
        fading = memory ** abs(steps[:, None] - steps)
        total += sd**2 * (1 + r) * np.exp(-r) * fading * np.outer(column, column)
    return total


def conditional(covariance, values):
    """Of the other elements, given the first."""
    n = len(values)
    weights = np.linalg.solve(covariance[:n, :n], covariance[:n, n:])
    return values @ weights, covariance[n:, n:] - covariance[n:, :n] @ weights


def assert_drawn_from(draws, mean, covariance):
    """Whitened, the draws have mean 0 and covariance I within Monte Carlo error."""
    z = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    error = 4.5 / np.sqrt(len(draws))
    assert abs(z.mean(1)).max() < error
    assert (abs(np.cov(z) - np.eye(len(z))) < error * np.sqrt(1 + np.eye(len(z)))).all()


def network(count=40):
    """With skipped steps, and several readings of one place and step."""
    rng = np.random.default_rng(1)
    steps, place = np.sort(rng.choice([0, 1, 2, 5, 6, 9, 10], count)), rng.integers(5, size=count)
    columns = np.c_[np.ones((count, 4)), rng.normal(size=(count, 1)).repeat(2, 1)]
    return Network.of(rng.random((5, 2)), steps, place, columns, rng.normal(0, 2, count))


def dense_of(own, terms=TERMS):
    return dense(terms, own.places[own.readings.place], own.readings.steps, own.readings.columns)


def pinned(data, values=PINNED, priors=None, **options):
    """A fit whose every draw has these values."""
    model = (recipe := Recipe.of("downscaler", data, priors, options)).build()
    arrays = {}
    for rv in model.free_RVs:
        value = np.asarray(values[rv.name], float)
        arrays[rv.name] = (
            ("chain", "draw", *["place"] * rv.ndim),
            np.tile(value, (4, 100, *[1] * rv.ndim)),
        )
    posterior = xr.Dataset(arrays, {"chain": range(4), "draw": range(100)})
    run = {"method": "auto", "draws": 25, "tune": None, "chains": 4, "seed": 1}
    return as_fit(recipe, model, with_data(model, {"posterior": posterior}), run)


def law_at(fit, table, wanted):
    """The mean and covariance of what the graph models at some rows, given those with values."""
    sample = fit.design.sample(table)
    known, new = sample.readings(), sample.take(wanted)
    both = (
        np.concatenate([getattr(s, f) for s in (known, new)])
        for f in ("points", "steps", "columns")
    )
    mean, covariance = conditional(
        dense(fit.terms(fit.thinned())[0], *both), known.values - known.mu
    )
    return mean + new.mu, covariance


def flat(draws):
    return draws.values.reshape(400, -1)


@pytest.mark.parametrize("count", [40, 300])  # the second spans two blocks
def test_filter_agrees_with_the_dense_density(count):
    own = network(count)
    expected = stats.multivariate_normal(cov=dense_of(own)).logpdf(own.readings.values)
    assert log_density(TERMS, own) == pytest.approx(expected, abs=1e-8)


def test_filter_agrees_with_the_kronecker_form_on_complete_data():
    rng, steps = np.random.default_rng(2), np.arange(50)
    places, values = rng.random((7, 2)), rng.normal(size=(50, 7))
    r = np.sqrt(3) * cdist(places, places) / 0.4
    a, u = np.linalg.eigh(1.5**2 * (1 + r) * np.exp(-r))
    b, v = np.linalg.eigh(0.6 ** abs(steps[:, None] - steps))
    expected = stats.norm.logpdf(v.T @ values @ u, 0, np.sqrt(np.outer(b, a) + 0.4**2)).sum()
    own = Network.of(
        places, steps.repeat(7), np.tile(range(7), 50), np.ones((350, 1)), values.ravel()
    )
    terms = Terms(*np.array([[1.5], [0.4], [0.6]]), 0.4)
    assert log_density(terms, own) == pytest.approx(expected, abs=1e-8)


def test_the_graphs_gradient_is_that_of_its_density():
    own, x = network(), pt.dvector()
    fields = [Field(x[0]), Field(x[1], x[2]), Field(x[3], memory=x[4]), Field(x[5], x[6], x[7])]
    fields += [Field(0.6, x[8]), Field(0.7, memory=x[9])]
    law = SummedFields.dist(
        x[10] * own.readings.columns[:, -1], fields, x[11], own.places, *own.readings[:3]
    )
    logp = pm.logp(law, own.readings.values)
    function = pytensor.function([x], [logp, pt.grad(logp, x)], mode=INTERPRETED)
    at = np.array([2, 0.8, 0.5, 1.2, 0.8, 1.5, 0.4, 0, 0.9, -0.5, 0.3, 0.4])  # a memory of 0 too
    differences = [(function(at + h)[0] - function(at - h)[0]) / 2e-6 for h in 1e-6 * np.eye(12)]
    assert function(at)[1] == pytest.approx(differences, rel=1e-5, abs=1e-6)


def test_forward_draws_have_the_dense_covariance():
    own = network(8)
    fields = [Field(*values) for values in zip(*TERMS[:3], strict=True)]
    law = SummedFields.dist(
        np.arange(8), fields, TERMS.noise, own.places, *own.readings[:3], size=800
    )
    assert_drawn_from(pm.draw(law, random_seed=1, mode=INTERPRETED), np.arange(8), dense_of(own))


@pytest.mark.parametrize(
    ("done", "steps"), [(0, [-1, 2, 2, 3, 10, 12]), (20, [6, 6, 7, 7, 10, 12])]
)
def test_conditional_draws_at_old_and_new_places(done, steps):
    own, rng, steps = network(), np.random.default_rng(3), np.array(steps)
    at = np.vstack([own.places[:2], [[0.5, 0.5], [0.55, 0.5]]])[[0, 2, 3, 2, 1, 2]]
    system, columns = System(TERMS, own.distance), own.readings.columns[:6]
    past = system.filtered(part(own.readings, slice(done)), system.start(-1))
    since, targets = (
        part(own.readings, slice(done, None)),
        Targets.of(own.places, at, steps, columns, True),
    )
    draws = np.array([drawn(system, past, since, targets, rng) for _ in range(800)])
    rows = (
        (own.places[own.readings.place], at),
        (own.readings.steps, steps),
        (own.readings.columns, columns),
    )
    law = conditional(dense(TERMS, *map(np.concatenate, rows)), own.readings.values)
    assert_drawn_from(draws, *law)


def test_forecaster_agrees_with_dense_conditioning():
    own, rng = network(), np.random.default_rng(4)
    first, second = own.readings.steps.searchsorted([5, 6])
    values, covariance = own.readings.values, dense_of(own)
    ahead = Forecaster([System(TERMS, own.distance)] * 500, part(own.readings, slice(first)))
    mean, spread = conditional(covariance[:second, :second], values[:first])
    found = ahead.observe(part(own.readings, slice(first, second)))
    assert found == pytest.approx(
        stats.multivariate_normal(mean, spread).logpdf(values[first:second])
    )
    later, (mean, spread) = (
        part(own.readings, slice(second, None)),
        conditional(covariance, values[:second]),
    )
    assert np.array(ahead.forecast(later))[:, 0] == pytest.approx(
        np.array([mean, spread.diagonal() ** 0.5])
    )
    assert_drawn_from(ahead.drawn(later, rng), mean, spread)


def test_the_kernels_indices_are_checked():
    places, ones = np.zeros((2, 2)), np.ones((2, 1))
    for steps, place in (([0, 1], [0, 2]), ([1, 0], [0, 1])):
        with pytest.raises(ValueError, match="order of time, each at a listed place"):
            Network.of(places, steps, place, ones, ones[:, 0])


def test_the_independence_chain_corrects_its_proposal():
    rng = np.random.default_rng(5)
    z = rng.normal(0, 2, (400, 100))
    held = sampler.walk(stats.norm.logpdf(z, 1, 0.5) - stats.norm.logpdf(z, 0, 2), rng)
    assert stats.kstest(z[np.arange(400), held[:, -1]], stats.norm(1, 0.5).cdf).pvalue > 0.01


def test_range_prior_spans_the_network():
    places = np.array([[0, 0], [10, 0], [0, 20], [300, 0], [300, 30.0]])
    prior = range_prior(places)
    law = stats.invgamma(prior["alpha"], scale=prior["beta"])
    assert law.cdf([20, pdist(places).max()]) == pytest.approx([0.01, 0.99])


def test_degrees_become_km():
    table = pd.DataFrame({"lon": [179.5, -179.5, 179.5], "lat": [60, 60, 61]})
    at = points(table, {"x": "lon", "y": "lat", "coordinates": "degrees"})
    assert pdist(at)[:2] == pytest.approx([55.6, 111.2], abs=0.05)
    data = DAILY.monitors.assign(lon=lambda t: t.x / 90 - 84, lat=lambda t: t.y / 111 + 33)
    assert (
        Recipe.of("downscaler", data, None, {"x": "lon", "y": "lat"}).options["coordinates"]
        == "degrees"
    )


def test_site_terms_are_the_gaussian_block_formula():
    twin = DAILY.monitors.query("site == 'S01'").assign(site="twin", value=lambda t: t.value + 1)
    fit = pinned(pd.concat([DAILY.monitors, twin], ignore_index=True), covariates=["temperature"])
    sample, some = fit.sample, fit.thinned().isel(chain=[0], draw=[0])
    precision = np.linalg.inv(
        dense(fit.terms(some)[0], sample.points, sample.steps, sample.columns)
    )
    pull, expected = precision @ (sample.values - sample.mu), []
    for site in fit.sites:
        own = fit.data["site"].to_numpy()[sample.rows] == site
        covariance = np.linalg.inv(precision[np.ix_(own, own)])
        expected.append(stats.multivariate_normal(cov=covariance).logpdf(covariance @ pull[own]))
    assert next(fit.pointwise(some, None).blocks)[0, 0] == pytest.approx(expected, abs=1e-8)


def test_a_term_can_be_removed():
    fits = [
        pinned(DAILY.monitors, PINNED | {"passing_slope_sd": 1e-7}),
        pinned(DAILY.monitors, priors={"passing_slope_sd": 0}),
    ]
    faint, absent = (fit.score(DAILY.monitors.head(3)) for fit in fits)
    assert absent.to_numpy() == pytest.approx(faint)
    assert np.isfinite(fits[1].predict(DAILY.grid.head(3))["y"]).all()


def test_coefficients_are_in_the_users_units():
    data = air_quality(6, 40, side=8).monitors
    noise = np.random.default_rng(1).normal(0, 0.1, len(data))
    data["value"] = 30 + 0.7 * data["model_value"] - 1.5 * data["temperature"] + noise
    values = PINNED | {name: 0.01 for name in PINNED if name.endswith("sd")} | {"noise_sd": 0.1}
    found = pinned(data, values, covariates="temperature").quantities()["coefficient"]
    assert found.mean(("chain", "draw")).values == pytest.approx([30, 0.7, -1.5], rel=0.01)


def test_map_has_each_cells_law_and_transforms_draws():
    values = {n: v / 15 if n.endswith("sd") else v for n, v in PINNED.items()}
    fit = pinned(DAILY.monitors, values, transform="sqrt")
    cells = DAILY.grid[DAILY.grid["time"] == "2024-06-05"]
    table = pd.concat([fit.data, cells.assign(site="cell", value=np.nan)])
    mean, covariance = law_at(fit, table, np.arange(len(fit.data), len(table)))
    found, sd = (
        fit.map(DAILY.grid, "2024-06-05", threshold=60, random_seed=1),
        covariance.diagonal() ** 0.5,
    )
    assert found.index.equals(cells.index)
    assert (abs(found["mean"] - mean**2 - sd**2) < 4 * found["sd"] / 20).all()
    assert found["sd"].to_numpy() == pytest.approx(2 * mean * sd, rel=0.15)
    assert found["exceedance"].to_numpy() == pytest.approx(
        stats.norm.sf(60**0.5, mean, sd), abs=0.1
    )
    assert found["bias"].to_numpy() == pytest.approx(found["mean"] - cells["model_value"])


def test_eight_hour_means_add_joint_changes_after_updates():
    data = HOURLY.monitors.copy()
    hour = (data["time"] - data["time"].min()) // HOUR
    data.loc[(hour >= 35) & (data["site"] == "S02"), "value"] = np.nan  # an outage
    fit = pinned(data[hour < 35])
    assert (fit.options["mode"], fit.options["harmonics"]) == ("difference", 2)
    fit.predict(data[hour == 35], random_seed=1)  # so that the filters are kept
    live = fit.update(data[hour == 35]).update(data[hour == 36])
    future = data.loc[hour > 36, ["site", "time", "model_value"]]
    draws = live.eight_hour_mean(future, random_seed=1)
    table = data.assign(value=data["value"].where(hour <= 36))
    wanted = np.flatnonzero(table["value"].isna())
    mean, covariance = law_at(fit, table, wanted)
    # A change counts once for each of the window's hours from its own on.
    weights = (
        pd.get_dummies(table["site"].iloc[wanted]).to_numpy().T * (40 - hour.to_numpy()[wanted]) / 8
    )
    carried = table["value"].ffill()[hour >= 32].groupby(table["site"]).mean()
    assert list(draws["site"].values) == list(carried.index)
    assert_drawn_from(
        flat(draws), carried.to_numpy() + weights @ mean, weights @ covariance @ weights.T
    )
    assert len(fit.nowcast.data) == len(fit.data)
    with pytest.raises(bz.InputError, match="'S01' already has a reading"):
        live.update(data[hour == 36])
    with pytest.raises(bz.InputError, match="'S01' lacks some"):
        live.eight_hour_mean(future[hour[hour > 36] < 39])
    with pytest.raises(bz.InputError, match="every step since then needs a row"):
        live.predict(future[hour[hour > 36] == 39])


@pytest.mark.slow
def test_late_readings_and_new_monitors_are_filtered_afresh():
    data = HOURLY.monitors
    last, late = data["time"] == data["time"].max(), data.index.isin([3, 4, 5])
    new = data["site"] == "S06"
    fit = pinned(data[~last & ~late & ~new], mode="level")
    live = fit.nowcast
    for more in (late, new & ~last):
        live.predict(data[last])
        live = live.update(data[more])
        fresh = type(live)(fit.design, live.data, fit.thinned(), fit.terms(fit.thinned()))
        xr.testing.assert_allclose(
            *(own.predict(data[last], random_seed=1) for own in (live, fresh))
        )


def test_changes_never_span_a_gap():
    data = HOURLY.monitors.drop(index=[10, 12])
    data.loc[50, "value"] = np.nan
    with pytest.warns(bz.InputWarning, match=r"1 readings have a gap on either side \(rows 11\)"):
        model = bz.build("downscaler", data)
    expected = data.reindex(HOURLY.monitors.index).groupby(HOURLY.monitors["site"])["value"].diff()
    found = pd.Series(model["values"].get_value(), model.coords["reading"]).sort_index()
    pd.testing.assert_series_equal(found, expected.dropna(), check_names=False)


def test_anchors():
    steps, series = np.r_[0:14, 0:11, 12], np.repeat([0, 1], [14, 12])
    known = np.isin(np.arange(26), [0, 1])
    found = rebuilding.anchors(series, steps, known, seen=np.arange(12))
    # The first site falls silent, and is kriged after 8 steps; the second has no monitor.
    assert list(found[:14]) == [0, 0, *[1] * 8, 10, 11, 11, 11]
    assert list(found[14:]) == [*range(14, 25), -1]


def test_kriged_levels_keep_their_errors_persistence():
    rng = np.random.default_rng(8)
    places, steps = rng.random((12, 2)), np.arange(60).repeat(12)
    # Half of the variance is each place's own and lasts, and half is new at every step.
    values = np.tile(stats.zscore(rng.normal(size=12)), 60) + rng.normal(size=720)
    levels = rebuilding.Levels(steps, np.tile(places, (60, 1)), np.ones((720, 1)), values)
    new = rebuilding.Levels(np.array([3, 4]), np.full((2, 2), 0.5), np.ones((2, 1)), values[:2])
    draws = rebuilding.Kriging.of(levels).drawn(levels, new, 4000, True, rng)
    assert np.corrcoef(draws.T)[0, 1] == pytest.approx(0.5, abs=0.12)
    assert draws.std(0) == pytest.approx(np.sqrt(2), rel=0.15)


def test_losses():
    draws = stats.norm.ppf((np.arange(2000)[:, None] + 0.5) / 2000).repeat(2, 1)
    found = validation.losses(draws, np.array([0, 2.0]))
    assert found["crps"].tolist() == pytest.approx([0.2337, 1.4528], abs=1e-3)  # in closed form
    assert found["coverage"].tolist() == [True, False]
    assert validation.losses(np.array([[1.0]]), np.array([4.0]))["crps"][0] == 3


def test_a_grid_supplies_the_forecast():
    bare = DAILY.monitors.drop(columns=["model_value", "temperature"])
    options = {"grid": DAILY.grid.sample(frac=1, random_state=1), "covariates": ["temperature"]}
    recipe = Recipe.of("downscaler", bare, None, options)
    pd.testing.assert_frame_equal(recipe.data, DAILY.monitors, check_dtype=False)
    assert recipe.options["grid"] is None


def test_summer_time_is_no_gap():
    for freq, step in (("h", 1), ("D", 24)):
        times = pd.date_range("2024-03-30", periods=40, freq=freq, tz="Europe/Madrid")
        fit = pinned(HOURLY.monitors.assign(time=np.tile(times, 6)), checks=False)
        assert fit.options["step"] == step
        assert list(fit.design.steps(fit.data)[:40]) == list(range(40))


def edited(name, row, value):
    return DAILY.monitors.assign(
        **{name: DAILY.monitors[name].mask(DAILY.monitors.index == row, value)}
    )


def shifted(hours):
    data = air_quality(6, 200, side=8, hourly=True).monitors
    return data.assign(model_value=data.groupby("site")["model_value"].shift(hours)).dropna()


BARE = DAILY.monitors.drop(columns="model_value")
DEGREES = DAILY.monitors.assign(x=lambda t: t.x / 90 - 104, y=lambda t: t.y / 111 + 33)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (edited("value", 7, -9999), {}, "'value' seems to hold a fill value: row 7 has -9999"),
        (edited("model_value", 7, 9.97e36), {}, "'model_value' seems to hold a fill value"),
        (edited("model_value", 7, np.nan), {}, "'model_value' has no value in row 7"),
        (edited("x", 7, 3.0), {}, "Site 'S01' has more than one 'x': row 7"),
        (
            edited("time", 7, pd.Timestamp("2024-06-01")),
            {},
            "'S01' has two rows for one time: row 7",
        ),
        (
            edited("time", 7, pd.Timestamp("2024-06-08 07:00")),
            {},
            "'time' must be regularly spaced",
        ),
        (edited("value", 7, -1), {"transform": "sqrt"}, "'value' must not be negative .* row 7"),
        (DAILY.monitors.eval("value = value / 1000"), {}, "ppm and ppb"),
        (DAILY.monitors.eval("model_value = model_value / 1000"), {}, "ppm and ppb"),
        (shifted(5), {}, "of 5 h later .* time zones"),
        (shifted(-5), {}, "of 5 h earlier .* time zones"),
        (DEGREES, {}, "may be longitudes and latitudes"),
        (DEGREES, {"x": "y", "y": "x", "coordinates": "degrees"}, "'x' must be in degrees"),
        (BARE.eval("x = x + 96 * (site == 'S02')"), {"grid": DAILY.grid}, "off the grid.* row 12"),
        (BARE, {"grid": DAILY.grid.iloc[64:]}, "grid lacks a time .* row 0"),
        (BARE, {"grid": pd.concat([DAILY.grid] * 2)}, "a cell twice"),
        (DAILY.monitors.head(24), {"coordinates": "km"}, "at 2 places; at least"),
        (DAILY.monitors.assign(value=3), {}, "'value' is constant"),
        (air_quality(101, 2, gaps=0).monitors, {}, "101 places, and the limit is 100"),
        (air_quality(100, 250).monitors, {}, "the limit at 100 places is 20,000"),
        (DAILY.monitors, {"outcome": "valeu"}, "did you mean 'value'"),
        (DAILY.monitors, {"covariates": ["value"]}, "one role only"),
        (DAILY.monitors, {"harmonics": 1}, "'harmonics' needs dates, with over two steps"),
        (DAILY.monitors, {"mode": "uncertainty"}, "the option 'noise'"),
        (DAILY.monitors, {"noise": 2}, "is for mode='uncertainty'"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build("downscaler", data, **options)


def test_bad_new_rows():
    fit, rows = pinned(DAILY.monitors), DAILY.monitors.head(5)
    for call, message in [
        (lambda: fit.predict(rows.eval("model_value = model_value / 1000")), "ppm and ppb"),
        (lambda: fit.predict(rows.assign(x=1.0)), "'S01' has more than one 'x'"),
        (lambda: fit.predict(rows.assign(time=rows["time"] + 7 * HOUR)), "whole steps of 24 h"),
        (lambda: fit.predict(rows.assign(time=rows["time"].dt.tz_localize("UTC"))), "time zone"),
        (lambda: fit.predict(rows.drop(columns=["x", "y"]).assign(site="new")), "was not fitted"),
        (lambda: fit.predict(air_quality(periods=2, side=23).grid), "500 places"),
        (lambda: fit.map(DAILY.grid, "2024-07-01"), "no cells at 2024-07-01"),
        (lambda: fit.eight_hour_mean(rows), "needs hourly data"),
        (lambda: fit.lfo(horizon=0), "'horizon'"),
        (lambda: fit.plot("S1"), "did you mean 'S01'"),
    ]:
        with pytest.raises(bz.InputError, match=message):
            call()


def test_guided_coordinates_whiten_a_normal_posterior():
    rng = np.random.default_rng(6)
    cov, mu, guess, z = np.cov(rng.normal(size=(3, 9))), *rng.normal(size=(3, 3))
    transform, law = (
        Guided(guess, precision := np.array([0, 1, 50.0])),
        map(pt.as_tensor, (mu, cov)),
    )
    value = transform.backward(z, *(law := list(law)))
    back, jacobian = transform.forward(value, *law), transform.log_jac_det(z, *law)
    value, back, jacobian = (own.eval(mode=INTERPRETED) for own in (value, back, jacobian))
    spread = np.linalg.inv(np.linalg.inv(cov) + np.diag(precision))
    posterior = stats.multivariate_normal(mu + spread @ (precision * (guess - mu)), spread)
    assert back == pytest.approx(z)
    assert posterior.logpdf(value) + jacobian == pytest.approx(stats.norm.logpdf(z).sum())


@pytest.mark.parametrize("count", [1, 6, 2000])
def test_a_sites_bias_and_variance_are_integrated_out(count):
    errors = np.random.default_rng(7).normal(1, 4, count)
    bias, v = np.linspace(-8, 8, 801)[:, None], np.linspace(-7, 9, 1601)
    total = np.exp(v) + 1.5**2
    terms = (
        -count
        / 2
        * (np.log(2 * np.pi * total) + (errors.var() + (errors.mean() - bias) ** 2) / total)
    )
    terms += stats.norm.logpdf(bias, 0.5, 1.2) + stats.norm.logpdf(v, 1, 1.3)
    laws = [np.array([[0.5], [1.2]]), np.array([[1.0], [1.3]])]
    found = uncertainty._log_marginal(errors, laws, np.array([1.5]))
    assert found[0] == pytest.approx(special.logsumexp(terms) + np.log(0.02 * 0.01), abs=1e-4)


@pytest.mark.slow
def test_a_planted_region_of_model_error_is_recovered(tmp_path):
    monitors, grid = air_quality(25, 120)
    fit = bz.fit("downscaler", monitors, mode="uncertainty", noise=NOISE, random_seed=1)
    assert fit.diagnose().ok
    errors = (grid["truth"] - grid["model_value"]).groupby([grid["y"], grid["x"]])
    found = fit.map(grid, random_seed=1)
    assert np.corrcoef(found["uncertainty"], errors.std())[0, 1] > 0.9
    assert np.corrcoef(found["bias"], errors.mean())[0, 1] > 0.7
    far = found["x"] + found["y"]
    assert found["uncertainty"][far > 380].mean() > 2 * found["uncertainty"][far < 100].mean()
    draws = fit.predict(random_seed=1)["y"].values.reshape(400, -1)[:, monitors["value"].notna()]
    assert validation.losses(draws, monitors["value"].dropna().to_numpy())[
        "coverage"
    ].mean() == pytest.approx(0.89, abs=0.03)
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)
    assert fit.plot().axes[0].has_data()


@pytest.mark.slow
def test_the_sampler_agrees_with_nuts():
    fits = [
        bz.fit("downscaler", DAILY.monitors, method=method, random_seed=1)
        for method in ("independence", "nuts")
    ]
    assert [fit.idata["posterior"].attrs["sampler"] for fit in fits] == ["independence", "nuts"]
    ours, theirs = (fit.summary() for fit in fits)
    for name in ("mean", "sd"):
        error = np.hypot(ours[f"mcse_{name}"], theirs[f"mcse_{name}"])
        assert (abs(ours[name] - theirs[name]) < 4 * error).all()


@pytest.mark.slow
def test_intervals_are_calibrated():
    """The truth's rank among the draws is uniform, over data sets from the prior."""
    data, ranks = air_quality(5, 10, side=8).monitors, []
    model = bz.build("downscaler", data)
    for seed in range(24):
        # The priors are scaled to the data, so the graph is kept and only its values change.
        *truth, values = pm.draw([*model.free_RVs, model["y"]], random_seed=seed, mode=INTERPRETED)
        model["values"].set_value(values)
        posterior = sampler.independence(model, draws=250, chains=4, random_seed=seed)["posterior"]
        ranks.append(
            [(posterior[rv.name] < v).mean() for rv, v in zip(model.free_RVs, truth, strict=True)]
        )
    ranks = np.array(ranks)
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.01 / ranks.shape[1]
    assert np.mean(abs(ranks - 0.5) < 0.445) == pytest.approx(0.89, abs=0.06)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.parametrize("hourly", [False, True])
def test_held_out_sites_beat_the_simpler_methods(hourly):
    data = air_quality(16, 30, hourly=hourly).monitors
    table = bz.fit("downscaler", data, draws=100, random_seed=1).validate(4)
    assert table["rmse"].idxmin() == table["crps"].idxmin() == "downscaler"
    assert table.loc["downscaler", "coverage"] == pytest.approx(0.89, abs=0.07)
    assert set(table["readings"]) == {data["value"].count()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_kfold_is_near_loo():
    fit = bz.fit("downscaler", air_quality(8, 15).monitors, draws=100, random_seed=1)
    folds, loo = fit.kfold(8), fit.loo()
    assert np.median(abs(folds.elpd_i - loo.elpd_i)) < 0.5
    assert folds.p > 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.parametrize("horizon", [1, 3])
def test_lfo_scores_each_reading_from_its_origin(horizon):
    data = air_quality(6, 30, side=8, gaps=0).monitors
    fit = bz.fit("downscaler", data, draws=100, random_seed=1)
    found, day = fit.lfo("2024-06-24", horizon=horizon), data["time"].dt.day
    assert list(found.elpd_i["row"].values) == list(data.index[day >= 24])
    past = bz.fit("downscaler", data[day <= 30 - horizon], draws=100, random_seed=2)
    exact = past.score(data[day == 30])
    assert found.elpd_i.sel(row=data.index[day == 30]).values == pytest.approx(exact, abs=0.25)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.parametrize("mode", ["level", "difference"])
def test_hourly_forecasts_and_maps(mode):
    monitors, grid = air_quality(12, 72, hourly=True, gaps=0.03)
    fit = bz.fit(
        "downscaler",
        monitors[monitors["time"] < "2024-06-03 20:00"],
        mode=mode,
        draws=100,
        random_seed=1,
    )
    table = fit.backtest()
    rmse = table["rmse"].unstack()
    assert (rmse.loc[2:].idxmin(axis=1) == "downscaler").all()
    assert rmse["downscaler"].is_monotonic_increasing
    assert table["coverage"].dropna().between(0.82, 0.96).all()
    found = fit.map(grid, eight_hour=True, random_seed=1)
    window = (
        grid[grid["time"].between("2024-06-03 15:00", "2024-06-03 22:00")]
        .groupby(["y", "x"])
        .mean()
    )
    errors = found[["mean", "model_value"]].sub(window["truth"].to_numpy(), axis=0)
    assert found["model_value"].to_numpy() == pytest.approx(window["model_value"])
    assert (errors["mean"] ** 2).mean() < (errors["model_value"] ** 2).mean() / 2
    assert len(fit.plot_map(grid, "2024-06-03 22:00").axes) == 5


def test_rows_may_be_labelled_by_their_site_and_time():
    rows = DAILY.monitors.set_index(["site", "time"], drop=False)
    assert pinned(rows).score(rows[:3]).equals(pinned(DAILY.monitors).score(DAILY.monitors[:3]))
