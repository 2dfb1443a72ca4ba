"""What is kept of a model's draws, and the ArviZ groups that they make."""

from collections.abc import Collection

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.errors import InputError
from bayeszoo.inference.chains import Trace, join
from bayeszoo.inference.graph import Point, labelled, over_draws, point_function
from bayeszoo.inference.large import GROUP, LargeVariables

ARRAY_BYTES = 2 * 10**9
"""The most that the stored draws, or any other result, may take."""


class Record:
    """For a run of this `shape`, (chain, draw), which it refuses if that would take too much room.

    If `holds_large`, the sampler has every draw of the `large` variables until it is done.
    """

    def __init__(
        self,
        model: pm.Model,
        point: Point,
        large: Collection[str],
        shape: tuple[int, int],
        holds_large: bool = False,
    ) -> None:
        self._model, self.large = model, LargeVariables(model, large, point, shape[1])
        named = (*model.free_RVs, *model.deterministics)
        self._recorded = [variable for variable in named if variable not in self.large.variables]
        held = self._recorded + self.large.variables * holds_large
        example = point_function(model, {variable.name: variable for variable in held})(point)
        self.bytes = sum(value.nbytes for value in example.values()) * shape[0] * shape[1]
        if self.bytes > ARRAY_BYTES:
            largest = max(example, key=lambda name: example[name].nbytes)
            raise InputError(
                f"The draws would take {self.bytes / 1e9:.1f} GB, mostly for {largest!r} of "
                f"shape {example[largest].shape}, and the limit is {ARRAY_BYTES / 1e9:g} GB; ask "
                "for fewer draws or a smaller model."
            )

    def groups(self, traces: list[Trace], batch: int) -> dict[str, xr.Dataset]:
        """The posterior, `sample_stats` and any large variables. For `batch`, see `over_draws`."""
        model, shape = self._model, (len(traces), traces[0].draws)
        drawn = join(traces).values
        given = {v: drawn[v.name] for v in model.value_vars if v.name in drawn}
        wanted = [v for v in self._recorded if v not in self.large.derived]
        values = over_draws(model.replace_rvs_by_values(wanted), given, shape[0] * shape[1], batch)
        drawn |= {variable.name: value for variable, value in zip(wanted, values, strict=True)}
        posterior = {
            name: np.require(drawn[name], None, ["C", "W"]).reshape(*shape, *drawn[name].shape[1:])
            for name in (variable.name for variable in self._recorded)
        }
        stats = {
            name: np.stack([trace.stats[name] for trace in traces]) for name in traces[0].stats
        }
        stats.setdefault("diverging", np.zeros(shape, bool))
        parts = {"posterior": posterior, "sample_stats": stats}
        groups = {name: labelled(model, part, ("chain", "draw")) for name, part in parts.items()}
        if self.large.variables:
            groups[GROUP] = self.large.as_group([trace.large for trace in traces])
        return groups
