"""`method="variational"` for bep_pfa: its bound, its search, and its fit."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.datasets import capabilities
from bayeszoo.inference.graph import over_draws
from bayeszoo.models.factors._variational import family
from bayeszoo.models.factors._variational.draws import draw
from bayeszoo.models.factors._variational.family import Family
from bayeszoo.models.factors._variational.reading import Read
from bayeszoo.models.factors._variational.search import search

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning", "ignore:.* are all ")

PLANTED = capabilities(truth=True)
CASES = [
    ("poisson", {}),
    ("bernoulli", {"alpha": "LogNormal(mu=0, sigma=1)", "bias": "Gamma(alpha=0.5, beta=2)"}),
    ("poisson", {"alpha": 1.5, "loading_mean": "Uniform(lower=0.2, upper=0.9)"}),
]


def fit(data=PLANTED.data, method="variational", **options):
    return bz.fit("bep_pfa", data, method=method, **{"random_seed": 1} | options)


@pytest.fixture(scope="module")
def example():
    return fit()


def tiny(link, priors):
    """A graph with hidden cells and exposures, and a family that is unsure of z."""
    rng = np.random.default_rng(0)
    z, exposure = rng.random((9, 3)) < [1, 0.5, 0.4], rng.uniform(0.5, 2, 9)
    x = rng.poisson(exposure[:, None] * (z @ rng.exponential(0.6, (3, 4))))
    x = np.where(rng.random(x.shape) < 0.15, np.nan, x if link == "poisson" else x > 0)
    table = pd.DataFrame(x, columns=list("abcd")).assign(size=exposure)
    model = bz.build("bep_pfa", table, exposure="size", link=link, truncation=4, priors=priors)
    read = Read.of(model)
    q = Family(read.problem, z.astype(np.uint8), np.ones((4, 3)))
    q._set(q.z, rng.multinomial(64, [0.6, 0.2, 0.2], 9) / 64)
    return model, read, q, x, exposure


def log_grid(grid, values):
    if len(grid.logs) == 1:
        return 0.0
    step = grid.logs[1] - grid.logs[0]
    at = np.rint((np.log(values) - grid.logs[0]) / step).astype(int)
    return np.log(grid.masses[at] / step / values)


@pytest.mark.parametrize(("link", "priors"), CASES)
def test_the_bound_is_the_graphs_logp_less_that_of_the_draws(link, priors):
    model, read, q, x, exposure = tiny(link, priors)
    q.ascend(3)
    count, rng = 6000, np.random.default_rng(1)
    logs = np.empty((count, 4, 4), "f4")
    small, large = draw(rng, q, read.seen, count, 1, logs)
    z, logs, bias = large["z"].astype("i1"), logs.astype(float), large["table 1"].astype(float)
    assert (z.sum(1) == small["size"]).all()
    point = read.graph.encode(small | {"z": z, "table 0": logs, "table 1": np.log(bias)})
    values = {value: point[value.name] for value in model.value_vars}
    (log_p,) = over_draws([model.logp(jacobian=False)], values, count)

    on = np.concatenate([np.ones((count, 9, 1)), z[..., :2]], -1)
    held = np.concatenate([bias[:, None], np.exp(logs[:, :2])], 1)
    log_q = np.log(q.flips[np.arange(9), (on != q.z).argmax(-1)]).sum(1)
    factors = stats.gamma(q.loadings.shapes.T, scale=1 / q.loadings.rates.T)
    log_q += factors.logpdf(held).sum((1, 2))
    log_q += stats.expon(scale=small["mean 0"]).logpdf(np.exp(logs[:, 2:].T)).sum((0, 1))
    log_q += (
        logs.sum((1, 2)) + log_grid(q.alpha, small["alpha"]) + log_grid(q.mean, small["mean 0"])
    )

    # The graph integrates out the features' shares and the counts' shares; q does not.
    shares, sizes = rng.beta(*q.shares, (count, 2)), small["size"][:, :2]
    exact = stats.beta(sizes + small["alpha"][:, None] / 4, 10 - sizes)
    gap = (stats.beta(*q.shares).logpdf(shares) - exact.logpdf(shares)).sum(1)
    weights = q.loadings.weights.T
    ours, true = (exposure[:, None] * (on @ table) for table in (weights, held))
    log_ratio = exposure[:, None] * (on @ (weights * np.log(weights / held))) / ours
    if link == "poisson":
        by_count = log_ratio - np.log(ours / true)
    else:
        by_count = log_ratio * ours / -np.expm1(-ours) - np.log(np.expm1(ours) / np.expm1(true))
    terms = log_p - log_q - gap - np.nansum(x * by_count, (1, 2))
    assert stats.sem(terms) < 0.1
    assert q.bound == pytest.approx(terms.mean(), abs=4 * stats.sem(terms))


@pytest.mark.parametrize(("link", "priors"), CASES)
def test_the_ascent_never_lowers_the_bound(link, priors):
    q = tiny(link, priors)[2]
    bounds = [q.ascend().bound for _ in range(6)] + q.converge(1e-8)
    assert np.diff(bounds).min() > -1e-6
    assert bounds[-1] > bounds[0] + 1
    assert q.ascend(50).bound == pytest.approx(bounds[-1], abs=1e-3)


def test_a_row_is_judged_by_the_other_rows():
    """On a wide table, a row would otherwise keep a feature that only its own counts shaped."""
    planted = capabilities(40, 2000, 3, truth=True)
    z = np.column_stack([np.ones(40), planted.z, np.arange(40) == 0]).astype(np.uint8, "C")
    z[0, 1:4] = 0
    q = Family(Read.of(bz.build("bep_pfa", planted.data)).problem, z, np.ones((2000, 5)))
    q.ascend(10).choose(swap=True)
    assert planted.z.iloc[0].any()
    assert np.array_equal(q.z[:, 1:], planted.z)


@pytest.mark.parametrize("kind", ["many", "large counts", "exposed", "bernoulli", "half hidden"])
def test_planted_features_are_found(kind):
    rng, options = np.random.default_rng(2), {}
    planted = capabilities(120, 500, 20 if kind == "many" else 6, truth=True)
    scale = {"large counts": 300, "exposed": rng.uniform(0.3, 3, (120, 1))}.get(kind, 1)
    rates = scale * (planted.bias.to_numpy() + planted.z.to_numpy() @ planted.loadings.to_numpy())
    table = pd.DataFrame(rng.poisson(rates))
    if kind == "exposed":
        table["size"], options = scale, {"exposure": "size"}
    elif kind == "bernoulli":
        table, options = table.clip(upper=1), {"link": "bernoulli"}
    elif kind == "half hidden":
        table = table.mask(rng.random(table.shape) < 0.5)
    q, _ = search(rng, Read.of(bz.build("bep_pfa", table, **options)).problem, 10)
    wrong = abs(q.on[:, :, None] - planted.z.to_numpy()[:, None]).mean(0)
    assert q.features == planted.z.shape[1]
    assert wrong.min(0).max() < 0.02


def test_the_fit_has_the_planted_rates(example):
    rates = PLANTED.bias + PLANTED.z @ PLANTED.loadings
    assert example.diagnose().ok
    assert len(example.features()) == 4
    assert np.corrcoef(example.expected().to_numpy().ravel(), np.ravel(rates))[0, 1] > 0.95


@pytest.mark.slow
def test_it_is_near_the_exact_fit(example, example_fit):
    exact = example_fit("bep_pfa")
    for group in ("posterior", "large"):
        ours, theirs = (
            {name: (a.dims, a.dtype, a.shape[2:]) for name, a in own.idata[group].items()}
            for own in (example, exact)
        )
        assert ours == theirs
    ours, theirs = (own._means(slice(None)) for own in (example, exact))
    assert np.sqrt(np.mean((ours.mean(0) - theirs.mean(0)) ** 2 / theirs.var(0))) < 0.4
    assert 0.8 < np.median(ours.std(0) / theirs.std(0)) < 1.2
    alphas = [own.quantities()["alpha"] for own in (example, exact)]
    assert abs(alphas[0].mean() - alphas[1].mean()) < 0.5 * alphas[1].std()


def test_a_seed_gives_the_same_draws(example):
    xr.testing.assert_identical(fit().idata["large"], example.idata["large"])


def test_only_separate_searches_are_said_to_agree(example):
    assert example.agreement()["agreement"].isna().all()
    assert "one search" in str(example)
    several = fit(method="variational(starts=2, kept=10)")
    assert list(several.agreement()["agreement"]) == [1, 1]
    assert several.idata["large"].sizes["draw"] == 10


def test_an_ascent_that_ran_out_of_steps_is_not_ok(monkeypatch):
    monkeypatch.setattr(family, "_MOST_STEPS", 0)
    assert "still rising" in " ".join(fit().diagnose().problems)


def test_searches_that_disagree_are_not_told_to_draw_more():
    rng = np.random.default_rng(0)
    by_degrees = rng.poisson(rng.gamma(1, 1, (60, 6)) @ rng.gamma(0.5, 1, (6, 80)))
    (problem,) = fit(by_degrees, "variational(starts=4)").diagnose().problems
    assert problem.startswith("The searches disagree")


def test_a_hidden_row_follows_the_shares():
    table = PLANTED.data.astype(float)
    table.iloc[:5] = np.nan
    found = fit(table)
    on = found.activations()
    assert on[:5].mean().to_numpy() == pytest.approx(on[5:].mean().to_numpy(), abs=0.1)
    assert (found._z.sum(1) == found._kept("size")).all()


def test_a_truncation_that_binds_is_reported():
    assert fit(truncation=3).truncation().binds


@pytest.mark.parametrize("cells", [[[0, 1], [0, 0]], [[5, 5]] * 30, [[10**8, 10**8 + 5]] * 2])
def test_a_table_without_features_has_a_fit(cells):
    found = fit(np.array(cells), draws=20)
    assert found.expected().to_numpy().sum() == pytest.approx(np.sum(cells), rel=0.1, abs=1)
    assert "APPROXIMATE" in str(found)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"priors": {"bias": "HalfNormal(sigma=1)"}}, "cannot serve 'bias'"),
        ({"priors": {"bias": 0.1}}, "cannot serve 'bias'"),
        ({"priors": {"alpha": "Weibull(alpha=2, beta=1)"}}, "cannot serve 'alpha'"),
        ({"priors": {"log_loadings": "Normal(mu=0, sigma=1)"}}, "cannot serve 'lo"),
        ({"method": "variational(starts=5)"}, "only 4 chains"),
        ({"method": "variational(rounds=0)"}, "'rounds'"),
        ({"method": "variational(kept=2.5)"}, "'kept'"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(options, words):
    with pytest.raises(bz.InputError, match=words):
        fit(**options)


def test_a_potential_is_refused():
    with bz.build("bep_pfa", PLANTED.data) as model:
        pm.Potential("pull", -model["alpha"])
    with pytest.raises(bz.InputError, match="the potential pull"):
        Read.of(model)


@pytest.mark.slow
def test_the_command_line_makes_a_fit_with_every_verb(tmp_path):
    hidden = np.random.default_rng(0).random(PLANTED.data.shape) < 0.1
    PLANTED.data.mask(hidden).add_prefix("p").to_csv(tmp_path / "x.csv", index=False)
    out, truth = str(tmp_path / "fit.nc"), PLANTED.data.add_prefix("p")
    main(["fit", "bep_pfa", str(tmp_path / "x.csv"), "--method", "variational", "--out", out])
    found = bz.load(out)
    tables = [found.top(), found.shares(), found.counts(), found.suggest(3), found.members("F1")]
    tables += [found.difference(0, 1), found.perplexity(truth), found.expected(truth[:2])]
    tables += [found.activations(truth[:2]), found.features(0.9), found.agreement()]
    assert all(table.attrs["approximation"].startswith("variational") for table in tables)
    assert np.isfinite([found.coherence(), found.row_sums().distance]).all()
    assert found.kfold(5).elpd == pytest.approx(found.loo().elpd, rel=0.03)
    assert np.isfinite(found.waic("row").elpd)
