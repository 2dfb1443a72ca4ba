"""Predictions, scores and simulation, by listener and by step."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import column
from bayeszoo.datasets.labels import spelling
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.revisions import draw_answers
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.units import check_size
from bayeszoo.models.dynamics._opinions.minds import TERMS, Minds, rule_code
from bayeszoo.models.dynamics._opinions.resolve import check_cells
from bayeszoo.models.dynamics._opinions.talks import Layout, Talks
from bayeszoo.models.mixtures._groups import Groups

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_INTEGRATED_DRAWS = 1000


class RowsFit(Fit):
    """A unit is a listener. New rows of a fitted conversation take up from its earlier steps."""

    @cached_property
    def _layout(self) -> Layout:
        return Layout.of(self.options)

    @cached_property
    def _people(self) -> Groups:
        return self._layout.people(self.data)

    @cached_property
    def _talks(self) -> Talks:
        return self._layout.read(self.data, self._people)

    @cached_property
    def _minds(self) -> Minds:
        options, count = self.options, len(self._variable("tau"))
        logit, width, shape = TERMS[options["rule"]]

        def value(name: str, *size: int) -> np.ndarray:
            known = name in self.model.named_vars
            return self._variable(name) if known else np.ones((count, *size))

        names = logit, f"{logit}_sd", width, f"{width}_sd", shape, "tau", "stay"
        return Minds(
            np.column_stack([value(name) for name in names]).astype(float),
            value(f"own_{logit}", len(self._people)),
            value(f"own_{width}", len(self._people)),
            rule_code(options["rule"], options["moments"]),
            np.array([*options["bounds"], options["resolution"]]),
        )

    def _new(self, table: pd.DataFrame) -> Talks:
        check_cells(table, self.options)
        return self._layout.continued(self.data, table, self._people)

    @property
    def unit(self) -> str:
        """See `Fit.unit`."""
        return "listener"

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        if len(labels := plain_labels(self._people.index)) < 2:
            raise InputError("There is one listener only, so none can be left out; use `lfo`.")
        return xr.DataArray(np.arange(len(labels)), {"listener": labels}, "listener")

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        talks, (low, high, step) = self._talks, self._minds.scale
        columns = talks.unsorted(np.array([talks.who, talks.before, talks.after]))
        return f"listeners' answers from {low:g} to {high:g} by {step:g}", fingerprints(columns)

    def thinned(self, cells: int) -> xr.Dataset:
        """About a thousand draws, since each costs a quadrature for every listener."""
        posterior = self.idata["posterior"].to_dataset()
        every = posterior.sizes["chain"] * posterior.sizes["draw"] // _INTEGRATED_DRAWS
        return posterior.isel(draw=slice(None, None, max(every, 1)))

    def _pointwise_draws(self) -> xr.Dataset:
        return self.thinned(len(self.data))

    @cached_property
    def _integrated(self) -> dict[bytes, np.ndarray]:
        """The fitted listeners' terms at the draws last asked for, which the criteria share."""
        return {}

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Listeners' own terms are integrated out, but among new `rows` fitted ones keep theirs."""
        draws = self._positions(posterior)
        minds, shape = (
            self._minds.at(draws),
            (posterior.sizes["chain"], posterior.sizes["draw"], -1),
        )
        if rows is None:
            if (key := draws.tobytes()) not in self._integrated:
                self._integrated.clear()
                self._integrated[key] = minds.by_listener(self._talks)
            return Pointwise(iter([self._integrated[key].reshape(shape).copy()]))
        talks, blocks = self._new(rows), []
        known = talks.who < len(self._people)
        if len((old := talks.at(known)).who):
            starts, parts = np.unique(old.who, return_index=True)[1], minds.split(len(old.who))
            terms = (np.where(old.place >= 0, part.by_row(old), 0) for part in parts)
            blocks.append(np.concatenate([np.add.reduceat(own, starts, 1) for own in terms]))
        if not known.all():
            blocks.append(minds.by_listener(talks.at(~known)))
        first = np.unique(self._layout.people(rows).codes, return_index=True)[1]
        place = np.searchsorted(np.unique(talks.who), talks.unsorted(talks.who)[first])
        return Pointwise((block.reshape(shape) for block in blocks), place)

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive probability of each listener's new answers, together."""
        from bayeszoo.inference.criteria import log_predictive

        rows = self.new_rows(rows)
        blocks, place = self.pointwise(self.thinned(len(rows)), rows)
        labels = self._layout.people(rows).index.rename("listener")
        return pd.Series(log_predictive(blocks)[place], labels, name="score")

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """See `Fit.kfold`. Listeners are left out whole."""
        from bayeszoo.inference.comparison import kfold_by

        return kfold_by(
            self, self.units(), self._people.codes, type(self).score, folds, random_seed, executor
        )

    def periods(self) -> pd.Series:
        """Each row's step."""
        return times(self.data, self._layout.time)

    def one_step(self, later: pd.DataFrame) -> np.ndarray:
        """See `Fit.one_step`. A listener who has yet to appear is drawn from the population."""
        minds = self._minds.at(self._positions(posterior := super().thinned(len(later))))
        check_size("The pointwise log likelihood", posterior, len(later))
        talks, rng = self._new(later), self._rng(0)
        parts = minds.split(len(talks.who))
        return np.concatenate([talks.unsorted(part.by_row(talks, rng)) for part in parts])

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each row's answer "after", given its own `before` and `heard`.

        Within a draw, the rows of a new listener share one set of terms from the population.
        """
        table, rng = (
            self.data if rows is None else self.new_rows(rows).copy(),
            generator(random_seed),
        )
        check_size("The predictions", self.idata["posterior"].to_dataset(), len(table))
        if rows is not None:
            table[self._layout.after] = column(table, self._layout.before)
        talks, drawn = self._talks if rows is None else self._new(table), []
        for part in self._minds.split(len(talks.who)):
            target, (tau, stay) = part.targets(talks, rng), part.shared.T[5:, :, None]
            drawn.append(
                talks.unsorted(draw_answers(rng, target, tau, stay, talks.before, part.scale))
            )
        labels = plain_labels(table.index)
        after = self._by_draw(np.concatenate(drawn), row=labels)
        who = plain_labels((own := self._layout.people(table)).index)[own.codes]
        return xr.Dataset({"after": after.assign_coords(listener=("row", who))})

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Listener after listener, and then the same conversations again under new names."""
        layout = Layout.of(options)
        order = layout.read(table, layout.people(table)).place
        found = table.iloc[np.resize(order, rows)].reset_index(drop=True)
        for name in {layout.listener, options["speaker"]} - {None} if rows > len(table) else ():
            copies = enumerate(found[name])
            found[name] = [f"{spelling(who)}/{at // len(table) + 1}" for at, who in copies]
        return found

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """New answers to the same `before` and `heard`."""
        layout, table = Layout.of(options), table.copy()
        table[layout.after] = layout.read(table, layout.people(table)).unsorted(drawn["after"])
        return table
