"""From genotype counts or genotypes, in any form, to a long table with a row a genotype."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels, read_genotypes
from bayeszoo.datasets.calls import allele_pair, is_gap
from bayeszoo.datasets.columns import (
    all_numbers,
    as_list,
    as_table,
    column,
    first_cell,
    first_row,
    looks_numeric,
    numbers,
    refuse_gaps,
)
from bayeszoo.datasets.reader import folded
from bayeszoo.errors import InputError, notify, some
from bayeszoo.registry import Options

LONG = ["locus", "genotype", "count"]
MOST_GENOTYPES, MOST_PEOPLE = 100_000, 10**9

type Locus = tuple[Any, Sequence[str], np.ndarray]
"""Its label, its alleles, and the counts of a <= b at the place b (b + 1) / 2 + a."""


def _checked(table: pd.DataFrame, blank: Any = False) -> np.ndarray:
    """A table of counts. Cells may be empty only where `blank`."""
    values = all_numbers(table)
    values = np.where(np.isnan(values) & blank, 0, values)
    faults = {
        "must all be given": np.isnan(values),
        "cannot be negative": values < 0,
        "must be whole numbers of people, not proportions or percentages": values % 1 > 0,
        f"cannot be above {MOST_PEOPLE:,}": values > MOST_PEOPLE,
    }
    for rule, wrong in faults.items():
        if wrong.any():
            raise InputError(f"Genotype counts {rule}, but {first_cell(wrong, table)}.")
    return values.astype(np.int64)


def _places(pairs: Sequence[tuple[str, str]], owner: str) -> tuple[list[str], np.ndarray]:
    """The alleles, in order of appearance, and each genotype's place."""
    alleles = {
        allele: k for k, allele in enumerate(dict.fromkeys(a for pair in pairs for a in pair))
    }
    low, high = np.sort([[alleles[a] for a in pair] for pair in pairs]).T
    if len(set(places := high * (high + 1) // 2 + low)) < len(pairs):
        raise InputError(f"{owner} has a genotype twice, perhaps as both A/B and B/A; add them up.")
    return list(alleles), places


def _filled(alleles: Sequence[str], places: np.ndarray, counts: np.ndarray) -> np.ndarray:
    cells = np.zeros((*counts.shape[:-1], len(alleles) * (len(alleles) + 1) // 2), np.int64)
    cells[..., places] = counts
    return cells


def _labels(table: pd.DataFrame, keys: list[Any]) -> pd.Series:
    """Each row's cells in these columns, as one text."""
    parts = [column(table, key) for key in keys]
    for cells in parts:
        refuse_gaps(cells.isna(), cells)
    return pd.Series([", ".join(map(labels.spelling, own)) for own in zip(*parts, strict=True)])


def _is_failed(cell: Any) -> bool:
    return pd.isna(cell) or is_gap(cell) or bool({*(allele_pair(cell) or ())} & {*".?"})


def _of_long(table: pd.DataFrame, options: Options) -> Iterator[Locus]:
    if (failed := table["genotype"].map(_is_failed).to_numpy(bool)).all():
        raise InputError("Column 'genotype' has only failed calls.")
    if failed.any():
        notify(f"Counts of failed calls are left out, in the rows {some(table.index[failed])}.")
        table = table[~failed]
    keys = (as_list(options["locus"]) or ["locus"] * ("locus" in table)) + as_list(options["group"])
    if keys == ["locus"]:  # kept as they are, so that a resolved table resolves to itself
        refuse_gaps((cells := column(table, "locus")).isna(), cells)
    else:
        cells = _labels(table, keys) if keys else pd.Series("locus", table.index)
    counts, (loci, names) = _checked(table[["count"]])[:, 0], labels.distinct(cells)
    pairs = [allele_pair(cell) for cell in table["genotype"]]
    if any(wrong := [pair is None for pair in pairs]):
        raise InputError(
            f"A genotype is written like 'A/B', but {first_row(wrong, table['genotype'])}."
        )
    for name, rows in zip(
        names, np.split(loci.argsort(kind="stable"), np.bincount(loci).cumsum()[:-1]), strict=True
    ):
        alleles, places = _places([pairs[row] or ("", "") for row in rows], f"Locus {name!r}")
        yield name, alleles, _filled(alleles, places, counts[rows])


def _row_labels(table: pd.DataFrame, counted: list[Any], options: Options) -> list[Any]:
    """From the options; else from a column of text that no two rows share; or the index."""
    keys = as_list(options["locus"]) + as_list(options["group"])
    worded = [n for n in table.columns if n not in counted and not looks_numeric(table, n)]
    if not keys:
        worded.sort(key=lambda name: folded(name) not in ("locus", "snp", "marker", "rsid"))
        keys = [n for n in worded if table[n].is_unique and table[n].notna().all()][:1]
    found = pd.Index(_labels(table, keys) if keys else table.index.to_flat_index())
    for label in found[found.duplicated()][:1]:
        raise InputError(
            f"Two rows are both the locus {label!r}; label them apart, or add them up."
        )
    return found.tolist()


def _of_wide(
    table: pd.DataFrame, names: list[Any], pairs: list[Any], options: Options
) -> Iterator[Locus]:
    alleles, places = _places(pairs, "The header")
    if len(alleles) == 2 and len(pairs) < 3:
        raise InputError(f"Counts need all three genotypes, but there are only {some(names)}.")
    cells = _filled(
        alleles,
        places,
        _checked(pd.concat([column(table, n) for n in names], axis=1), len(alleles) > 2),
    )
    return (
        (label, alleles, own)
        for label, own in zip(_row_labels(table, names, options), cells, strict=True)
    )


def _triangle(table: pd.DataFrame) -> Locus | None:
    """Of a square table by allele."""
    if table.shape[1] == len(table) + 1 and [*map(labels.spelling, table.iloc[:, 0])] == [
        *map(labels.spelling, table.columns[1:])
    ]:
        table = table.set_index(table.columns[0])
    names = [*map(labels.spelling, table.columns)]
    if len(table) < 2 or [*map(labels.spelling, table.index)] != names:
        return None
    values, above = all_numbers(table), ~np.tri(len(table), dtype=bool)
    if isinstance(table.columns, pd.RangeIndex):
        if not np.isnan(values[above]).all() and not np.nanmax(values) > 2:
            return None  # as many people as markers
        if len(table) == 3 and not np.isnan(values[above]).all():
            if values[above].any():
                return None
            raise InputError(
                "A 3 x 3 table may be three loci, or one with three alleles; name its columns AA, "
                "AB and BB, or leave the cells above its diagonal empty."
            )
        names = [str(k + 1) for k in range(len(table))]
    if np.nansum(values[above]) and not np.nansum(values.T[above]):
        table, values = table.T, values.T
    if np.nansum(values[above]):
        raise InputError(
            "A full square table may count each heterozygote once or twice; give the cells on and "
            "below its diagonal, and leave the others empty."
        )
    return "locus", names, _checked(table, above)[~above]


def _of_genotypes(table: pd.DataFrame, options: Options) -> Iterator[Locus]:
    group = options["group"]
    found = read_genotypes(table, options["columns"], exclude=as_list(group))
    groups = [None] if group is None else labels.levels(table, group)
    member = np.zeros(len(table), int) if group is None else labels.codes(table, group, groups)
    for calls, (marker, alleles) in zip(
        found.calls.swapaxes(0, 1), found.alleles.items(), strict=True
    ):
        low, high, size = (
            calls.min(1).astype(int),
            calls.max(1).astype(int),
            len(alleles) * (len(alleles) + 1) // 2,
        )
        cells = (member * size + high * (high + 1) // 2 + low)[low >= 0]
        for label, own in zip(
            groups,
            np.bincount(cells, minlength=len(groups) * size).reshape(len(groups), -1),
            strict=True,
        ):
            yield marker if group is None else f"{marker}, {label}", alleles, own


def _genotype_columns(table: pd.DataFrame, asked: list[Any]) -> tuple[list[Any], list[Any]]:
    """The columns that are named after genotypes, such as MM, MN and NN; and their alleles."""
    pairs = {name: pair for name in asked or table.columns if (pair := allele_pair(name))}
    pure = {a for a, b in pairs.values() if a == b}
    near = {name: pair for name, pair in pairs.items() if {*pair} & pure}
    if len(pure) < 2:  # a homozygote may have been forgotten, which `_of_wide` reports
        counted = len(near) == 2 and all(column(table, n).dtype.kind in "iuf" for n in near)
        return (list(near), list(near.values())) if counted else ([], [])
    # An allele with no homozygote has two heterozygotes or more, unlike the F of a column AF.
    times = Counter(allele for pair in near.values() for allele in pair)
    pairs = {n: pair for n, pair in near.items() if asked or all(times[a] > 1 for a in pair)}
    if strays := [name for name in near if name not in pairs]:
        notify(f"Columns {some(strays)} are left out; if they count genotypes, give 'columns'.")
    return list(pairs), list(pairs.values())


def _check_size(genotypes: int) -> None:
    if genotypes > MOST_GENOTYPES:
        raise InputError(
            f"The loci have more than {MOST_GENOTYPES:,} possible genotypes in all; fit them in "
            "parts."
        )


def _loci(table: pd.DataFrame, options: Options) -> tuple[list[Locus], bool]:
    """And whether they were counted from people's genotypes."""
    asked = as_list(options["columns"])
    if set(LONG[1:]) <= set((long := as_table(table, LONG)).columns):
        _check_size(len(long))
        return list(_of_long(long, options)), False
    unnamed = isinstance(table.columns, pd.RangeIndex)
    if unnamed and table.shape == (3, 1) and table[0].dtype.kind in "iuf":
        table, asked = table.T, [0, 1, 2]
        return list(_of_wide(table, asked, [("A", "A"), ("A", "B"), ("B", "B")], options)), False
    names, pairs = _genotype_columns(table, asked)
    if not names and not asked and (square := _triangle(table)):
        return [square], False
    if not names and len(own := asked or (list(table.columns) if unnamed else [])) == 3:
        values = (
            [numbers(table, n) for n in own if table[n].dtype.kind in "iuf"]
            if set(own) <= set(table)
            else []
        )
        if len(values) == 3 and (np.nanmax(values) > 2 or (np.nan_to_num(values) % 1).any()):
            names, pairs = own, [("A", "A"), ("A", "B"), ("B", "B")]
    if names:
        _check_size(3 * len(table))  # a locus has at least three
        return list(_of_wide(table, names, pairs, options)), False
    return list(_of_genotypes(table, options)), True


def _present(alleles: Sequence[str], counts: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Without the alleles that no one has, but with at least two."""
    if len(alleles) == 2:
        return list(alleles), counts
    if len(alleles) == 1:
        return [*alleles, "other"], np.append(counts, [0, 0])
    high, low = np.tril_indices(len(alleles))
    kept = np.bincount(high, counts) + np.bincount(low, counts) > 0
    kept[np.flatnonzero(~kept)[: max(0, 2 - kept.sum())]] = True
    return [a for a, keep in zip(alleles, kept, strict=True) if keep], counts[
        kept[high] & kept[low]
    ]


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """Every possible genotype of every locus, in order."""
    if not len(data):
        raise InputError("The data have no rows.")
    loci, called = _loci(data, options)
    if empty := [label for label, _, counts in loci if not counts.any()]:
        if not called or len(empty) == len(loci):
            raise InputError(f"No one is counted at the locus {some(empty)}.")
        notify(f"Loci with no called genotype are left out: {some(empty)}.")
    rows, constant = [], []
    for label, known, tally in (locus for locus in loci if locus[2].any()):
        alleles, counts = _present(known, tally)
        genotypes = [f"{a}/{b}" for k, b in enumerate(alleles) for a in alleles[: k + 1]]
        rows += [(label, *cell) for cell in zip(genotypes, counts.tolist(), strict=True)]
        constant += [label] * (len(counts) == 3 and not counts[1] and not counts[::2].all())
        _check_size(len(rows))
    if constant:
        notify(f"Monomorphic loci say nothing of equilibrium, and get no result: {some(constant)}.")
    return pd.DataFrame(rows, columns=LONG), options | dict.fromkeys(("columns", "group", "locus"))
