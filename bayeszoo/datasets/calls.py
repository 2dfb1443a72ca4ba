"""The cells of one marker, as genotyping software and people write them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from bayeszoo.datasets.labels import in_order, number, says_missing, spelling

NO_CALL, NO_BASE = frozenset(".?-"), frozenset("N0")
"""Marks of a failed call: anywhere, and among bases."""

COUNTED = ("0", "1")
"""The names of the alleles in a column of 0, 1 and 2, which counts the second."""

_NAME = r"[^\s/|#!&;]+"  # an allele's, unlike the halves of a spreadsheet's #DIV/0!
_PAIR = re.compile(rf"({_NAME})\s*[/|]\s*({_NAME})|([A-Za-z0-9.?-]) ?([A-Za-z0-9.?-])")
_DIGIT_PAIRS = frozenset(10 * a + b for a in range(1, 5) for b in range(1, 5))
_FAILED = re.compile(r"-9(?:\.0*)?(?:\s*[/| ]\s*-9)?|no ?call|undetermined", re.IGNORECASE)


class Call(NamedTuple):
    """One cell. An allele that was not called is None."""

    alleles: tuple[str | None, ...]
    phased: bool = False
    dosage: float | None = None  # if the cell is a number


def allele_pair(label: Any) -> tuple[str, str] | None:
    """The two alleles of "A/G", "A|G" or "AG"."""
    match = isinstance(label, str) and not says_missing(label) and _PAIR.fullmatch(label.strip())
    return (match[1] or match[3], match[2] or match[4]) if match else None


def found_alleles(pairs: Sequence[tuple[str, str]]) -> list[str]:
    """The alleles in a column, but for the marks of a failed call: "./.", or "NN" among bases."""
    found = {allele for pair in pairs for allele in pair}
    bases = found - NO_CALL - NO_BASE
    marks = NO_CALL | NO_BASE if bases and bases <= set("ACGT") else NO_CALL
    real = {allele for pair in pairs if pair[0] != pair[1] for allele in pair} - set(".?")
    return in_order([allele for allele in found if allele in real or allele not in marks])


def is_gap(label: Any) -> bool:
    """Whether a whole cell says that the call failed."""
    return says_missing(label) or bool(_FAILED.fullmatch(spelling(label)))


def _in_one_case(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """With "ag" as "AG". In "Aa", or with one letter only, the case tells the alleles apart."""
    found = {allele for pair in pairs for allele in pair} - NO_CALL
    folded = {allele.upper() for allele in found}
    meant = any(a != b and a.upper() == b.upper() for a, b in pairs)
    bases = set("".join(folded)) <= set("ACGTN0")
    if meant or len(folded) < 2 or (len(folded) == len(found) and not bases):
        return pairs
    return [(a.upper(), b.upper()) for a, b in pairs]


def _of_alleles(written: dict[Any, tuple[str, str]], known: Iterable[str]) -> dict[Any, Call]:
    pairs = _in_one_case(list(written.values()))
    homozygotes = [(allele, allele) for allele in known]
    real = {*found_alleles(pairs + homozygotes), *known} - {"-9"}
    sizes = [number(allele) or 0 for allele in real]
    if ("0", "0") in pairs and max(sizes, default=0) > 1:  # 0 0 is PLINK's failed call
        real -= set() if any((a == "0") != (b == "0") for a, b in pairs) else {"0"}
    if real & set("ACGT") and real <= set("ACGTN0"):
        real -= NO_BASE
    return {
        label: Call(tuple(a if a in real else None for a in pair), "|" in str(label))
        for label, pair in zip(written, pairs, strict=True)
    }


def _of_count(value: float) -> Call:
    whole = value.is_integer()
    return Call((COUNTED[value > 1], COUNTED[value > 0]) if whole else (None, None), False, value)


@lru_cache(maxsize=4096)  # thousands of markers share a few spellings
def diploid_calls(labels: frozenset[Any], known: tuple[str, ...] = ()) -> dict[Any, Call]:
    """What a marker's distinct cells say. Those that are no genotype are left out."""
    gaps = {label: Call((None, None)) for label in labels if is_gap(label)}
    values = {label: number(label) for label in labels - gaps.keys()}
    digits = {label: f"{value:02.0f}" for label, value in values.items() if value in _DIGIT_PAIRS}
    if digits and all(value in _DIGIT_PAIRS or value == 0 for value in values.values()):
        texts = dict.fromkeys(values, "00") | digits
    else:
        texts = {k: k for k, value in values.items() if value is None or k == "00"}
    written = {label: pair for label, text in texts.items() if (pair := allele_pair(text))}
    calls = _of_alleles(written, known)
    if any(any(call.alleles) for call in calls.values()):
        return gaps | calls
    counts = {k: _of_count(v) for k, v in values.items() if v is not None and 0 <= v <= 2}
    return gaps | counts | calls


@lru_cache(maxsize=4096)
def haploid_calls(labels: frozenset[Any], known: tuple[str, ...] = ()) -> dict[Any, Call]:
    """The same for cells of one allele: 0 or 1, or else a name."""
    gaps = {label: Call((None,)) for label in labels if is_gap(label)}
    names = {label: spelling(label) for label in labels - gaps.keys()}
    coded = any(number(label) is not None for label in names) and not {*names.values()} & {*"ACGT"}
    written = {
        label: (name, name)
        for label, name in names.items()
        if (name in COUNTED if coded else not re.search(r"[/|\s]", name))
    }
    calls = _of_alleles(written, known).items()
    return gaps | {label: Call(call.alleles[:1], True) for label, call in calls}
