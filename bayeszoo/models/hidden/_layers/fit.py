"""What can be asked of a fitted stack of hidden layers."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.labels import YES_NO, places
from bayeszoo.errors import InputError, check_count, choose, unknown
from bayeszoo.inference.diagnostics import BAND, band
from bayeszoo.inference.kernels.layers.stack import filtered, infer, joint_chain, likeliest
from bayeszoo.inference.kernels.normals import quantiles
from bayeszoo.inference.result import stored
from bayeszoo.models._partition import evenly
from bayeszoo.models.hidden._layers.draws import Stacks
from bayeszoo.models.hidden._layers.series_fit import SeriesFit
from bayeszoo.models.hidden._layers.visits import Visits, normal_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayeszoo.models.networks import Network

_DRAWS = 400  # behind the states, risks and forecasts
_RESULT_CELLS = 40_000_000
_USED = 0.05  # share of the time, above which a regime counts


def _estimates(draws: np.ndarray, index: pd.Index) -> pd.DataFrame:
    draws = draws.reshape(len(draws), -1)
    return pd.DataFrame({"mean": draws.mean(0)} | band(draws), index)


class LayerFit(SeriesFit):
    """Fitted hidden layers, numbered from 1 at the bottom.

    Bottom states are numbered from 0 by their mean of the `marker`, and those above by the mean
    state that they lead the layer below to. New `rows` are whole series, each from its beginning.
    """

    multimodal = True

    @cached_property
    def _all(self) -> Stacks:
        return self._stacks(self.idata["posterior"].to_dataset())

    def _few(self, cells: int) -> Stacks:
        """Evenly spaced draws, each to be paired with so many `cells`."""
        return self._all[evenly(len(self._all), min(_DRAWS, max(_RESULT_CELLS // cells, 20)))]

    @property
    def cells(self) -> int:
        """See `Fit.cells`."""
        return len(self.visits.follows) * int(np.prod(self.options["layers"])) ** 2 // 16

    @stored
    def quantities(self) -> xr.Dataset:
        """The bottom states' parameters and shares of the time, and each layer's persistence."""
        stacks, coords, found = self._all, self.model.coords, {}
        state = coords["layer_1"]
        for name, values in {"mean": stacks.mu, "sd": stacks.sd}.items():
            if values.size:
                found[name] = self._by_draw(
                    values, state=list(state), column=list(coords["measure"])
                )
        if stacks.profiles.size:
            levels = list(coords["level"])
            found["chance"] = self._by_draw(stacks.profiles, state=list(state), level=levels)
        lengths = np.diff(self.visits.series().edges)
        joint = stacks.occupancy(lengths)
        found["share"] = self._by_draw(stacks.of_layer(joint, 1), state=list(state))
        stays = []
        for layer, moves in enumerate(stacks.moves, 1):
            stay, weights = np.diagonal(moves, 0, -2, -1), stacks.of_layer(joint, layer)
            if stay.ndim == 3:
                stay = np.einsum("da,das->ds", stacks.of_layer(joint, layer + 1), stay)
            stays.append((stay * weights).sum(1))
        found["persistence"] = self._by_draw(np.stack(stays, 1), layer=range(1, len(stays) + 1))
        if self.options["sparse"]:
            found["regimes"] = self._by_draw((stacks.of_layer(joint, len(stays)) > _USED).sum(1))
        if "log_likelihood" in self.idata["sample_stats"]:
            found["log_likelihood"] = self.idata["sample_stats"].dataset["log_likelihood"]
        return xr.Dataset(found)

    def _check_layer(self, layer: int) -> None:
        check_count("layer", layer, 1, len(self.options["layers"]))

    def transitions(self, layer: int = 1) -> pd.DataFrame:
        """The probability of each move in one step, under each state of the layer `above`."""
        self._check_layer(layer)
        moves = self._all.moves[layer - 1]
        names = ["above", "state", "next"][4 - moves.ndim :]
        index = pd.MultiIndex.from_product(map(range, moves.shape[1:]), names=names)
        return _estimates(moves, index)

    def states(
        self, rows: Any = None, *, given: Literal["all", "past"] = "all", layer: int | None = None
    ) -> pd.DataFrame:
        """Each visit's probability of each state, with columns by (layer, state).

        They are smoothed, `given` "all" of the subject's visits, or filtered, given the "past" and
        present ones. With a `layer`, the columns are its states.
        """
        smooth = choose("choice of 'given'", given, {"all": True, "past": False})
        table = self._table(rows)
        visits, stacks = Visits.of(table, self.options), self._few(len(table))
        series = visits.series()
        own = (
            infer(series, stack, True)[0][visits.slices] if smooth else filtered(series, stack)[0]
            for stack in stacks
        )
        joint = visits.by_row(sum(own, np.zeros(1)))
        found = {
            at: pd.DataFrame(stacks.of_layer(joint / len(stacks), at), table.index)
            for at in range(1, len(stacks.layers) + 1)
        }
        if layer is None:
            return pd.concat(found, axis=1, names=["layer", "state"])
        self._check_layer(layer)
        return found[layer].rename_axis(columns="state")

    def _typical(self) -> Stacks:
        """The posterior mean, as one draw."""
        draws = self._all

        def mean(values: np.ndarray) -> np.ndarray:
            return values.mean(0, keepdims=True)

        emissions = mean(draws.mu), mean(draws.sd), mean(draws.profiles)
        return Stacks(
            [*map(mean, draws.starts)], [*map(mean, draws.moves)], *emissions, draws.sizes
        )

    def path(self, rows: Any = None) -> pd.DataFrame:
        """Each layer's state on the likeliest joint path (Viterbi's), at the posterior mean."""
        table = self._table(rows)
        visits, stack = Visits.of(table, self.options), next(iter(self._typical()))
        joint = likeliest(visits.series(), stack)[visits.by_row(visits.slices)]
        states = np.column_stack(np.unravel_index(joint, self._all.layers, order="F"))
        return pd.DataFrame(
            states, table.index, pd.RangeIndex(1, states.shape[1] + 1, name="layer")
        )

    def _event(self, level: Any) -> int:
        """The outcome's level whose risk is wanted."""
        name = self.options["outcome"]
        if (levels := self.options["levels"].get(name)) is None:
            raise InputError("A risk needs a categorical column as the option 'outcome'.")
        if level is None:
            said = places(levels, YES_NO)
            if len(levels) != 2 or said.min() < 0:
                raise InputError(f"Say which `level` of {name!r} is the event: one of {levels}.")
            return int((said % 2).argmax())
        if (place := int(places([level], levels)[0])) < 0:
            raise unknown(f"level of {name!r}", level, levels)
        return place

    def risk(
        self, rows: Any = None, *, steps: int = 0, within: bool = False, level: Any = None
    ) -> pd.DataFrame:
        """At each visit, the outcome's probability so many `steps` later, with its 89% interval.

        It uses the subject's measurements up to that visit, and no value of the outcome. With
        `within`, it is the probability of at least one event in the next `steps`. The event is the
        `level` that says yes, unless another is named.
        """
        check_count("steps", steps, int(within))
        event, table, outcome = self._event(level), self._table(rows), self.options["outcome"]
        visits, stacks = Visits.of(table, self.options), self._few(len(table))
        chances = stacks.items()[self._place(outcome) - stacks.mu.shape[-1]][..., event]
        series, risks = visits.series(self._place(outcome)), []
        for stack, own in zip(stacks, chances, strict=True):
            now, moves = filtered(series, stack)[0], joint_chain(stack).chances[:-1]
            own = np.resize(own, len(moves))
            ahead = np.zeros(len(moves)) if within else own
            for _ in range(steps):
                ahead = moves @ (own + (1 - own) * ahead if within else ahead)
            risks.append(visits.by_row(now @ ahead))
        return _estimates(np.array(risks), table.index)

    def forecast(self, steps: int = 1, rows: Any = None) -> pd.DataFrame:
        """Each subject's measurements, up to so many `steps` after their last visit.

        A normal column has its predictive mean and 89% interval. A level of a categorical one has
        its probability, and that probability's interval.
        """
        check_count("steps", steps, 1, 1000)
        visits = Visits.of(self._table(rows), self.options, ahead=steps)
        wanted = (visits.series().edges[1:, None] + np.arange(-steps, 0)).ravel()
        series, stacks = visits.series(), self._few(len(wanted) * self.options["layers"][0])
        weights = np.array([stacks.of_layer(infer(series, s, False)[0][wanted], 1) for s in stacks])
        names = [visits.subjects.name, "ahead"]
        index = pd.MultiIndex.from_product([visits.subjects, range(1, steps + 1)], names=names)
        found = {}
        for j, name in enumerate(normal_columns(self.options)):
            mu, sd = stacks.mu[..., j].reshape(1, -1), stacks.sd[..., j].reshape(1, -1)
            mixtures = weights.swapaxes(0, 1).reshape(len(wanted), -1) / len(stacks)
            low, high = np.vstack([quantiles(mu, sd, BAND, own) for own in mixtures]).T
            found[name] = pd.DataFrame({"mean": mixtures @ mu[0], "low": low, "high": high}, index)
        for j, level in enumerate(self.model.coords["level"]):
            found[level] = _estimates(
                np.einsum("dns,ds->dn", weights, stacks.profiles[..., j]), index
            )
        table = pd.concat(found, names=["column"]).reorder_levels([1, 2, 0])
        return table.iloc[np.arange(len(table)).reshape(len(found), -1).T.ravel()]

    def compare_depths(self, ic: str = "loo", *, random_seed: Any = 0) -> pd.DataFrame:
        """`bz.compare` of this stack, its bottom layer alone, and a flat chain on as many states.

        The column `verdict` says plainly whether depth helps.
        """
        from bayeszoo.models.hidden._layers.depths import compare_depths

        return compare_depths(self, ic, random_seed)

    def to_network(self) -> "Network":
        """Two slices at the posterior mean, as a `Network` with `to_bif`; if all is categorical."""
        from bayeszoo.models.hidden._layers.unrolled import two_slices

        if normal := normal_columns(self.options):
            raise InputError(f"A network needs categorical columns, and {normal[0]!r} is not one.")
        return two_slices(self._typical()[0], self.options["levels"])

    def plot(self, kind: str = "states", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw a `layer`'s "states" for all subjects or its "transitions", or one "subject".

        The last takes the `subject`, and shows its marker above a ribbon for each layer.
        """
        from bayeszoo.models.hidden._layers.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        means, visits = self.quantities().mean(["chain", "draw"]), self.visits
        sizes, stay = self.options["layers"], means["persistence"].values
        lines = [
            f"{len(visits.subjects):,} series, with {len(visits.follows):,} steps in all. The "
            f"bottom states are in order of {self.options['marker']}.",
            *(
                f"Layer {at + 1} has {size} states, and keeps its state in {stay[at]:.0%} of steps."
                for at, size in enumerate(sizes)
            ),
        ]
        if "regimes" in means:
            law = np.bincount(self.quantities()["regimes"].values.ravel())
            lines.append(
                f"Of the top layer's states, most probably {law.argmax()} hold over {_USED:.0%} of "
                f"the time (probability {law.max() / law.sum():.2f})."
            )
        if len(sizes) > 1:
            lines.append("To see whether the upper layers earn their place, use compare_depths().")
        if np.ptp(np.diff(visits.series().edges)):
            lines.append(
                "The series differ in length. If subjects leave because of a state that has not "
                "yet shown, the moves into it are underestimated."
            )
        parts = [means["share"].to_pandas().rename("share")]
        parts += [means[name].to_pandas() for name in ("mean", "chance") if name in means]
        return lines, pd.concat(parts, axis=1).T.rename_axis(columns="state")
