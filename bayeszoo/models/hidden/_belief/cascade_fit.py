"""What can be asked of a fitted cascade."""

from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.inference.diagnostics import band
from bayeszoo.models.hidden._belief.fit import BeliefFit

_OFTEN = 0.5


class CascadeFit(BeliefFit):
    """A belief network in layers, numbered from 1 above the columns."""

    def _widths(self) -> np.ndarray:
        """(draw, layer): the active units."""
        return (
            self._active[:, self._visible :]
            .reshape(len(self._active), self.options["layers"], -1)
            .sum(2)
        )

    def _structure(self) -> dict[str, np.ndarray]:
        widths, found = self._widths(), super()._structure()
        layers = np.arange(1, widths.shape[1] + 1)
        found["depth"] = ((widths > 0) * layers).max(1)
        if self.options["extended"]:
            layer = np.append(np.zeros(self._visible), layers.repeat(self.options["truncation"]))
            skipping = (self._edges & (layer[:, None] - layer > 1)).sum((1, 2))
            found["skipping_share"] = skipping / np.maximum(found["n_edges"], 1)
        return found

    def _bands(self) -> dict[str, list[Any]] | None:
        position, names = list(self._beliefs)[self._typical], self._names()
        stops = self._visible + np.append(0, self._widths()[position].cumsum())
        layers = {
            f"layer {k}": names[stops[k - 1] : stops[k]] for k in range(len(stops) - 1, 0, -1)
        }
        return layers | {"columns": names[: self._visible]}

    def layers(self) -> pd.DataFrame:
        """By layer: the probability that it is `active`, and its mean `width` with its interval."""
        widths = self._widths()
        table = {"active": (widths > 0).mean(0), "width": widths.mean(0)} | band(widths)
        return pd.DataFrame(table, pd.RangeIndex(1, widths.shape[1] + 1, name="layer"))

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        (lines, table), layers = super().findings(), self.layers()
        lines.insert(
            1,
            f"Mean widths, from the bottom up: {', '.join(map('{:.1f}'.format, layers['width']))}.",
        )
        if (top := layers["active"].iloc[-1]) > _OFTEN:
            lines.append(
                f"The top layer is active in {top:.0%} of the posterior, so the network may want "
                f"to be deeper; compare it with layers={len(layers) + 1}."
            )
        return lines, table
