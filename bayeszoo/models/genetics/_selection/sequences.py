"""From aligned sequences to clones' consensuses, checked."""

from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import codons
from bayeszoo.datasets.columns import as_list, column, refuse_gaps
from bayeszoo.errors import InputError

UNKNOWN = 4
_CODES = np.full(256, -2, np.int8)
_CODES[[*b"NRYSWKMBDHV"]], _CODES[[*b".-"]], _CODES[[*b"ACGT"]], _CODES[ord("U")] = (
    UNKNOWN,
    -1,
    range(4),
    3,
)


def _refuse(wrong: Any, cells: pd.Series, fault: str) -> None:
    if np.any(wrong):
        (row,) = cells.index[[np.argmax(wrong)]].tolist()
        raise InputError(f"In column {cells.name!r}, row {row!r} {fault}.")


def _bases(cells: pd.Series, length: int) -> np.ndarray:
    """(sequence, position): 0 to 3, UNKNOWN, or -1 in a gap and past the end."""
    texts = "".join(text[:length].ljust(length, ".") for text in cells)
    bases = _CODES[np.frombuffer(texts.encode("ascii", "replace"), np.uint8)].reshape(-1, length)
    _refuse(
        (bases == -2).any(1), cells, "is not nucleotides; amino acids cannot show silent changes"
    )
    return bases


def regions(cdr: Any) -> tuple:
    """The option's pairs of a first and a last codon."""
    bounds: list[Any] = as_list(cdr)
    whole = all(isinstance(x, int | np.integer) and 0 < x <= codons.CODONS for x in bounds)
    if cdr is not None and not (
        whole and bounds and len(bounds) % 2 == 0 and bounds == sorted(bounds)
    ):
        raise InputError(
            "Option 'cdr' must list each region's first and last codon in order, up to "
            f"{codons.CODONS}, as in [27, 38, 56, 65], not {cdr!r}."
        )
    return tuple(zip(bounds[::2], bounds[1::2], strict=True)) or codons.CDR


def aligned(table: pd.DataFrame, germline: str, cdr: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sequences and their germlines, over the V region."""
    texts = []
    for name in ("sequence_alignment", germline):
        refuse_gaps((cells := column(table, name)).isna(), cells)
        texts.append(cells.astype(str).str.strip().str.upper())
    _refuse(
        texts[0].str.len() != texts[1].str.len(), texts[0], "differs in length from its germline"
    )
    seen, germ = (_bases(own, 3 * codons.CODONS) for own in texts)
    if cdr is None:
        _refuse(
            ~texts[1].str.contains(".", regex=False),
            texts[1],
            "has no IMGT gaps; align it, or give the regions' codons as the option 'cdr'",
        )
    gaps = (germ < 0).reshape(len(germ), -1, 3)
    inner = (
        np.logical_or.accumulate(~gaps.any(2), 1)
        & np.logical_or.accumulate(~gaps.any(2)[:, ::-1], 1)[:, ::-1]
    )
    stops = codons.IS_STOP[codons.codons_of(germ)] & ((germ >= 0) & (germ < UNKNOWN)).reshape(
        gaps.shape
    ).all(2)
    broken = (inner & gaps.any(2) & ~gaps.all(2)).any(1) | (stops.sum(1) > 1)
    _refuse(
        broken, texts[1], "has a broken reading frame: gaps that split a codon, or several stops"
    )
    return seen, germ


def differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """By sequence, the places where both have a base and not the same."""
    known = (np.minimum(first, second) >= 0) & (np.maximum(first, second) < UNKNOWN)
    return (known & (first != second)).sum(1)


def consensus(
    seen: np.ndarray, germ: np.ndarray, clone: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each clone's commonest bases, and its germline. A tie goes to the germline, or is unknown."""
    order = clone.argsort(kind="stable")
    starts = np.searchsorted(clone[order], np.arange(clone.max() + 1))

    def votes(bases: np.ndarray) -> np.ndarray:
        return np.stack(
            [np.add.reduceat(bases[order] == b, starts, dtype=np.int32) for b in range(4)], -1
        )

    ancestral = votes(germ)
    germ = np.where(ancestral.any(-1), ancestral.argmax(-1), germ[order[starts]]).astype(np.int8)
    tallies = 2 * (own := votes(seen)) + ((germ[..., None] == np.arange(4)) & (own > 0))
    lone = (tallies == tallies.max(-1, keepdims=True)).sum(-1) == 1
    return np.where(lone, tallies.argmax(-1), UNKNOWN).astype(np.int8), germ
