"""Simulated genetic studies."""

import numpy as np
import pandas as pd
from scipy.special import expit

from bayeszoo.errors import check_count


def cohort(rows: int = 600, snps: int = 6, *, random_seed: int = 0) -> pd.DataFrame:
    """People with SNPs written as bases, 1% of them missing, and whether each is a `case`.

    The risk rises with age, smoking, the G alleles of rs1 and rs2, and rs1's in smokers most.
    """
    check_count("rows", rows, 2)
    check_count("snps", snps, 2)
    rng = np.random.default_rng(random_seed)
    copies = rng.binomial(2, rng.uniform(0.25, 0.45, snps), (rows, snps))
    age, smokes = rng.integers(30, 70, rows), rng.random(rows) < 0.4
    eta = (
        -1.8
        + 0.03 * (age - 50)
        + 0.2 * smokes
        + 0.6 * copies[:, 1]
        + (0.15 + 1.1 * smokes) * copies[:, 0]
    )
    cells = np.array(["AA", "AG", "GG", None])[np.where(rng.random(copies.shape) < 0.01, 3, copies)]
    people = {
        "case": rng.binomial(1, expit(eta)),
        "age": age,
        "smokes": np.where(smokes, "yes", "no"),
    }
    return pd.DataFrame(people | {f"rs{k + 1}": own for k, own in enumerate(cells.T)})


def loci(rows: int = 8, people: int = 200, *, random_seed: int = 0) -> pd.DataFrame:
    """Genotype counts, a row a locus. At every fourth, 40% of heterozygotes are miscalled."""
    check_count("rows", rows, 1)
    check_count("people", people, 1)
    rng = np.random.default_rng(random_seed)
    p, f = rng.uniform(0.15, 0.85, rows), 0.4 * (np.arange(rows) % 4 == 3)
    chances = np.c_[p * p, 2 * p * (1 - p), (1 - p) ** 2] + np.outer(f * p * (1 - p), [1, -2, 1])
    table = pd.DataFrame(rng.multinomial(people, chances), columns=["AA", "AB", "BB"])
    table.insert(0, "snp", [f"rs{k + 1}" for k in range(rows)])
    return table


def haplotypes(
    rows: int = 200, blocks: int = 3, width: int = 4, *, random_seed: int = 0
) -> pd.DataFrame:
    """Chromosomes, as 0 and 1, in independent `blocks` of markers.

    Each block copies one of four founders, and changes 1% of its alleles.
    """
    for name, value in {"rows": rows, "blocks": blocks, "width": width}.items():
        check_count(name, value, 1)
    rng, parts = np.random.default_rng(random_seed), []
    for _ in range(blocks):
        founders = np.arange(4)[:, None] > rng.integers(3, size=width)
        parts.append(founders[rng.choice(4, rows, p=[0.4, 0.25, 0.15, 0.2])])
    alleles = np.hstack(parts) ^ (rng.random((rows, blocks * width)) < 0.01)
    return pd.DataFrame(alleles.astype(int), columns=[f"m{k + 1}" for k in range(blocks * width)])
