"""Each move on the labels, alone, against exact enumeration. The oracle is SciPy's."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, logsumexp, softmax

import bayeszoo as bz
from bayeszoo.inference.kernels import sticks
from bayeszoo.inference.kernels.mixture.chain import Chain, Gibbs, Plan
from bayeszoo.inference.starts import initial_point
from tests.proof.harness import LIMIT, z_against

ROWS = np.array([[-1.0, 0.5], [0.0, -0.2], [2.0, 1.0], [1.2, 1.4]])
SLOTS = 4
OFF = {
    "cycles": 1,
    "rounds": 1,
    "splits": 0,
    "relabel": False,
    "sweep": False,
    "redeal": False,
    "swap": False,
}


def log_label_prior(labels, a, b):
    counts = np.bincount(labels, minlength=len(a) + 1)
    beyond = counts[::-1].cumsum()[::-1][1:]
    return (betaln(a + counts[:-1], b + beyond) - betaln(a, b)).sum()


def wishart_evidence(rows, table):
    """A product of Student-t predictives under the default prior."""
    width, value = table.shape[1], 0.0
    centre, kappa, nu, psi = table.mean(0), 0.1, width + 3, 0.5 * np.diag(table.var(0))
    for row in rows:
        df = nu - width + 1
        value += stats.multivariate_t(centre, psi * (kappa + 1) / kappa / df, df).logpdf(row)
        psi = psi + kappa / (kappa + 1) * np.outer(row - centre, row - centre)
        centre, kappa, nu = (kappa * centre + row) / (kappa + 1), kappa + 1, nu + 1
    return value


def diagonal_evidence(rows, table):
    return sum(wishart_evidence(rows[:, [i]], table[:, [i]]) for i in range(table.shape[1]))


def known_variance_evidence(rows, _):
    return (
        stats.multivariate_normal(cov=np.eye(len(rows)) + 1).logpdf(rows[:, 0])
        if len(rows)
        else 0.0
    )


KNOWN = {"sigma": 1.0, "mu": "Normal(0, 1)"}
K = np.arange(1, SLOTS)
CASES = {
    "dp": ("dp_mixture", 1, {"priors": {"alpha": 1.5}}, wishart_evidence, (1, 1.5 + 0 * K)),
    "pitman-yor": (
        "pitman_yor_mixture",
        2,
        {"priors": {"alpha": 0.7, "discount": 0.3}},
        wishart_evidence,
        (0.7, 0.7 + 0.3 * K),
    ),
    "finite, diagonal": (
        "gaussian_mixture",
        2,
        {"covariance": "diagonal"},
        diagonal_evidence,
        (1, SLOTS - K),
    ),
    "known variance": (
        "dp_mixture",
        1,
        {"covariance": "shared", "priors": KNOWN | {"alpha": 1}},
        known_variance_evidence,
        (1, 1 + 0 * K),
    ),
}


@pytest.mark.parametrize(
    "move",
    [{"sweep": True}, {"splits": 1}, {"redeal": True}, {"swap": True}],
    ids=lambda m: next(iter(m)),
)
@pytest.mark.parametrize("case", CASES)
def test_move_keeps_the_exact_posterior(case, move):
    """Start at exact draws, so that a move need not reach every labelling by itself."""
    name, columns, options, evidence, (a, b) = CASES[case]
    table, rng = ROWS[:, :columns], np.random.default_rng(1)
    size = {"components" if name == "gaussian_mixture" else "truncation": SLOTS}
    model = bz.build(name, table, **options, **size)
    labellings = np.array(list(itertools.product(range(SLOTS), repeat=len(table))))
    subsets = itertools.product([False, True], repeat=len(table))
    evidences = {subset: evidence(table[list(subset)], table) for subset in subsets}
    exact = softmax(
        [
            log_label_prior(c, a + 0 * b, b) + sum(evidences[tuple(c == k)] for k in range(SLOTS))
            for c in labellings
        ]
    )

    (step,) = bz.steps_for(model)
    weights, prior = step.graph.sticks(step.terms), step.graph.atom_prior(step.terms)
    state = step._state(step.graph.decode(initial_point(model)))
    chain = Chain(rng, table, np.zeros(columns), weights, prior, state)
    gibbs, out = Gibbs(table, np.zeros(columns), state), chain.blank(1)
    starts, ends = rng.choice(len(exact), 20_000, p=exact), []
    for start in starts:
        gibbs.labelling.labels[:], gibbs.labelled = labellings[start], True
        gibbs.run(chain, Plan(**OFF | {"rounds": 8} | move), out)
        ends.append(np.ravel_multi_index(gibbs.labelling.labels, (SLOTS,) * len(table)))

    assert np.mean(starts != ends) > 0.03
    seen, expected = np.bincount(ends, minlength=len(exact)), exact * len(ends)
    common = expected > 5
    cells = [np.append(x[common], x[~common].sum() + 1e-9) for x in (seen, expected)]
    assert stats.chisquare(*cells).pvalue > 1e-4
    # A reversible move has no net flow between the numbers of clusters, where its ratio acts.
    sizes = np.array([len(set(c)) for c in labellings])
    flow = sizes[ends] - sizes[starts]
    assert abs(flow.sum()) <= LIMIT * np.sqrt((flow**2).sum())


@pytest.mark.parametrize(
    ("name", "priors", "published"),
    [
        ("dp_mixture", {}, [0.21869, 0.54315, 0.23816]),
        ("pitman_yor_mixture", {"discount": 0.25}, [0.13056, 0.46322, 0.40623]),
    ],
)
def test_three_points_give_the_enumerated_cluster_counts(name, priors, published):
    priors = KNOWN | {"alpha": 1} | priors
    data = pd.DataFrame({"x": [-1.0, 0.0, 2.0]})
    fit = bz.fit(name, data, covariance="shared", priors=priors, draws=5000, random_seed=1)
    for count, probability in enumerate(published, start=1):
        assert z_against(fit.quantities()["n_clusters"] == count, probability) < LIMIT


@pytest.mark.parametrize("closed_form", [True, False])
def test_label_prior_is_the_beta_product_and_sums_to_one(closed_form):
    process = np.array([0.8, 0.35])
    prior = sticks.StickPrior(0.65 + 0.0 * K, 0.8 + 0.35 * K, np.zeros((2, 3)), closed_form, True)
    labellings = [np.array(c) for c in itertools.product(range(SLOTS), repeat=4)]
    values = [
        sticks.log_label_prior(prior, process, np.bincount(c, minlength=SLOTS)) for c in labellings
    ]
    assert values == pytest.approx([log_label_prior(c, prior.a, prior.b) for c in labellings])
    assert logsumexp(values) == pytest.approx(0, abs=1e-12)
