"""The genetic models' whole jobs on large simulated data, and their results on real data."""

import tempfile
from pathlib import Path

import numpy as np

import bayeszoo as bz
from benchmarks.samplers import timed
from benchmarks.whole import HEADER, measure


def large():
    """Each against its target in wall seconds."""
    people = bz.datasets.cohort(1500, 50).assign(dose=np.random.default_rng(1).normal(size=1500))
    roles = {"outcome": "case", "exposures": ["smokes", "age", "dose"]}
    jobs = {
        "10,000 loci": ("hardy_weinberg", bz.datasets.loci(10_000), {}, "len(f.loci())", 30),
        "1,500 people, 1,375 pairs": ("gene_environment", people, roles, "*f.select().index", 120),
        "1,000 haplotypes, 100 markers in 20 blocks": (
            "linkage_network",
            bz.datasets.haplotypes(1000, 20, 5),
            {},
            "f.blocks().nunique()",
            120,
        ),
    }
    print(HEADER)
    for label, (name, data, options, result, target) in jobs.items():
        job = (
            f"import bayeszoo as bz; f = bz.fit({name!r}, 'data.csv', random_seed=1, **{options}); "
            f"print({result}, f.diagnose())"
        )
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(Path(folder, "data.csv"), index=False)
            measure(label, ["-c", job], folder, targets=(target, 2048))


def real(asthma, hapmap, positions):
    """SNPassoc's asthma study, and LDheatmap's CEUSNP with its map, as tables."""
    if asthma:
        rows = bz.datasets.read(asthma).dropna(subset=["smoke", "bmi"])
        roles = {"exposures": "smoke", "covariates": ["country", "gender", "age", "bmi"]}
        fit, seconds = timed(
            lambda: bz.fit("gene_environment", rows, outcome="casecontrol", random_seed=1, **roles)
        )
        print(fit, f"{seconds:.0f} CPU s", sep="\n")
    if hapmap:
        fit = bz.fit("linkage_network", hapmap, positions=positions, random_seed=1)
        print(fit, fit.block_path(), fit.ld()[["adjacency", "D_prime", "r2"]].corr(), sep="\n")
