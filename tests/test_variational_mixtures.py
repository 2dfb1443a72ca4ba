"""The mixtures' coordinate ascent: its bound, its search, its draws and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats
from scipy.special import betaln, logsumexp

import bayeszoo as bz
from bayeszoo.inference.graph import LIGHTLY_REWRITTEN
from bayeszoo.inference.variational_mixture import ascent as ascents
from bayeszoo.inference.variational_mixture import search
from bayeszoo.inference.variational_mixture.approximation import Approximation
from bayeszoo.inference.variational_mixture.ascent import Ascent, counts_of

QUICK = {"method": "variational", "random_seed": 1}


def groups(sizes=(40, 25), gap=3.0, columns=2, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(range(len(sizes)), sizes)
    noise = rng.normal(size=(len(labels), columns)) + 0.7 * rng.normal(size=(len(labels), 1))
    rows = 50 + noise + gap * labels[:, None] * (-1) ** np.arange(columns)
    rows[rng.random(rows.shape) < missing] = np.nan
    return pd.DataFrame(rows, columns=list("abcdefghij")[:columns])


GAPPY = groups(missing=0.15).round({"a": 0})
ROUNDED = {"resolution": {"a": 1, "b": 0}}
CASES = {
    "full": ("dp_mixture", GAPPY, ROUNDED | {"truncation": 4}),
    "diagonal": (
        "pitman_yor_mixture",
        GAPPY,
        ROUNDED | {"truncation": 4, "covariance": "diagonal"},
    ),
    "shared": ("gaussian_mixture", GAPPY, ROUNDED | {"components": 3, "covariance": "shared"}),
    "unlinked": (
        "dp_mixture",
        GAPPY,
        {"truncation": 3, "priors": {"mu": "Normal(50, 5)", "alpha": 2}},
    ),
}


def optimised(name, data, options):
    q = Approximation(bz.build(name, data, **options))
    return q, q.optimise(np.random.default_rng(0))


def ascent_of(q):
    rows = q.rows[~np.isnan(q.rows).all(1)] - q.priors.origin.ravel()
    return Ascent(q.priors, rows, np.ones(len(rows)), q.priors.weights.size)


@pytest.fixture(scope="module", params=CASES)
def found(request):
    return optimised(*CASES[request.param])


def test_every_sweep_raises_the_bound_up_to_a_peak(found):
    ascent, rng = ascent_of(found[0]), np.random.default_rng(1)
    states = [search._seeded(rng, ascent, 3)]
    for _ in range(500):
        states.append(ascent.sweep(states[-1].updated))
    gains, peak = np.diff([state.bound for state in states]), states[-1]
    assert gains.min() > -1e-9
    assert gains.sum() > 1
    # Wrong moments of a missing or rounded cell could still climb, but not to the top.
    for index in np.ndindex(peak.moments.shape):
        nudge = np.zeros(peak.moments.shape)
        nudge[index] = 1e-5 * peak.moments[index]
        if index[-2:] == (nudge.shape[-1] - 1,) * 2:
            nudge[index[0], :, -1, -1] = nudge[index]  # the blocks share their count
        up, down = (ascent.sweep(peak.moments + side * nudge).bound for side in (1, -1))
        assert abs(up - down) < 1e-7


def log_q_of_weights(q, counts, drawn):
    if "sticks" not in drawn:
        return stats.dirichlet.logpdf(drawn["weights"].T, 1 + counts)
    own, beyond = counts[:-1], counts[::-1].cumsum()[-2::-1]

    def shapes(alpha, discount):
        alpha, discount = np.asarray(alpha)[..., None], np.asarray(discount)[..., None]
        return 1 - discount, alpha + discount * np.arange(1, len(counts))

    def log_evidence(alpha, discount):
        a, b = shapes(alpha, discount)
        return (betaln(a + own, b + beyond) - betaln(a, b)).sum(-1)

    alpha, discount = drawn.get("alpha", 2.0), drawn.get("discount", 0.0)
    a, b = shapes(alpha, discount)
    value = stats.beta.logpdf(np.exp(-drawn["sticks"]), b + beyond, a + own) - drawn["sticks"]
    if "alpha" not in drawn:
        return value.sum(1)
    alphas, discounts, shares = (
        stats.gamma(2, scale=0.5),
        stats.beta(1, 4),
        np.arange(0.5, 300) / 300,
    )
    learnt = "discount" in drawn
    grid = log_evidence(alphas.ppf(shares)[:, None], learnt * discounts.ppf(shares))
    prior = alphas.logpdf(alpha) + learnt * discounts.logpdf(discount)
    return value.sum(1) + prior + log_evidence(alpha, discount) - logsumexp(grid, b=1 / grid.size)


def taken(q, state):
    return q.priors.weights.slots[: len(state.moments)]


def by_hand(q, state, draws=150):
    """Draws of the kernels' roles, of the graph's log prior less log q, and of its likelihood."""
    roles = q.draw(np.random.default_rng(2), state, draws)
    drawn, base = q.variables(roles), q.priors.base
    moments = np.zeros((q.priors.weights.size, *state.moments.shape[1:]))
    moments[taken(q, state)] = state.moments[np.argsort(-counts_of(state.moments))]
    atoms, log_q = q.priors.atoms(moments)[0], log_q_of_weights(q, counts_of(moments), drawn)
    for k, block in np.ndindex(atoms.nu.shape):
        nu, cov, spread = atoms.nu[k, block], atoms.cov[k, block], atoms.spread[k, block]
        covs = roles["cov"][:, 0 if base.shared else k, block]
        if "variance" in drawn:
            log_q += stats.invgamma.logpdf(covs.ravel(), nu / 2, scale=nu * cov.item() / 2)
        elif k == 0 or not base.shared:
            log_q += stats.wishart.logpdf(np.linalg.inv(covs).T, nu, np.linalg.inv(nu * cov))
        spreads = covs * spread[0, 0] / cov[0, 0] if base.linked else spread
        gaps = roles["mean"][:, k, block] - atoms.mean[k, block] - q.priors.origin[block]
        distances = (gaps * np.linalg.solve(spreads, gaps[..., None])[..., 0]).sum(1)
        log_q -= 0.5 * (distances + np.linalg.slogdet(2 * np.pi * spreads)[1])
    model = remove_value_transforms(q.model)
    terms = [model.varlogp, model.observedlogp]
    logp = model.compile_fn(terms, inputs=model.value_vars, mode=LIGHTLY_REWRITTEN)
    points = ({rv.name: drawn[rv.name][i] for rv in model.free_RVs} for i in range(draws))
    prior, likelihood = np.array([logp(point) for point in points]).T
    return roles, prior - log_q, likelihood


def test_the_bound_is_a_monte_carlo_estimate_from_the_graphs_priors(found):
    q, state = found
    roles, ratio, likelihood = by_hand(q, state)
    slots, blocks = taken(q, state), len(q.priors.scale)
    mean = roles["mean"][:, slots].reshape(-1, len(slots), 2) - 50
    precision = np.linalg.inv(roles["cov"]).take(slots, 1, mode="clip")
    precision = precision[:, :, 0] if blocks == 1 else precision[..., 0] * np.eye(2)
    # The expected log joint density is quadratic in a row, whose unknown cells are summed out.
    pull = (precision @ mean[..., None])[..., 0]
    level = roles["weights"][:, slots] - 0.5 * (pull * mean).sum(-1)
    level += 0.5 * np.linalg.slogdet(precision / (2 * np.pi))[1]
    level, pull, precision = level.mean(0), pull.mean(0), precision.mean(0)
    total, inside, wide = ratio.mean(), np.arange(-19.5, 20) / 40, np.arange(-15, 15, 0.25)
    for row in q.rows[~np.isnan(q.rows).all(1)] - 50:
        axes = [
            wide if np.isnan(x) else x + h * inside for x, h in zip(row, q.resolution, strict=True)
        ]
        y = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
        joint = level[:, None] + pull @ y.T - 0.5 * (y @ precision * y).sum(-1)
        total += logsumexp(joint) + np.log(np.where(np.isnan(row), 0.25, 1 / 40)).sum()
    assert state.bound == pytest.approx(total, abs=0.15)
    # With the labels and unknown cells summed out exactly, the same q has a higher bound.
    assert 0 < (ratio + likelihood).mean() - state.bound < 8


@pytest.mark.parametrize("covariance", ["full", "shared"])
def test_where_labels_are_certain_the_bound_is_that_of_the_graphs_whole_logp(covariance):
    q, state = optimised("gaussian_mixture", groups((300, 200), 40), {"covariance": covariance})
    _, ratio, likelihood = by_hand(q, state, 50)
    assert state.bound == pytest.approx((ratio + likelihood).mean(), abs=0.05)


def test_the_draws_have_the_moments_of_q(found):
    q, state = found
    roles, order = (
        q.draw(np.random.default_rng(0), state, 20_000),
        np.argsort(-counts_of(state.moments)),
    )
    atoms, slots = q.priors.atoms(state.moments[order])[0], taken(q, state)
    precision = roles["precision"].take(slots, 1, mode="clip")
    assert roles["precision"][:9] == pytest.approx(np.linalg.inv(roles["cov"][:9]))
    expected = q.priors.weights.update(counts_of(state.moments)[order])[0]
    assert roles["weights"].mean(0)[slots] == pytest.approx(expected, abs=0.01)
    assert precision.mean(0) @ atoms.cov - np.eye(atoms.cov.shape[-1]) == pytest.approx(0, abs=0.02)
    gaps = (roles["mean"][:, slots] - q.priors.origin - atoms.mean)[..., None]
    if q.priors.base.linked:
        tightness = precision * (atoms.cov / atoms.spread)[..., :1, :1]
    else:
        tightness = np.linalg.inv(atoms.spread)
    assert (tightness @ gaps @ gaps.mT).mean(0) - np.eye(gaps.shape[-2]) == pytest.approx(
        0, abs=0.06
    )


def test_a_rows_count_is_as_many_copies_of_it():
    repeats = np.random.default_rng(0).integers(0, 4, len(GAPPY))
    copies = GAPPY.loc[GAPPY.index.repeat(repeats)].reset_index(drop=True)
    tallied = bz.fit("dp_mixture", GAPPY.assign(n=repeats), weights="n", **QUICK | ROUNDED)
    copied = bz.fit("dp_mixture", copies, **QUICK | ROUNDED)
    bounds = [fit.idata["posterior"].attrs["elbo"] for fit in (tallied, copied)]
    assert bounds[0] == pytest.approx(bounds[1], abs=0.01)
    quick = tallied.quantities()["density"].values
    tallied.idata = tallied.idata.drop_nodes("quantities")
    assert quick == pytest.approx(tallied.quantities()["density"].values)


@pytest.mark.slow
def test_a_hundred_million_tallied_rows_give_their_four_groups():
    x, means, shares = np.arange(-8, 12, 0.01), [-2, 0, 2.5, 6], [0.2, 0.4, 0.3, 0.1]
    counts = np.rint(1e6 * stats.norm.pdf(x[:, None], means) @ shares)
    table = pd.DataFrame({"x": x, "n": counts})
    fit = bz.fit("dp_mixture", table, weights="n", resolution=0, **QUICK)
    found = fit.idata["posterior"].to_dataset().mean(("chain", "draw"))
    assert fit.diagnose().ok
    assert found["mu"].values[:4] == pytest.approx([0, 2.5, -2, 6], abs=0.02)
    assert (fit.quantities()["n_clusters"] == 4).all()


def lattice(side, rows, seed=0):
    rng = np.random.default_rng(seed)
    return 8 * rng.integers(side, size=(rows, 2)) + rng.normal(size=(rows, 2))


@pytest.mark.parametrize(
    ("name", "options"), [("dp_mixture", {}), ("gaussian_mixture", {"components": 16})]
)
def test_the_search_finds_sixteen_groups_where_plain_ascent_does_not(name, options):
    q, state = optimised(name, lattice(4, 1600), options | {"priors": {"psi": 0.02}})
    assert np.sort(counts_of(state.updated)) == pytest.approx(np.full(16, 100), abs=35)
    ascent, rng = ascent_of(q), np.random.default_rng(0)
    plain = [ascent.ascend(search._seeded(rng, ascent, 16)).bound for _ in range(4)]
    assert np.mean(plain) + 10 < state.bound > max(plain) - 0.01


@pytest.mark.parametrize("side", [5, 6])
def test_rows_of_even_groups_are_parted_and_the_truncation_enlarged(side):
    rng = np.random.default_rng(0)
    rows = 12 * rng.integers(side, size=(100 * side**2, 2)) + rng.normal(size=(100 * side**2, 2))
    fit = bz.fit("dp_mixture", rows, **QUICK)
    assert (fit.quantities()["n_clusters"] == side**2).all()
    assert fit.diagnose().ok


def test_one_search_is_not_judged_by_r_hat_and_its_count_has_no_interval(tmp_path):
    fit = bz.fit("dp_mixture", groups((60, 40), 8, 1), chains=1, draws=1000, **QUICK)
    assert fit.diagnose().ok
    assert "local optimum" in repr(fit.diagnose())
    assert "R-hat" not in repr(fit)
    assert "interval" not in repr(fit)
    fit.save(tmp_path / "fit.nc")
    assert repr(bz.load(tmp_path / "fit.nc")) == repr(fit)


def test_a_group_too_rare_for_the_first_sample_is_found():
    data = groups((20_000, 10_000, 12), gap=6, columns=4)
    _, state = optimised("dp_mixture", data, {})
    assert np.sort(counts_of(state.updated)) == pytest.approx([12, 10_000, 20_000], abs=2)


def test_one_component_has_its_exact_posterior():
    x = groups((30,), columns=1)["a"]
    fit = bz.fit("gaussian_mixture", x, components=1, draws=2000, **QUICK)
    nu, kappa = 4 + len(x), 0.1 + len(x)
    scale = np.sqrt((0.5 + len(x)) * x.var(ddof=0) / (nu * kappa))
    mu = fit.idata["posterior"]["mu"].values.ravel()
    assert stats.kstest(mu, stats.t(nu, x.mean(), scale).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "priors"),
    [
        ("dp_mixture", {"sigma": 1.2}),
        ("dp_mixture", {"alpha": "Uniform(0.5, 0.6)"}),
        ("dp_mixture", {"alpha": "Gamma(10000, 20000)"}),
        ("pitman_yor_mixture", {"alpha": 0.5, "discount": "Uniform(0, 0.1)"}),
        ("gaussian_mixture", {"weights": [0.4, 0.6]}),
        ("gaussian_mixture", {"weights": "Dirichlet([40, 60])"}),
    ],
)
def test_priors_come_from_the_graph(name, priors):
    fit = bz.fit(name, groups((60, 40), 8, 1), priors=priors, **QUICK)
    posterior = fit.idata["posterior"]
    assert fit.diagnose().ok
    assert list(fit.components()["size"]) == [60, 40]
    if "weights" in priors:  # the larger group takes the heavier slot
        assert list(posterior["mu"].mean(("chain", "draw"))) == pytest.approx([58, 50], abs=0.5)
    elif "sigma" in priors:
        assert fit.components()["sd[a]"].to_numpy() == pytest.approx(1.2, abs=0.02)
    elif "discount" in priors:
        assert 0.03 < posterior["discount"].mean() < posterior["discount"].max() < 0.1
    else:
        assert 0.47 < posterior["alpha"].min() < posterior["alpha"].max() < 0.6
        assert posterior["alpha"].std() > 0.004


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"variance": "LogNormal(0, 1)"}}, "'variance'.*InverseGamma"),
        ({"priors": {"mu": "Laplace(50, 5)"}}, "cannot fit 'mu'"),
        ({"priors": {"mu": "Normal([45, 55], 5)"}}, "'mu'.*the same prior"),
        ({"priors": {"mu": 50}}, "fixed means"),
        ({"priors": {"kappa": "Gamma(1, 1)"}}, "cannot fit 'kappa'"),
        ({"columns": ["a", "b"], "resolution": 1}, "only one column as rounded"),
        ({"draws": 10**8}, "fewer draws"),
    ],
)
def test_what_it_cannot_serve_is_refused_by_name(options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.fit("gaussian_mixture", groups().round(), **{"columns": "a"} | QUICK | options)


def test_an_ascent_that_does_not_settle_gives_way_to_the_sampler(monkeypatch):
    monkeypatch.setattr(ascents, "MAX_CYCLES", 0)
    with pytest.warns(bz.FitWarning, match="did not converge"):
        fit = bz.fit("gaussian_mixture", groups((60, 40), 8, 1), **QUICK)
    assert not fit.approximation


def test_a_binding_truncation_of_the_users_is_reported():
    with pytest.warns(bz.FitWarning, match="truncation at 3 is too small"):
        bz.fit("dp_mixture", lattice(2, 400), truncation=3, **QUICK)


def test_every_verb_works_and_the_density_is_the_fits_own():
    fit = bz.fit("dp_mixture", GAPPY, **QUICK | ROUNDED)
    assert fit.diagnose().ok
    assert fit.idata["posterior"].equals(
        bz.fit("dp_mixture", GAPPY, **QUICK | ROUNDED).idata["posterior"]
    )
    assert len(fit.clusters()) == len(fit.memberships()) == len(fit.outlier_scores()) == len(GAPPY)
    assert 0 < fit.new_clusters().mean() < 0.05
    assert np.isfinite(fit.loo().elpd)
    quick = fit.quantities()
    fit.idata = fit.idata.drop_nodes("quantities")
    assert set(fit.quantities()) - set(quick) == {"log_likelihood"}
    assert quick["density"].values == pytest.approx(fit.quantities()["density"].values)
