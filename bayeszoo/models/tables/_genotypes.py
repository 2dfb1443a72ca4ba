"""Genotypes as a table's levels. That of the alleles a <= b has the place b (b + 1) / 2 + a."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from bayeszoo.datasets.calls import NO_BASE, NO_CALL, allele_pair, found_alleles
from bayeszoo.datasets.columns import first_row
from bayeszoo.datasets.labels import distinct, number, says_missing, spelling
from bayeszoo.errors import InputError
from bayeszoo.models.tables._levels import (
    MISSING,
    UNKNOWN,
    categories,
    check_level_count,
    coded,
    label_places,
)

COUNTS = [0, 1, 2]
"""The genotypes of a column that counts the copies of allele 1, the other being allele 0."""


def alleles(genotypes: Sequence[Any]) -> list[Any]:
    """The alleles of a resolved column, from its genotypes."""
    if not isinstance(genotypes[0], str):
        return [0, 1]
    return [a for a, b in (genotype.split("/") for genotype in genotypes) if a == b]


def genotype_places(found: Sequence[Any], known: Sequence[Any]) -> list[int]:
    """Each cell's place among the `known` genotypes, whichever of its alleles comes first."""
    if list(known) == COUNTS:
        return label_places(found, known)
    places = {frozenset(genotype.split("/")): i for i, genotype in enumerate(known)}

    def place(label: Any) -> int:
        if not (pair := allele_pair(label)):
            return MISSING if says_missing(label) else UNKNOWN
        failed = pair[0] == pair[1] and pair[0] in NO_CALL | NO_BASE
        return places.get(frozenset(pair), MISSING if failed else UNKNOWN)

    return [place(label) for label in found]


def holds_genotypes(cells: pd.Series) -> bool:
    """False for a column of names, such as the samples' or their populations'."""
    if cells.dtype.kind in "biuf":
        return True
    labels = [label for label in distinct(cells)[1] if not says_missing(label)]
    return not labels or any(number(label) is not None or allele_pair(label) for label in labels)


def as_genotypes(cells: pd.Series, levels: list[Any] | None) -> pd.Categorical:
    """A column with all the genotypes of its alleles, which `levels` may declare."""
    rows, found = distinct(cells)
    labels = cells.dtype.categories.tolist() if cells.dtype == "category" else found
    pairs = [pair for pair in map(allele_pair, labels) if pair]
    known: list[Any] = COUNTS
    if names := found_alleles(pairs) if levels is None else [*map(spelling, levels)]:
        check_level_count(cells.name, len(names) * (len(names) + 1) // 2, "possible genotypes")
        if any("/" in name for name in names):
            raise InputError(f"With 'genotypes', the 'levels' of {cells.name!r} are its alleles.")
        known = [f"{a}/{b}" for i, b in enumerate(names) for a in names[: i + 1]]
    try:
        codes = coded(cells, known, genotype_places, (rows, found))
    except InputError:
        if levels is not None:
            raise
        wrong = rows == genotype_places(found, known).index(UNKNOWN)
        raise InputError(
            f"Column {cells.name!r} must hold either allele counts (0, 1, 2) or pairs of alleles "
            f"such as 'A/G', and nothing where one is missing, but {first_row(wrong, cells)}."
        ) from None
    return pd.Categorical.from_codes(codes, dtype=categories(*known), validate=False)
