import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.datasets.tenders import equilibrium_bid, timber_sales
from bayeszoo.errors import InputError, InputWarning
from bayeszoo.inference.bidding import NO_DRAWS, Rules, draw_bids
from bayeszoo.inference.kernels.bidding.equilibrium import STEP, schedules
from bayeszoo.inference.kernels.bidding.separate import separate_density
from bayeszoo.inference.kernels.bidding.shared import shared_density
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.economics._auctions.book import Book
from bayeszoo.models.economics._auctions.fit import QUANTILES
from bayeszoo.models.economics._auctions.revenue import over_levels, payments

OPTIONS = {"appraisal": "appraisal", "covariates": ["haul"]}
SD, NOISE = 0.3, 0.02


def lognormal(sign=1, shaded=1, rank=0, sd=SD, noise=NOISE):
    rules = Rules(-6.5 * sd, noise, sign, shaded, rank, 1.0)
    return np.diff(stats.norm.cdf(rules.edges(int(13 * sd / (STEP * noise))), 0, sd)), rules


def sound_density(logs, n, rules, reserve=0.0):
    """Of log bids, from the exact bid function on a fine grid; and the chance of no bid."""
    ends = np.linspace(rules.sign * np.log(reserve) / SD if reserve else -6, 6, 1500)
    rank = rules.rank
    cdf = (stats.beta(n + 1 - rank, rank) if rank else stats.uniform).cdf(stats.norm.cdf(ends))
    bids = np.exp(rules.sign * SD * (ends[1:] + ends[:-1]) / 2)
    if rules.shaded:
        bids = equilibrium_bid(bids, np.full(len(bids), n), SD, rules.sign, reserve)
    return stats.norm.pdf(logs[..., None], np.log(bids), NOISE) @ np.diff(cdf), cdf[0]


def with_errors(density, logs):
    return 0.99 * density + 0.01 * stats.t.pdf(logs, 3)


def check_gradient(density, *point):
    rng, found = np.random.default_rng(0), density(*point)
    for i, value in enumerate(point):
        move = 1e-7 * rng.normal(size=np.shape(value)) * (value if i == 0 else 1)
        up, down = (density(*point[:i], value + m, *point[i + 1 :])[0] for m in (move, -move))
        assert np.sum(found[i + 1] * move) == pytest.approx((up - down) / 2, rel=1e-5)


@pytest.mark.parametrize(("sign", "shaded"), [(1, 1), (-1, 1), (1, 0)])
def test_shared_density(sign, shaded):
    mass, rules = lognormal(sign, shaded)
    # The second auction has a wild bid, and the last a wild appraisal.
    bids = np.array([0.8, 0.95, 0.7, 0.9, 90, 1.1, 1.2, 1.0, 0.85, 1.15, 400, 440])
    starts, n, mean = (
        np.array([0, 2, 5, 10, 12]),
        np.array([2, 3, 5, 2]),
        np.array([0, 0.1, -0.1, 0]),
    )

    def density(mass, mean, sd):
        given = bids, np.zeros(4), starts, n, np.array(rules, float), NO_DRAWS
        return shared_density(mass, mean, sd, *given)

    levels, line = np.arange(-40, 40, 0.004), np.arange(-2.5, 2.5, 0.004)
    for at, term in enumerate(density(mass, mean, 0.2)[-2]):
        logs = np.log(bids[starts[at] : starts[at + 1]])
        sound = np.interp(logs - levels[:, None], line, sound_density(line, n[at], rules)[0])
        prior = with_errors(stats.norm.pdf(levels, mean[at], 0.2), levels)
        exact = np.log(0.004 * prior @ with_errors(sound, logs).prod(1)) - logs.sum()
        assert term == pytest.approx(exact, abs=0.005)
    check_gradient(density, mass, mean, 0.2)


SEPARATE = [
    (1, 1, 0, 0.9),
    (-1, 1, 0, 1.2),
    (1, 0, 0, 0.9),
    (1, 1, 1, 0.9),
    (1, 1, 1, 0),
    (1, 0, 2, 0),
]


@pytest.mark.parametrize(("sign", "shaded", "rank", "reserve"), SEPARATE)
def test_separate_density(sign, shaded, rank, reserve):
    mass, rules = lognormal(sign, shaded, rank)
    bids = np.array([0.92, 1.0, 1.1, 30, 0.97, 0 if reserve else 1.05])
    n, mean = np.array([2, 3, 5, 2, 4, 3]), np.linspace(-0.05, 0.06, 6)

    def density(mass, mean):
        given = bids, np.zeros(6), np.full(6, float(reserve)), np.arange(7), n
        return separate_density(mass, mean, *given, np.array(rules, float), NO_DRAWS)

    for bid, own, level, term in zip(bids, n, mean, density(mass, mean)[-2], strict=True):
        logged = np.log(bid or 1)
        sound, absent = sound_density(logged - level, own, rules, reserve / np.exp(level))
        exact = with_errors(sound, logged) / bid if bid else 0.99 * absent
        # Beside a hard edge the midpoint rule errs by STEP² / 24 times z pdf(z) / cdf(z) < 0.3.
        at_edge = reserve and not shaded
        assert term == pytest.approx(np.log(exact), abs=0.3 * STEP**2 / 24 if at_edge else 0.005)
    check_gradient(density, mass, mean)


@pytest.mark.parametrize(("sign", "shaded", "rank", "reserve"), SEPARATE)
def test_draws_follow_the_density(sign, shaded, rank, reserve):
    (mass, rules), count = lognormal(sign, shaded, rank), 40_000
    design = np.zeros(count), np.full(count, reserve), np.arange(count + 1), np.full(count, 3)
    bids = draw_bids(np.random.default_rng(1), mass, np.full(count, 0.1), 0, *design, rules)
    line = np.arange(-1.5, 1.5, 0.004)
    sound, absent = sound_density(line - 0.1, 3, rules, reserve / np.exp(0.1))
    cdf = 0.99 * (absent + 0.004 * np.cumsum(sound)) + 0.01 * stats.t.cdf(line, 3)
    assert np.searchsorted(np.sort(bids), np.exp(line + 0.002)) / count == pytest.approx(
        cdf, abs=0.01
    )


def test_uniform_values():
    rules = Rules(-9.0, 0.004, 1, 1, 0, 1.0)
    edges, two = np.exp(rules.edges(3000)), np.eye(3)[2]
    mass = np.diff(np.append(0, edges[1:]))
    table = schedules(mass, np.array(rules, float), 5)
    for n in (2, 3, 5):
        assert table[n, 2000:] == pytest.approx((n - 1) / n * edges[2000:], rel=1e-4)
    (paid,), (unsold,) = payments(mass[None], rules, two)
    best = paid.argmax()
    assert (paid[0], paid[best]) == pytest.approx((1 / 3, 5 / 12), abs=1e-5)
    assert (edges[best], unsold[best]) == pytest.approx((1 / 2, 1 / 4), abs=1e-3)


def test_lognormal_values():
    mass, rules = lognormal(sd=0.5, noise=0.002)
    edges = np.exp(rules.edges(len(mass)))
    bids = np.interp([1, 2], edges, schedules(mass, np.array(rules, float), 3)[3])
    assert bids == pytest.approx([0.80504, 1.23209], abs=1e-5)
    assert equilibrium_bid(np.array([1, 2]), np.array([3, 3]), 0.5) == pytest.approx(bids, abs=1e-5)
    paid, _ = payments(mass[None], rules, np.eye(4)[3])
    assert edges[paid.argmax()] == pytest.approx(0.77186, abs=1e-3)


@pytest.mark.parametrize(("format", "sign"), [("first_price", 1), ("procurement", -1)])
def test_revenue_is_what_sealed_bids_pay(format, sign):
    """The formula is that of a second-price auction."""
    sales = timber_sales(10_000, format=format, reserve=1.0)
    sales["bid"] /= (unit := sales["appraisal"] * np.exp(-0.004 * (sales["haul"] - 40)))
    lots = sales.assign(reserve=sales["reserve"] / unit).groupby("auction")
    prices = lots["bid"].agg("max" if sign > 0 else "min")
    (mass, rules), mix = lognormal(sign), np.bincount(lots["bidders"].first()) / len(prices)
    paid, unsold = over_levels(mass[None], [0.2], rules, mix, lots["reserve"].first().to_numpy())
    assert paid.mean() == pytest.approx(prices.fillna(0).mean(), abs=0.015)
    assert unsold.mean() == pytest.approx(prices.isna().mean(), abs=0.012)


def changed(name, row, value):
    table = timber_sales(20).astype({name: float})
    table.loc[row, name] = value
    return table


SALES = timber_sales(20)
WINNERS = SALES.sort_values("bid").groupby("auction").tail(1)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (changed("bid", 3, 0), {}, "'bid' must be positive, but row 3"),
        (changed("bid", 3, np.nan), {}, "no value in row 3"),
        (changed("auction", 3, np.nan), {}, "no label in row 3"),
        (changed("haul", 1, 0.5), OPTIONS, "'haul' must be the same throughout an auction"),
        (changed("appraisal", 0, -1), OPTIONS, "'appraisal' must be positive"),
        (SALES.assign(bidders=2), {"bidders": "bidders"}, "at least the auction's number of bids"),
        (SALES.assign(bidders=7.5), {"bidders": "bidders"}, "whole numbers"),
        (SALES.assign(bidders=31), {"bidders": "bidders"}, "more than 30 bidders"),
        (SALES.assign(haul=1), OPTIONS, "'haul' is constant"),
        (SALES.assign(bid=SALES["appraisal"]), {}, "do not vary within auctions"),
        (WINNERS, {}, "option 'bidders' must name"),
        (SALES, {"reserve": "appraisal"}, "potential bidders"),
        (SALES, {"reserve": "haul", "bidders": "bidders", "format": "ascending"}, "sealed bids"),
        (SALES, {"outcome": "bids"}, "did you mean 'bid'"),
        (SALES, {"covariates": ["bid"]}, "repeat a column"),
        (SALES, {"truncation": 3}, "'truncation'"),
        (SALES, {"noise": 2}, "'noise'"),
        (SALES[SALES["auction"] < 10], {}, "At least 10"),
        (SALES[:0], {}, "from 1 to 200,000 rows"),
    ],
)
def test_refuses(table, options, message):
    with pytest.raises(InputError, match=message):
        bz.build("auction", table, **options)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (changed("auction", 0, 99), {}, "1 auctions with a single bidder are left out"),
        (changed("bid", 3, 1e9), OPTIONS, "row 3 .* 20 times or more off"),
        (SALES[1:], {"bidders": "bidders"}, "fewer bids than bidders"),
        (WINNERS, {"bidders": "bidders"}, "the price that the winner paid"),
        (SALES, {"format": "ascending"}, "only the price counts"),
        (SALES, {"bidders": "bidders", "reserve": "appraisal"}, "past its reserve"),
    ],
)
def test_warns(table, options, message):
    with pytest.warns(InputWarning, match=message):
        Recipe.of("auction", table, None, options)


def test_slots_hold_absent_bidders():
    table = pd.DataFrame(
        {"auction": list("babc"), "bid": [5, 7, 6, None], "n": [3, 2, 3, 2], "r": 4}
    )
    options = {"group": "auction", "outcome": "bid", "bidders": "n", "reserve": "r"}
    options |= {"appraisal": None, "covariates": None, "format": "first_price"}
    book = Book.of(table, options, 0)
    assert (list(book.labels), list(book.bids)) == (list("bac"), [5, 6, 0, 7, 0, 0, 0])
    assert list(Book.of(table, options, 1).rows) == [2, 1, -1]


@pytest.mark.filterwarnings("ignore:In an ascending")
def test_simulated_prices_keep_their_numbers_of_bidders():
    table = bz.simulate("auction", SALES, format="ascending", random_seed=1).data
    assert table["auction"].equals(SALES["auction"])
    assert table["bid"].nunique() == 20


def test_recovers_the_values_behind_the_bids(example_fit):
    fit, truth = example_fit("auction"), timber_sales()
    found = fit.values()
    errors = [np.abs(np.log(own / truth["value"])).mean() for own in (found["value"], truth["bid"])]
    assert errors[0] < errors[1] / 3
    # The intervals allow for noise about the equilibrium, which the simulator does not add.
    noise = np.random.default_rng(0).lognormal(0, fit.layout.rules.noise, len(truth))
    found = fit.values(truth.assign(bid=truth["bid"] * noise))
    assert 0.82 < truth["value"].between(found["value_low"], found["value_high"]).mean() < 0.96
    wild = fit.data.head(6).assign(bid=lambda rows: rows["bid"] * [1, 1, 100, 1, 1, 1])
    assert list(fit.values(wild)["error"] > 0.5) == [False, False, True, False, False, False]


def test_runs_briefly_by_default(example_fit):
    posterior = example_fit("auction").idata["posterior"]
    assert (posterior.attrs["tuning_steps"], posterior.sizes["draw"]) == (300, 700)


def test_advises_a_reserve(example_fit):
    fit, (mass, rules) = example_fit("auction"), lognormal()
    reserves, mix = np.geomspace(0.5, 2, 200), np.eye(4)[3]
    (paid,), (unsold,) = over_levels(mass[None], [0.2], rules, mix, reserves)
    best = fit.best_reserve(bidders=3, fallback=0.8)
    assert best["reserve_low"] < reserves[np.argmax(paid + 0.8 * unsold)] < best["reserve_high"]
    assert fit.revenue([0, 100], fallback=0.8)["no_sale"].tolist() == pytest.approx([0, 1])
    density = fit.density()["density"]
    assert np.trapezoid(density, density.index) == pytest.approx(1, abs=1e-3)
    assert (fit.bid_function()["markdown"].unstack().diff().iloc[1:] < 0).all(axis=None)
    for kind in ("bids", "revenue", "check"):
        assert fit.plot(kind).axes[0].get_ylabel()


def test_sensitivity_checks_its_noises_before_it_refits(example_fit):
    with pytest.raises(InputError, match="'noise' must be from"):
        example_fit("auction").sensitivity([0.2, 3])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_refits_by_noise_and_by_fold():
    table = timber_sales(40).sample(frac=1, random_state=1)
    fit = bz.fit("auction", table, **OPTIONS, chains=1, tune=150, draws=200, random_seed=1)
    found = fit.sensitivity(0.5, fallback=0.8)
    assert list(found.columns) == [0.1, 0.5]
    assert found.loc["reserve", 0.1] == fit.best_reserve(fallback=0.8)["reserve"]
    # Noise takes the place of some of the values' spread.
    spread = found.loc["value[75%]"] / found.loc["value[25%]"]
    assert spread[0.5] < spread[0.1] - 0.05
    assert np.median(abs(fit.kfold(2).elpd_i - fit.loo().elpd_i)) < 0.5


def errors_in_sds(fit, su):
    truth = [*np.exp(SD * stats.norm.ppf(QUANTILES)), -0.004, *[su] * bool(su)]
    # The quantiles are those at the mean haul.
    truth[:5] *= np.exp(-0.004 * (fit.layout.origin - 40))
    table = fit.summary().filter(regex="value|cost|beta|su", axis=0)
    table = table.loc[sorted(table.index, key=lambda name: name == "su")]
    return ((table["mean"] - truth) / table["sd"]).to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "shared", "reserve"),
    [
        ("procurement", 0.2, None),
        ("second_price", 0.2, None),
        ("ascending", 0, None),
        ("first_price", 0, 0.85),
        ("procurement", 0, 1.2),
    ],
)
def test_formats_recover_the_truth(format, shared, reserve):
    table = timber_sales(300, format=format, shared=shared, reserve=reserve, seed=1)
    options = {"format": format, "bidders": "bidders", "reserve": reserve and "reserve"}
    fit = bz.fit("auction", table, **OPTIONS, **options, random_seed=1)
    assert fit.diagnose().ok
    assert np.abs(errors_in_sds(fit, shared)).max() < 3
    assert "OK" in repr(fit)
    assert len(fit.values()) == table["bid"].count()
    assert np.isfinite(fit.loo().elpd)


@pytest.fixture(scope="module")
def errors():
    """By (simulated data set, quantity)."""
    run = {"chains": 1, "tune": 150, "draws": 200, "random_seed": 1}
    fits = (bz.fit("auction", timber_sales(seed=seed), **OPTIONS, **run) for seed in range(1, 17))
    return np.array([errors_in_sds(fit, 0.2) for fit in fits])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_intervals_are_calibrated(errors):
    assert 0.8 < np.mean(np.abs(errors) < 1.6) < 0.97
    assert np.abs(np.delete(errors, 3, 1).mean(0)).max() < 0.75


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.xfail(strict=True, reason="It comes out about 0.8 sds low.")
def test_the_upper_quartile_is_unbiased(errors):
    assert abs(errors[:, 3].mean()) < 0.75
