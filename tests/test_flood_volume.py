import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.errors import InputWarning
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.environment._volumes.reservoir import Reservoir
from tests.contracts.flood_frequency import check_pointwise
from tests.unsampled import fit_at

NAME = "flood_volume"
FLOODS, OPTIONS = bz.example(NAME)
DAM = {"levels": [90, 130], "storage": [0, 80], "crest": 100, "length": 30}


@pytest.fixture(scope="module")
def hazard(example_fit):
    return example_fit(NAME).reservoir(**DAM)


def test_routing_meets_the_worked_case_and_keeps_its_water():
    routed = Reservoir(unit="hm3", **DAM).route(500, 20)
    assert routed["level"].max() == pytest.approx(103.239, abs=1e-3)
    assert routed["outflow"].max() == pytest.approx(367.2, abs=0.1)
    came, left = np.trapezoid(routed[["inflow", "outflow"]], routed.index * 3600, axis=0) / 1e6
    stored = routed["storage"].iloc[-1] - routed["storage"].iloc[0]
    assert came == pytest.approx(20) == left + stored


def test_without_storage_the_level_has_the_peaks_return_period(example_fit):
    fit = example_fit(NAME)
    pond = fit.reservoir(**DAM | {"storage": [0, 1e-3]})
    assert pond.outflows([10, 1000]).values == pytest.approx(
        fit.return_levels([10, 1000]), rel=0.01
    )


def test_the_integral_agrees_with_routing_simulated_floods(example_fit):
    fit, starts, shapes = example_fit(NAME), [98, 100], ["gamma", [0, 5, 2, 3, 1, 0]]
    drawn = fit.predict(FLOODS[:2], random_seed=1)
    floods = np.column_stack([drawn[name].values.ravel() for name in ("peak", "volume")])
    dams = [Reservoir(unit="hm3", start=s, shapes=h, **DAM) for s in starts for h in shapes]
    reached = [dams[i % 4].route(*x)["level"].max() for i, x in enumerate(floods[floods[:, 0] > 0])]
    own, levels = fit.reservoir(start=starts, shapes=shapes, **DAM), [99.5, 101, 102]
    chances = own.exceedance(levels).mean(["chain", "draw"]).values
    error = np.sqrt(chances * (1 - chances) / len(reached))
    assert (abs((np.array(reached)[:, None] >= levels).mean(0) - chances) < 3.5 * error).all()


def test_design_floods_all_reach_the_level_of_their_period(hazard):
    floods = hazard.design_floods(1000)
    assert hazard.exceedance(floods["level"][0]).mean() == pytest.approx(1e-3, rel=0.01)
    assert floods.sort_values("peak")["volume"].is_monotonic_decreasing
    for peak, volume, level, _ in floods[:60:10].itertuples(index=False):
        assert hazard.reservoir.route(peak, volume)["level"].max() == pytest.approx(
            level, abs=0.005
        )
    for figure in (hazard.plot(outflow=True), hazard.plot_floods(), hazard.plot_hydrograph(100)):
        assert figure.axes[0].get_ylabel()


def test_a_longer_spillway_lowers_the_level(hazard):
    short, long = hazard.spillways([30, 60], 100).loc[100]
    assert long < short == hazard.design_levels(100)["predictive"].item()


def test_the_table_is_never_extrapolated(example_fit):
    low = example_fit(NAME).reservoir([90, 103], [0, 26], crest=100, length=30)
    with pytest.warns(bz.FitWarning, match="1,000-year level is above the table's top"):
        assert np.isinf(low.design_levels(1000)["median"].item())
    for call in (lambda: low.exceedance(104), lambda: low.reservoir.route(900, 50)):
        with pytest.raises(bz.InputError, match="table's top, 103"):
            call()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"levels": [90, 100, 130], "storage": [0, 50, 40]}, "'storage' must rise, but row 2"),
        ({"crest": 140}, "'crest' must lie within"),
        ({"start": [80]}, "'start' must lie within"),
        ({"shapes": "square"}, "no shape 'square'"),
    ],
)
def test_bad_reservoirs(change, message):
    with pytest.raises(bz.InputError, match=message):
        Reservoir(unit="hm3", **DAM | change)


def test_a_vast_reservoir_warns(example_fit):
    with pytest.warns(InputWarning, match="need not be its worst event"):
        example_fit(NAME).reservoir(**DAM | {"storage": [0, 20_000]})


def test_bad_floods():
    with pytest.raises(bz.InputError, match="check the option 'volume_unit'"):
        bz.build(NAME, FLOODS, outcome="peak", volume_unit="m3")
    with pytest.raises(bz.InputError, match="column 'volume', row 3 has"):
        bz.build(NAME, FLOODS.assign(peak=FLOODS["peak"].mask(FLOODS.index == 3, 0)), **OPTIONS)


def test_floods_are_drawn_from_a_series():
    days = bz.datasets.load("river")
    days.loc[400:500, "flow"] = np.nan
    options = {"outcome": "flow", "time": "date", "window": 7, "year_start": 7, "volume_unit": "m3"}
    with pytest.warns(InputWarning) as caught:
        floods = Recipe.of(NAME, days, None, options).data.set_index("date")
    assert "Daily mean" in str(caught[0].message) and "years 1997 are" in str(caught[1].message)
    top = days["flow"][:366].idxmax()
    expected = days["flow"][top], days["flow"][top - 3 : top + 4].sum() * 86400
    assert tuple(floods.loc[1996, ["flow", "volume"]]) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Daily mean")
@pytest.mark.parametrize("hourly_from", ["2019-07-01", "2005-07-01"])
def test_volumes_do_not_depend_on_the_gauges_step(hourly_from):
    days = bz.datasets.load("river").astype({"date": "M8[s]"}).set_index("date")["flow"]
    mixed = pd.concat([days[days.index < hourly_from], days[hourly_from:].resample("h").ffill()])
    options = {"outcome": "flow", "time": "date", "window": 6, "year_start": 7, "volume_unit": "m3"}
    # With fewer hours than days, and with more.
    floods = Recipe.of(NAME, mixed[:-400].reset_index(), None, options).data
    top = days["2019-07":].idxmax()
    near = days[top - pd.Timedelta(days=3) : top + pd.Timedelta(days=3)].to_numpy()
    # The window starts on the hour, and that reading stands for half an hour before it too.
    expected = 86400 * near[:6].sum() + 1800 * (near[6] - near[0])
    assert floods["volume"].iloc[-1] == pytest.approx(expected)
    assert floods["volume"].count() == 25


@pytest.mark.filterwarnings("ignore:Daily mean")
def test_a_gap_in_a_floods_window_is_reported():
    days = bz.datasets.load("river")
    days = days.drop(days["flow"][:366].idxmax() + 1)
    options = {"outcome": "flow", "time": "date", "window": 7, "year_start": 7, "volume_unit": "m3"}
    with pytest.warns(InputWarning, match="floods of 1996 have a gap"):
        floods = Recipe.of(NAME, days, None, options).data
    assert floods["volume"].isna().sum() == 1


def test_forecasts_wait_for_three_volumes():
    late = FLOODS.assign(volume=FLOODS["volume"].mask(FLOODS.index < len(FLOODS) - 3))
    with pytest.raises(bz.InputError, match=f"only start after {FLOODS['year'].max()}"):
        fit_at(NAME, late, **OPTIONS).lfo()


@pytest.mark.slow
def test_sites_pool_their_slopes():
    rows = bz.datasets.load("catchments")
    rows["volume"] = rows["volume"].mask((rows["site"] == "S01") | (rows["year"] < 1990))
    fit = bz.fit(NAME, rows, group="site", region="region", area="area", random_seed=1, **OPTIONS)
    check_pointwise(fit)
    assert fit.diagnose().ok
    for name, truth in {"volume_slope": 0.85, "volume_sd": 0.25}.items():
        draws = fit.quantities()[name]
        assert (abs(draws.mean(["chain", "draw"]) - truth) < 3 * draws.std(["chain", "draw"])).all()
    assert 100 < fit.reservoir(site="S02", **DAM).levels(100).median() < 130


@pytest.mark.slow
def test_intervals_are_calibrated():
    covered = []
    for seed in range(25):
        data, truth = bz.simulate(NAME, priors={"mu": 150, "sigma": 40}, random_seed=seed)
        drawn = bz.fit(
            NAME, data, draws=300, tune=300, chains=1, random_seed=1, **OPTIONS
        ).quantities()
        names = ("mu", "sigma", "xi", "volume_slope", "volume_sd")
        covered.append([abs((drawn[n] < truth[n]).mean() - 0.5) < 0.445 for n in names])
    assert 0.8 < np.mean(covered) < 0.97 and pd.DataFrame(covered).mean().min() > 0.7
