import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import betaln, logsumexp

import bayeszoo as bz
from bayeszoo.distributions import Buffet, CascadingIBP, IndianChefs
from bayeszoo.distributions.belief_rows import active_units
from bayeszoo.distributions.dag import reach
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.units import FORWARD
from bayeszoo.models.hidden._belief.density import Belief

SHORT = {"draws": 200, "tune": 100, "chains": 2, "random_seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")


def test_a_plain_cascades_next_layer_is_binomial():
    law = CascadingIBP.dist(2.0, 1.5, 0.0, visible=4, layers=2, slots=10)
    edges = pm.draw(law, 4000, random_seed=1, **FORWARD)
    widths = active_units(edges, 4)[:, 4:].reshape(-1, 2, 10).sum(2)
    assert not edges[:, 14:, :4].any()
    for below, own in ((np.full(4000, 4), widths[:, 0]), widths.T):
        chance = 1 - np.exp(betaln(0.3, 1.5 + below) - betaln(0.3, 1.5))
        assert abs((own - 10 * chance).sum()) < 4 * np.sqrt((10 * chance * (1 - chance)).sum())


def test_one_layer_is_the_buffet():
    law = CascadingIBP.dist(2.0, 1.0, 0.0, visible=4, layers=1, slots=6)
    edges = pm.draw(law, random_seed=3, **FORWARD)
    buffet = pm.logp(Buffet.dist(2.0, shape=(4, 6)), edges[4:, :4].T)
    assert edges.any()
    assert pm.logp(law, edges).eval(mode=INTERPRETED) == pytest.approx(
        buffet.eval(mode=INTERPRETED)
    )


def test_the_chefs_prior_has_its_known_means():
    law = IndianChefs.dist(2.0, 1.5, 0.5, pm.Uniform.dist(size=32), [0.25, np.nan])
    edges = pm.draw(law, 4000, random_seed=1, **FORWARD)
    assert not np.diagonal(reach(edges), 0, 1, 2).any()
    assert stats.ttest_1samp(edges[:, 2:, 0].sum(1), 2 * 0.75 * 30 / 32).pvalue > 1e-3
    assert stats.binomtest(int(edges[:, :2, :2].sum()), 4000, 0.5 / 2).pvalue > 1e-3


@pytest.mark.parametrize("sd", [0.5, 0.04], ids=["one step", "annealed"])
def test_the_integral_over_two_hidden_units_is_the_quadrature(sd):
    weights = np.zeros((5, 5))
    weights[3, :3], weights[4, [0, 3]], weights[0, 1] = (2, -1.5, 1), (1, 2), 0.8
    belief = Belief(weights, np.linspace(-0.3, 0.3, 5), np.array([sd, sd, sd, 1, 2]), 3, False)
    rng = np.random.default_rng(0)
    cells = belief.sample(rng, 6)
    cells[0, 2] = np.nan
    h = np.linspace(-12, 12, 1201)
    lower, upper = np.tanh(h / 2)[:, None], np.tanh(h / 2)
    prior = stats.norm.logpdf(h, 0.3, 2) + stats.norm.logpdf(h[:, None], 0.15 + 2 * upper, 1)
    exact = []
    for a, b, c in cells:
        means = -0.3 + 2 * lower + upper, -0.15 - 1.5 * lower + 0.8 * np.tanh(a / 2), lower
        terms = (
            np.nan_to_num(stats.norm.logpdf(x, m, sd))
            for x, m in zip((a, b, c), means, strict=True)
        )
        exact.append(logsumexp(prior + sum(terms)) + 2 * np.log(0.02))
    runs = np.array([belief.log_density(cells, rng, 512) for _ in range(60)]) - exact
    assert runs.std(0).max() < 0.2
    assert abs(np.exp(runs).mean(0) - 1).max() < 4 * 0.2 / np.sqrt(60)


def test_a_linear_networks_density_is_that_of_its_samples():
    weights = np.zeros((4, 4))
    weights[3, :2], weights[0, 2] = (1, -2), 0.5
    belief = Belief(weights, np.arange(4.0), np.array([0.5, 1, 0.7, 1.2]), 3, True)
    rows = belief.sample(np.random.default_rng(0), 200_000)
    cells = np.where([[0, 0, 0], [1, 0, 0]], np.nan, rows[:2])
    laws = (stats.multivariate_normal(rows[:, k:].mean(0), np.cov(rows[:, k:].T)) for k in (0, 1))
    expected = [law.logpdf(row[~np.isnan(row)]) for law, row in zip(laws, cells, strict=True)]
    assert belief.log_density(cells, None, 0) == pytest.approx(expected, abs=0.03)


def test_a_planted_collider_is_oriented_and_a_stranger_left_alone():
    # Orthogonal, since a chance correlation of 0.1 earns an edge a fifth of the posterior.
    a, b, c, d = 200**0.5 * np.linalg.qr(np.random.default_rng(0).standard_normal((200, 4)))[0].T
    table = pd.DataFrame({"a": a, "b": b, "c": np.tanh(a / 2) - np.tanh(b / 2) + 0.3 * c, "d": d})
    fit = bz.fit("indian_chefs", table, **SHORT)
    edges, tests = fit.edges(), fit.independence()
    assert (edges.loc[["a", "b"], "c"] > 0.8).all()
    assert max(edges["d"].max(), edges.loc["d"].max()) < 0.2
    assert fit.precedes().loc["a", "c"] >= fit.ancestors().loc["a", "c"] >= edges.loc["a", "c"]
    assert (tests.loc[[("a", "b"), ("a", "d"), ("c", "d")], "bayes_factor"] > 3).all()
    assert tests.loc[("a", "c"), "bound"]
    assert tests.loc[("a", "c"), "bayes_factor"] < 0.01


def test_pins_rule_edges_out():
    data = bz.example("indian_chefs")[0]
    fit = bz.fit(
        "indian_chefs", data, inputs=data.columns[0], outputs=list(data.columns[1:]), **SHORT
    )
    assert np.nansum(fit.edges().iloc[1:]) == 0
    assert fit.edges().iloc[0].max() > 0.2
    assert np.nansum(fit.ancestors().iloc[:, 0]) == 0
    assert (fit.precedes().iloc[0, 1:] == 1).all()


def test_a_planted_skipping_edge_is_found():
    """A top unit drives two middle ones, each with two columns, and one column directly."""
    weights = np.zeros((8, 8))
    weights[5, :2] = weights[6, 2:4] = 2
    weights[7, 4:7] = 2, 2.5, 2.5
    belief = Belief(weights, np.zeros(8), np.array([*[0.4] * 5, 1, 1, 2]), 5, False)
    table = pd.DataFrame(belief.sample(np.random.default_rng(0), 200))
    fit = bz.fit("cascading_ibp", table, layers=2, **SHORT)
    assert fit.layers().loc[2, "active"] > 0.9
    assert fit._edges[:, 5 + 15 :, 4].any(1).mean() > 0.6
    assert "top layer is active" in repr(fit)


def test_hidden_units_find_two_groups_of_columns_despite_gaps():
    rng = np.random.default_rng(0)
    causes = np.sign(rng.standard_normal((100, 2)))
    table = pd.DataFrame(
        causes.repeat(2, 1) + 0.3 * rng.standard_normal((100, 4)), columns=[*"abcd"]
    )
    table = table.mask(rng.random(table.shape) < 0.05)
    fit = bz.fit("cascading_ibp", table, **SHORT)
    shared = fit.shared_ancestor()
    assert min(shared.loc["a", "b"], shared.loc["c", "d"]) > 0.99 > 0.7 > shared.loc["a", "c"]
    assert (abs(np.corrcoef(causes.T, fit.hidden_values().T)[:2, 2:]).max(1) > 0.9).all()
    linear = bz.fit("cascading_ibp", table, activation="linear", **SHORT)
    assert bz.compare({"tanh": fit, "linear": linear}).loc["linear", "elpd_diff"] < -20


@pytest.mark.parametrize("name", ["cascading_ibp", "indian_chefs"])
def test_units_are_born_and_die_and_the_results_describe_them(name, example_fit):
    fit = example_fit(name)
    counts = fit.quantities()["hidden_units"]
    assert (counts.diff("draw") != 0).mean() > 0.3
    assert fit.counts() @ fit.counts().index == pytest.approx(counts.mean())
    graph = fit.graph()
    assert nx.is_directed_acyclic_graph(graph)
    assert [n for n, hidden in graph.nodes(data="hidden") if hidden] == list(fit.hidden_values())
    drawn = fit.predict(random_seed=1)["x"].values.reshape(-1, 4)
    assert np.corrcoef(drawn.T) == pytest.approx(fit.data.corr().to_numpy(), abs=0.15)
    assert drawn.std(0) == pytest.approx(fit.data.std(), rel=0.15)
    assert fit.likelihood_error() < 0.1
    for kind, options in (("data", {}), ("data", {"columns": "body_mass_g"}), ("count", {})):
        assert all(ax.has_data() for ax in fit.plot(kind, **options).axes)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cascading_ibp", {"layers": 0}, "'layers'"),
        ("cascading_ibp", {"truncation": 100}, "304 units"),
        ("cascading_ibp", {"activation": "relu"}, "'tanh', 'linear'"),
        ("indian_chefs", {"inputs": "body_mass"}, "did you mean 'body_mass_g'"),
        ("indian_chefs", {"inputs": "body_mass_g", "outputs": "body_mass_g"}, "both"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build(name, bz.example(name)[0], **options)


def test_a_refit_takes_a_column_that_is_constant_in_its_rows():
    table = pd.DataFrame({"a": np.sin(np.arange(20)), "b": 1.0 * (np.arange(20) == 3)})
    assert np.isfinite(bz.fit("cascading_ibp", table, draws=20, tune=5, chains=2).kfold(2).elpd)


def test_too_wide_a_table_is_refused():
    with pytest.raises(bz.InputError, match="41 columns"):
        bz.build("indian_chefs", np.random.default_rng(0).random((5, 41)))
