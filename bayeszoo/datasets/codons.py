"""The genetic code, and the regions and hot spots of an antibody's V gene. Bases are 0 to 3."""

from itertools import product

import numpy as np

BASES = "ACGT"
CODONS = 104
"""Of the IMGT numbering, up to the cysteine before CDR3."""

CDR = ((27, 38), (56, 65))
REPLACEMENT, SILENT, STOP, NO_CHANGE = range(4)
MOTIFS = ("WRC", "WA", "SYC", "other")
"""Each stands for its reverse complement too: GYW, TW and GRS."""

_AMINO_ACIDS = np.array([*"KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLF"])
IS_STOP = _AMINO_ACIDS == "*"


def _changes() -> np.ndarray:
    kinds = np.empty((64, 3, 4), np.int8)
    for codon, place, base in product(range(64), range(3), range(4)):
        worth = 4 ** (2 - place)
        new = codon + (base - codon // worth % 4) * worth
        same = _AMINO_ACIDS[new] == _AMINO_ACIDS[codon]
        kinds[codon, place, base] = (
            NO_CHANGE if new == codon else STOP if IS_STOP[new] else SILENT if same else REPLACEMENT
        )
    return kinds


CHANGES = _changes()
"""By (codon, place in it, new base)."""


def codons_of(bases: np.ndarray) -> np.ndarray:
    """Of the last axis; meaningless where a base is unknown."""
    return bases.clip(0, 3).reshape(*bases.shape[:-1], -1, 3) @ np.array([16, 4, 1])


def in_cdr(codons: int, bounds: tuple = CDR) -> np.ndarray:
    """By nucleotide, given each region's first and last codon, counted from 1."""
    numbers = np.arange(3 * codons) // 3 + 1
    return np.any([(first <= numbers) & (numbers <= last) for first, last in bounds], axis=0)


def motifs_of(context: np.ndarray) -> np.ndarray:
    """The place in `MOTIFS` of the middle base of (..., 5) contexts. An unknown base is 4."""

    def spells(pattern: str) -> np.ndarray:
        codes = {"W": "AT", "S": "CG", "R": "AG", "Y": "CT"}
        known = [(at, codes.get(x, x)) for at, x in enumerate(pattern) if x != "."]
        return np.all(
            [np.array([b in own for b in BASES + "?"])[context[..., at]] for at, own in known],
            axis=0,
        )

    both = (("WRC", "..GYW"), (".WA", "..TW"), ("SYC", "..GRS"))
    return np.select([spells(one) | spells(other) for one, other in both], range(3), 3)


def contexts_of(bases: np.ndarray) -> np.ndarray:
    """(sequence, position, 5): two neighbours on each side, across gaps, which are -1."""
    order = np.argsort(bases < 0, axis=1, stable=True)
    packed = np.take_along_axis(np.where(bases < 0, 4, bases), order, 1)
    padded = np.pad(packed, ((0, 0), (2, 2)), constant_values=4)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1)
    return np.take_along_axis(windows, order.argsort(1)[..., None], 1)
