"""What can be asked of a fit of genotype counts."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.labels import places
from bayeszoo.errors import InputError, check_share, choose, some, unknown
from bayeszoo.inference.diagnostics import band, slowness
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import stored
from bayeszoo.models._partition import evenly
from bayeszoo.models.genetics._equilibrium import evidence
from bayeszoo.models.genetics._equilibrium.loci import departures, lambdas, layout
from bayeszoo.models.genetics._equilibrium.people_fit import GenotypeFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_JUDGED = 12  # loci
_GAMMAS, _FEWEST_DRAWS, _MOST_DRAWS = 10_000_000, 4000, 400_000  # behind the e-values


class EquilibriumFit(GenotypeFit):
    """Fitted loci. A positive lambda, f or D means too few heterozygotes."""

    def _cells(self, locus: Any) -> slice:
        """Of one locus, by default the first."""
        loci = self._loci
        if (at := 0 if locus is None else places([locus], loci.labels.tolist())[0]) < 0:
            raise unknown("locus", locus, loci.labels)
        return slice(loci.firsts[at], loci.firsts[at] + loci.sizes[at])

    @stored
    def quantities(self) -> xr.Dataset:
        """The first allele's frequency and lambda, of up to twelve loci.

        Under NUTS, those whose chains differ most.
        """
        loci, chosen = self._loci, evenly(len(self._loci.labels), _JUDGED)
        if self.run["method"] != "direct" and len(chosen) < len(loci.labels):
            draws = self._theta.reshape(self.idata["posterior"].sizes["chain"], -1, len(self.data))
            chosen = np.sort(
                np.argsort(-np.maximum.reduceat(slowness(draws), loci.firsts))[:_JUDGED]
            )
        found = [
            departures(self._theta[:, first : first + size])
            for first, size in zip(loci.firsts[chosen], loci.sizes[chosen], strict=True)
        ]
        labels = plain_labels(loci.labels[chosen])
        return xr.Dataset(
            {
                n: self._by_draw(np.stack([own[n] for own in found], 1).round(12), locus=labels)
                for n in ("frequency", "lambda")
            }
        )

    @cached_property
    def _evidence(self) -> pd.DataFrame:
        loci, rng, shape = self._loci, self._rng(1), float(self._variable("shape").mean())
        draws = int(np.clip(_GAMMAS // len(loci.counts), _FEWEST_DRAWS, _MOST_DRAWS))
        below, logs, exact = np.empty((3, len(loci.labels)))
        for own, cells in loci.blocks(draws):
            counts = loci.counts[cells]
            below[own] = evidence.e_values(rng, counts + shape, draws)
            logs[own], exact[own] = (
                evidence.log_bayes_factors(counts, shape),
                evidence.exact_p(rng, counts),
            )
        e_value = np.maximum(below, 1) / draws
        with np.errstate(over="ignore"):
            table = {
                "e_value": e_value,
                "e_error": np.sqrt(e_value * (1 - e_value) / draws),
                "e_is_bound": below == 0,
                "sev": evidence.standardised(e_value, loci.sizes, loci.alleles),
                "bayes_factor": np.exp(logs),
                "exact_p": exact,
            }
        return pd.DataFrame(table, loci.labels)

    def loci(self, negligible: float = 0.1) -> pd.DataFrame:
        """A row for each locus: its departure from equilibrium, and the evidence.

        `frequency` is the first allele's. `lambda`, `f` and `D` have 89% intervals, and
        `negligible` is the probability that lambda is within that of 0. A small `e_value`, `sev`,
        `bayes_factor` or `exact_p` speaks against equilibrium; those four are the same under every
        variant. A monomorphic locus is not `informative`, and has none of these.
        """
        check_share("negligible", negligible)
        loci, parts = self._loci, []
        for own, cells in loci.blocks(len(self._theta)):
            draws = departures(self._theta[:, cells])
            part = {"frequency": draws.pop("frequency").mean(0)}
            for name, values in draws.items():
                part |= {name: values.mean(0)} | {
                    f"{name}_{end}": v for end, v in band(values).items()
                }
            part["negligible"] = (abs(draws["lambda"]) < negligible).mean(0)
            part["informative"] = (loci.counts[cells] @ layout(cells.shape[1])[2] > 0).sum(1) > 1
            parts.append(pd.DataFrame(part, own))
        table = pd.concat(parts).sort_index().set_axis(loci.labels)
        genotypes = self.data["genotype"].to_numpy()
        names = [
            ", ".join(
                g.partition("/")[2]
                for g in genotypes[first + np.arange(k) * (np.arange(k) + 1) // 2]
            )
            for first, k in zip(loci.firsts, loci.alleles, strict=True)
        ]
        table = pd.concat([table, self._evidence], axis=1)
        silent = table.columns.difference(["frequency", "informative", "e_is_bound"])
        table.loc[~table["informative"], silent] = np.nan
        return pd.concat(
            [pd.DataFrame({"n": loci.totals, "alleles": names}, loci.labels), table], axis=1
        )

    def pairs(self, locus: Any = None) -> pd.DataFrame:
        """Lambda for each pair of a locus's alleles, with its 89% interval."""
        cells = self._cells(locus)
        draws, (high, low, _) = (
            lambdas(self._theta[:, cells], False),
            layout(cells.stop - cells.start),
        )
        index = pd.Index(self.data["genotype"].iloc[cells][high != low], name="pair")
        return pd.DataFrame({"lambda": draws.mean(0)} | band(draws), index)

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> Any:
        """Refused: LOO is already as good as exact."""
        raise InputError(f"{self.name} has no k-fold; use LOO, which leaves out one individual.")

    def plot(self, kind: str = "triangle", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw de Finetti's "triangle", a "forest" of the loci, or one's "lambda" or "counts".

        All but the forest take a `locus`.
        """
        from bayeszoo.models.genetics._equilibrium.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        table = self.loci()
        tested = table[table["informative"]]
        lines = [
            f"Of {len(tested):,} informative loci, {(tested['bayes_factor'] < 0.1).sum():,} have a "
            "Bayes factor below 0.1 for equilibrium. A positive lambda means too few "
            "heterozygotes.",
            "Pooled populations, cases, and males at an X-linked locus depart from equilibrium "
            "with no error in genotyping.",
        ]
        if len(tested) < len(table):
            lines.append(
                f"Monomorphic, and so not informative: {some(table.index[~table['informative']])}."
            )
        if len(bounds := tested.loc[tested["e_is_bound"], "e_value"]):
            lines.append(f"An e_value of {bounds.max():.3g} means below that: no draw reached it.")
        if self._loci.alleles.max() > 2:
            lines.append(
                "With many alleles, the Bayes factor and lambda depend heavily on the prior; "
                "read exact_p too."
            )
        shown = ["n", "lambda", "lambda_low", "lambda_high", "e_value", "bayes_factor", "exact_p"]
        return lines, table.sort_values("bayes_factor", kind="stable").head(12)[shown]
