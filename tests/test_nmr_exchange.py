import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy import integrate, signal, stats

import bayeszoo as bz
from bayeszoo.datasets.spectra import GAS, line_shape, ring_flip
from bayeszoo.errors import InputWarning
from bayeszoo.inference.exchange import curves, noise_of, ramp_over
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.kernels.exchange.spectra import log_densities
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.signals._exchange.laws import RateLaw, barrier_for, coalescing_rate
from bayeszoo.models.signals._exchange.priors import _Breadth, _Steps
from bayeszoo.models.signals._exchange.survey import Spectra, Survey

SHORT = {"draws": 400, "tune": 500, "chains": 2, "progressbar": False, "random_seed": 1}
short_runs = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")

NMRSIM = {
    (6.66, 0.5): [
        0.000596090269, 0.0387071152, 0.001044412, 0.000549821193,
        0.001044412, 0.0387071152, 0.000596090269,
    ],
    (137.8, 0.5): [
        0.0013027307, 0.00363556358, 0.00684063463, 0.00755684551,
        0.00684063463, 0.00363556358, 0.0013027307,
    ],
    (30, 0.7): [
        0.00101436637, 0.00401636904, 0.00301738837, 0.00239822881,
        0.0045315456, 0.0196252527, 0.00161729873,
    ],
    (4594, 0.2): [
        0.00035495807, 0.00177618505, 0.0219876791, 0.000792757331,
        0.000237544394, 0.00011246673, 6.53167784e-05,
    ],
}  # fmt: skip
"""nmrsim 0.7.1: `dnmr_two_singlets(30, -30, rate, 2, 2, pA, (-45, 45), 7)`, by (rate, pA)."""


def resolved(table, **options):
    return Recipe.of("nmr_exchange", table, None, {"frequency": 600} | options)


def within(fit, truth, sds=3):
    summary = fit.summary().loc[list(truth)]
    return (abs(summary["mean"] - pd.Series(truth)) < sds * summary["sd"]).all()


@pytest.mark.parametrize(("rate", "share_a"), NMRSIM)
def test_line_shape_is_nmrsims(rate, share_a):
    offset = np.linspace(-45, 45, 7) - 30 * (2 * share_a - 1)
    ours = line_shape(offset, rate, 60, 2, 1 - share_a).real
    assert ours == pytest.approx(NMRSIM[rate, share_a], rel=1e-7)


def test_line_shape_solves_the_bloch_mcconnell_equations():
    v, exchange = np.array([-30, 0, 30]), np.array([[30, -70], [-30, 70]])
    decay = [np.diag(2 * np.pi + 2j * np.pi * (x - np.array([30, -30]))) for x in v]
    ours = line_shape(v - 12, 30, 60, 2, 0.3)
    assert ours == pytest.approx([np.linalg.solve(d + exchange, [0.7, 0.3]).sum() for d in decay])
    assert ours.real == pytest.approx([0.00401637, 0.00239823, 0.01962525], abs=1e-8)


@pytest.mark.parametrize("rate", [1, 100, 10_000])
def test_area_is_a_half(rate):
    area = integrate.quad(
        lambda v: line_shape(v, rate, 60, 5, 0.3).real, -np.inf, np.inf, limit=200
    )
    assert area[0] == pytest.approx(0.5)


def test_rates_of_a_barrier_of_37():
    rates = np.exp(RateLaw("eyring", 185, 37, 0).log_rate(np.array([165, 175, 185, 195, 215])))
    assert rates == pytest.approx([6.66, 32.98, 137.8, 498.7, 4594], rel=1e-3)
    assert coalescing_rate(62.03) == pytest.approx(137.8, rel=1e-3)
    assert barrier_for(137.8, 185) == pytest.approx(37, abs=1e-3)


@pytest.mark.parametrize("name", ["eyring", "arrhenius"])
def test_laws_share_their_terms_at_the_reference(name):
    law, kelvin = RateLaw(name, 185, 37, -50), np.array([150, 185, 240])
    slope = (law.log_rate(kelvin + 1e-4) - law.log_rate(kelvin - 1e-4)) / 2e-4
    assert law.steepness(kelvin) == pytest.approx(slope)
    assert barrier_for(np.exp(law.log_rate(185)), 185) == pytest.approx(37)
    energy = GAS * kelvin**2 * slope
    assert energy == pytest.approx(27.75 + GAS * (kelvin if name == "eyring" else 185))


@pytest.mark.parametrize("share", [0.5, 0.3, 0.9])
def test_lines_merge_at_the_coalescing_rate(share):
    v, rate = np.linspace(-80, 80, 8001), coalescing_rate(60, share)
    shapes = [line_shape(v, factor * rate, 60, 0, share).real for factor in (0.99, 1.01)]
    assert [len(signal.find_peaks(shape)[0]) for shape in shapes] == [2, 1]


@pytest.fixture
def pair():
    """Two spectra of different lengths, as the kernel takes them."""
    rng = np.random.default_rng(0)
    theta = np.array([[3, 5, 1, 8, -2, 60, 0.3, 0.6], [5.5, -3, 0.5, -20, -1, 45, 0.55, -0.3]])
    grids = [np.sort(rng.uniform(-90, 90, size)) for size in (41, 33)]
    linear = np.array([[110, 0.2, -0.1]])
    y = [curves(t[None], linear, v, ramp_over(v))[0] for t, v in zip(theta, grids, strict=True)]
    rest = np.array([[0, 41], [41, 74]]), np.array([[100, 30, 0.5, 0.2], [90, 5, 0.1, 1]])
    return theta, np.concatenate(grids), rng.normal(np.concatenate(y), 0.2), *rest


def test_kernel_is_a_multivariate_normal(pair):
    theta, v, y, spans, scales = pair
    values, _, means, covs = log_densities(*pair)
    for i, span in enumerate(spans):
        own, rho, lags = slice(*span), theta[i, 7], np.arange(np.ptp(span))
        x = curves(np.tile(theta[i], (3, 1)), np.eye(3), v[own], ramp_over(v[own])).T
        noise = np.exp(2 * theta[i, 4]) * rho ** abs(lags - lags[:, None]) / (1 - rho**2)
        mean, prior = scales[i, 0] * np.eye(3)[0], np.diag(scales[i, 1:] ** 2)
        gain = prior @ x.T @ np.linalg.inv(cov := x @ prior @ x.T + noise)
        assert values[i] == pytest.approx(stats.multivariate_normal(x @ mean, cov).logpdf(y[own]))
        assert means[i] == pytest.approx(mean + gain @ (y[own] - x @ mean))
        assert covs[i] == pytest.approx(prior - gain @ x @ prior)


def test_gradient_is_that_of_finite_differences(pair):
    theta, *rest = pair
    steps = [
        log_densities(theta + step, *rest)[0] - log_densities(theta - step, *rest)[0]
        for step in 1e-6 * np.eye(8)
    ]
    assert log_densities(*pair)[1] == pytest.approx(np.transpose(steps) / 2e-6, rel=1e-5, abs=1e-6)


def test_noise_is_stationary():
    theta = np.tile([0, 0, 0, 0, np.log(0.6), 1, 0.5, 0.8], (4000, 1))
    noise = noise_of(theta, 3, np.random.default_rng(0))
    assert np.cov(noise.T)[0] == pytest.approx([1, 0.8, 0.64], abs=0.07)


@pytest.mark.parametrize("transform", [_Breadth(), _Steps(0.3, False), _Steps(0.01, True)])
def test_coordinates_keep_the_posterior(transform):
    guide, x = pt.as_tensor([[0.5, 7.0], [1.0, -1.0]]), pt.matrix()
    back = transform.backward(x, guide)
    graphs = [back, transform.forward(back, guide), transform.log_jac_det(x, guide).sum()]
    function, at = pt.stack([g + 0 * x for g in graphs]).eval, np.array([[4.0, 9], [-2, 3]])
    value, again, log_det = function({x: at}, mode=INTERPRETED)
    moved = [function({x: at + h.reshape(2, 2)}, mode=INTERPRETED)[0] for h in 1e-6 * np.eye(4)]
    assert again == pytest.approx(at)
    jacobian = (np.array(moved) - value).reshape(4, 4) / 1e-6
    assert log_det == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-4)


@pytest.mark.parametrize(("imbalance", "noise"), [(0, 0.5), (1.5, 0.002), (-3, 0.05)])
def test_survey_finds_the_lines(imbalance, noise):
    recipe = resolved(ring_flip(imbalance=imbalance, noise=noise, random_seed=2))
    survey = Survey.of(Spectra.of(recipe.data, recipe.options), recipe.options)
    assert (survey.splitting, survey.imbalance) == pytest.approx((62, imbalance), abs=0.5)
    assert survey.own[0, 1:5] == pytest.approx([3.5, 4.23, 4.93, 5.58], abs=0.5)


def test_recovers_37(example_fit):
    fit = example_fit("nmr_exchange")
    summary = fit.summary()
    assert summary.loc["barrier", "mean"] == pytest.approx(37, abs=0.1)
    assert 0.2 < summary.loc["barrier", "sd"] < 0.24  # one kelvin is worth 0.21
    assert within(fit, {"entropy": 0, "splitting": 62, "population_B": 0.5, "coalescence": 185})
    assert "barrier_298 is extrapolated" in repr(fit)


def test_kinetics_and_other_fields(example_fit):
    fit = example_fit("nmr_exchange")
    found = fit.kinetics([185, 298.15]).median(("chain", "draw"))
    assert found["rate"][0] == pytest.approx(137.8, rel=0.05)
    assert found["lifetime_B"][0] * found["reverse_rate"][0] == pytest.approx(1, rel=1e-3)
    assert list(found["extrapolated"]) == [False, True]
    half = fit.coalescence(300).mean().item()
    assert barrier_for(137.8 / 2, half) == pytest.approx(37, abs=0.1)
    assert fit.coalescence(splitting=31).mean().item() == pytest.approx(half, abs=0.05)
    with pytest.raises(bz.InputError, match="kelvins"):
        fit.kinetics(-80)


def test_predicts_fitted_and_new_spectra(example_fit):
    fit = example_fit("nmr_exchange")
    assert fit.fitted()["residual"].std() == pytest.approx(0.03, rel=0.06)
    rows = fit.data.sample(500, random_state=0)
    low, high = np.quantile(fit.predict(rows, random_seed=0)["intensity"], [0.055, 0.945], (0, 1))
    assert rows["intensity"].between(low, high).mean() == pytest.approx(0.89, abs=0.04)
    rows = ring_flip([183], random_seed=5)
    drawn = fit.predict(rows[["temperature", "ppm"]], random_seed=0)["intensity"]
    assert abs(drawn.mean(("chain", "draw")) - rows["intensity"].to_numpy()).max() < 0.3
    assert fit.score(rows).item() > fit.score(rows.assign(temperature=187)).item() + 10


@pytest.mark.parametrize("kind", ["residuals", "eyring"])
def test_plots(example_fit, kind):
    assert example_fit("nmr_exchange").plot(kind).axes[0].has_data()


def test_axes_orders_and_windows_agree():
    table = ring_flip([165, 185, 215])
    plain = resolved(table[table["ppm"].between(6.95, 7.25)])
    hertz = table.assign(Hz=600 * table["ppm"]).sample(frac=1, random_state=0)
    other = resolved(hertz, axis="Hz", window=(4350, 4170), frequency=None)
    one, two = (Spectra.of(recipe.data, recipe.options) for recipe in (plain, other))
    assert (one.frequency, one.intensity) == (
        pytest.approx(two.frequency),
        pytest.approx(two.intensity),
    )
    assert other.options["reference"] == 185


def magnitudes(table):
    rng, v = np.random.default_rng(0), 600 * (table["ppm"] - 7.1)
    rate = np.exp(RateLaw("eyring", 185, 37, 0).log_rate(table["temperature"]))
    noise = rng.normal(0, 0.03, (len(v), 2)) @ [1, 1j]
    return table.assign(
        intensity=abs(300 * line_shape(v.to_numpy(), rate.to_numpy(), 62, 3) + noise)
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(temperature=t["temperature"] - 273.15), {}, "kelvins.*row 0"),
        (lambda t: t.assign(temperature=t["temperature"] - 100), {}, "kelvins.*row 0 has 65"),
        (lambda t: t, {"reference": 25}, "'reference' must be in kelvins"),
        (lambda t: t.assign(Hz=600 * t["ppm"]), {"shift": "Hz"}, "give axis='Hz'"),
        (lambda t: t, {"shift": "ppm", "axis": "Hz"}, "give axis='ppm'"),
        (lambda t: t, {"frequency": None}, "need the spectrometer's `frequency`"),
        (lambda t: t, {"frequency": 6e8}, "must be in MHz"),
        (magnitudes, {}, "magnitude spectra"),
        (lambda t: t.assign(intensity=-t["intensity"]), {}, "165 K points down"),
        (lambda t: ring_flip(noise=0), {}, "no noise"),
        (lambda t: t.assign(intensity=0), {}, "straight line"),
        (lambda t: t.assign(intensity=stats.norm.rvs(size=len(t), random_state=0)), {}, "no line"),
        (lambda t: t.assign(intensity=t["intensity"].mask(t.index == 9)), {}, "no value in row 9"),
        (lambda t: pd.concat([t, t]), {}, "repeats within a temperature"),
        (lambda t: t, {"window": (1, 2)}, "0 points in the window"),
        (lambda t: t, {"window": 7}, "two shifts"),
        (lambda t: t.assign(w=t["ppm"]), {"widths": "w"}, "one width for each spectrum"),
        (lambda t: t, {"shift": "pmm"}, "did you mean 'ppm'"),
        (lambda t: t, {"sd": "ppm"}, "for rates"),
        (lambda t: t, {"measured": "rates"}, "'frequency' is for spectra"),
        (lambda t: t.assign(temperature=100 + t.index), {}, "the limits are 100"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(bz.InputError, match=message):
        resolved(change(ring_flip([165, 185, 215])), **options)


@pytest.mark.parametrize(
    "table",
    [
        ring_flip([195, 215]),
        ring_flip([165, 185], imbalance=4, noise=0.1, random_seed=1),
        ring_flip([175], imbalance=-6, noise=0.3, random_seed=3),
    ],
    ids=["fast", "a small site broadened away", "a peak of noise"],
)
def test_populations_need_both_lines(table):
    with pytest.raises(bz.InputError, match=r"only one line.*populations='equal'"):
        resolved(table)


@pytest.mark.parametrize("name", ["phase", "log_noise", "log_width"])
def test_a_spectrums_own_terms_take_no_prior(name):
    with pytest.raises(bz.InputError, match=f"its own {name!r}"):
        bz.build("nmr_exchange", ring_flip(), frequency=600, priors={name: 0})


def test_doubts_are_voiced():
    with pytest.warns(InputWarning, match="only splitting.2 / rate"):
        resolved(ring_flip([195, 205, 225]), populations="equal")
    with pytest.warns(InputWarning, match="none is above 140"):
        table = pd.DataFrame({"temperature": [90, 140], "rate": [7, 220]})
        resolved(table, measured="rates", frequency=None)
    with pytest.warns(InputWarning, match="span only 10 K"):
        resolved(ring_flip([175, 185]))
    with pytest.warns(InputWarning, match="J-coupled"):
        table = ring_flip([165, 185, 215])
        resolved(table.assign(intensity=table["intensity"] + np.roll(table["intensity"], 9)))
    with pytest.warns(InputWarning, match="equally populated"):
        table = pd.DataFrame({"temperature": [170, 195], "splitting": [7, 220]})
        resolved(table, measured="coalescence", frequency=None)


@pytest.mark.slow
@short_runs
def test_intervals_are_calibrated():
    rng, ranks = np.random.default_rng(0), []
    for _ in range(14):
        keys = "barrier", "entropy", "imbalance", "thermometer"
        truth = dict(zip(keys, rng.normal([37, 0, 0, 0], [1, 40, 2, 1]), strict=True))
        table = ring_flip(**truth, noise=0.1, random_seed=rng)
        try:
            fit = bz.fit("nmr_exchange", table, frequency=600, reference=185, **SHORT)
        except bz.InputError:
            continue  # a user would be refused too, and a choice by the data keeps ranks uniform
        found = fit.quantities()
        assert fit.diagnose().max_rhat < 1.05
        ranks.append([(found[key] < truth[key]).mean() for key in keys[:3]])
    assert len(ranks) >= 10
    assert all(stats.kstest(own, "uniform").pvalue > 0.01 for own in np.transpose(ranks))
    assert 0.77 < np.mean(abs(np.array(ranks) - 0.5) < 0.445) < 1


@pytest.mark.slow
@short_runs
@pytest.mark.parametrize(("imbalance", "noise"), [(-5, 0.05), (3, 0.1)])
def test_a_small_site_that_shows(imbalance, noise):
    table = ring_flip(imbalance=imbalance, noise=noise, random_seed=1)
    fit = bz.fit("nmr_exchange", table, frequency=600, reference=185, **SHORT)
    assert fit.diagnose().max_rhat < 1.05
    assert within(fit, {"barrier": 37, "imbalance": imbalance, "entropy": 0})


@pytest.mark.slow
@short_runs
def test_smooth_noise_and_reference_widths():
    table, rng = ring_flip(noise=0), np.random.default_rng(0)
    table["intensity"] += signal.lfilter([1], [1, -0.7], rng.normal(0, 0.05, len(table)))
    table["tms"] = 1.25 * np.exp(300 * (1 / table["temperature"] - 1 / 185))
    fit = bz.fit("nmr_exchange", table, frequency=600, widths="tms", **SHORT)
    assert within(fit, {"barrier": 37, "rho": 0.7, "width": 2, "viscosity": 0})


@pytest.mark.slow
@short_runs
@pytest.mark.filterwarnings("ignore::bayeszoo.errors.InputWarning")
def test_refits_agree_with_loo_where_that_is_sound(example_fit):
    fit = bz.fit("nmr_exchange", ring_flip(), frequency=600, **SHORT)
    loo, exact = example_fit("nmr_exchange").loo(), fit.kfold()
    sound = loo.pareto_k.values < 0.7
    assert exact.elpd_i.values[sound] == pytest.approx(loo.elpd_i.values[sound], abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("law", ["eyring", "arrhenius"])
def test_a_table_of_rates(law, tmp_path):
    kelvin, rng = np.arange(160, 221, 5.0), np.random.default_rng(0)
    rate = np.exp(rng.normal(RateLaw(law, 190, 37, -40).log_rate(kelvin), 0.1))
    table = pd.DataFrame({"temperature": kelvin, "rate": rate, "error": 0.1 * rate})
    options = {"measured": "rates", "sd": "error", "law": law}
    bz.fit("nmr_exchange", table, random_seed=1, **options).save(tmp_path / "fit.nc")
    fit = bz.load(tmp_path / "fit.nc")
    assert fit.diagnose().ok
    assert within(fit, {"barrier": 37, "entropy": -40, "enthalpy": 29.4})
    assert fit.predict({"temperature": [190]})["rate"].median() == pytest.approx(rate[6], rel=0.2)
    assert fit.score(table).sum() > fit.loo().elpd
    assert fit.plot().axes[0].has_data()
    assert len(bz.simulate("nmr_exchange", table, rows=5, random_seed=0, **options).data) == 5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.errors.InputWarning")
def test_one_coalescence_temperature():
    table = {"temperature": [185], "splitting": [62]}
    fit = bz.fit("nmr_exchange", table, measured="coalescence", random_seed=1)
    assert fit.diagnose().ok
    assert fit.summary().loc["barrier", "mean"] == pytest.approx(37, abs=0.06)
    assert fit.summary().loc["entropy", "sd"] == pytest.approx(40, rel=0.1)
    with pytest.raises(bz.InputError, match="nothing to leave out"):
        fit.loo()
