"""nmr_exchange against nmrsim and simulated truth; image_quality on real photographs."""

import tempfile
from functools import partial
from importlib.resources import files
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

import bayeszoo as bz
from bayeszoo.datasets.pictures import luminance
from bayeszoo.datasets.scenes import dead_leaves, ladders
from bayeszoo.datasets.spectra import FREQUENCY, line_shape, ring_flip
from bayeszoo.models.signals._quality.fit import agreement
from benchmarks.samplers import timed

QUIET = {"random_seed": 1, "progressbar": False}

PHOTOGRAPHS = {
    "skimage": (
        "data",
        "astronaut.png brick.png camera.png chelsea.png coffee.png coins.png grass.png gravel.png "
        "ihc.png motorcycle_left.png rocket.jpg",
    ),
    "sklearn": ("datasets/images", "china.jpg flower.jpg"),
    "matplotlib": ("mpl-data/sample_data", "grace_hopper.jpg"),
}
"""Those in each package's wheel that show a lit scene in focus."""


def photographs(side=288):
    """The middle of each, by name."""
    found = {}
    for package, (folder, names) in PHOTOGRAPHS.items():
        for name in names.split():
            grey = luminance(files(package) / folder / name)
            top, left = ((length - side) // 2 for length in grey.shape)
            found[name.partition(".")[0]] = grey[top : top + side, left : left + side]
    return found


def speed(repeats=9):
    """Reading, describing and scoring a new image of 512 x 512 pixels. The target is 0.5 s."""
    data, options = bz.example("image_quality")
    fit, seconds = timed(partial(bz.fit, "image_quality", data, **options, **QUIET))
    print(f"example: {seconds:.1f} CPU s. {fit.diagnose()}")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{seed}.png" for seed in range(repeats)]
        for seed, path in enumerate(paths):
            Image.fromarray(dead_leaves(512, seed)).convert("RGB").save(path)
        times = [timed(partial(fit.assess, path))[1] for path in paths]
    print(f"512 x 512: median {np.median(times):.3f} CPU s, slowest {max(times):.3f}")
    large = np.tile(dead_leaves(1000), (3, 4))
    print(f"4000 x 3000: {timed(partial(fit.assess, large))[1]:.1f} CPU s")
    return fit


def _ranking(label, table):
    """Pairs are of one photograph under one distortion; the rest is across photographs."""
    for kind, rows in [*table.groupby("distortion"), ("all", table)]:
        right = [
            (a.score > b.score) == (a.observed > b.observed)
            for _, ladder in rows.groupby(["content", "distortion"])
            for a, b in combinations(ladder.itertuples(), 2)
        ]
        named = rows.filter(like="p_").idxmax(axis=1).str[2:] == rows["distortion"]
        found = agreement(rows)
        print(
            f"| {label} | {kind} | {sum(right)} of {len(right)} | {found['spearman']:.2f} | "
            f"{found['rmse']:.1f} | {found['coverage']:.0%} | {named.mean():.0%} | "
            f"{rows['unfamiliar'].mean():.0%} |",
            flush=True,
        )


def unseen_photographs(simulated=None, folds=7, random_seed=1):
    """Ladders of real photographs, judged by a fit of simulated scenes and by fits of the others.

    The scores are a formula of the distortion's severity, and not opinions.
    """
    table, (data, options) = ladders(photographs(), 5, random_seed), bz.example("image_quality")
    print(
        "| trained on | distortion | pairs in order | Spearman | RMSE | coverage | named | ", end=""
    )
    print("unfamiliar |\n" + "|---" * 8 + "|")
    simulated = simulated or bz.fit("image_quality", data, **options, **QUIET)
    found = simulated.assess(table).join(table[["content", "distortion"]])
    _ranking("simulated scenes", found.assign(observed=table["score"]))
    fit = bz.fit("image_quality", table, draws=700, tune=400, **options, **QUIET)
    _ranking("other photographs", held_out := fit.held_out(folds))
    return held_out


def line_shapes(cases=1000):
    """Against nmrsim, which pins an older NumPy but runs when installed with `--no-deps`."""
    from nmrsim.dnmr import dnmr_two_singlets

    rng, worst = np.random.default_rng(0), 0
    for _ in range(cases):
        rate, apart, width = 10 ** rng.uniform([-1, 0.5, -0.5], [5, 3, 1.3])
        share = rng.uniform(0.02, 0.98)
        v, theirs = dnmr_two_singlets(apart, 0, rate, width, width, 1 - share)
        ours = line_shape(v - (1 - share) * apart, rate, apart, width, share).real
        worst = max(worst, abs(ours / theirs - 1).max())
    print(f"{cases} line shapes differ from nmrsim's by at most {worst:.1e} of their value")


def barrier():
    """Spectra of a barrier of 37 kJ/mol: the example, ten times the points, and harder cases."""
    cases = {
        "example": ring_flip(),
        "ten times the points": ring_flip(points=2560),
        "ten times the noise": ring_flip(noise=0.3, random_seed=1),
        "thermometer 1 K low": ring_flip(thermometer=1, random_seed=2),
        "populations 73:27, little noise": ring_flip(imbalance=1.5, noise=0.002, random_seed=3),
    }
    print(
        "| spectra | barrier at 185 K | 89% interval | ok | least ESS | CPU s |\n"
        + "|---" * 6
        + "|"
    )
    for name, table in cases.items():
        options = {"frequency": FREQUENCY, "reference": 185} | QUIET
        fit, seconds = timed(partial(bz.fit, "nmr_exchange", table, **options))
        (mean, _, low, high), verdict = fit.summary().loc["barrier"].iloc[:4], fit.diagnose()
        print(
            f"| {name} | {mean:.2f} | {low:.2f} to {high:.2f} | {verdict.ok} | "
            f"{verdict.min_ess:.0f} | {seconds:.0f} |",
            flush=True,
        )
