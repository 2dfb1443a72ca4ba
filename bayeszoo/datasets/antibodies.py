"""Simulated antibody heavy chains, mutated at hot spots and then selected."""

from collections.abc import Mapping
from itertools import count

import numpy as np
import pandas as pd

from bayeszoo.datasets import codons
from bayeszoo.errors import check_count

_HEAT = np.array([5.0, 2.5, 0.3, 1.0])  # by motif
_TRANSITIONS = 2.5
_HOT_CODONS = [9, 11, 49, 51, 39, 1, 3]  # AGC, AGT, TAC, TAT, GCT, AAC and AAT, common in CDRs


def _germlines(rng: np.random.Generator, genes: int) -> np.ndarray:
    sense = np.flatnonzero(~codons.IS_STOP)
    shape, cdr = (genes, codons.CODONS), codons.in_cdr(codons.CODONS)[::3]
    hot = cdr & (rng.random(shape) < 0.7)
    chosen = np.where(hot, rng.choice(_HOT_CODONS, shape), rng.choice(sense, shape))
    bases = chosen[..., None] // np.array([16, 4, 1]) % 4
    bases[:, [9, 31, 32, 33, 59, 60, 72]] = -1
    return bases.reshape(genes, -1)


def antibodies(
    clones: int = 40,
    selection: Mapping[str, tuple[float, float]] | None = None,
    *,
    mutations: float = 16,
    spread: float = 0.25,
    random_seed: int = 0,
) -> pd.DataFrame:
    """An AIRR table with so many `clones` of each `isotype`, of one to three sequences each.

    `selection` gives each isotype's mean strength in the CDRs and in the framework, about which
    clones have an sd of `spread`. By default IgG has 0.6 and -0.7, and IgM has none.
    """
    check_count("clones", clones, 1)
    rng = np.random.default_rng(random_seed)
    rows: list[tuple] = []
    germlines, cdr = _germlines(rng, 6), codons.in_cdr(codons.CODONS)
    kinds = codons.CHANGES[codons.codons_of(germlines)].reshape(6, -1, 4)
    rates = _HEAT[codons.motifs_of(codons.contexts_of(germlines))][..., None] * (
        kinds <= codons.SILENT
    )
    rates *= np.where(germlines[..., None] == np.arange(4) ^ 2, _TRANSITIONS, 1) * (
        germlines[..., None] >= 0
    )
    numbers = count(1)
    letters = np.array([*codons.BASES, "."])
    for isotype, means in (selection or {"IgG": (0.6, -0.7), "IgM": (0, 0)}).items():
        for gene in rng.choice(6, clones, p=[0.1, 0.1, 0.3, 0.2, 0.2, 0.1]):
            strength = np.where(cdr, *rng.normal(means, spread))[:, None]
            own = (rates[gene] * np.exp(strength * (kinds[gene] == codons.REPLACEMENT))).ravel()
            changes = rng.choice(len(own), rng.poisson(mutations), p=own / own.sum())
            bases, clone = germlines[gene].copy(), next(numbers)
            bases[changes // 4] = changes % 4
            texts = ["".join(letters[x]) for x in (bases, germlines[gene])]
            for _ in range(rng.integers(1, 4)):
                rows.append(
                    (f"seq{len(rows)}", clone, isotype, f"IGHV{1 + gene // 2}-{gene}*01", *texts)
                )
    names = [
        "sequence_id",
        "clone_id",
        "isotype",
        "v_call",
        "sequence_alignment",
        "germline_alignment",
    ]
    return pd.DataFrame(rows, columns=names)
