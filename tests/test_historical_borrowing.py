"""historical_borrowing: published values, independent integrals, and trials run one by one."""

from functools import cache

import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import integrate, special, stats

import bayeszoo as bz
from bayeszoo.inference.graph import over_draws
from bayeszoo.models.clinical import MixturePrior
from bayeszoo.models.clinical._borrowing.families import Arm
from bayeszoo.models.clinical._trials import betas
from tests.proof.harness import z_against, z_between

NAME = "historical_borrowing"
METHODS = ["none", "pooled", "map", "robust_map", "power", "bma"]
pytestmark = [
    pytest.mark.filterwarnings("ignore:With only .* historical stud"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def slow(case):
    return pytest.param(case, marks=pytest.mark.slow)


def arms(current=2, **columns):
    """Historical controls, and last the `current` study's control and treated arms."""
    old = len(next(iter(columns.values()))) - current
    keys = {"study": [f"s{i}" for i in range(old)] + ["now"] * current}
    keys |= {"arm": ["c"] * old + ["c", "t"][:current], "current": [0] * old + [1] * current}
    return pd.DataFrame(keys | columns)


TABLES = {
    "binary": arms(events=[20, 14, 31, 0, 11, 19], n=[100, 60, 120, 8, 25, 30]),
    "normal": arms(
        mean=[-51, -49, -36, -70, -15, -60],
        sd=[88, 80, 90, 95, 80, 99],
        n=[74, 166, 328, 25, 30, 40],
    ),
    "rate": arms(events=[30, 12, 55, 0, 12, 9], exposure=[100, 50, 160.5, 3, 20, 40]),
}
DIRECTIONS = {"binary": "good", "normal": "bad", "rate": "bad"}


def fit(data, **options):
    return bz.fit(NAME, data, **{"control": "c", "outcome_is": "good", "random_seed": 1} | options)


@cache
def fitted(kind, borrowing="robust_map"):
    return fit(TABLES[kind], borrowing=borrowing, outcome_is=DIRECTIONS[kind])


def close(own, borrowing):
    return own._method(borrowing).priors.close


def test_spondylitis_prior_has_the_published_moments():
    history = bz.datasets.load("spondylitis").head(8)[["study", "events", "n"]]
    planning = bz.fit(NAME, history, borrowing="map", draws=5000, random_seed=1)
    prior = planning.prior()
    assert z_against(planning.quantities()["tau"].values, 0.379) < 3.5
    assert len(prior.table()) <= 4
    assert (prior.mean(), prior.sd()) == pytest.approx((0.2583, 0.0874), abs=2e-4)
    assert [*map(prior.quantile, (0.025, 0.975))] == pytest.approx([0.111, 0.471], abs=1e-3)
    assert "Type I error" in repr(planning)
    assert "arms of 44 (control) and 44 patients" in " ".join(repr(planning).split())


def test_published_mixture_has_its_elir_and_updates():
    prior = MixturePrior.beta([0.6167, 0.3833], [19.19, 3.528], [57.78, 9.374])
    assert prior.elir() == pytest.approx(36.8, abs=0.05)
    for events, expected in {1: (0.0975, 0.2428), 5: (0.7667, 0.6680)}.items():
        posterior = prior.robust(0.8).update(events, 6)
        assert (posterior.weights[-1], posterior.mean()) == pytest.approx(expected, abs=1e-4)


def test_one_history_under_averaging_and_the_power_prior():
    table = fit(arms(1, events=[20, 12], n=[100, 30]), borrowing="power").methods()
    found = table.loc[["bma", "power"], ["weight", "control"]].to_numpy()
    assert found[0] == pytest.approx([0.2982, 0.3596], abs=1e-4)
    assert found[1, 0] == pytest.approx(0.385, abs=5e-4)
    assert found[1, 1] == pytest.approx(0.3101, abs=1e-4)
    variance, gap = 0.4 * 0.6 / 30, 32 / 130 - 0.4
    shrunken = 0.4 + gap * variance / (variance + gap**2)
    assert table.loc["eb_shrinkage", "control"] == pytest.approx(shrunken)


@pytest.mark.parametrize("kind", ["binary", slow("normal"), slow("rate")])
def test_the_extremes(kind):
    for a0, extreme in {0: "none", 1: "pooled"}.items():
        fixed = fit(TABLES[kind], borrowing="power", a0=a0, draws=400)
        other = fit(TABLES[kind], borrowing=extreme, draws=400)
        assert fixed.quantities()["control"].values == pytest.approx(
            other.quantities()["control"].values
        )
    # The priors of mu and of the pooled value differ, by about a patient or an event.
    tight = fit(TABLES[kind], borrowing="map", priors={"tau": "HalfNormal(0.001)"})
    found, pooled = (own.quantities()["control"].values for own in (tight, other))
    assert abs(found.mean() - pooled.mean()) < 0.15 * pooled.std()
    assert found.std() == pytest.approx(pooled.std(), rel=0.06)
    assert tight.prior().elir() == pytest.approx(other.prior().elir(), rel=0.03)


@pytest.mark.parametrize(
    ("prior", "link", "information", "size"),
    [
        (MixturePrior.beta([0.7, 0.3], [12, 2], [30, 3]), special.expit, lambda p: p * (1 - p), 20),
        (MixturePrior.gamma([0.7, 0.3], [12, 3], [30, 4]), np.exp, lambda rate: rate, 7.5),
        (
            MixturePrior.normal([0.7, 0.3], [0, 1], [0.3, 1], sigma=2),
            lambda x: x,
            lambda _: 0.25,
            9,
        ),
    ],
)
def test_elir_and_conflict_by_brute_force(prior, link, information, size):
    linked = (
        np.linspace(-12, 5.5, 7001) if prior.family.name == "rate" else np.linspace(-12, 12, 9601)
    )
    values = link(linked)
    density = (prior.pdf(values) * np.gradient(values, linked)).clip(1e-300)
    curvature = -np.gradient(np.gradient(np.log(density), linked), linked)
    ratios = (density * curvature / information(values))[3:-3]
    assert prior.elir() == pytest.approx(np.trapezoid(ratios, linked[3:-3]), rel=2e-3)
    law = prior.family.sampling(values, size)
    for outcome in (0, 2, 13):
        tails = law.cdf(outcome), law.sf(outcome - prior.family.counts)
        expected = min(1, 2 * min(np.trapezoid(density * tail, linked) for tail in tails))
        assert prior.conflict(outcome, size) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("borrowing", [*map(slow, ["none", "pooled", "map"]), *METHODS[3:]])
def test_draws_have_the_graphs_density_and_the_tables_numbers(kind, borrowing):
    """Stein's identities, E[g] = 0 and E[x g] = -1, for the gradient g of its log density."""
    own = fitted(kind, borrowing)
    model, posterior = own.model, own.idata["posterior"]
    values, logp = {}, model.logp()
    for rv in model.free_RVs:
        drawn, transform = posterior[rv.name].values, model.rvs_to_transforms[rv]
        forward = (
            {"log": np.log, "logodds": special.logit}[transform.name] if transform else np.array
        )
        values[model.rvs_to_values[rv]] = forward(drawn.reshape(4000, *drawn.shape[2:]))
    gradients = over_draws(pytensor.grad(logp, list(values)), values, 4000)
    for x, gradient in zip(values.values(), gradients, strict=True):
        for terms in (gradient, (x - x.mean(0)) * gradient + 1):
            assert (abs(terms.mean(0)) < 4.5 * stats.sem(terms)).all()
    row, drawn = fitted(kind).methods().loc[borrowing], own.quantities()
    effect = drawn["effect"].values * (1 if DIRECTIONS[kind] == "good" else -1)
    assert z_against(drawn["control"].values, row["control"]) < 4
    assert z_against(drawn["effect"].values < row["high"], 0.945) < 4
    assert stats.binomtest(int((effect > 0).sum()), 4000, row["benefit"]).pvalue > 1e-4


def held_to_nuts(kind, borrowing, draws, **options):
    options |= {"borrowing": borrowing, "draws": draws, "chains": 2, "cores": 1}
    fast, nuts = (fit(TABLES[kind], method=m, **options) for m in ("auto", "nuts"))
    assert fast.run["method"] == "quadrature"
    for name, ours in fast.quantities().items():
        theirs = nuts.quantities()[name].values
        assert z_between(ours.values, theirs) < 4
        for level in np.quantile(ours, [0.1, 0.9]):
            assert z_between(ours.values < level, theirs < level) < 4


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.slow
def test_fast_path_agrees_with_nuts_under_the_users_priors():
    priors = {"tau": "Gamma(3, 10)", "mu": "StudentT(4, -2, sigma=0.3)", "own": "Beta(3, 2)"}
    held_to_nuts("binary", "robust_map", 3000, priors=priors | {"treated": "Beta(2, 9)"})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("borrowing", METHODS[1:])
def test_every_fast_path_agrees_with_nuts(kind, borrowing):
    held_to_nuts(kind, borrowing, 5000)


def test_normal_hierarchy_in_conflict_matches_its_one_dimensional_integral():
    """The prior's mixture is least exact where this control lies."""
    means = np.array([0.02, -0.03, 0.0, 0.05, -0.04, 0.01, 0.9])
    own = fit(arms(1, mean=means, sd=[1] * 7, n=[400] * 6 + [30]), borrowing="map")
    errors, centre = 1 / np.array([400] * 6 + [30]), means[:6].mean()

    def terms(tau):
        old, now = (4 + np.diag(errors[:k] + tau**2) for k in (6, 7))
        before, after = (
            stats.multivariate_normal.pdf(means[: len(c)] - centre, cov=c) for c in (old, now)
        )
        mean = means[6] - errors[6] * np.linalg.solve(now, means - centre)[6]
        return stats.norm.pdf(tau) * np.array([before, after, after * mean])

    before, after, moment = integrate.quad_vec(terms, 0, 6, points=[0.03, 0.1, 0.3, 1])[0]
    assert own._method("map").belief.posterior.mean() == pytest.approx(moment / after, abs=5e-4)
    assert own.priors().loc["map", "log_evidence"] == pytest.approx(
        np.log(after / before), abs=2e-3
    )
    assert "CONFLICTS" in repr(own)


def test_binary_characteristics_are_the_sum_over_all_trials():
    own, truths = fitted("binary"), np.array([0.1, 0.3, 0.6])
    table = own.operating_characteristics([7, 9], effect=0.25, control=truths, threshold=0.9)
    p = (np.arange(4000) + 0.5) / 4000
    treated = stats.beta.sf(p, *np.array([1 + np.arange(10), 10 - np.arange(10)])[..., None])
    for borrowing in METHODS:
        densities = close(own, borrowing).pdf(p) * stats.binom.pmf(np.arange(8)[:, None], 7, p)
        densities /= densities.sum(1, keepdims=True)
        wins, chances = (
            densities @ treated.T > 0.9,
            stats.binom.pmf(np.arange(8), 7, truths[:, None]),
        )
        errors, found = densities @ p - truths[:, None], table.loc[borrowing]
        for name, effect in {"type_1": 0, "power": 0.25}.items():
            others = stats.binom.pmf(np.arange(10), 9, truths[:, None] + effect)
            assert found[name].values == pytest.approx((chances @ wins * others).sum(1), abs=1e-8)
        assert found["bias"].values == pytest.approx((chances * errors).sum(1), abs=1e-4)
        assert found["squared_error"].values == pytest.approx(
            (chances * errors**2).sum(1), abs=1e-4
        )


@pytest.mark.parametrize(
    ("kind", "sizes", "truth", "effect"),
    [
        ("normal", (30, 60), -65, -30),
        ("rate", (4000, 3000), 0.29, -0.02),
        ("rate", (20, 40), 0.2, -0.1),
    ],
)
def test_characteristics_match_simulated_trials(kind, sizes, truth, effect):
    own, rng, count = fitted(kind), np.random.default_rng(1), 20_000
    table, family = (
        own.operating_characteristics(sizes, effect=effect, control=truth),
        own.studies.family,
    )
    for name, shift in {"type_1": 0, "power": effect}.items():
        control, treated = (
            Arm._make([family.sampling(value, size).rvs(count, random_state=rng), size])
            for value, size in zip((truth, truth + shift), sizes, strict=True)
        )
        for borrowing in METHODS:
            posterior = close(own, borrowing).given(control)[0]
            wins = posterior.below(family.update(*own.options["base"], treated)) < 0.025
            chance = table.loc[borrowing, name].item()
            assert stats.binomtest(int(wins.sum()), count, chance).pvalue > 1e-4


def test_type_one_error_of_means_has_its_closed_form():
    own = fitted("normal")
    table, sigma = own.operating_characteristics([30, 60]), own.studies.family.sigma
    assert table.loc["none", "type_1"].values == pytest.approx(0.025, abs=1e-5)
    prior, truths = own.prior("pooled"), table.loc["pooled"].index.to_numpy()
    total = prior.elir() + 30
    shift = (truths - prior.mean()) * prior.elir() / total
    critical = special.ndtri(0.025) * sigma * np.sqrt(1 / total + 1 / 60)
    expected = stats.norm.cdf(critical, shift, sigma * np.sqrt(30 / total**2 + 1 / 60))
    assert table.loc["pooled", "type_1"].values == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("size", [700, 3000])
def test_interpolated_critical_values_of_a_large_trial(size):
    own, counts = fitted("binary"), np.arange(size + 1)
    table = own.operating_characteristics([size, size])
    for borrowing in ("pooled", "robust_map", "bma"):
        posterior = close(own, borrowing).given(Arm(counts, size))[0]
        rows = zip(posterior.weights, posterior.a, posterior.b, strict=True)
        wins = [w @ betas.exceeds_by_count((1, 1), size, (a, b)) > 0.975 for w, a, b in rows]
        found = table.loc[borrowing, "type_1"]
        chances = stats.binom.pmf(counts, size, found.index.to_numpy()[:, None])
        assert found.values == pytest.approx((chances @ np.array(wins) * chances).sum(1), abs=5e-4)


def test_type_one_error_is_that_of_the_graphs_posterior(example_fit):
    """By brute force, with no mixture."""
    own, x = example_fit(NAME), np.linspace(-9, 9, 901)
    p, (events, patients) = special.expit(x), own.studies.history
    history, edges = stats.binom.pmf(events, patients, p[:, None]), np.linspace(0, 2, 41) ** 2
    predictive = 0
    for tau, mass in zip((edges[1:] + edges[:-1]) / 2, np.diff(special.ndtr(edges)), strict=True):
        spread = np.exp(-(((x[:, None] - x) / tau) ** 2) / 2)
        spread /= max(tau * (2 * np.pi) ** 0.5 / 0.02, spread[450].sum())
        predictive += mass * (stats.norm.pdf(x, 0, 2) * (spread @ history).prod(1)) @ spread
    predictive, flat = predictive / predictive.sum(), 0.02 * p * (1 - p)
    a0 = (np.arange(1000)[:, None] + 0.5) / 1000
    power = flat * stats.beta.pdf(p, 1 + 127 * a0, 1 + 386 * a0).mean(0)
    priors = {"map": predictive, "robust_map": 0.8 * predictive + 0.2 * flat, "power": power}
    for (n, m), error in {(6, 24): 1e-6, (60, 60): 2e-3}.items():
        table = own.operating_characteristics([n, m])["type_1"]
        control, treated, truths = np.arange(n + 1), np.arange(m + 1), table["map"].index.values
        higher = stats.beta.sf(p[:, None], 1 + treated, 1 + m - treated)
        for name, prior in priors.items():
            joint = prior * stats.binom.pmf(control[:, None], n, p)
            wins = joint @ higher > 0.975 * joint.sum(1, keepdims=True)
            chances = stats.binom.pmf(control, n, truths[:, None]) @ wins
            expected = (chances * stats.binom.pmf(treated, m, truths[:, None])).sum(1)
            assert table[name].values == pytest.approx(expected, abs=error)


def test_the_worst_drift_is_found_when_history_has_almost_no_events():
    own = fit(arms(0, events=[1, 0, 2], n=[30_000] * 3), planned=[100, 100])
    everywhere = own.operating_characteristics(control=np.geomspace(1e-6, 0.9, 150))["type_1"]
    worst = own.methods().loc["robust_map", "worst_type_1"]
    assert worst == pytest.approx(everywhere["robust_map"].max(), abs=3e-3)
    assert "history's 3.333e-05" in " ".join(repr(own).split())


def test_history_with_one_event_can_be_set_aside():
    """A vague part worth that event would be worth all of history."""
    own = fit(arms(events=[0, 1, 0, 12, 12], exposure=[50, 80, 60, 40, 40]))
    assert own.methods().loc[["robust_map", "bma"], "benefit"].max() < 0.7
    assert "vaguer" not in repr(own)
    assert "vaguer" in repr(fit(arms(1, events=[1, 1], exposure=[500, 40]), borrowing="bma"))


@pytest.mark.parametrize("data", [([30], [100]), slow(([0, 0, 0], [50, 80, 60]))])
def test_a_divergent_elir_has_a_stand_in(data):
    own = fit(arms(0, events=data[0], exposure=data[1]), borrowing="map")
    prior = own.prior()
    linked = np.linspace(*np.log([prior.quantile(0.005), prior.quantile(0.995)]), 2000)
    density = prior.pdf(np.exp(linked)) * np.exp(linked)
    curvature = -np.gradient(np.gradient(np.log(density), linked), linked)
    expected = density @ curvature / (density @ np.exp(linked))
    assert prior.elir_diverges
    assert prior.elir() == pytest.approx(expected, rel=0.03)
    assert 0 < prior.elir() < 2 * sum(data[1])


def test_type_one_error_of_shrinkage_is_that_of_the_complete_bootstrap():
    """Only a trial within 0.001 of the threshold may go either way."""
    table = fitted("binary").operating_characteristics().loc["eb_shrinkage", "type_1"]
    now, treated, old = np.arange(26), np.arange(31), np.arange(289)
    signs = np.sign(shrunken_effect(*np.ix_(old, now, treated)).round(9))
    higher = np.tensordot(stats.binom.pmf(old, 288, 65 / 288), (1 + signs) / 2, 1)

    def chances(size, truths):
        return stats.binom.pmf(np.arange(size + 1), size, np.array(truths)[:, None])

    benefit = chances(25, now.clip(0.5, 24.5) / 25) @ higher
    benefit = benefit @ chances(30, treated.clip(0.5, 29.5) / 30).T
    least, most = (
        (chances(25, table.index) @ (benefit > threshold) * chances(30, table.index)).sum(1)
        for threshold in (0.976, 0.974)
    )
    assert ((least - 1e-8 < table) & (table < most + 1e-8)).all()


def test_shrinkage_does_not_take_no_events_for_certainty(example_fit):
    assert example_fit(NAME).methods().loc["eb_shrinkage", "type_1"] < 0.025
    row = fit(arms(events=[2, 3, 0, 0], n=[90, 90, 12, 12]), borrowing="none").methods().iloc[-1]
    assert row["low"] < -0.02 < 0.02 < row["high"]
    assert row["weight"] > 0.5


def shrunken_effect(old, now, treated):
    """In the binary table, with other counts."""
    inside, gap = now.clip(0.5, 24.5), (old + now) / 313 - now / 25
    variance = inside * (25 - inside) / 25**3
    return treated / 30 - now / 25 - gap * variance / (variance + gap**2)


def test_shrinkage_matches_a_plain_bootstrap():
    sizes, events = np.array([[288, 25, 30], [65, 11, 19]])
    effects = shrunken_effect(
        *np.random.default_rng(5).binomial(sizes, events / sizes, (10**5, 3)).T
    )
    row = fitted("binary").methods().loc["eb_shrinkage"]
    assert [row["low"], row["high"]] == pytest.approx(
        np.quantile(effects, [0.055, 0.945]), abs=5e-3
    )
    assert row["benefit"] == pytest.approx((effects > 0).mean(), abs=3e-3)


@pytest.mark.slow
def test_counting_failures_as_bad_changes_nothing():
    data = TABLES["binary"]
    mirrored = fit(data.assign(events=data["n"] - data["events"]), outcome_is="bad").methods()
    columns = ["weight", "benefit", "type_1", "worst_type_1"]
    table = fitted("binary").methods()
    assert mirrored[columns][:6].values == pytest.approx(table[columns][:6].values, abs=2e-3)
    assert mirrored["benefit"].iloc[6] == pytest.approx(table["benefit"].iloc[6], abs=3e-3)


def test_priors_and_options_reach_every_table(tmp_path):
    options = {"weight": 0.3, "a0": 0.5, "base": [0.5, 0.5], "planned": [10, 20], "threshold": 0.9}
    own = fit(TABLES["binary"], priors={"own": "Beta(2, 3)", "tau": 0.0}, **options)
    own.save(tmp_path / "fit.nc")
    own = bz.load(tmp_path / "fit.nc")
    assert repr(own.prior("bma")) == "0.3 Beta(65.5, 223.5) + 0.7 Beta(2, 3)"
    assert repr(own.prior("power")) == "1 Beta(33, 112)"
    assert own.prior("map").elir() == pytest.approx(289, abs=2)
    table, tipped = own.methods(), own.tipping_point([0.3, 1])
    assert tipped.iloc[:, :-1].values == pytest.approx(table.loc[["robust_map", "map"]].values)
    direct = own.operating_characteristics([10, 20], threshold=0.9)["type_1"]
    assert table["worst_type_1"].to_dict() == pytest.approx(direct.groupby(level=0).max().to_dict())
    assert not table["type_1"].equals(fitted("binary").methods()["type_1"])


def test_the_graph_has_no_stray_dimensions(example_fit):
    """`pm.sample` evaluates the length of each."""
    assert list(example_fit(NAME).model.coords) == ["study", "family"]


def test_the_type_one_error_is_always_shown(example_fit):
    own = example_fit(NAME)
    worst = f"{own.methods().loc['robust_map', 'worst_type_1']:.1%}"
    assert all(
        worst in shown for shown in (repr(own), own._repr_html_(), own.plot().axes[0].get_title())
    )
    for kind in ("tipping_point", "characteristics"):
        assert "type I error" in [ax.get_ylabel() for ax in own.plot(kind).axes]
    everywhere = own.operating_characteristics(control=np.arange(1, 200) / 200).loc["robust_map"]
    assert float(worst[:-1]) / 100 == pytest.approx(everywhere["type_1"].max(), abs=2e-3)


@pytest.mark.filterwarnings("ignore:.* is unreliable")
def test_criteria_by_study_and_by_patient():
    fits = {name: fitted("binary", name) for name in ("none", "map", "bma")}
    with pytest.raises(bz.InputError, match="unit='patient'"):
        bz.compare(fits)
    table = bz.compare(fits, unit="patient")
    exact = sum(k * np.log(k / (n + 1)) for y, n in [(11, 25), (19, 30)] for k in (y, n - y))
    assert table.loc["none", "elpd"] == pytest.approx(exact, abs=0.1)
    # Leaving out the current study leaves the prior, whose evidence is known.
    own = fitted("rate")
    evidence = own.priors().loc["robust_map", "log_evidence"]
    assert own.loo().elpd_i.sel(study="now") == pytest.approx(evidence, abs=0.05)
    assert own.kfold().elpd_i.values == pytest.approx(own.loo().elpd_i.values, abs=0.15)
    with pytest.raises(bz.InputError, match="log_evidence"):
        own.loo("patient")


def test_predicts_known_and_new_studies():
    rows = pd.DataFrame(
        {"study": ["s2", "new", "new", "other", "now"], "arm": [*"cccct"], "n": 10**6}
    )
    own = fitted("binary")
    rates = own.predict(rows, random_seed=1)["y"].values.reshape(-1, 5) / 1e6
    assert rates[:, 0] == pytest.approx(
        own.idata["posterior"]["history"].values[..., 2].ravel(), abs=3e-3
    )
    assert rates[:, 4] == pytest.approx(own.quantities()["treated"].values.ravel(), abs=3e-3)
    assert rates[:, 1] == pytest.approx(rates[:, 2], abs=4e-3)
    assert np.corrcoef(rates[:, 1], rates[:, 3])[0, 1] < 0.5
    mu, tau = (own.quantities()[name].values.ravel() for name in ("mu", "tau"))
    assert stats.kstest((special.logit(rates[:, 3]) - mu) / tau, "norm").pvalue > 1e-3
    with pytest.raises(bz.InputError, match="row 0 has 's2'"):
        fitted("binary", "power").predict(rows)
    with pytest.raises(bz.InputError, match="row 0 has 't'"):
        own.predict(rows.assign(arm="t"))


@pytest.mark.parametrize(
    "data",
    [
        arms(events=[0, 0, 0, 0], n=[50, 80, 40, 40]),
        slow(arms(events=[50, 1, 1], n=[50, 1, 1])),
        slow(arms(events=[0, 0, 0], exposure=[5e4, 3e4, 0.5])),
        arms(events=[200_000, 200_500, 199_000, 300_000, 301_000], exposure=[1e6] * 5),
        slow(arms(events=[10**8] * 3, exposure=[1, 1e4, 1e4])),
        slow(arms(mean=[1e6, 1e6 + 1e-3, 1e6 + 0.5, 1e6], sd=[0.01] * 4, n=[100] * 4)),
    ],
)
def test_extreme_tables_give_finite_results(data):
    own = fit(data)
    assert own.diagnose().ok
    assert np.isfinite(own.priors()).all(axis=None)
    assert np.isfinite(own.methods()).all(axis=None)
    assert (
        z_against(own.quantities()["control"].values, own.methods().loc["robust_map", "control"])
        < 4
    )


def test_a_messy_file_gives_the_clean_result(tmp_path):
    lines = ["Placebo arms;;;;;", "STUDY;Arm;Current;Events;N;notes"]
    for row in TABLES["binary"].itertuples():
        lines.append(
            f"{row.study} ; {row.arm.upper()};{('No', 'yes')[row.current]};{row.events};{row.n};"
        )
    (tmp_path / "arms.csv").write_text("\r\n".join([*lines, "s0;old drug;no;3;9;é"]), "cp1252")
    with pytest.warns(bz.InputWarning, match="leaves out 's0: old drug'"):
        messy = fit(tmp_path / "arms.csv")
    assert messy.quantities().equals(fitted("binary").quantities())
    renamed = TABLES["binary"].drop(columns="current").set_axis(["trial", "drug", "r", "m"], axis=1)
    named = fit(renamed, current="now", study="trial", group="drug", outcome="r", trials="m")
    assert named.quantities().equals(messy.quantities())


def changed(kind, name, row, value):
    data = TABLES[kind].astype({name: object})
    data.loc[row, name] = value
    return data


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (changed("binary", "events", 1, 61), {}, "'events' must not exceed 'n', but row 1 has 61"),
        (changed("binary", "events", 1, 1.5), {}, "whole numbers.*row 1"),
        (changed("binary", "events", 2, None), {}, "'events' has no value in row 2"),
        (changed("binary", "n", 3, 0), {}, "'n' must hold whole numbers from 1.*row 3"),
        (changed("binary", "n", 3, 10**6), {}, "'n' must be at most 100,000.*row 3"),
        (changed("binary", "study", 1, "s0"), {}, "one row for a study's arm, but row 1"),
        (changed("binary", "arm", 1, "cc"), {}, "only studies with the arm 'c', but row 1"),
        (changed("binary", "current", 0, 1), {}, "Only one study can be current"),
        (changed("binary", "current", 4, 0), {}, "flag all the rows.*row 4"),
        (changed("binary", "current", 0, "maybe"), {}, "yes or no.*row 0"),
        (changed("normal", "sd", 4, 0), {}, "'sd' must be positive.*row 4"),
        (changed("rate", "exposure", 0, -1), {}, "'exposure' must be positive.*row 0"),
        (TABLES["binary"].tail(2), {}, "no historical control"),
        (TABLES["binary"].drop(4), {}, "current study has no control"),
        (TABLES["binary"].head(0), {}, "no rows"),
        (TABLES["binary"].assign(exposure=1), {}, "could be read as"),
        (TABLES["binary"].drop(columns="n"), {}, "need the columns"),
        (arms(events=[1] * 203, n=[5] * 203), {}, "more than 200 studies"),
        *(
            (TABLES["binary"], options, message)
            for options, message in [
                ({"weight": 1.2}, "'weight' must be a number from 0 to 1"),
                ({"a0": -0.1}, "'a0' must be a number from 0 to 1"),
                ({"priors": {"weight": "Beta(2, 2)"}}, "'weight' must be a number"),
                ({"control": None}, "must name the control"),
                ({"outcome_is": None}, "'outcome_is' must say"),
                ({"current": "nov"}, "did you mean 'now'"),
                ({"outcome": "evnts"}, "did you mean 'events'"),
                ({"threshold": 0.025}, "'threshold' is the P"),
                ({"planned": [30]}, "'planned' must give the patients"),
                ({"base": [0, 1]}, "cannot be the a and b of a Beta"),
                ({"priors": {"treated": "Uniform(0, 1)"}}, "'treated' must be a Beta"),
                ({"priors": {"z": "StudentT(3, 0, sigma=1)"}}, "another prior for 'z'"),
                ({"priors": {"shared": "Beta(2, 2)"}}, "another prior for what history says"),
                ({"priors": {"control": "Beta(2, 2)"}, "borrowing": "none"}, "option 'base'"),
            ]
        ),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(bz.InputError, match=message):
        fit(data, **options)


def test_bad_questions_are_named(example_fit):
    own = example_fit(NAME)
    for ask, message in [
        (lambda: own.operating_characteristics(effect=-0.1), "positive here"),
        (lambda: own.operating_characteristics(control=[0.2, 20]), "between 0 and 1"),
        (lambda: own.tipping_point([0.5, 2]), "from 0 to 1"),
        (lambda: own.prior("robust"), "did you mean 'robust_map'"),
        (lambda: own.prior().update(7, 6), "outcome 7 in 6 patients"),
        (lambda: MixturePrior.beta([0.5, 0.2], [1, 2], [1, 2]), "sum to 1"),
    ]:
        with pytest.raises(bz.InputError, match=message):
            ask()


def test_warns_that_two_studies_say_little_about_tau():
    with pytest.warns(bz.InputWarning, match="two historical studies, tau is mostly its prior"):
        bz.build(NAME, TABLES["binary"][2:], control="c", outcome_is="good")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "borrowing"),
    [*((kind, "robust_map") for kind in TABLES), ("binary", "power"), ("normal", "bma")],
)
def test_intervals_are_calibrated(kind, borrowing):
    # Priors that would follow the simulated history are held still.
    held = {
        "binary": ({}, None),
        "normal": ({"mu": "Normal(-50, 60)", "own": "Normal(-50, 80)"}, [-50, 100]),
        "rate": ({"mu": "Normal(-1, 1)", "own": "Gamma(2, 4)"}, [2, 4]),
    }
    (priors, base), ranks = held[kind], []
    options = {"borrowing": borrowing, "base": base, "control": "c", "outcome_is": "good"}
    options["priors"] = priors if borrowing == "robust_map" else None
    for seed in range(80):
        data, truth = bz.simulate(NAME, TABLES[kind], random_seed=seed, **options)
        posterior = fit(data, draws=500, random_seed=1000 + seed, **options).idata["posterior"]
        names = [
            n for n in ("mu", "tau", "a0", "shared", "own", "control", "treated") if n in posterior
        ]
        ranks.append([float((posterior[name] < truth[name]).mean()) for name in names])
    assert stats.kstest(np.array(ranks), "uniform").pvalue.min() > 1e-3
