"""The features that a fit found."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError, check_count
from bayeszoo.inference import large
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.inference.record import ARRAY_BYTES
from bayeszoo.models._buffets import share_table, summarised
from bayeszoo.models.features._align import Aligned, Alignment
from bayeszoo.models.features._posterior import BuffetFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class FeatureFit(BuffetFit):
    """A posterior over which rows have which features, and what each feature adds."""

    @cached_property
    def _alignment(self) -> tuple[Alignment, Aligned]:
        given = self.row_draws(), self._buffets, self._eligible(self._values(None), self._parts)
        # A bias or weights that the user fixed say which side is "on".
        fixed = {data.name for data in self.model.data_vars}
        invertible = [
            part in self._biases and not fixed & {part.bias, f"{part.prefix}weights"}
            for part in self._parts
        ]
        alignment = Alignment.of(*given, invertible)
        return alignment, alignment.apply(*given)

    @property
    def aligned(self) -> Aligned:
        """The features that most of the stored draws have, matched from draw to draw."""
        return self._alignment[1]

    def _names(self) -> pd.Index:
        return pd.Index(self.aligned.names, name="feature")

    def features(self, quantile: float | None = None) -> pd.DataFrame:
        """What each feature adds to each column's latent: the mean, or a `quantile`.

        The features are those that most draws and at least three rows have, strongest first,
        without the bias.
        """
        aligned, columns = self.aligned, pd.Index(self.model.coords["latent"], tupleize_cols=False)
        draws = [aligned.weights[found, k] for k, found in enumerate(aligned.found.T)]
        values = [summarised(own, quantile) for own in draws]
        return pd.DataFrame(np.reshape(values, (-1, len(columns))), self._names(), columns)

    def noise(self) -> np.ndarray:
        """The mean noise sd of each column of `features`."""
        return np.repeat(self._population.noise.mean(0), [link.width for link in self.links])

    def shares(self) -> pd.DataFrame:
        """Each feature's share of the rows with an 89% interval, and of the draws that have it."""
        aligned = self.aligned
        eligible = self._eligible(self._values(None), self._parts).sum(1)[aligned.buffet]
        return share_table(aligned.on.sum(1) / eligible, aligned.found, self._names())

    def activations(self, rows: Any = None) -> pd.DataFrame:
        """The probability that each fitted row, or each of the new `rows`, has each feature."""
        alignment, aligned = self._alignment
        on, index = aligned.on, self.data.index
        if rows is not None:
            rows = self.new_rows(rows)
            eligible = self._eligible(self._values(rows), self._parts)
            on, index = alignment.on(self.row_draws(rows).design, eligible), rows.index
        return pd.DataFrame(on.sum(0) / aligned.found.sum(0), index, self._names())

    def patterns(self, most: int | None = 10) -> pd.DataFrame:
        """The `most` common combinations of features, and how many rows are expected in each."""
        if most is not None:
            check_count("most", most, 1)
        on = self.aligned.on
        words = np.packbits(np.pad(on, ((0, 0), (0, 0), (0, 1))), axis=-1)
        kinds, counts = np.unique(words.view(f"V{words.shape[-1]}"), return_counts=True)
        top = np.argsort(-counts, kind="stable")[:most]
        bits = large.unpacked(kinds[top].view(np.uint8).reshape(len(top), -1), on.shape[-1] + 1)
        table = pd.DataFrame(bits[:, :-1].astype(int), columns=self.aligned.names)
        return table.assign(size=counts[top] / len(on)).rename_axis("pattern")

    def similarity(self, rows: Any = None) -> pd.DataFrame:
        """The expected number of listed features that two rows share; `rows` picks by label."""
        index = self.data.index
        at = np.arange(len(index))
        if rows is not None:
            if not (pd.api.types.is_list_like(rows) and len(labels := pd.Index(rows))):
                raise InputError(f"Option 'rows' must list some rows' labels, not {rows!r}.")
            if absent := labels[index.unique().get_indexer(labels) < 0].tolist():
                raise InputError(f"Option 'rows' names {absent[0]!r}, which was not fitted.")
            at = index.get_indexer_for(labels)
        if 8 * len(at) ** 2 > ARRAY_BYTES:
            raise InputError(f"{len(at):,} rows are too many to pair up; pick some with rows=.")
        on = self.aligned.on[:, at]
        wide = on.transpose(1, 0, 2).reshape(len(at), -1).astype(np.float32)
        return pd.DataFrame((wide @ wide.T).astype(float) / len(on), index[at], index[at])

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """How many features there are, and each one's share and strongest columns."""
        table, counts = self.shares(), self._population.size > 0
        low, high = np.quantile(counts.sum(1), BAND, method="nearest")
        lines = [
            f"Features that most draws agree on: {len(table)}. With the smallest and those that "
            f"come and go, a draw has {low} to {high} (89% interval)."
        ]
        if self.diagnose().max_rhat > 1.1:
            lines.append(
                "The chains settled on different features, so this list is partial. Imputations "
                "and predictions pool the chains, so more chains help more than longer ones."
            )
        table["strongest"] = [
            ", ".join(
                f"{'+-'[int(w.iloc[i] < 0)]}{w.index[i]}"
                for i in np.argsort(-w.abs().to_numpy())[:3]
            )
            for _, w in (self.features() / self.noise()).iterrows()
        ]
        return lines, table

    def plot_features(
        self, *, shape: tuple[int, int] | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Each feature's weights: as a row of a heat map, or as an image of this `shape`."""
        from bayeszoo.models.features._plots import features

        return features(self, shape, ax)

    def plot(self, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """See `plot_features`."""
        return self.plot_features(ax=ax, **options)
