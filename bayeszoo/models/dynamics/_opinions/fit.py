"""What can be asked of a fit of revised opinions."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from bayeszoo.datasets import labels
from bayeszoo.errors import InputError, check_count, choose
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.sampling import generator
from bayeszoo.models.dynamics._opinions import society
from bayeszoo.models.dynamics._opinions.minds import TERMS, Minds
from bayeszoo.models.dynamics._opinions.rows_fit import RowsFit
from bayeszoo.models.dynamics._opinions.talks import Talks

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PLAIN = {"logit_p": "p", "log_s": "s0", "logit_weight": "weight", "log_radius": "radius"}


class OpinionFit(RowsFit):
    """Influence, stubbornness and societies. Distances are in the scale's units; bands hold 89%."""

    @property
    def _bayesian(self) -> bool:
        return self.options["rule"] == "bayesian"

    @property
    def _stated(self) -> float:
        """A typical speaker's uncertainty, if most speakers gave one; else 0."""
        stated = self._talks.stated
        return float(np.median(stated[stated > 0])) if (stated > 0).mean() > 0.5 else 0.0

    def _plain(self, minds: Minds) -> dict[str, np.ndarray]:
        """By (draw, listener), the terms on their own scales."""
        logit, width, _ = TERMS[self.options["rule"]]
        found = {_PLAIN[logit]: expit(minds.logit)}
        if width:
            found[_PLAIN[width]] = np.exp(minds.log_width)
        if self._bayesian:
            spoken = minds.shared[:, [4]] * (self._stated or found["s0"])
            total, span = found["s0"] ** 2 + spoken**2, minds.scale[1] - minds.scale[0]
            log_odds = minds.logit + np.log(span / np.sqrt(2 * np.pi * total))
            found["cutoff"] = np.sqrt(2 * total * np.maximum(log_odds, 0))
        return found

    def quantities(self) -> xr.Dataset:
        """The typical listener's terms, the shared ones, and every listener's own.

        The `cutoff` is the gap at which a first speaker is as likely as not to know something. It
        is 0 for a listener who doubts even a speaker who agrees.
        """
        posterior = self.idata["posterior"].to_dataset()
        logit, width, shape = TERMS[self.options["rule"]]
        found = {name: self._by_draw(x) for name, x in self._plain(self._minds.typical()).items()}
        names = shape, "tau", "stay", f"{logit}_sd", f"{width}_sd", f"own_{logit}", f"own_{width}"
        return xr.Dataset(found | {name: posterior[name] for name in names if name in posterior})

    def listeners(self) -> pd.DataFrame:
        """Each listener's terms, as medians with their intervals."""
        found = {"rows": np.bincount(self._talks.who)}
        for name, draws in self._plain(self._minds).items():
            found[name] = np.median(draws, 0)
            found |= {f"{name}_{end}": x for end, x in band(draws).items()}
        return pd.DataFrame(found, self._people.index.rename("listener"))

    def influence(self, gaps: Any = None) -> pd.DataFrame:
        """The rule's shift at each gap, heard less before, in a typical listener's first exchange.

        It leaves out the chance of staying put. By default the gaps cover the fitted ones.
        """
        if gaps is None:
            gaps = np.linspace(-1, 1, 101) * abs(self._talks.gap).max()
        values = np.atleast_1d(gaps)
        plain = values.ndim == 1 and values.dtype.kind in "iuf" and 0 < len(values) <= 2000
        if not (plain and np.isfinite(values).all()):
            raise InputError(f"The gaps must be 1 to 2,000 numbers, not {gaps!r}.")
        zeros, index = np.zeros(len(values), np.int64), pd.Index(values, name="gap")
        talks = Talks(
            zeros, zeros, zeros, values.astype(float), zeros + self._stated, zeros, zeros + 1
        )
        shifts = self._minds.typical().targets(talks)
        return pd.DataFrame({"mean": shifts.mean(0)} | band(shifts), index)

    def stubbornness(self) -> pd.DataFrame:
        """By turn in a conversation, the fitted rows' mean "pull" and Bayesian "uncertainty".

        The pull is the share of the gap that the rule closes.
        """
        talks, draws = self._talks, self._positions(self._pointwise_draws())
        order = np.argsort(talks.turn, kind="stable")
        turns, starts, rows = np.unique(talks.turn[order], return_index=True, return_counts=True)
        sums = []
        for part in self._minds.at(draws).split(len(order)):
            pull, state = part.courses(talks)[..., order]
            sums.append(np.add.reduceat([pull, np.sqrt(state)], starts, axis=2))
        found, names = {"rows": rows}, ["pull", "uncertainty"][: 1 + self._bayesian]
        for name, means in zip(names, np.concatenate(sums, 1) / rows, strict=False):
            found |= {name: means.mean(0)} | {f"{name}_{end}": x for end, x in band(means).items()}
        return pd.DataFrame(found, pd.Index(turns, name="turn"))

    def network(self) -> "nx.DiGraph":
        """Who was heard by whom, among the fitted listeners."""
        import networkx as nx

        if (speaker := self.options["speaker"]) is None:
            raise InputError("The network needs the column of speakers; name it as `speaker`.")
        people, named = self._people, ~labels.gaps(self.data[speaker])
        spoke = self.data[named].copy()
        spoke[self._layout.listener] = spoke[speaker]
        pairs = zip(people.find(spoke) if named.any() else (), people.codes[named], strict=True)
        graph, names = nx.DiGraph(), people.index.tolist()
        graph.add_nodes_from(names)
        graph.add_edges_from((names[i], names[j]) for i, j in pairs if i < len(names))
        return graph

    def society(
        self,
        graph: "int | nx.Graph" = 100,
        *,
        start: Any = None,
        sweeps: int = 100,
        runs: int = 200,
        noise: bool = False,
        tolerance: float = 0.05,
        random_seed: Any = None,
    ) -> xr.Dataset:
        """Societies of new people from the fitted population, each under its own posterior draw.

        The rest is as in this model's function `society`. Agents stay put as often as the fitted
        ones did, and tell their uncertainties if most of those did. With `noise` the errors in
        answers are real changes of mind, which carry on; otherwise they are left out.
        """
        check_count("runs", runs, 1, 100_000)
        minds = self._minds.at(np.linspace(0, len(self._minds.shared) - 1, runs).astype(int))
        minds.shared[:, 5] *= bool(noise)
        ties, told = society.Ties.of(graph), self._bayesian and self._stated > 0
        return society.run(minds, ties, generator(random_seed), sweeps, start, told, tolerance)

    def plot(self, kind: str = "influence", *, ax: "Axes | None" = None) -> "Figure":
        """Draw the "influence", the "stubbornness", or one "society" of a hundred."""
        from bayeszoo.models.dynamics._opinions.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The data, the cut-off, and the typical listener."""
        talks, (low, high, step) = self._talks, self._minds.scale
        lines = [
            f"{len(self._people):,} listeners in {talks.fresh.sum():,} conversations, on a scale "
            f"from {low:g} to {high:g} in steps of {step:g}."
        ]
        if self._bayesian:
            cutoff = self._plain(self._minds.typical())["cutoff"]
            if (never := (cutoff == 0).mean()) > 0.01:
                lines.append(
                    f"In {never:.0%} of the draws a typical listener doubts every speaker, so "
                    "there is no cutoff; it counts as 0."
                )
            if (abs(talks.gap[talks.fresh > 0]) > np.median(cutoff)).mean() < 0.05:
                lines.append("Few first gaps pass the cutoff, so p and s0 rest on their priors.")
        lines.append("Error in the opinions before would pass for influence. A typical listener:")
        table = self.summary(filter_vars="like", var_names="~own_")
        return lines, table.iloc[:, :4]
