"""deep_pfa and the two-stage function: meta-features, and the groups of rows that they make."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayeszoo as bz
from bayeszoo.datasets.layered import CHANCES, economies
from bayeszoo.models.factors.deep_pfa import two_stage
from tests.test_hierarchical_pfa import SHORT, left_to_others, planted_order

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
NAME, (TRUTH, U) = "deep_pfa", economies()


@pytest.fixture(scope="module")
def fit(example_fit):
    return example_fit(NAME)


def check_the_planted_split(meta):
    """Returns the meta-features' names, in the planted order."""
    likeness = pd.DataFrame({name: meta.activations().corrwith(U[name]) for name in U})
    assert likeness.shape == (2, 2)
    assert likeness.max().min() > 0.7
    order = likeness.idxmax().tolist()
    weights = meta.weights().loc[["baseline", *order], planted_order(meta.fit, TRUTH)]
    assert weights.to_numpy() == pytest.approx(CHANCES.to_numpy(), abs=0.2)
    return order


def test_recovers_the_planted_split(fit):
    order = check_the_planted_split(fit.meta)
    low, high = (
        fit.meta.weights(q).loc[["baseline", *order], planted_order(fit, TRUTH)].to_numpy()
        for q in (0.055, 0.945)
    )
    truth = CHANCES.to_numpy()
    assert ((low < truth) & (truth < high))[truth > 0].sum() >= 9
    assert fit.meta.shares()["share"][order].tolist() == pytest.approx(U.mean().tolist(), abs=0.15)


def test_groups_the_rows_by_their_meta_features(fit):
    order, groups = check_the_planted_split(fit.meta), fit.meta.groups()
    truth = ["+".join(sorted(np.compress(u, order))) or "none" for u in U.to_numpy()]
    right = groups["group"].sort_index() == truth
    # Even the planted chances and features leave some rows in doubt. The rest must be right.
    patterns, misses, z = (
        np.array([[0, 0], [0, 1], [1, 0], [1, 1]]),
        1 - CHANCES.to_numpy(),
        TRUTH.z,
    )
    off = misses[0] * (misses[1:] ** patterns[..., None]).prod(1)
    odds = np.where(np.asarray(z)[:, None], 1 - off, off).prod(2)
    clear = odds[range(len(z)), U.to_numpy() @ [2, 1]] > 0.8 * odds.sum(1)
    assert clear.mean() > 0.6
    assert right[clear].mean() > 0.97
    assert groups["probability"].mean() == pytest.approx(right.mean(), abs=0.1)
    assert groups["group"].unique().tolist() == groups["group"].value_counts().index.tolist()


def test_the_graph_has_three_levels(fit):
    top = fit.top(2)["column"]
    (ax,) = fit.plot(n=2, names={top.iloc[0]: "$5 wine$"}).axes
    texts = {text.get_text().split(" (")[0] for text in ax.texts}
    assert texts == {"baseline", "M1", "M2", *fit.features().index, "$5 wine$", *top[1:]} - {
        top.iloc[0]
    }
    edges = [line for line in ax.lines if list(line.get_xdata()) == [0, 1]]
    assert len(edges) == (fit.meta.weights() >= 0.1).sum().sum()


def prior_covariance(fit):
    """Of a new row's features, in the planted order."""
    prior = fit._row_prior(fit.matrix)
    masses = np.exp(prior.log_weights)
    assert masses.sum(1) == pytest.approx(1)
    chances = fit.aligned.gather(expit(prior.log_odds[:, 0]))[fit.aligned.found.all(1)]
    chances = chances.reshape(-1, chances.shape[-1])
    weights = masses[fit.aligned.found.all(1)].ravel()
    at = fit.aligned.names.get_indexer(planted_order(fit, TRUTH))
    assert weights @ chances[:, at] / weights.sum() == pytest.approx(TRUTH.z.mean(), abs=0.05)
    return np.cov(chances[:, at].T, aweights=weights)[np.triu_indices(len(at), 1)]


def test_new_rows_have_the_features_together(fit):
    lifts = CHANCES.to_numpy()[1:] * (1 - CHANCES.to_numpy()[0])
    planted = (lifts.T * U.var().to_numpy() @ lifts)[np.triu_indices(6, 1)]
    assert prior_covariance(fit) == pytest.approx(planted, abs=0.05)
    # Long enough that a seventh feature, which comes and goes, is not in most of the draws.
    roomy = bz.fit(NAME, TRUTH.data, meta_truncation=16, **SHORT | {"draws": 500})
    assert prior_covariance(roomy) == pytest.approx(planted, abs=0.05)


def test_without_meta_features_the_features_are_independent(fit, tmp_path):
    bz.fit(NAME, TRUTH.data, meta_truncation=0, **SHORT).save(tmp_path / "flat.nc")
    flat = bz.load(tmp_path / "flat.nc")
    assert prior_covariance(flat) == pytest.approx(0, abs=0.002)
    assert flat.meta.weights().index.tolist() == ["baseline"]
    assert set(flat.meta.groups()["group"]) == {"none"}
    assert "agree on: 0" in " ".join(repr(flat).split())
    assert flat.plot().axes[0].has_data()
    rows = TRUTH.data.head(20)
    assert fit.score(rows).sum() > flat.score(rows).sum() + 4


def test_too_few_meta_features_are_reported():
    tight = bz.fit(NAME, TRUTH.data, meta_truncation=1, **SHORT)
    assert "Fit again with meta_truncation=2" in repr(tight.diagnose())


def test_two_stages_find_the_split_too_and_say_what_they_are(fit):
    with pytest.warns(bz.FitWarning, match="2 of these fits are NOT OK"):
        meta = two_stage(fit, 2, **SHORT)
    check_the_planted_split(meta)
    assert repr(meta).startswith("TWO-STAGE, not a posterior")
    assert meta.plot().axes[0].get_title().startswith("TWO-STAGE")
    assert "TWO-STAGE" not in repr(fit.meta)


def test_bad_options_are_named(fit):
    for value in (-1, 33, 2.5):
        with pytest.raises(bz.InputError, match="'meta_truncation' must be a whole number from 0"):
            bz.build(NAME, TRUTH.data, meta_truncation=value)
    with pytest.raises(bz.InputError, match="'repeats' must be"):
        two_stage(fit, 0)
    with pytest.raises(bz.InputError, match="needs the fit of a Poisson factor model"):
        two_stage(TRUTH.data)


@pytest.mark.parametrize(
    ("priors", "left"),
    [
        ({"weights": "Exponential(2)", "meta_alpha": 1, "alpha": "HalfNormal(3)"}, set()),
        ({"weights": "LogNormal(0, 1)"}, {"weights"}),
        ({"log_scale": "Normal(-3, 2)"}, {"log_scale"}),
    ],
)
def test_the_step_takes_only_the_priors_that_it_knows(priors, left):
    assert left_to_others(bz.build(NAME, TRUTH.data, priors=priors)) == left


def test_noise_has_no_layers_to_show():
    noise = np.random.default_rng(0).poisson(3, (12, 6))
    fit = bz.fit(NAME, noise, priors={"alpha": 1e-3}, **SHORT)
    assert fit.meta.weights().empty
    assert set(fit.meta.groups()["group"]) == {"none"}
    assert "Meta-features that most draws agree on: 0" in repr(fit)
    assert [text.get_text() for text in fit.plot().axes[0].texts] == ["baseline"]
    assert np.isfinite(fit.score(noise[:2])).all()
    with pytest.raises(bz.InputError, match="needs two features, but the fit has 0"):
        two_stage(fit)
