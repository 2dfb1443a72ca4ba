"""What the fits share whose rows each stand for many."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import named_columns
from bayeszoo.errors import InputError, check_count
from bayeszoo.inference.diagnostics import Diagnosis
from bayeszoo.inference.partitions import Partitions
from bayeszoo.inference.result import Fit
from bayeszoo.registry import Options

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


def refuse(what: str, remedy: str) -> NoReturn:
    """For a verb that would take each row for one individual."""
    raise InputError(f"Each of this fit's rows stands for many, so it cannot {what}; {remedy}.")


def _grouped(estimate: "ELPDData") -> "ELPDData":
    estimate.grouped = replace(estimate)  # which `compare` weighs by the counts
    return estimate


class CountedFit(Fit):
    """A verb answers for all that the rows stand for, or refuses."""

    refuses: ClassVar[Mapping[str, str]] = {
        "simulate": "each row stands for many; pass plain rows in memory, without 'weights'"
    }

    def loo(self) -> "ELPDData":
        """See `Fit.loo`. One individual is left out, and its term is taken `count` times."""
        return _grouped(super().loo())

    def waic(self) -> "ELPDData":
        """See `Fit.waic`, with terms as for `loo`."""
        return _grouped(super().waic())

    def kfold(self, *_: Any, **__: Any) -> NoReturn:
        """Refused."""
        refuse("refit without some of those", "`score` rows that you held out")

    def lfo(self, *_: Any, **__: Any) -> NoReturn:
        """Refused."""
        refuse("put those in order of time", "`score` later rows")

    def add_log_likelihood(self) -> NoReturn:
        """Refused, since ArviZ would count each row once."""
        refuse("give ArviZ a term for each of those", "use `loo`, `waic` or `score`")


@dataclass(frozen=True, repr=False)
class SketchedDiagnosis(Diagnosis):
    """Also says if the cells were too wide."""

    coarseness: str

    @property
    def problems(self) -> list[str]:
        """See `Diagnosis.problems`."""
        return super().problems + [self.coarseness] * bool(self.coarseness)


class SketchedFit(CountedFit):
    """Its rows have the counts of the option `weights`, or are nodes for a large table's cells."""

    def _coarseness(self) -> str:
        """Why the nodes are not to be trusted, if they are not."""
        raise NotImplementedError

    def _errors(self, partitions: Partitions, options: Options, draws: int) -> np.ndarray:
        """For `reduction_error`, with the `options` that read the whole table."""
        raise NotImplementedError

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return SketchedDiagnosis(**vars(super()._diagnosis), coarseness=self._coarseness())

    def _check_rows(self, rows: Any) -> None:
        if rows is None and self.recipe.reduction:
            refuse("answer for each of those", "pass the `rows` that you want")

    def reduction_error(self, data: Any, draws: int = 20, *, executor: Any = None) -> pd.Series:
        """Under some draws, the log likelihood of the whole table less that of its stand-ins.

        Only its spread matters: to first order, no posterior mean is off by more sds than its sd.
        """
        check_count("draws", draws, 2, 1000)
        notes = self.recipe.reduction
        options = self.options | {"weights": notes.get("weights")}
        if not notes or not (partitions := Partitions.of(data, executor, named_columns(options))):
            raise InputError("This needs a fit of a folder or a Dask DataFrame, and those data.")
        errors = self._errors(partitions, options, draws)
        if partitions.rows != notes["rows"]:
            raise InputError(
                f"These data have {partitions.rows:,} rows, but the fitted ones had "
                f"{notes['rows']:,}."
            )
        return pd.Series(errors, name="reduction_error")
