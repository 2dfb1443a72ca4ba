"""A posterior over a stream's change points."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets.columns import as_list, as_table
from bayeszoo.errors import check_share, choose, some
from bayeszoo.inference import units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit, Pointwise, stored
from bayeszoo.inference.sampling import generator
from bayeszoo.models.networks._bins import binned
from bayeszoo.models.networks._decision import Decision, class_probabilities, decide, draw_classes
from bayeszoo.models.networks._drift.batches import Batches
from bayeszoo.models.networks._drift.detector import Nodes
from bayeszoo.models.networks._drift.monitor import Monitor
from bayeszoo.models.networks._drift.runs import RunLengths
from bayeszoo.models.networks._drift.segments import Segments
from bayeszoo.models.networks._rules import position
from bayeszoo.models.networks._stack import Networks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DRAWS, _CELLS_BY_DRAWS = 2000, 20_000_000  # that get tables
_JUDGED = 5  # of the changes


class DriftFit(Fit):
    """New rows belong to the batch of their time; with none or a later one, to the next batch."""

    @classmethod
    def large_in(cls, model: pm.Model) -> tuple[str, ...]:
        """The missing labels."""
        return ("gaps",)

    @cached_property
    def stream(self) -> Batches:
        """The fitted rows, as the graph has them."""
        return Batches.of(self.data, self.options)

    def changes(self) -> pd.DataFrame:
        """Batch by node: the probability that its table is new in that batch."""
        stream = self.stream
        return pd.DataFrame(self._variable("change").mean(0), stream.times[1:], stream.groups)

    def alarms(self, threshold: float = 0.5) -> pd.DataFrame:
        """The changes that have more than this probability, to within a batch either way.

        `probability` is that of the batch itself, and `nearby` counts its neighbours too.
        """
        check_share("threshold", threshold)
        draws, chances = self._variable("change") > 0, self.changes()
        padded = np.pad(draws, ((0, 0), (1, 1), (0, 0)))
        nearby = (draws | padded[:, 2:] | padded[:, :-2]).mean(0)
        edged = np.pad(exact := chances.to_numpy(), ((1, 1), (0, 0)))
        peaks = ((exact > edged[:-2]) & (exact >= edged[2:])) | (exact > threshold)
        batch, node = np.nonzero(peaks & (nearby > threshold))
        found = {"batch": chances.index[batch], "node": chances.columns[node]}
        return pd.DataFrame(
            found | {"probability": exact[batch, node], "nearby": nearby[batch, node]}
        )

    def table(self, node: Hashable) -> pd.DataFrame:
        """A node's posterior mean table in each batch: its states, by batch and parents."""
        stream, segments = self.stream, self._segments
        names, states = stream.patterns.items, stream.patterns.outcomes
        at = position(names, node)
        parents, cells = np.flatnonzero(stream.dag[:, at]), np.diff(stream.layout.starts)[at]
        means = [
            np.exp(segments.first.cells[starts[:, at, None] + np.arange(cells)]).mean(0)
            for starts in segments.starts[:-1]
        ]
        index = pd.MultiIndex.from_product(
            [stream.times, *(states[p].rename(names[p]) for p in parents)]
        )
        index = index if len(parents) else stream.times
        return pd.DataFrame(
            np.reshape(means, (len(index), -1)), index, states[at].rename(names[at])
        )

    def prequential(self) -> pd.DataFrame:
        """Each batch as the run-length filter predicts it from those before, with its alarms."""
        return self._monitor.history()

    @cached_property
    def _monitor(self) -> Monitor:
        stream = self.stream
        parts = np.split(stream.codes, np.bincount(stream.batch).cumsum()[:-1])
        fixed = (
            "hazard" in self.model.named_vars and self.model["hazard"] not in self.model.free_RVs
        )
        detector = RunLengths(
            Nodes(stream.patterns.items, stream.patterns.sizes, stream.classes),
            parts[0],
            stream.dag,
            scope=self.options["scope"],
            hazard=float(self._variable("hazard").mean()) if fixed else None,
            shape=float(self._variable("dirichlet_shape").mean()),
        )
        monitor = Monitor(detector, parts[0], stream.times[0], len(parts))
        for codes, time in zip(parts[1:], stream.times[1:], strict=True):
            monitor.step(codes, time)
        return monitor

    def _pointwise_draws(self) -> xr.Dataset:
        """The draws that have tables."""
        kept, stream = self._kept_draws, self.stream
        changes = self._variable("change").mean(0).sum(0) + 2
        cells = (changes * np.diff(stream.layout.starts)).sum() + stream.times.size * len(
            stream.dag
        )
        most = max(100, min(_MOST_DRAWS, int(_CELLS_BY_DRAWS // cells)))
        return kept.isel(
            draw=slice(None, None, -(-kept.sizes["chain"] * kept.sizes["draw"] // most))
        )

    def thinned(self, cells: int) -> xr.Dataset:
        """The draws that have tables, however many `cells` they meet."""
        return self._pointwise_draws()

    @cached_property
    def _segments(self) -> Segments:
        rng, stream, tabled = self._rng(1), self.stream, self._positions(self._pointwise_draws())
        change, gaps = self._variable("change")[tabled] > 0, np.zeros((len(tabled), 0), int)
        if stream.latent.any():
            gaps = self._kept("gaps")[np.searchsorted(self._positions(self._kept_draws), tabled)]
        # Changes that the user fixed leave no hazard, and then none is foreseen.
        hazard = self._variable("hazard")[tabled] if "hazard" in self.model.named_vars else 0
        coming = rng.random(change[:, :1].shape) < np.reshape(hazard, (-1, 1, 1))
        changes = np.concatenate([np.ones_like(coming), change, coming], 1)
        changes = np.broadcast_to(changes, (*changes.shape[:2], len(stream.dag)))
        return Segments.drawn(rng, stream, changes, gaps, self._variable("dirichlet_shape")[tabled])

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """With their numbers cut into the fitted terms."""
        named = [name for name in self.data.columns if isinstance(name, str)]
        if not isinstance(rows, np.ndarray | list):
            rows = as_table(rows, named[:-1], [n for n in named[:-1] if n not in self._cuts])
        return binned(super().new_rows(rows), self._cuts)

    @property
    def _cuts(self) -> dict[Hashable, list[float]]:
        return self.options["discretize"] or {}

    def _blocks(self, rows: pd.DataFrame) -> tuple[list[tuple[Networks, np.ndarray]], np.ndarray]:
        """The rows' codes by batch, each with its networks; and each row's place among them."""
        stream, absent = self.stream, [n for n in as_list(self.options["outcome"]) if n not in rows]
        codes = stream.patterns.like(rows.reindex(columns=[*rows.columns, *absent]))
        batch, size = stream.place(rows), max(1, units.BLOCK_CELLS // len(self._segments.first))
        order = np.argsort(batch, stable=True)
        edges = np.union1d(np.flatnonzero(np.diff(batch[order])) + 1, range(size, len(rows), size))
        parts = np.split(order, edges.astype(int))
        return [(self._segments[batch[part[0]]], codes[part]) for part in parts], order.argsort()

    def _by_row(
        self, rows: Any, answer: Callable[[Networks, np.ndarray, list[int]], np.ndarray]
    ) -> tuple[np.ndarray, pd.Index]:
        rows = self.data if rows is None else self.new_rows(rows)
        blocks, place = self._blocks(rows)
        return np.concatenate([answer(*b, self.stream.classes) for b in blocks])[place], rows.index

    @property
    def _labels(self) -> dict[Hashable, pd.Index]:
        patterns = self.stream.patterns
        return {patterns.items[node]: patterns.outcomes[node] for node in self.stream.classes}

    def probabilities(self, rows: Any = None) -> pd.DataFrame:
        """Row by class and label: its probability given the row's features."""
        values, index = self._by_row(rows, lambda *given: np.hstack(class_probabilities(*given)))
        pairs = [(name, label) for name, known in self._labels.items() for label in known]
        return pd.DataFrame(values, index, pd.MultiIndex.from_tuples(pairs))

    def classify(self, rows: Any = None, decision: Decision = "joint") -> pd.DataFrame:
        """Each row's likeliest labels given its features; if "marginal", class by class."""
        codes, index = self._by_row(rows, partial(decide, decision=decision))
        by_class = zip(self._labels.items(), codes.T, strict=True)
        labels = {name: pd.Categorical.from_codes(own, known) for (name, known), own in by_class}
        return pd.DataFrame(labels, index)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Posterior predictive draws of the classes, given the features."""
        rng, draws = generator(random_seed), self._pointwise_draws()
        rows = self.data if rows is None else self.new_rows(rows)
        units.check_size("The predictions", draws, len(rows) * len(self._labels))
        codes, index = self._by_row(rows, lambda *given: draw_classes(rng, *given).swapaxes(0, 1))
        coords = {"chain": draws["chain"], "draw": draws["draw"], "row": plain_labels(index)}
        codes = codes.T.reshape(-1, draws.sizes["chain"], draws.sizes["draw"], len(index))
        by_class = zip(self._labels.items(), codes, strict=True)
        drawn = {name: (list(coords), known.to_numpy()[own]) for (name, known), own in by_class}
        return xr.Dataset(drawn, coords)

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Of whole rows under their segments' tables, with missing cells summed out."""
        blocks, place = self._blocks(self.data if rows is None else rows)
        at = np.searchsorted(self._positions(self._pointwise_draws()), self._positions(posterior))

        def logs() -> Iterator[np.ndarray]:
            for networks, codes in blocks:
                terms = networks[at].log_probabilities(codes)
                yield terms.reshape(posterior.sizes["chain"], -1, len(codes))

        return Pointwise(logs(), place)

    def periods(self) -> pd.Series:
        """Each row's batch."""
        return self.data[self.options["time"]]

    def one_step(self, later: pd.DataFrame) -> None:
        """None, since a draw has tables for one coming batch only."""

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """As many batches, as far as the rows go."""
        return table.iloc[np.arange(rows) * len(table) // rows].reset_index(drop=True)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """With every cell known."""
        rows = Batches.of(table, options).patterns.table(drawn["y"], table.index)
        return pd.concat([rows, table[options["time"]]], axis=1)

    @stored
    def quantities(self) -> xr.Dataset:
        """The hazard, the number of changes, and those on which the chains differ most."""
        posterior, stats = self.idata["posterior"].to_dataset(), self.idata["sample_stats"]
        found = dict(posterior.drop_vars("change", errors="ignore").items())
        change = self._variable("change")
        found["n_changes"] = self._by_draw(change.sum((1, 2)))
        if "log_likelihood" in stats:
            found["log_likelihood"] = self._by_draw(np.asarray(stats["log_likelihood"]).round(6))
        spread = change.reshape(posterior.sizes["chain"], -1, *change.shape[1:]).mean(1).var(0)
        worst = np.argsort(-spread, axis=None, stable=True)[: min(_JUDGED, (spread > 0).sum())]
        if len(worst):
            batch, node = np.unravel_index(worst, spread.shape)
            pairs = zip(self.stream.groups[node], self.stream.times[batch + 1], strict=True)
            labels = [f"{name} at {time}" for name, time in pairs]
            found["change"] = self._by_draw(change[:, batch, node], point=labels)
        return xr.Dataset(found)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The likely changes."""
        stream, alarms = self.stream, self.alarms()
        unlabelled = (stream.codes[:, stream.classes] < 0).any(1).mean()
        lines = [
            f"{len(stream.times):,} batches; {unlabelled:.0%} of the rows lack a label of "
            f"{some(self._labels)}.",
            f"Changes that are likelier than not, to within a batch: {len(alarms) or 'none'}.",
        ]
        return lines, alarms if len(alarms) else super().findings()[1]

    def plot(self, kind: str = "changes", *, ax: "Axes | None" = None) -> "Figure":
        """The heat map of "changes", or the `prequential` "accuracy" with the filter's alarms."""
        from bayeszoo.models.networks._drift import plots

        kinds = {
            "changes": lambda: plots.heat_map(self.changes(), "probability of a change", ax),
            "accuracy": lambda: plots.accuracy(self.prequential(), ax),
        }
        return choose("plot", kind, kinds)()
