"""LOO, WAIC and k-fold as ArviZ's `ELPDData`, from blocks of pointwise log likelihoods."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO

from bayeszoo.errors import FitWarning, notify
from bayeszoo.inference.psis import check_draws, largest_k, leave_one_out, log_mean_exp

_NOISY = 0.25


@dataclass(kw_only=True, repr=False)
class ELPDDataWAIC(ELPDData):
    """The widely applicable information criterion."""

    _kind: ClassVar[str] = "waic"


@dataclass(kw_only=True, repr=False)
class ELPDDataFolds(ELPDData):
    """Cross-validation by refitting."""

    _kind: ClassVar[str] = "kfold"


def by_unit(block: np.ndarray) -> np.ndarray:
    """A (chain, draw, unit) block as (unit, draw)."""
    return np.ascontiguousarray(block.reshape(-1, block.shape[-1]).T)


def log_predictive(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Each unit's log posterior predictive density."""
    return np.concatenate([log_mean_exp(by_unit(block)) for block in blocks])


def _plural(units: xr.DataArray) -> str:
    unit = str(units.dims[0])
    return {"study": "studies", "spectrum": "spectra"}.get(unit, f"{unit}s")


def counts_of(units: xr.DataArray) -> np.ndarray:
    """How many equal units each entry stands for: its coordinate "count", or one."""
    counted = "count" in units.coords and "count" not in units.dims
    return units["count"].values if counted else np.ones(units.size, np.int64)


def spread(terms: np.ndarray, counts: np.ndarray) -> float:
    """The sum of squares about their mean of `terms`, each taken `counts` times."""
    return float(counts @ (terms - np.average(terms, weights=counts)) ** 2)


def estimate(
    kind: type,
    pointwise: np.ndarray,
    fitted: np.ndarray | float,
    units: xr.DataArray,
    draws: int,
    **fields: Any,
) -> ELPDData:
    """The criterion whose terms are `pointwise`; `fitted` are the in-sample ones."""
    counts = counts_of(units)
    total = counts.sum()
    return kind(
        **{"warning": False, "good_k": None} | fields,
        elpd=float((counts * pointwise).sum()),
        se=float(np.sqrt(total / (total - 1) * spread(pointwise, counts))),
        p=float((counts * (fitted - pointwise)).sum()),
        n_samples=draws,
        n_data_points=int(total),
        scale="log",
        elpd_i=units.copy(data=pointwise).rename("elpd_i"),
    )


def loo(blocks: Iterable[np.ndarray], place: Any, units: xr.DataArray, draws: int) -> ELPDData:
    """PSIS-LOO. Unit i's likelihood is entry `place[i]` of the blocks laid end to end."""
    check_draws(draws)
    parts = [(*leave_one_out(terms), log_mean_exp(terms)) for terms in map(by_unit, blocks)]
    return loo_of(parts, place, units, draws)


def loo_of(parts: list[Any], place: Any, units: xr.DataArray, draws: int) -> ELPDData:
    """From each block's left-out terms, Pareto k and in-sample terms."""
    pointwise, k, fitted = np.concatenate(parts, axis=1)[:, place]
    good_k = largest_k(draws)
    counts = counts_of(units)
    if high := int(counts[k > good_k].sum()):
        message = (
            f"LOO is unreliable for {high} of the {counts.sum()} {_plural(units)} (Pareto k "
            f"above {good_k:.2f}); k-fold refits instead: fit.kfold(), or ic='kfold' in compare."
        )
        notify(message, FitWarning)
    fields = {
        "warning": bool(high),
        "good_k": good_k,
        "pareto_k": units.copy(data=k).rename("pareto_k"),
    }
    return estimate(ELPDDataLOO, pointwise, fitted, units, draws, **fields)


def waic(blocks: Iterable[np.ndarray], place: Any, units: xr.DataArray, draws: int) -> ELPDData:
    """WAIC, with arguments as for `loo`."""
    parts = [(log_mean_exp(terms), terms.var(1, ddof=1)) for terms in map(by_unit, blocks)]
    return waic_of(parts, place, units, draws)


def waic_of(parts: list[Any], place: Any, units: xr.DataArray, draws: int) -> ELPDData:
    """From each block's in-sample terms and their penalties."""
    fitted, penalty = np.concatenate(parts, axis=1)[:, place]
    counts = counts_of(units)
    if high := int(counts[penalty > 0.4].sum()):
        message = (
            f"WAIC is unreliable for {high} of the {counts.sum()} {_plural(units)} (the log "
            "likelihood's variance is above 0.4); prefer LOO or k-fold."
        )
        notify(message, FitWarning)
    return estimate(ELPDDataWAIC, fitted - penalty, fitted, units, draws, warning=bool(high))


def flag_noise(
    criterion: ELPDData, error: float, remedy: str, source: str = "The sum over each row's features"
) -> ELPDData:
    """Warn if the log likelihoods behind a criterion have a large Monte Carlo sd."""
    if error > _NOISY:
        message = (
            f"{source} is unreliable (its log has a Monte Carlo sd of "
            f"{error:.2f}), which lowers LOO and WAIC; {remedy}."
        )
        notify(message, FitWarning)
        criterion.warning = True
    return criterion
