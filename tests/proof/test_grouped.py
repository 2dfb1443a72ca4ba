"""The grouped step against its graph: joint tests, exact enumeration, NUTS, and known truth."""

import itertools
import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import digamma, gammaln, logsumexp, softmax

import bayeszoo as bz
from bayeszoo.inference.graph import labelled
from bayeszoo.inference.kernels.grouped import chain, franchise
from bayeszoo.inference.kernels.grouped.moves import Plan
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.mixtures._grouped_draws import GroupedDraws
from tests.proof.harness import LIMIT, joint_test, z_against, z_between

GROUPS = [0, 1, 0, 2, 1, 0, 0]
GAPS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1], [1, 1, 0], [0] * 3], bool)
SIZES = [600, pytest.param(4000, marks=pytest.mark.slow)]


def graph(kernel="gaussian", width=1, **options):
    rng = np.random.default_rng(0)
    if kernel == "gaussian":
        values = rng.normal(10, 3, (len(GROUPS), width))
        options.setdefault("resolution", 0)
    elif kernel == "multinomial":
        values = rng.poisson(2, (len(GROUPS), 3))
    else:
        values = rng.gamma(5, size=(len(GROUPS), 3))
        values = values.cumsum(1) if "distances" in options else values
    table = pd.DataFrame(values).assign(g=GROUPS)
    options = {"truncation": 4, "columns": list(range(values.shape[1]))} | options
    return bz.build("hdp_mixture", table, group="g", kernel=kernel, **options)


def splits(**priors):
    return graph("dirichlet", distances=[1, 3, 4], priors=priors)


CASES = {
    "gaussian": (graph, None),
    "with room": (lambda: graph(truncation=30), None),
    "rounded": (lambda: graph(resolution=3.0), None),
    "shared": (lambda: graph(covariance="shared"), None),
    "other priors": (
        lambda: graph(priors={"alpha": "LogNormal(0, 1)", "sigma": "HalfNormal(2)"}),
        None,
    ),
    "full with gaps": (lambda: graph(width=3, resolution={0: 3.0, 1: 0, 2: 0}), GAPS),
    "fixed beta": (lambda: graph(priors={"weights": [0.1, 0.2, 0.3, 0.4]}), None),
    "fixed pi": (lambda: graph(priors={"group_weights": np.eye(4)[:3] * 0.6 + 0.1}), None),
    "fixed means": (lambda: graph(priors={"mu": [7, 9, 11, 13], "alpha": 1, "gamma": 2}), None),
    "multinomial": (lambda: graph("multinomial"), None),
    "amounts with gaps": (lambda: graph("dirichlet", priors={"shapes": [2, 3, 4]}), GAPS),
    "splits": (splits, None),
    "loose splits with gaps": (lambda: splits(tau="Gamma(8, 0.5)", shapes=[3, 4, 5]), GAPS),
    "fixed tau": (lambda: splits(tau=[200, 300, 400, 500]), None),
    "fixed p": (lambda: splits(p=softmax(np.eye(4)[:, :3] / 10, axis=1)), None),
}


def statistics_of(model):
    """Single parameters, label-free summaries, and how well the parameters fit the data."""

    def statistics(draws, data):
        count = len(data)
        posterior = labelled(model, {name: v[None] for name, v in draws.items()}, ("chain", "draw"))
        mixture = GroupedDraws.of(model, posterior)
        logs = np.stack(
            [next(mixture[i : i + 1].slot_log_densities(1.0 * data[i])) for i in range(count)]
        )
        joint = logs + mixture.log_pi[:, GROUPS].mT
        shares, pi = softmax(joint, axis=1), np.exp(mixture.log_pi[:, :-1])
        centre, spread = (a.reshape(*logs.shape[:2], -1) for a in (mixture.centre, mixture.spread))
        heaviest = np.arange(count), pi[:, 0].argmax(1)
        values = {name: value for name, value in draws.items() if value.ndim == 1}
        for name in {"log_masses", "group_log_masses"} & draws.keys():
            values[f"last of {name}"] = draws[name].reshape(count, -1)[:, -1]
            values[f"total of {name}"] = logsumexp(draws[name].reshape(count, -1), axis=1)
        if "weights" in draws:
            values["heaviest beta"] = draws["weights"][heaviest]
            values["concentration of beta"] = (draws["weights"] ** 2).sum(1)
        values |= {
            "fit": logsumexp(joint, axis=1).sum(1),
            "fit of the second row": logsumexp(joint[..., 1], axis=1),
            "clusters": (1 - (1 - shares).prod(-1)).sum(1),
            "together in a group": (shares[..., 0] * shares[..., 2]).sum(1),
            "together across groups": (shares[..., 0] * shares[..., 1]).sum(1),
            "concentration": (pi[:, 0] ** 2).sum(1),
            "overlap": (pi[:, 0] * pi[:, 1]).sum(1),
            "first centre": centre[:, 0, 0],
            "first spread": spread[:, 0, -1],
            "heaviest centre": centre[heaviest][:, -1],
            "heaviest spread": spread[heaviest][:, 0],
        }
        return {name: value.round(9) for name, value in values.items()}

    return statistics


def prove(model, hide=None, **options):
    (step,) = bz.steps_for(model)
    assert len(step.vars) == len(model.free_RVs)
    shifts, moved = joint_test(model, step, statistics_of(model), hide=hide, steps=1, **options)
    worst = max(shifts, key=shifts.get)
    assert shifts[worst] < LIMIT, f"the joint law shifted in {worst}"
    assert min(moved.values()) > 0.9, moved


def use(plan, monkeypatch):
    monkeypatch.setattr(chain, "plan_for", lambda *_: plan)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("case", CASES)
def test_step_as_it_comes(case, count):
    build, hide = CASES[case]
    prove(build(), hide, count=count)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize(
    "case", ["gaussian", "shared", "multinomial", "splits", "loose splits with gaps", "fixed tau"]
)
def test_split_merge_alone(case, count, monkeypatch):
    use(Plan(3, 20.0, sweep=False), monkeypatch)
    build, hide = CASES[case]
    prove(build(), hide, count=count)


@pytest.mark.parametrize("count", SIZES)
def test_dirichlet_atoms_alone(count, monkeypatch):
    use(Plan(10, 0.0, sweep=False), monkeypatch)
    prove(splits(), count=count)


def test_dirichlet_shares_move_however_many_the_rows(monkeypatch):
    use(Plan(1, 0.0, sweep=False), monkeypatch)
    shares = np.random.default_rng(0).dirichlet([0.4, 3, 30], 1500)
    options = {"group": "g", "kernel": "dirichlet", "truncation": 2}
    model = bz.build("hdp_mixture", pd.DataFrame(shares).assign(g=0), **options)
    posterior = bz.sample(model, 300, chains=1, random_seed=1)["posterior"]
    p = posterior["p"].values[0, :, posterior["weights"][0, -1].values.argmax()]
    assert (np.diff(p[:, 0]) != 0).mean() > 0.7
    assert p.mean(0) == pytest.approx(shares.mean(0), abs=0.003)


def _wrong_concentration(prior, atoms):
    return prior._replace(laws=prior.laws * [1, 1, 1.6]), atoms


def _wrong_variance(prior, atoms):
    return prior, atoms._replace(prior=atoms.prior._replace(psi=1.5 * atoms.prior.psi))


def _wrong_shapes(prior, atoms):
    return prior, atoms._replace(prior=atoms.prior._replace(shapes=2 * atoms.prior.shapes))


def _wrong_precision(prior, atoms):
    return prior, atoms._replace(
        prior=atoms.prior._replace(laws=atoms.prior.laws * [1, 1.06, 1, 1])
    )


@pytest.mark.parametrize(
    ("case", "spoil"),
    [
        ("gaussian", _wrong_concentration),
        ("gaussian", _wrong_variance),
        ("multinomial", _wrong_shapes),
        ("splits", _wrong_shapes),
        ("splits", _wrong_precision),
    ],
)
def test_harness_catches_a_planted_error(case, spoil, monkeypatch):
    run = chain.run_cycles

    def wrong(rng, prior, weights, atoms, *rest):
        prior, atoms = spoil(prior, atoms)
        run(rng, prior, weights, atoms, *rest)

    monkeypatch.setattr(chain, "run_cycles", wrong)
    with pytest.raises(AssertionError, match="shifted"):
        prove(CASES[case][0](), count=600)


# Two groups of two rows, in the sorted order in which a chain holds them.
PAIRS = np.array([0, 1, 0, 1])
ALPHA, GAMMA = 1.5, 1.2


def _gaussian_evidence(rows):
    return stats.multivariate_normal(cov=np.eye(len(rows)) + 1).logpdf(rows[:, 0])


def _multinomial_evidence(rows):
    shapes = 1 + rows.sum(0)
    return gammaln(shapes).sum() - gammaln(shapes.sum())


def _dirichlet_evidence(rows):
    levels = (np.arange(300) + 0.5) / 300
    p, tau = levels[:, None], stats.lognorm(0.7, scale=np.exp(2.5)).ppf(levels)
    return logsumexp(
        sum(stats.beta(tau * p, tau * (1 - p)).logpdf(x) for x in rows[:, 0])
    ) - np.log(300**2)


ENUMERATED = {
    "gaussian": (
        [[-1.0], [0], [1.2], [2]],
        {"sigma": 1.0, "mu": "Normal(0, 1)"},
        _gaussian_evidence,
    ),
    "multinomial": ([[0, 4], [1, 2], [3, 1], [4, 1]], {}, _multinomial_evidence),
    "dirichlet": (
        [[0.2, 0.8], [0.35, 0.65], [0.5, 0.5], [0.7, 0.3]],
        {"tau": "LogNormal(2.5, 0.7)"},
        _dirichlet_evidence,
    ),
}


def enumerated(rows, evidence):
    """The chance of each of the 8 ways to part rows 1 to 3 from row 0, by quadrature over beta."""
    beta = stats.beta(GAMMA / 2, GAMMA / 2).ppf((np.arange(4000) + 0.5) / 4000)
    shapes, logs = ALPHA * np.stack([beta, 1 - beta]), []
    for apart in itertools.product((0, 1), repeat=3):
        labels = np.array([0, *apart])
        counts = np.histogram2d(PAIRS, labels, 2, [[0, 1], [0, 1]])[0][..., None]
        prior = logsumexp((gammaln(shapes + counts) - gammaln(shapes)).sum((0, 1)))
        logs.append(prior + sum(evidence(rows[labels == k]) for k in set(labels)))
    return softmax(logs)


def enumeration_error(kernel, plan, monkeypatch, gamma=GAMMA):
    rows, priors, evidence = ENUMERATED[kernel]
    use(plan, monkeypatch)
    table, priors = pd.DataFrame(rows).assign(g=PAIRS), priors | {"alpha": ALPHA, "gamma": gamma}
    model = bz.build("hdp_mixture", table, group="g", kernel=kernel, truncation=2, priors=priors)
    (step,) = bz.steps_for(model)
    step.setup_chain(np.random.default_rng(1), 0, 0)
    step.run(initial_point(model), 100)
    ways = np.empty((1, 20_000), int)
    for draw in range(ways.size):
        step._chain.advance(1, 1, False)
        labels = step._chain.labelling.labels
        ways[0, draw] = (labels[1:] != labels[0]) @ [4, 2, 1]
    exact = enumerated(np.array(rows), evidence)
    return max(z_against(ways == way, chance) for way, chance in enumerate(exact))


@pytest.mark.parametrize("plan", [Plan(2, 0.0), Plan(1, 4.0, sweep=False)], ids=["sweep", "split"])
@pytest.mark.parametrize("kernel", ENUMERATED)
def test_each_label_move_against_enumeration(kernel, plan, monkeypatch):
    assert enumeration_error(kernel, plan, monkeypatch) < LIMIT


def test_enumeration_catches_a_planted_error(monkeypatch):
    plan = Plan(1, 4.0, sweep=False)
    assert enumeration_error("dirichlet", plan, monkeypatch, gamma=1.4 * GAMMA) > LIMIT


def test_table_counts_have_their_known_mean():
    rng, shape, rows = np.random.default_rng(0), 0.7, 40
    tables = [franchise.count_tables(rng, shape, np.array([rows, 0])) for _ in range(4000)]
    assert z_against([tables], shape * (digamma(shape + rows) - digamma(shape))) < LIMIT


def test_prior_chances_of_sharing_a_cluster():
    model = graph(truncation=30, priors={"alpha": 3, "gamma": 0.5})
    pi = pm.draw(model["group_weights"], 4000, random_seed=1, mode="FAST_COMPILE")
    across = (1 + 0.5 / 30) / 1.5
    assert z_against([(pi[:, 0] * pi[:, 1]).sum(1)], across) < LIMIT
    assert z_against([(pi[:, 0] ** 2).sum(1)], (1 + 3 * across) / 4) < LIMIT


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_a_large_alpha_gives_the_pooled_mixture():
    table = pd.DataFrame({"x": [-1.3, -1, -0.2, 0.4, 1.9, 2.3, 2.4], "g": GROUPS})
    common, grid = {"columns": "x", "draws": 1500, "cores": 1, "random_seed": 1}, [-1.0, 0.5, 2.0]
    priors = {"alpha": 1e5, "gamma": 2}
    grouped = bz.fit("hdp_mixture", table, group="g", truncation=2, priors=priors, **common)
    pooled = bz.fit("gaussian_mixture", table, **common).density(grid)
    for x, own in zip(grid, grouped.group_densities(grid, 0)[:, :, 0].T, strict=True):
        assert z_between(own.T, pooled.sel(point=x)) < LIMIT


# Shapes that stay above about 1, so that NUTS can visit the whole posterior.
SMOOTH = {"alpha": "Gamma(20, 2)", "gamma": "Gamma(30, 2)"}


def assert_agrees(model, sampler):
    summaries = []
    for method in ("auto", "nuts"):
        posterior = bz.sample(model, 1000, tune=400, cores=1, random_seed=1, method=method)[
            "posterior"
        ]
        assert posterior.attrs["sampler"] == (sampler if method == "auto" else "nuts")
        draws = GroupedDraws.of(model, posterior.to_dataset())
        rows = np.column_stack([model["columns"].get_value(), GROUPS])
        scalars = [posterior[name].values.ravel() for name in ("alpha", "gamma")]
        columns = [
            *scalars,
            draws.log_pi[:, 0, 0],
            draws.log_pi[:, -1, 0],
            *draws.log_density(rows).T,
        ]
        summaries.append([column.reshape(4, -1) for column in columns])
    assert max(map(z_between, *summaries)) < LIMIT


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize(
    ("kernel", "priors"),
    [
        ("gaussian", {"psi": 6, "nu": 12, "kappa": 1}),
        ("multinomial", {}),
        ("dirichlet", {"tau": "LogNormal(2.5, 0.4)", "shapes": 4}),
    ],
)
@pytest.mark.slow
def test_against_nuts(kernel, priors):
    assert_agrees(graph(kernel, truncation=2, priors=SMOOTH | priors), "grouped_mixture")


EDITS = {
    "alpha": (lambda m: pm.Potential("pull", -0.3 * m["alpha"]), {"alpha"}),
    "p": (lambda m: pm.Potential("pull", -6 * m["p"][0, 0]), {"p"}),
    "weights": (
        lambda m: pm.Binomial("wins", 20, m["weights"][0], observed=4),
        {"log_masses", "gamma"},
    ),
    "group_weights": (
        lambda m: pm.Potential("pull", -5 * m["group_weights"][0, 0]),
        {"group_log_masses", "log_masses", "gamma", "alpha"},
    ),
}


def edited(name):
    with graph("multinomial", truncation=2, priors=SMOOTH) as model:
        EDITS[name][0](model)
    return model


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_declined_variable_by_variable(name, caplog):
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        (step,) = bz.steps_for(model := edited(name))
    left = {rv.name for rv in model.free_RVs if model.rvs_to_values[rv] not in step.vars}
    assert left == EDITS[name][1]
    assert all(variable in caplog.text for variable in left)


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize("name", EDITS)
@pytest.mark.slow
def test_an_edited_graph_stays_exact(name):
    assert_agrees(edited(name), "grouped_mixture + nuts")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
@pytest.mark.parametrize("kernel", ["gaussian", "multinomial", "dirichlet"])
def test_intervals_are_calibrated(kernel):
    """From dispersed starts on simulated tables, 80% intervals hold the truth 80% of the time."""
    rng = np.random.default_rng(0)
    template = pd.DataFrame(1 + rng.poisson(8, (150, 3))).assign(g=np.arange(150) % 5)
    priors = {"gaussian": {"centre": 9, "scale": 3}, "dirichlet": {"tau": "LogNormal(5, 1)"}}
    options = {"group": "g", "kernel": kernel, "truncation": 12, "priors": priors.get(kernel)}
    if kernel != "multinomial":
        options |= (
            {"resolution": 0}
            if kernel == "gaussian"
            else {"priors": priors[kernel] | {"shapes": 5}}
        )
    held = []
    for seed in range(100):
        data, truth = bz.simulate("hdp_mixture", template, random_seed=seed, **options)
        model = bz.build("hdp_mixture", data, **options)
        posterior = bz.sample(model, 150, tune=50, chains=2, cores=1, random_seed=seed)["posterior"]
        found = []
        for values in (posterior.to_dataset(), truth):
            pi, atoms = values["group_weights"], values["mu" if kernel == "gaussian" else "p"]
            means = (pi * atoms).sum("component").isel(group=0, column=0)
            overlap = (pi.isel(group=0) * pi.isel(group=1)).sum("component")
            found.append([values["alpha"], values["gamma"], means, overlap])
        held.append([0.1 < (a < b).mean() < 0.9 for a, b in zip(*found, strict=True)])
    assert np.abs(np.mean(held, axis=0) - 0.8).max() < 3 * np.sqrt(0.16 / len(held))
