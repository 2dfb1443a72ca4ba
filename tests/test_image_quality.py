import struct
import zlib
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from PIL import Image
from scipy import ndimage, stats

import bayeszoo as bz
from bayeszoo.datasets.pictures import luminance
from bayeszoo.datasets.scenes import dead_leaves, distorted, ladders, scenes
from bayeszoo.errors import InputWarning
from bayeszoo.inference.graph import point_function
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.signals._quality.design import Scaling
from bayeszoo.models.signals._quality.features import (
    FEATURES,
    features,
    information,
    subbands,
    windows,
)

OPTIONS = {"scale": (0, 100), "better": "higher", "distortion": "distortion"}
SHORT = {"draws": 300, "tune": 300, "chains": 2, "progressbar": False, "random_seed": 1}
short_runs = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")

PHOTOGRAPHS = {
    "china": files("sklearn") / "datasets/images/china.jpg",
    "flower": files("sklearn") / "datasets/images/flower.jpg",
    "portrait": files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg",
}


@pytest.fixture(scope="module")
def china():
    with Image.open(PHOTOGRAPHS["china"]) as image:
        return np.asarray(image.convert("L"))[:384, :384]


@pytest.fixture
def fit(example_fit):
    return example_fit("image_quality")


@pytest.fixture
def table():
    return bz.example("image_quality")[0]


def by_scale(image):
    bands = np.empty((3, 8, *image.shape))
    for scale, direction, band in subbands(image):
        bands[scale, direction] = band
    return bands[..., 16:-16, 16:-16].reshape(3, -1)


@pytest.mark.parametrize("shape", [(96, 96), (101, 135)])
def test_the_frame_is_tight(shape):
    radial, angular = windows(shape, np.float64)
    total = sum(w**2 for w in radial[:3]) * sum(w**2 for w in angular) + radial[3] ** 2
    assert total == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(
    ("blur", "expected"),
    [(0, [2.74, 2.33, 2.46]), (1, [-0.01, 1.41, 2.24]), (2, [-4.73, -0.38, 1.66])],
)
def test_blur_drains_the_fine_scales(china, blur, expected):
    bands = by_scale(ndimage.gaussian_filter(china.astype(float), blur))
    assert np.log2(bands.std(1)) == pytest.approx(expected, abs=0.01)


def test_noise_and_compression_move_the_kurtosis(china):
    noisy = np.random.default_rng(0).normal(china, 30)
    found = [stats.kurtosis(by_scale(x)[0]) for x in (china, noisy, distorted(china, "jpeg", 0.7))]
    assert found == pytest.approx([24.8, 2.8, 47], rel=0.1)


def test_statistics_of_normal_samples():
    rng = np.random.default_rng(0)
    x, e = rng.standard_normal((2, 100_000))
    assert information(x, 0.6 * x + 0.8 * e) == pytest.approx(-np.log(0.8), abs=0.02)
    found = pd.Series(features(rng.normal(128, 20, (256, 256)).round()), FEATURES)
    assert np.exp(found.filter(like="shape")).to_numpy() == pytest.approx(2, abs=0.2)
    assert found.filter(regex="(low|high)_axis_1").sum() == pytest.approx(1)


def test_the_block_grid_is_found_wherever_it_lies():
    clean = dead_leaves(200)
    coded = distorted(clean, "jpeg", 0.8)
    plain, aligned, cropped = (features(x)[-2] for x in (clean, coded, coded[3:, 5:]))
    assert aligned == pytest.approx(cropped, abs=0.1)
    assert aligned > plain + 1


def test_a_large_images_lattice_changes_little(china, monkeypatch):
    some = features(china)
    monkeypatch.setattr("bayeszoo.models.signals._quality.features._MOST_POINTS", 10**6)
    assert some == pytest.approx(features(china), abs=0.04)


def test_every_form_of_an_image_reads_alike(tmp_path):
    grey = dead_leaves(128)[:100]
    turned = Image.Exif()
    turned[0x0112] = 6
    for name in ("turned.png", "turned.tif"):
        Image.fromarray(np.rot90(grey)).save(tmp_path / name, exif=turned)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey).convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(grey).convert("CMYK").save(tmp_path / "ink.tif")
    for form in (*tmp_path.iterdir(), Image.fromarray(grey).convert("RGBA"), np.dstack([grey] * 3)):
        assert np.array_equal(luminance(form), grey)
    assert np.array_equal(luminance(grey / 255, white=1), grey)
    assert np.array_equal(luminance(grey.astype(np.uint16) * 16, white=4080), grey)
    assert np.array_equal(luminance(np.dstack([0 * grey, 255 - grey])), grey)  # black ink on white


@pytest.mark.parametrize(
    ("image", "white", "message"),
    [
        (np.full((96, 96), 7, np.uint8), None, "constant"),
        (np.eye(95, 200, dtype=np.uint8), None, "200 x 95 pixels.*never resized"),
        (np.broadcast_to(np.uint8(0), (7000, 7000)), None, "at most 40,000,000"),
        (np.eye(96), None, "range is unknown"),
        (4095 * np.eye(96, dtype=np.uint16), None, "as 12-bit data would be"),
        (255 * np.eye(96), 1, "between 0 and 1"),
        (np.full((96, 96), np.nan), 1, "between 0 and 1"),
        (np.zeros((3, 96, 96), np.uint8), None, "must be shaped"),
        ("absent.png", None, "not a file"),
        (__file__, None, "cannot be read"),
        (np.nan, None, "a path or an array"),
    ],
)
def test_bad_images_are_refused(image, white, message):
    with pytest.raises(bz.InputError, match=message):
        luminance(image, white)


def test_truncated_files_are_refused(tmp_path):
    Image.fromarray(dead_leaves()).save(path := tmp_path / "half.jpg")
    path.write_bytes(path.read_bytes()[:1000])
    with Image.open(path) as opened:
        for form in (path, opened):
            with pytest.raises(bz.InputError, match=r"cannot be read.*truncated"):
                luminance(form)


def test_deep_colour_is_read_unless_its_top_bits_are_empty(tmp_path):
    def written(grey):
        """As a PNG of 16 bits a colour, which Pillow cannot write."""
        lines = b"".join(b"\0" + line.repeat(3).astype(">u2").tobytes() for line in grey)
        header = b"IHDR" + struct.pack(">IIBBBBB", *grey.shape, 16, 2, 0, 0, 0)
        chunks = [
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in (header, b"IDAT" + zlib.compress(lines), b"IEND")
        ]
        (path := tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
        return path

    grey = dead_leaves().astype(int)
    assert np.array_equal(luminance(written(257 * grey)), grey)
    with pytest.raises(bz.InputError, match="reads the top 8"):
        luminance(written(16 * grey), white=4095)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"scale": (1, 5)}, "scale 1 to 5, but row 0"),
        (lambda t: t, {"scale": (100, 0)}, "lowest and highest"),
        (lambda t: t, {"better": "up"}, "choices"),
        (lambda t: t.assign(score=50), {}, "constant"),
        (lambda t: t.assign(content="one"), {}, "two scenes"),
        (lambda t: t.assign(distortion="blur"), {}, "from 2 to 30 kinds"),
        (lambda t: t.assign(se=-1), {"sd": "se"}, "between 0 and half"),
        (lambda t: t, {"columns": ["score"]}, "named by two options"),
        (lambda t: t, {"priors": {"scene_effect": 0}}, "set 'scene_sd' instead"),
        (lambda t: t[:5], {}, "from 10 to 20,000 images"),
        (lambda t: t.iloc[:, :4], {}, "no column 'image'"),
        (lambda t: t.iloc[:, :4].assign(image="absent.png"), {}, "row 0 .'absent.png'. is not"),
    ],
)
def test_bad_tables_are_refused(table, change, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build("image_quality", change(table), **OPTIONS | options)


def test_files_few_scenes_and_extreme_scores(tmp_path):
    table = scenes(2, 96, 2)
    paths = [tmp_path / f"{row}.png" for row in table.index]
    for path, image in zip(paths, table["image"], strict=True):
        Image.fromarray(image).save(path)
    table.loc[0, "score"] = 100
    with pytest.warns(InputWarning) as said:
        recipe = Recipe.of("image_quality", table.assign(image=paths), None, OPTIONS)
    assert ["only 2 scenes" in str(said[0].message), "ends" in str(said[1].message)] == [True] * 2
    for path in paths:
        path.unlink()
    assert recipe.build()["outcome"].get_value()[0] == 99.5
    assert recipe.data.loc[3, list(FEATURES)].tolist() == list(features(table["image"][3]).round(5))


@pytest.mark.filterwarnings("ignore:With only 2 scenes")
def test_paths_are_sought_beside_their_table(fit, tmp_path, monkeypatch):
    table, folder = scenes(2, 96, 2), tmp_path / "study"
    names, expected = [f"{row}.png" for row in table.index], fit.features(table)
    folder.mkdir()
    for name, image in zip(names, table["image"], strict=True):
        Image.fromarray(image).save((tmp_path if name == "1.png" else folder) / name)
    Image.fromarray(dead_leaves()).save(tmp_path / "0.png")  # a namesake, which must not be read
    table.assign(image=names).to_csv(folder / "scores.csv", index=False)
    monkeypatch.chdir(tmp_path)
    data = Recipe.of("image_quality", "study/scores.csv", None, OPTIONS).data
    for found in (data[list(FEATURES)], *map(fit.features, ["study/scores.csv", data["image"]])):
        assert np.array_equal(found, expected)
    assert np.array_equal(fit.features(data["image"].to_numpy()), expected)


def test_smooth_terms_are_a_gaussian_process_and_level_beyond_the_data():
    scaling = Scaling.of(x := np.linspace(-1, 1, 9)[:, None], 1)
    waves = scaling.columns(x)[1]
    assert waves @ waves.T == pytest.approx(np.exp(-2 * (x - x.T) ** 2), abs=0.07)
    assert scaling.columns(np.array([[5.0]]))[1] == pytest.approx(waves[-1:])


def test_whitening_keeps_the_posterior(table):
    model = bz.build("image_quality", table, components=2, **OPTIONS)
    rv, point = model["weights"], initial_point(model)
    frame, value = model.rvs_to_transforms[rv], model.rvs_to_values[rv]
    graphs = {"x": rv, "again": frame.forward(rv, *rv.owner.inputs)}
    graphs["log_det"] = frame.log_jac_det(frame.forward(rv, *rv.owner.inputs), *rv.owner.inputs)
    evaluate, axes = point_function(model, graphs), np.eye(len(point[value.name]))
    origin, *moved = (evaluate(point | {value.name: step}) for step in (0 * axes[0], *axes))
    assert np.array([own["again"] for own in moved]) == pytest.approx(axes, abs=1e-8)
    jacobian = [own["x"] - origin["x"] for own in moved]  # exact, as the map is affine
    assert origin["log_det"] == pytest.approx(np.linalg.slogdet(jacobian)[1])
    logp = point_function(model, {"logp": pm.logp(rv, rv)})(point | {value.name: 0 * axes[0]})
    assert logp["logp"] == pytest.approx(stats.norm.logpdf(origin["x"]).sum())


def test_ranks_photographs_after_seeing_only_simulated_scenes(fit):
    originals = {name: luminance(path)[100:356, 150:406] for name, path in PHOTOGRAPHS.items()}
    table = ladders(originals, 3)
    found = fit.assess(table)
    order = found["score"].groupby([table["content"], table["distortion"]]).rank(ascending=False)
    assert list(order) == [1, 2, 3] * 9
    named = found.filter(like="p_").idxmax(axis=1).str[2:]
    assert (named == table["distortion"]).mean() > 0.8


def test_intervals_hold_on_unseen_scenes(fit):
    table = scenes(8, random_seed=1)
    found = fit.evaluate(table.assign(content="new " + table["content"])).loc["all"]
    assert found["spearman"] > 0.9
    assert found["coverage"] == pytest.approx(0.89, abs=0.09)
    with pytest.warns(InputWarning, match="flatters"):
        fit.evaluate(fit.data[:12])


def test_verbs_on_single_images(fit):
    clean = dead_leaves(128, 5)
    mild, bad = (distorted(clean, "noise", severity) for severity in (0.2, 0.9))
    assert fit.assess([mild, bad]).iloc[1].tolist() == pytest.approx(
        fit.assess(bad).iloc[0].tolist()
    )
    assert fit.better(mild, bad, same_scene=True) > 0.95
    assert fit.better(bad, bad) == pytest.approx(0.5, abs=0.03)
    stripes = np.tile(np.uint8([0, 0, 255, 255]), (128, 32))
    assert list(fit.assess([bad, stripes])["unfamiliar"]) == [False, True]
    scores = fit.quality_map(np.hstack([mild, bad, 0 * bad]), step=128).to_numpy()[0]
    assert scores[:2] == pytest.approx(fit.assess([mild, bad])["score"])
    assert np.isnan(scores[2])
    assert fit.plot("map", np.hstack([mild, bad])).axes[0].has_data()


def test_a_new_scenes_images_share_its_effect(fit):
    rows = fit.data.iloc[[5] * 3].assign(content=["new", "new", "other"])
    wide = type(fit)(fit.recipe, fit.model, fit.idata, fit.run)
    wide._experts = fit._experts._replace(scene_sd=np.ones(len(fit._experts.scene_sd)))
    drawn = wide.predict(rows, random_seed=0)["score"].to_numpy().reshape(-1, 3)
    assert np.corrcoef(drawn.T)[0, 1] > 0.6
    assert abs(np.corrcoef(drawn.T)[0, 2]) < 0.15


def test_stated_errors_widen_the_intervals_of_given_scores(fit):
    recipe = replace(fit.recipe, options=fit.options | {"sd": "se"})
    stated, rows = type(fit)(recipe, fit.model, fit.idata, fit.run), fit.data.iloc[[5, 5]]
    drawn = stated.predict(rows.assign(se=[0, 10]), random_seed=0)["score"]
    assert np.diff(drawn.var(("chain", "draw"))) == pytest.approx(100, rel=0.2)
    missed = rows.assign(score=fit.assess(rows)["high"] + 3, content="new")
    assert stated.evaluate(missed.assign(se=[0, 15])).loc["all", "coverage"] == 0.5


@pytest.mark.slow
@short_runs
@pytest.mark.filterwarnings("ignore::bayeszoo.errors.InputWarning")
def test_intervals_are_calibrated():
    priors = {"shared_sd": 0.08, "own_sd": 0.08, "curve_sd": 0.15, "scene_sd": 0.3}
    inside = {name: [] for name in ("slopes", "scene_effect", "gate", "precision")}
    for seed in range(5):
        data, truth = bz.simulate(
            "image_quality", priors=priors | {"intercept_sd": 0.5}, random_seed=seed
        )
        posterior = bz.fit("image_quality", data, **OPTIONS, **SHORT).idata["posterior"]
        for name, found in inside.items():
            low, high = np.quantile(posterior[name], [0.055, 0.945], (0, 1))
            found += list(np.ravel((low < truth[name]) & (truth[name] < high)))
    for name, found in inside.items():
        assert np.mean(found) == pytest.approx(0.89, abs=0.02 + 3 * np.sqrt(0.1 / len(found))), name


@pytest.mark.slow
@short_runs
def test_own_features_one_expert_and_stated_errors(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((240, 2)), columns=["a", "b"])
    table["content"], table["se"] = np.arange(240) // 12, np.tile([0.05, 0.4], 120)
    mean = 1 + 4 / (1 + np.exp(-0.6 * table["a"] + 0.5 * np.cos(1.5 * table["b"])))
    table["score"] = rng.normal(mean, table["se"]).clip(1.1, 4.9)
    options = {"scale": (1, 5), "better": "lower", "columns": ["a", "b"], "sd": "se"}
    bz.fit("image_quality", table, **options, **SHORT).save(tmp_path / "fit.nc")
    fit = bz.load(tmp_path / "fit.nc")
    assert np.sqrt(np.mean((fit.assess(table)["score"] - mean) ** 2)) < 0.25
    assert fit.better({"a": [-1], "b": [0]}, {"a": [1], "b": [0]}) > 0.95
    held_out = fit.held_out(2)
    assert held_out["observed"].equals(table["score"].rename("observed"))
    assert held_out["score"].corr(mean) > 0.9
    assert fit.kfold(2).elpd == pytest.approx(fit.loo().elpd, abs=25)
    with pytest.raises(bz.InputError, match="your own features"):
        fit.assess(dead_leaves())
