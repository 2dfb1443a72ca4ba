"""What a fitted panel says about years and series that it has not seen."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logit

from bayeszoo.datasets.labels import places
from bayeszoo.errors import InputError, check_count, choose
from bayeszoo.inference.diagnostics import Truncation
from bayeszoo.inference.kernels.factors.path_sum import MOST_FEATURES, sum_paths
from bayeszoo.inference.kernels.factors.state import Cells
from bayeszoo.models.factors._cells import Means
from bayeszoo.models.factors._fit import FactorFit
from bayeszoo.models.factors._matrix import Matrix
from bayeszoo.models.factors._posterior import WIDEST_BEAM
from bayeszoo.models.factors._rows import RowPrior

_SERIES = 10  # the purpose of the particle filter's generator


class MarkovFit(FactorFit):
    """A row is one series in one year. Each feature is a Markov chain along a series.

    A "year" is the panel's step, however long that is.
    """

    beam = 64  # a series' errors add up over its years

    @cached_property
    def _labels(self) -> pd.Index:
        """The series."""
        return self.matrix.rows.unique(0)

    @cached_property
    def _years(self) -> pd.Index:
        return self.matrix.rows.unique(1)

    @property
    def _step(self) -> int:
        return int(self._years[1] - self._years[0])

    def _by_series(self, values: np.ndarray) -> np.ndarray:
        """From (draw, row, ...) to (draw, series, year, ...)."""
        return values.reshape(len(values), len(self._labels), len(self._years), *values.shape[2:])

    @cached_property
    def _switching(self) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of a gain and of a loss, by (draw, 1, slot)."""
        return np.exp(-self._kept("rarity"))[:, None], 1 - self._kept("stay")[:, None]

    def _ahead(self, now: Any, years: np.ndarray) -> np.ndarray:
        """By (draw, row, slot), the chance of being on, (row,) `years` after it was `now`."""
        gain, loss = self._switching
        steady = gain / (gain + loss)
        return np.clip(steady + (now - steady) * (1 - gain - loss) ** years[:, None], 0, 1)

    def _unseen(self, years: np.ndarray) -> np.ndarray:
        """`_ahead` for a series of which nothing is known, at these places among the years."""
        gain, loss = self._switching
        before = {"off": 0.0, "on": 1.0, "stationary": gain / (gain + loss)}
        return self._ahead(before[self.options["initial"]], years + 1)

    def _places(self, matrix: Matrix) -> np.ndarray:
        """How many steps each row's year is after the first fitted one."""
        first, years = self._years[0], matrix.rows.get_level_values(1).to_numpy()
        steps, rest = np.divmod(years - first, self._step)
        for label in matrix.rows[(steps < 0) | (rest != 0)].tolist():
            raise InputError(
                f"Row {label!r} is not in one of the years {first}, {self._years[1]} and so on."
            )
        return steps

    def _row_prior(self, matrix: Matrix) -> RowPrior:
        """A fitted year has its features, a later one their forecast, a new series the prior's."""
        series = places(matrix.rows.get_level_values(0).tolist(), self._labels.tolist())
        year = self._places(matrix)
        last, new = np.minimum(year, len(self._years) - 1), series < 0
        on, later = self._by_series(self._z)[:, series, last].astype("f4"), year > last
        on[:, later] = self._ahead(on[:, later], (year - last)[later])
        on[:, new] = self._unseen(year[new])
        return RowPrior(logit(on, out=on)[:, :, None], np.arange(len(year)))

    def _fresh_means(self, rng: np.random.Generator) -> Means:
        chances, year = self._unseen(np.arange(len(self._years))), self._places(self.matrix)
        z = np.stack([rng.random(self._z.shape[1:]) < own[year] for own in chances])
        return self._rates(self.matrix, z)

    def _series(self) -> pd.Index:
        return self.matrix.rows.get_level_values(0)

    def _series_log_likelihood(self, rows: pd.DataFrame) -> np.ndarray:
        return self._summed(self.matrix.like(rows), np.arange(self._draws), _SERIES)

    def likelihood_error(self) -> float:
        """The Monte Carlo sd of one series' log likelihood under one draw, from two filters."""
        draws = np.arange(0, self._draws, -(-self._draws // 10))
        first, second = (self._summed(self.matrix, draws, _SERIES + i) for i in range(2))
        return float(np.sqrt(np.mean((first - second) ** 2) / 2))

    def _summed(self, matrix: Matrix, draws: np.ndarray, purpose: int) -> np.ndarray:
        """By (draw, series), the log likelihood with the paths of the used features summed out.

        The others' loadings are mere draws from their prior, so they count only by staying off.
        """
        check_count("beam", self.beam, 1, WIDEST_BEAM)
        used, years = self._kept("size") > 0, self._places(matrix)
        if used.sum(1).max() > MOST_FEATURES:
            raise InputError(f"A series cannot be summed over more than {MOST_FEATURES} features.")
        codes, labels = matrix.rows.get_level_values(0).factorize()
        seen, out = ~np.isnan(matrix.values).all(1), np.zeros((len(draws), len(labels)))
        view = np.zeros(len(matrix.columns), int)
        for n in np.unique(codes[seen]):
            own, rng = seen & (codes == n), self._rng(purpose)
            cells = Cells.of(matrix.values[own], matrix.exposure[own], view, 1, self._binary)
            moves = self._moves(years[own])
            for i, s in enumerate(draws):
                loadings = np.exp(self._log_loadings[s, used[s]], dtype=float)
                loadings = np.vstack([loadings, self._bias[s]])
                summed = sum_paths(rng, cells, loadings, moves[s].compress(used[s], 1), self.beam)
                out[i, n] = summed + moves[s, :, ~used[s], 0, 0].sum()
        return out

    def _moves(self, years: np.ndarray) -> np.ndarray:
        """Log probabilities into these years, by (draw, year, slot, state before, state)."""
        first, gaps = self._unseen(years[:1]), np.diff(years)
        on = np.stack([np.hstack([first, self._ahead(now, gaps)]) for now in (0, 1)], axis=-1)
        return np.log(np.maximum(np.stack([1 - on, on], axis=-1), 1e-300))

    @cached_property
    def _bias(self) -> np.ndarray:
        return self._kept("bias")

    def truncation(self) -> Truncation | None:  # type: ignore[override]
        """None if all slots start on: they are then all used, however many there are."""
        return None if self.options["initial"] == "on" else super().truncation()

    def _judged(self) -> dict[str, xr.DataArray]:
        share = self._variable("size") / len(self.data)
        gain, loss = np.exp(-self._variable("rarity")), 1 - self._variable("stay")
        return super()._judged() | {
            "gains_per_year": self._by_draw(((1 - share) * gain).sum(1)),
            "losses_per_year": self._by_draw((share * loss).sum(1)),
        }

    def forecast(
        self, years: int = 5, *, of: Literal["features", "columns"] = "features"
    ) -> pd.DataFrame:
        """For each series in each of the next `years`, the probability that it has each feature.

        With `of="columns"`, each cell's expected value instead, at an exposure of 1.
        """
        check_count("years", years, 1, 1000)
        summarise, columns = choose(
            "kind of forecast",
            of,
            {
                "features": (self.aligned.mean, self.aligned.names),
                "columns": (self._expected_under, self.matrix.columns),
            },
        )
        now, steps = self._by_series(self._z)[:, :, -1], np.arange(1, years + 1)
        values = np.stack([summarise(self._ahead(now, step[None])) for step in steps], axis=1)
        index = pd.MultiIndex.from_product(
            [self._labels, self._years[-1] + self._step * steps], names=self.matrix.rows.names
        )
        return pd.DataFrame(values.reshape(len(index), len(columns)), index, columns)

    def _expected_under(self, on: np.ndarray) -> np.ndarray:
        """(row, column) expected cells, when the slots are on with these (draw, row, slot) odds."""
        total = np.zeros((on.shape[1], len(self.matrix.columns)))
        for own, logs, bias in zip(on, self._log_loadings, self._bias, strict=True):
            loadings = np.exp(logs, dtype=float)
            if self._binary:
                total += 1 - np.exp(-bias) * (1 + own[..., None] * np.expm1(-loadings)).prod(1)
            else:
                total += bias + own @ loadings
        return total / len(on)

    def periods(self) -> pd.Series:
        """Each row's year."""
        return pd.Series(self.matrix.rows.get_level_values(1), self.data.index)

    def one_step(self, later: pd.DataFrame) -> None:
        """None, since a year's cells move the loadings too far for any reweighing."""

    def backtest(self, years: int = 5, *, random_seed: Any = 0) -> pd.DataFrame:
        """Refit without the final `years`, and `score` each of their rows that has a known cell.

        It shows how forecasts fade with distance; `lfo` judges those of one year ahead.
        """
        from bayeszoo.inference.comparison import doubtful_refits, refitted
        from bayeszoo.inference.sampling import generator

        if len(self._years) < 3:
            raise InputError("A backtest needs at least three years: two to fit, and one to score.")
        check_count("years", years, 1, len(self._years) - 2)
        ahead = self._places(self.matrix) - (len(self._years) - 1 - years)
        held_out = (ahead > 0) & self._known.any(1)
        if not held_out.any():
            raise InputError(f"No cell is known in the final {years} years.")
        refit = refitted(self, self.data[ahead <= 0], generator(random_seed))
        doubtful_refits(self, [refit.diagnose().ok])
        scores = refit.score(self.data[held_out])
        return pd.DataFrame({"ahead": ahead[held_out], "score": scores}, scores.index)

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Whole series, drawn at random and numbered."""
        years = table.index.unique(1)
        if rows % len(years):
            raise InputError(
                f"Option 'rows' counts series times years, so it must be a multiple of "
                f"{len(years)}, not {rows}."
            )
        chosen = rng.integers(len(table) // len(years), size=rows // len(years))
        index = pd.MultiIndex.from_product([range(len(chosen)), years], names=table.index.names)
        return table.iloc[np.add.outer(chosen * len(years), range(len(years))).ravel()].set_axis(
            index
        )
