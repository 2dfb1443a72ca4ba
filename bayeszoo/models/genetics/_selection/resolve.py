"""From an AIRR table or from counts, to a table with a row a clone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, as_table, column, complete_numbers, first_cell
from bayeszoo.errors import InputError, notify, some
from bayeszoo.models.genetics._selection import sequences
from bayeszoo.models.genetics._selection.mutations import (
    COUNTS,
    SHARES,
    Changes,
    as_targeting,
    learnt_rates,
)
from bayeszoo.registry import Options

CONTROL = "non-productive"
MOST_SEQUENCES, MOST_CLONES = 200_000, 10_000

_AIRR = ["sequence_id", "sequence_alignment", "v_call", "productive", "clone_id"]
_KEPT = ["family", "sequences", "productive", "replaced", "silent"]
_DIVERGENT, _CHUNK = 0.25, 2000
_ALLELIC = 10  # bases, by which two calls of one gene may differ
_FAMILY = r"((?:IG[HKL]|TR[ABDG])V\d+|\bV[HKL]?\d+|^\d+)"


def _productive(table: pd.DataFrame) -> np.ndarray:
    if "productive" not in table:
        return np.ones(len(table), bool)
    if ((said := labels.codes(table, "productive", labels.YES_NO)) < 0).any():
        raise InputError("Column 'productive' must say T or F in each row.")
    return said % 2 == 1


def _of_counts(table: pd.DataFrame, keys: list[Any]) -> pd.DataFrame:
    counts, shares = (
        np.column_stack([complete_numbers(table, n) for n in own]) for own in (COUNTS, SHARES)
    )
    faults = {
        "Counts must be whole and not negative": ((counts < 0) | (counts % 1 > 0), COUNTS),
        "Expected shares cannot be negative, nor all 0": (
            (shares < 0) | ~shares.any(1)[:, None],
            SHARES,
        ),
        "A class whose expected share is 0 can have no count": (
            (shares == 0) & (counts > 0),
            COUNTS,
        ),
    }
    for rule, (wrong, names) in faults.items():
        if wrong.any():
            raise InputError(f"{rule}, but {first_cell(wrong, table[names])}.")
    found = table[keys + [name for name in _KEPT if name in table and name not in keys]].copy()
    found[COUNTS], found[SHARES] = counts.astype(np.int64), shares / shares.sum(1, keepdims=True)
    return found.assign(productive=_productive(table))


def _clones(table: pd.DataFrame, keys: list[Any]) -> tuple[np.ndarray, pd.Index]:
    """Each row's clone, within its group and donor; and their labels."""
    own = (
        table["sequence_id"].astype(str)
        if "sequence_id" in table
        else table.index.to_series().astype(str)
    )
    if "clone_id" not in table and len(table) > 1:
        notify(
            "There is no column 'clone_id', so each sequence counts as a clone; relatives would "
            "then count their shared mutations many times."
        )
    known = ~labels.gaps(table["clone_id"]) if "clone_id" in table else np.zeros(len(table), bool)
    if "clone_id" in table and not known.all():
        notify(f"Sequences with no 'clone_id' each count as a clone: {some(own[~known])}.")
    names = np.where(known, table.get("clone_id", own).map(labels.spelling), own)
    parts = [
        names,
        np.where(known, -1, np.arange(len(table))),
        _productive(table),
        *(table[key].to_numpy() for key in keys),
    ]
    clone = pd.MultiIndex.from_arrays(parts).factorize()[0]
    found = pd.Series(names[np.unique(clone, return_index=True)[1]])
    repeat = found.groupby(found).cumcount()
    return clone, pd.Index(
        found.where(repeat == 0, found + " (" + (repeat + 1).astype(str) + ")"), name="clone"
    )


def _of_sequences(
    table: pd.DataFrame, keys: list[Any], options: Options
) -> tuple[pd.DataFrame, Any]:
    if len(table) > MOST_SEQUENCES:
        raise InputError(
            f"There are {len(table):,} sequences, and the limit is {MOST_SEQUENCES:,}."
        )
    for key in {*keys} & {*_KEPT} - {"productive"}:
        raise InputError(f"The name {key!r} is kept for a result; rename that column.")
    bounds, (clone, names) = sequences.regions(options["cdr"]), _clones(table, keys)
    _check_size(len(names))
    reads, germlines = sequences.aligned(table, options["germline"], options["cdr"])
    seen, germ = sequences.consensus(reads, germlines, clone)
    if (foreign := sequences.differences(germlines, germ[clone]) > _ALLELIC).any():
        mixed = names[np.unique(clone[foreign])]
        notify(
            f"Clones whose members have unlike germlines: {some(mixed)}. "
            "Their consensus may show false mutations; if each sample numbers its own clones, give "
            "'donor', or number them apart."
        )

    def chunks() -> Iterator[Changes]:
        return (
            Changes(seen[at : at + _CHUNK], germ[at : at + _CHUNK], bounds)
            for at in range(0, len(seen), _CHUNK)
        )

    if (targeting := as_targeting(options["targeting"])) == "motifs":
        targeting = learnt_rates(np.sum([own.silent_tallies() for own in chunks()], axis=0))
    parts = [
        (
            own.totals(own.seen),
            own.totals(own.rates(targeting)),
            own.valid,
            np.where(own.seen, own.classes, -1).max(2),
        )
        for own in chunks()
    ]
    counts, shares, valid, classes = map(np.concatenate, zip(*parts, strict=True))
    if (empty := ~valid.any(1)).any():
        raise InputError(
            f"Clones with no whole codon in common with their germline: {some(names[empty])}."
        )
    if (far := (valid & (seen != germ)).sum(1) > _DIVERGENT * valid.sum(1)).any():
        notify(
            f"Clones that differ from their germline by over {_DIVERGENT:.0%} may be misaligned: "
            f"{some(names[far])}."
        )
    firsts = table.iloc[np.unique(clone, return_index=True)[1]].set_axis(names)
    found = firsts[keys].assign(sequences=np.bincount(clone), productive=_productive(firsts))
    if "v_call" in table:
        found["family"] = firsts["v_call"].astype(str).str.upper().str.extract(_FAMILY)[0]
    for name, kind in {"replaced": 0, "silent": 1}.items():
        found[name] = [
            " ".join(map(str, np.flatnonzero((own >= 0) & (own % 2 == kind)) // 3 + 1))
            for own in classes
        ]
    found[COUNTS], found[SHARES] = counts, shares
    return _of_counts(found, keys), targeting


def _check_size(clones: int) -> None:
    if clones > MOST_CLONES:
        raise InputError(
            f"There are {clones:,} clones, and the limit is {MOST_CLONES:,}; fit a sample."
        )


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The clones' counts and expected shares; and options with the targeting that was learnt."""
    if not len(data):
        raise InputError("The data have no rows.")
    table = as_table(data, [*_AIRR, options["germline"], *COUNTS, *SHARES])
    keys = as_list(options["group"]) + as_list(options["donor"])
    for key in keys:
        column(table, key), labels.levels(table, key)
    if "sequence_alignment" in table:
        table, targeting = _of_sequences(table, keys, options)
        return table, options | {"targeting": targeting}
    if COUNTS[0] not in table:
        raise InputError(
            f"The data need the AIRR columns 'sequence_alignment' and {options['germline']!r}, or "
            f"else {COUNTS + SHARES}."
        )
    _check_size(len(table))
    found = _of_counts(table, keys)
    named = [n for n in ("clone_id", "sequence_id") if n in table and table[n].is_unique]
    return found.set_axis(pd.Index(table[named[0]], name="clone")) if named else found, options


def groups_of(table: pd.DataFrame, group: Any) -> pd.Series:
    """Each clone's group. Those that make no antibody are a neutral control."""
    names = (
        pd.Series("all", table.index)
        if group is None
        else table[group].map(labels.spelling).astype(str)
    )
    return names.where(table["productive"], CONTROL).rename("group")
