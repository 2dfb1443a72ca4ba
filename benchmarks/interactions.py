"""gene_environment beside JAGS, and the power of its variants."""

import subprocess
import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeszoo as bz
from benchmarks.peers import race
from benchmarks.samplers import Run, timed

NAME, TARGET = "gene_environment", 10
ROLES = {"outcome": "case", "exposures": "smokes", "covariates": "age"}
_fit = partial(bz.fit, NAME, cores=1, random_seed=1, progressbar=False)


def _jags(fit, draws=500):
    (given, x), terms = fit.design.matrices(fit.data), fit.design.terms
    first, second, pair = terms.products.T
    files = {
        "y": fit.model["outcome"].get_value(),
        "given": given,
        "x": x,
        "products": x[:, first] * x[:, second],
        "owner": terms.owners + 1,
        "pairs": terms.pairs + 1,
        "pair": pair + 1,
        "kind": 1 + (terms.pairs[:, 1] >= fit.design.genes),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, values in files.items():
            np.savetxt(Path(folder, name), values)
        command = ["Rscript", Path(__file__).with_suffix(".R"), folder, str(draws)]
        times = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
        kept = np.loadtxt(Path(folder, "draws")).reshape(4, draws, -1)
    return Run(kept[..., :-1], kept[..., -1], *map(float, times))


def peer(rows, snps):
    """Judged: the intercept, the first SNP's effect, and the numbers of main effects and pairs."""
    call = partial(_fit, bz.datasets.cohort(rows, snps), **ROLES)
    compiling = timed(call)[1]
    fit, seconds = timed(call)
    posterior, found = fit.idata["posterior"], fit.quantities()
    effect = posterior["effects"].values[..., 0] * posterior["main"].values[..., 0]
    judged = np.dstack([found["intercept"], effect, found["n_main"]])
    ours = Run(judged, found["n_pairs"].values, seconds, compiling)
    race(ours, {"JAGS": ("rjags", partial(_jags, fit))}, TARGET)


def _study(seed, main):
    """Of 1,000 people and 10 SNPs. a and b interact, as do c and the exposure."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.binomial(2, 0.35, (1000, 10)), columns=[*"abcdefghij"])
    table["smokes"] = rng.binomial(1, 0.5, 1000)
    a, b, c, smokes = (table[name] - table[name].mean() for name in ("a", "b", "c", "smokes"))
    eta = main * (a + b + c + 1.5 * smokes) + 0.5 * a * b + 0.7 * c * smokes
    return table.assign(case=rng.binomial(1, expit(eta)))


def power(studies):
    """A term is found if its probability is above a half. `planted` is the two pairs' mean one."""
    warnings.simplefilter("ignore", bz.FitWarning)
    print(
        "| main effects | heredity | coding | power | false pairs a study | planted | others' sum |"
    )
    print("|---" * 7 + "|")
    variants = [*product(("strong", "weak", "independent"), ["noia"]), ("strong", "functional")]
    for main, (heredity, coding) in product((0.35, 0), variants):
        options = {"heredity": heredity, "coding": coding, "draws": 300, "tune": 60, "chains": 1}
        tables = (
            _fit(_study(seed, main), outcome="case", exposures="smokes", **options).inclusion()
            for seed in range(studies)
        )
        chances = pd.DataFrame([own["probability"][own["kind"] != "main"] for own in tables])
        planted = chances[["a x b", "c x smokes"]]
        others = chances.drop(columns=planted.columns).to_numpy()
        print(
            f"| {main} | {heredity} | {coding} | {(planted > 0.5).mean(axis=None):.2f} "
            f"| {(others > 0.5).sum() / studies:.2f} | {planted.mean(axis=None):.2f} "
            f"| {others.sum() / studies:.2f} |",
            flush=True,
        )
