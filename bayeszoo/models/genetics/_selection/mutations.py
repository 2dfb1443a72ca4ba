"""Clones' mutations by class, and the shares that chance alone would give each class."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import codons
from bayeszoo.datasets.columns import as_table, complete_numbers
from bayeszoo.errors import InputError, notify, some, unknown

COUNTS = ["cdr_r", "cdr_s", "fwr_r", "fwr_s"]
SHARES = [f"expected_{name}" for name in COUNTS]
FEWEST_SILENT = 200

RATES = [f"{motif} {kind}" for motif in codons.MOTIFS for kind in ("transversion", "transition")]
_FIVEMERS = ["".join(own) for own in product(codons.BASES, repeat=5)]


def as_targeting(given: Any) -> str | dict[str, Any]:
    """A name, the eight `RATES`, or for each 5-mer the rate of a change to each base."""
    if isinstance(given, str) and given in ("motifs", "uniform"):
        return given
    if isinstance(given, str) and given.isalpha() and not Path(given).exists():
        raise unknown("targeting", given, ("motifs", "uniform"))
    if isinstance(given, Mapping) and set(given) == set(RATES):
        return dict(given)
    if isinstance(given, Mapping | pd.Series):
        rates = {str(name).upper(): np.zeros(4) + own for name, own in given.items()}
    else:
        table = as_table(given, ["fivemer", "mutability", *codons.BASES])
        shares = (
            table[[*codons.BASES]].fillna(0).to_numpy(float)
            if {*codons.BASES} <= {*table}
            else np.ones(4)
        )
        names = table.get("fivemer", table.index).astype(str)
        rates = dict(
            zip(
                map(str.upper, names),
                complete_numbers(table, "mutability")[:, None] * shares,
                strict=True,
            )
        )
    if absent := [name for name in _FIVEMERS if not np.all(rates.get(name, -1) >= 0)]:
        raise InputError(
            f"Option 'targeting' needs a rate of at least 0 for every 5-mer, unlike {some(absent)}."
        )
    return {name: rates[name].tolist() for name in _FIVEMERS}


class Changes:
    """Every single change of some clones, by (clone, position, new base).

    Each is judged alone in its germline codon. Stops do not count, nor codons that have a gap or an
    unknown base in either sequence.
    """

    def __init__(self, seen: np.ndarray, germ: np.ndarray, bounds: tuple) -> None:
        codon = codons.codons_of(germ)
        known = ((np.minimum(seen, germ) >= 0) & (np.maximum(seen, germ) < 4)).reshape(
            *codon.shape, 3
        )
        self.valid = (known.all(2) & ~codons.IS_STOP[codon]).repeat(3, 1)
        kinds, self._contexts = (
            codons.CHANGES[codon].reshape(*germ.shape, 4),
            codons.contexts_of(germ),
        )
        framework = ~codons.in_cdr(codon.shape[1], bounds)[:, None]
        counted = self.valid[..., None] & (kinds <= codons.SILENT)
        self.classes = np.where(counted, kinds + np.int8(2) * framework, -1)
        self.seen = seen[..., None] == np.arange(4)
        transition = germ[..., None] == np.arange(4) ^ 2
        self._motifs = 2 * codons.motifs_of(self._contexts).astype(np.int8)[..., None] + transition

    def totals(self, weights: Any) -> np.ndarray:
        """(clone, class)."""
        return np.column_stack([(weights * (self.classes == k)).sum((1, 2)) for k in range(4)])

    def silent_tallies(self) -> np.ndarray:
        """By motif and kind: the silent changes that were seen, and those that could be."""
        silent = (self.classes == 1) | (self.classes == 3)
        return np.array(
            [
                np.bincount(self._motifs[own], minlength=len(RATES))
                for own in (silent & self.seen, silent)
            ]
        )

    def rates(self, targeting: Any) -> Any:
        """Of each change."""
        if targeting == "uniform":
            return 1.0
        if RATES[0] in targeting:
            return np.array([targeting[name] for name in RATES])[self._motifs]
        table = np.array([targeting[name] for name in _FIVEMERS]).reshape((4,) * 6)
        for axis in range(5):  # an unknown neighbour is any base
            table = np.concatenate([table, table.mean(axis, keepdims=True)], axis)
        return table[*np.moveaxis(self._contexts, -1, 0)]


def learnt_rates(tallies: np.ndarray) -> str | dict[str, float]:
    """From `silent_tallies`, relative to the mean; a motif with few is drawn towards it."""
    (seen, possible), total = tallies, int(tallies[0].sum())
    if total < FEWEST_SILENT:
        notify(
            f"There are only {total} silent changes, and {FEWEST_SILENT} are needed to learn the "
            "hot spots; targeting is taken as uniform, under which hot spots mimic selection."
        )
        return "uniform"
    return dict(
        zip(RATES, ((seen + 1) / (possible * total / possible.sum() + 1)).tolist(), strict=True)
    )
