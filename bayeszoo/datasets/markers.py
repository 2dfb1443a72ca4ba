"""Which columns of a table are markers, and which two columns make one."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.calls import Call, diploid_calls, is_gap
from bayeszoo.datasets.columns import column
from bayeszoo.datasets.labels import distinct, number, spelling
from bayeszoo.errors import notify, some

_HALF = re.compile(r"(.+?)(?:[ ._-]+(?:allele[ ._-]?|a)?([12])|[ ._-]*([ab]))", re.IGNORECASE)


def _named_as_halves(names: Collection[Hashable]) -> dict[str, tuple[str, str]]:
    """Columns such as rs1_1 and rs1_2, rs1.a and rs1.b, or rs1 and rs1.1, by their stem."""
    stems: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if isinstance(name, str) and (match := _HALF.fullmatch(name)):
            stems[match[1]][(match[2] or match[3]).lower()] = name
    pairs = {}
    for stem, halves in stems.items():
        if stem in names and list(halves.values()) == [f"{stem}.1"]:  # a header that pandas mended
            pairs[stem] = stem, f"{stem}.1"
        elif stem not in names and sorted(halves) in (["1", "2"], ["a", "b"]):
            first, second = sorted(halves)
            pairs[stem] = halves[first], halves[second]
    return pairs


def _single_alleles(table: pd.DataFrame, halves: tuple[str, str]) -> set[str] | None:
    """The cells of two columns, unless some are whole genotypes or fractional dosages."""
    labels = [label for half in halves for label in distinct(column(table, half))[1]]
    cells = {spelling(label) for label in labels if not is_gap(label)}
    whole = any(re.search(r"[/|\s]|^[A-Za-z]{2}$|^[01]\.\d", cell) for cell in cells)
    return None if whole and not any(re.fullmatch("[A-Za-z]", cell) for cell in cells) else cells


def paired_columns(
    table: pd.DataFrame, asked: Collection[Hashable], exclude: Collection[Hashable]
) -> dict[str, tuple[str, str]]:
    """The markers that have a column for each allele. One that is `asked` for by its stem has."""
    named = _named_as_halves({name: None for name in table.columns if name not in exclude})
    if asked:
        named = {s: pair for s, pair in named.items() if s in asked or {*pair} <= {*asked}}
    cells = {stem: _single_alleles(table, halves) for stem, halves in named.items()}
    pairs = {stem: named[stem] for stem, found in cells.items() if found is not None}
    # Small numbers may as well be the dosages of two markers, such as snp_1 and snp_2.
    small = [s for s in pairs if (cells[s] or set()) <= set("012") and s not in asked]
    zeros = [table[list(pairs[stem])].isin([0, "0"]).sum(axis=1) for stem in small]
    lone_zero = any((count == 1).any() for count in zeros)
    if lone_zero and (len(small) < 2 or any("2" in (cells[stem] or ()) for stem in small)):
        return {stem: halves for stem, halves in pairs.items() if stem not in small}
    if small:
        notify(
            f"Columns {some(pairs[small[0]])} and their like are read as the two alleles of one "
            "marker; if each holds the dosages of its own, rename them."
        )
    return pairs


def joined(table: pd.DataFrame, name: str, halves: tuple[str, str]) -> pd.Series:
    """Two columns of alleles as one of cells such as "A/G"."""
    parts = []
    for half in halves:
        rows, found = distinct(column(table, half))
        names = ["." if is_gap(label) else spelling(label) for label in found]
        parts.append(np.array([*names, "."], object)[rows])
    return pd.Series(parts[0] + "/" + parts[1], table.index, object, name)


def looks_like_marker(rows: np.ndarray, found: list[Any], calls: dict[Any, Call]) -> bool:
    """Whether most cells are calls. Any others are then faults, and not to be passed over."""
    called = [label for label in found if label in calls and any(calls[label].alleles)]
    texts = [label for label in called if number(label) is None and not re.search("[/|]", label)]
    if texts and not set("".join(texts).upper()) <= set("ACGTID- "):
        # Any two letters spell a genotype, but a column of country codes has no homozygote.
        alleles = [calls[label].alleles for label in texts]
        if not any(len(pair) == 2 and pair[0] == pair[1] for pair in alleles):
            return False
    counts = np.bincount(rows[rows >= 0], minlength=len(found))
    tally = dict(zip(found, counts, strict=True))
    wrong = sum(count for label, count in tally.items() if label not in calls)
    dosed = [label for label in found if label in calls and calls[label].dosage is not None]
    return bool(not wrong or wrong < sum(tally[label] for label in {*called, *dosed}))


def lacks_a_genotype(copies: np.ndarray) -> bool:
    """Whether no one has one of 0, 1 and 2, though equilibrium would give it to ten or more."""
    counts = np.array([(copies == k).sum() for k in range(3)])
    if counts.all() or not counts.any() or (np.nan_to_num(copies) % 1).any():
        return False
    p = counts @ [0, 0.5, 1] / counts.sum()
    expected = counts.sum() * np.array([(1 - p) ** 2, 2 * p * (1 - p), p**2])
    return bool(expected[counts == 0].max() >= 10)


def holds_haplotypes(table: pd.DataFrame, names: Collection[Hashable]) -> bool:
    """Whether the markers among these columns are 0 and 1, or lone bases that are not in pairs."""
    single = []
    for name in (name for name in names if name in table):
        rows, found = distinct(column(table, name))
        cells = {spelling(label).upper() for label in found if not is_gap(label)} - {*"N.-"}
        if cells <= {*"01"} or cells <= {*"ACGT0"}:
            single += [name] * bool(cells)
        elif looks_like_marker(rows, found, diploid_calls(frozenset(found))):
            return False
    halves = {half for pair in _named_as_halves(names).values() for half in pair}
    return not {*single} <= halves
