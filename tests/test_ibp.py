"""ibp, and what all feature models share: alignment, storage and the sum over a row's features."""

import itertools
import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.datasets.images import PATTERNS, images
from bayeszoo.distributions import Buffet, Link, LinkedNormal
from bayeszoo.inference import large
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.sampling import Sampler, Settings
from bayeszoo.inference.steps.feature_cells import Layout
from bayeszoo.inference.units import FORWARD
from bayeszoo.models.features._draws import Population
from tests.proof.features import MIXED

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")


def quick(data, **options):
    return bz.fit("ibp", data, **{"draws": 100, "tune": 100, "random_seed": 1} | options)


def recovered(weights):
    """The least correlation of a planted image with its best match, in either orientation."""
    return np.abs(np.corrcoef(PATTERNS, weights)[:4, 4:]).max(1).min()


@pytest.mark.parametrize("rows", [100, 1000, 10_000])
def test_every_chain_recovers_the_planted_images(rows):
    fit = quick(images(rows, random_seed=rows), draws=20, tune=None if rows < 5000 else 60)
    posterior = fit.idata["posterior"].isel(draw=-1)
    for sizes, weights in zip(posterior["size"].values, posterior["weights"].values, strict=True):
        assert (sizes > 0.2 * rows).sum() == 4
        assert recovered(weights[sizes > 0.2 * rows]) > 0.85
    features = fit.features()
    assert features.shape == (4, 36)
    # Even the regression on the planted z has noise in it.
    planted = np.random.default_rng(rows).random((rows, 4)) < 0.5
    best = np.linalg.lstsq(np.column_stack([planted, np.ones(rows)]), fit.data)[0][:4]
    ours, ideal = (np.corrcoef(PATTERNS, own)[:4, 4:].max(1) for own in (features, best))
    assert ideal.min() > 0.9
    assert (ours > ideal - 0.02).all()


@pytest.mark.slow
def test_overlapping_images_leave_no_spare_features():
    rng = np.random.default_rng(5)
    for _ in range(3):
        weights = rng.random((4, 36)) < 0.3
        table = (rng.random((3000, 4)) < 0.5) @ (1.0 * weights) + rng.normal(0, 0.5, (3000, 36))
        assert (quick(table, draws=5, tune=None).quantities()["n_common"] == 4).all()


def test_the_moves_alone_find_the_images_from_an_empty_start():
    fit = quick(images(100), tune=0, draws=150, noise="shared")
    assert (fit.quantities()["n_common"][:, -50:].median("draw") == 4).all()


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(2)
    z = rng.random((300, 3)) < [0.5, 0.08, 0.85]
    weights = np.kron(np.diag([3.0, -2.0, 3.5]), np.ones(4))
    table = pd.DataFrame(100 + z @ weights + 0.5 * rng.normal(size=(300, 12)), np.arange(300) * 2)
    return quick(table.add_prefix("c"), draws=300), z, weights


def test_features_are_aligned_oriented_and_in_the_datas_units(planted):
    fit, z, weights = planted
    # The third is rarely off, so its absence is the feature.
    assert fit.features().to_numpy() == pytest.approx(
        weights[[0, 2, 1]] * [[1], [-1], [1]], abs=0.3
    )
    on = np.column_stack([z[:, 0], ~z[:, 2], z[:, 1]])
    assert fit.activations().to_numpy() == pytest.approx(1.0 * on, abs=0.2)
    assert list(fit.activations().index) == list(fit.data.index)
    assert fit.shares()["share"].to_numpy() == pytest.approx(on.mean(0), abs=0.01)
    assert fit.aligned.bias.mean(0)[0] == pytest.approx(100 + weights[2], abs=0.2)
    assert (fit.features(0.05) < fit.features(0.95)).all(axis=None)
    patterns = fit.patterns(None)
    assert patterns["size"].sum() == pytest.approx(300)
    top = patterns.iloc[0]
    assert top["size"] == pytest.approx((on == top.to_numpy()[:3]).all(1).sum(), abs=1)
    assert fit.similarity([0, 2, 4]).to_numpy() == pytest.approx(
        on[:3] @ on[:3].T.astype(int), abs=0.1
    )


def test_new_rows_get_the_features_that_their_known_cells_show(planted):
    fit, _, weights = planted
    rows = pd.DataFrame([100 + weights[0] + weights[2]] * 2, ["whole", "part"], fit.data.columns)
    rows.iloc[1, :4] = np.nan
    expected = [[1, 0, 0], [0.5, 0, 0]]
    assert fit.activations(rows).to_numpy() == pytest.approx(np.array(expected), abs=0.1)


def test_the_results_do_not_depend_on_the_units(planted):
    fit = planted[0]
    scaled = quick(fit.data * np.geomspace(1e-4, 1e6, 12), draws=300)
    assert (scaled.features() / np.geomspace(1e-4, 1e6, 12)).to_numpy() == pytest.approx(
        fit.features().to_numpy(), abs=0.05
    )


def test_noise_alone_has_no_features():
    fit = quick(np.random.default_rng(0).normal(size=(200, 12)))
    assert fit.features().shape == (0, 12)
    assert fit.activations().shape == (200, 0)
    assert fit.patterns()["size"].tolist() == [200]
    assert "agree on: 0" in repr(fit)
    assert fit.plot().axes[0].get_title() == "No feature is found in most draws"


def test_images_are_drawn_in_their_shape(example_fit):
    fit = example_fit("ibp")
    drawn = fit.plot(shape=(6, 6)).axes[0].images[0].get_array()
    assert drawn[:6, :6].ravel().data == pytest.approx(fit.features().iloc[0].to_numpy())
    with pytest.raises(bz.InputError, match=r"'shape' must .* make 36 columns"):
        fit.plot(shape=(5, 5))


def test_some_draws_of_z_are_kept_as_bits_beside_their_sizes(tmp_path):
    fit = quick(images(2000), draws=400, tune=20, chains=2)
    kept = fit.idata["large"]
    assert "z" not in fit.idata["posterior"]
    assert kept["z"].shape == (2, 80, 2000, 4)
    sizes = large.unpacked(kept["z"].values, 30).sum(2)
    assert (sizes == fit.idata["posterior"]["size"].sel(draw=kept["draw"]).values).all()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bz.load(tmp_path / "fit.nc").activations(), fit.activations())


def test_a_doubled_run_keeps_z_with_its_own_draws():
    settings = Settings(300, 20, 2, progressbar=False)
    sampler = Sampler(bz.build("ibp", images(40)), settings, large=["z"])
    sampler.run(np.random.default_rng(0))
    tree = sampler.double(None, 2)
    kept = tree["large"]
    assert kept.sizes["draw"] == 100
    sizes = large.unpacked(kept["z"].values, 30).sum(2)
    assert (sizes == tree["posterior"]["size"].sel(draw=kept["draw"]).values).all()


def population(links, slots, copies, size):
    """Copies of one draw, which differ only in their luck, and rows drawn under it."""
    rng, latents = np.random.default_rng(0), sum(link.width for link in links)
    weights, gaps = rng.normal(size=(slots + 1, latents)), np.full(sum(k.gaps for k in links), 0.8)
    shares = np.append(rng.uniform(0.05, 0.7, slots - 2), [1e-3, 1e-4])
    numeric = np.array([not link.labelled for link in links])

    def law(z):
        return LinkedNormal.dist(z @ weights[:-1] + weights[-1], 0.7, links, gaps=gaps)

    rows = pm.draw(law(rng.random((8, slots)) < shares), random_seed=1, **FORWARD)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    z = np.array(list(itertools.product((0, 1), repeat=slots)))
    with np.errstate(all="ignore"):
        joint = pm.logp(law(z), rows[:, None]).eval(mode=INTERPRETED)
    joint = joint + z @ np.log(shares) + (1 - z) @ np.log1p(-shares)
    parts = (
        weights,
        np.where(numeric, 0.7, 1),
        gaps,
        np.where(shares < 0.01, size, 5),
        np.log(shares),
    )
    tiled = (np.repeat(part[None], copies, 0) for part in parts)
    draws = Population(links, *tiled, 1 - rng.random((copies, slots, 2)), 10)
    return draws, Layout(links, rows, np.zeros(1)), np.ones((8, slots + 1)), z, joint


@pytest.mark.parametrize("links", [[Link()] * 4, MIXED], ids=["real", "mixed"])
def test_the_sum_over_patterns_matches_enumeration(links):
    draws, layout, gates, _, joint = population(links, 10, 1, size=1)
    exact = logsumexp(joint, axis=1)
    assert draws.sum_out(layout, gates, 2**20, None)[0][0] == pytest.approx(exact, abs=1e-5)

    draws, layout, gates, z, joint = population(links, 10, 2000, size=0)
    for beam, spread in ((2, 3.0), (64, 0.1)):
        logs, chosen = draws.sum_out(layout, gates, beam, np.random.default_rng(0))
        ratios = np.exp(logs - exact)
        assert (abs(ratios.mean(0) - 1) < 4 * ratios.std(0) / np.sqrt(2000)).all()
        assert ratios.std(0).max() < spread
    assert chosen[..., :10].mean(0) == pytest.approx(np.exp(joint - exact[:, None]) @ z, abs=0.045)


def test_loo_is_not_flattered_by_a_rows_own_features():
    table = images(2300, random_seed=5)
    fit = quick(table[:300], draws=500)
    loo, held_out = fit.loo(), fit.score(table[300:])
    assert abs(loo.elpd / 300 - held_out.mean()) < 3 * held_out.std() * np.sqrt(1 / 300 + 1 / 2000)
    assert fit.likelihood_error() < 0.01
    fit.beam = 1
    assert fit.likelihood_error() > 0.02


def own_graph(prior=lambda: pm.Normal("b", 0, 1, shape=(8, 36)), extra=lambda z: 0.0):
    with pm.Model() as model:
        z = Buffet("z", pm.Gamma("alpha", 2, 1), shape=(150, 8))
        mu = pm.Normal("bias", shape=36) + z @ prior() + extra(z)
        pm.Normal("x", mu, pm.HalfNormal("sigma"), observed=images(150).to_numpy())
    return model


def claimed(model):
    ours = [step for step in bz.steps_for(model) if step.name == "features"]
    return {model.values_to_rvs[value].name for step in ours for value in step.vars}


def test_a_hand_written_graph_gets_the_step_in_pm_sample():
    model = own_graph()
    assert claimed(model) == {"z", "alpha", "bias", "b", "sigma"}
    settings = {
        "chains": 1,
        "progressbar": False,
        "compute_convergence_checks": False,
        "random_seed": 1,
    }
    last = pm.sample(5, tune=200, step=bz.steps_for(model), model=model, **settings).posterior
    common = last["z"].values[0, -1].mean(0) > 0.2
    assert recovered(last["b"].values[0, -1][common]) > 0.85


def test_the_step_declines_what_it_does_not_cover(caplog):
    assert claimed(own_graph(lambda: pm.Laplace("b", 0, 1, shape=(8, 36)))) == {
        "z",
        "alpha",
        "sigma",
    }
    by_column = lambda: pm.Normal("b", 0, np.arange(1, 37), shape=(8, 36))  # noqa: E731
    assert claimed(own_graph(by_column)) == {"z", "alpha", "sigma"}
    assert claimed(own_graph(lambda: pm.Normal("b", 1, 1, shape=(8, 36)))) == {
        "z",
        "alpha",
        "sigma",
    }
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        model = own_graph(extra=lambda z: z.sum(1, keepdims=True))
        assert [type(step) for step in bz.steps_for(model)] == [pm.BinaryGibbsMetropolis]
    assert "single flips" in caplog.text


@pytest.mark.slow
def test_features_are_found_when_nuts_has_the_weights():
    laplace = {"weights": "Laplace(mu=0, b=1)"}
    fit = quick(images(100), priors=laplace, truncation=8, draws=20, tune=100, chains=2)
    assert fit.idata["posterior"].attrs["sampler"] == "features + nuts"
    assert (fit.quantities()["n_common"].median("draw") == 4).all()
    assert recovered(fit.features()) > 0.9


def test_the_step_declines_gaps_by_row_and_features_that_rows_share():
    def graph(gaps, rows=6):
        with pm.Model() as model:
            mu = Buffet("z", 1.0, shape=(rows, 3)) @ pm.Normal("b", shape=(3, 1)) + np.zeros((6, 1))
            codes = np.arange(6.0)[:, None] % 3
            LinkedNormal("x", mu, 1.0, [Link("ordinal", levels=3)], gaps=gaps, observed=codes)
        return model

    assert claimed(graph([1.0])) == {"z", "b"}
    assert not claimed(graph(np.arange(1.0, 7)[:, None]))
    assert not claimed(graph([1.0], rows=1))


@pytest.mark.parametrize("change", [{"centre": 3.0}, {"sd": [1.0, 5.0]}, {"x": np.ones((9, 2))}])
def test_the_step_refuses_data_that_void_its_claims(change):
    with pm.Model() as model:
        x, sd = pm.Data("x", np.ones((6, 2))), pm.Data("sd", np.ones(2))
        weights = pm.Normal("b", pm.Data("centre", 0.0), sd, shape=(3, 2))
        pm.Normal("y", Buffet("z", 1.0, shape=(x.shape[0], 3)) @ weights, observed=x)
        (step,) = bz.steps_for(model)
        pm.set_data({"sd": [2.0, 2.0]})
        step.setup_chain(np.random.default_rng(0), 1, 1)
        pm.set_data(change)
    with pytest.raises(ValueError, match="call steps_for again"):
        step.setup_chain(np.random.default_rng(0), 1, 1)


@pytest.mark.parametrize("fixed", ["bias", "weights"])
def test_a_fixed_bias_or_fixed_weights_keep_their_orientation(fixed):
    rng, weights = np.random.default_rng(0), np.full((1, 8), -3.0)
    table = (rng.random((80, 1)) < 0.6) @ weights + 0.5 * rng.normal(size=(80, 8))
    fit = quick(table, truncation=1, priors={fixed: {"bias": 0, "weights": weights}[fixed]})
    assert fit.features().to_numpy() == pytest.approx(weights, abs=0.3)


def test_bad_arguments_of_the_verbs_are_named():
    fit = quick(images(30).set_axis(list("abc") * 10), draws=10, tune=10)
    assert fit.similarity(["b"]).shape == (10, 10)
    for call, message in (
        (lambda: fit.similarity(["a", "q"]), "'rows' names 'q'"),
        (lambda: fit.similarity("a"), "'rows' must list"),
        (lambda: fit.similarity([]), "'rows' must list"),
        (lambda: fit.patterns(-1), "'most'"),
        (lambda: fit.plot(shape=(4.5, 8)), "'shape'"),
    ):
        with pytest.raises(bz.InputError, match=message):
            call()
    fit.beam = 0
    with pytest.raises(bz.InputError, match="'beam'"):
        fit.loo()


@pytest.mark.parametrize(
    "priors",
    [{"sigma": 0.5}, {"weight_sd": 2, "alpha": 1}, {"sigma": "HalfNormal(1)"}, {"bias": 0}],
)
def test_priors_may_be_replaced_without_losing_the_step(priors):
    fit = quick(images(100), priors=priors, draws=30)
    assert fit.idata["posterior"].attrs["sampler"] == "features"
    assert recovered(fit.features()) > 0.9
    assert np.isfinite(fit.score(images(3))).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(name="a"), {}, "'name' must hold numbers"),
        (lambda t: t.assign(flat=1.0), {}, "'flat' is constant"),
        (lambda t: t.assign(empty=np.nan), {}, "'empty' has no values"),
        (lambda t: t.assign(id=range(len(t))), {}, "'id'"),
        (lambda t: t, {"truncation": 101}, "'truncation'"),
        (lambda t: t, {"noise": "each"}, "noise 'each'"),
        (lambda t: t, {"method": "nuts"}, "'z', which is discrete"),
        (lambda t: t, {"priors": {"z": 0}}, "'z' cannot be"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(bz.InputError, match=message):
        quick(change(images(50)), **options)


def test_a_binding_default_truncation_is_enlarged():
    rng = np.random.default_rng(0)
    table = (rng.random((150, 32)) < 0.2) @ rng.normal(size=(32, 60)) + 0.3 * rng.normal(
        size=(150, 60)
    )
    assert quick(table, draws=10, tune=30, chains=2).options["truncation"] == 90
    assert quick(table, draws=10, tune=30, chains=2, truncation=10).truncation().binds
