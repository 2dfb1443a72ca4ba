"""What can be asked of a fit of interactions."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.distributions.shape_utils import change_dist_size
from scipy.stats import binom

from bayeszoo.distributions.interactions import HEREDITY
from bayeszoo.errors import InputError, check_count, check_share, choose, unknown
from bayeszoo.inference import units
from bayeszoo.inference.diagnostics import band, slowness
from bayeszoo.inference.result import stored
from bayeszoo.models.genetics._dosages import squared_correlations
from bayeszoo.models.genetics._interactions.design import Coder
from bayeszoo.models.genetics._interactions.resolve import linked_groups
from bayeszoo.models.genetics._interactions.rows_fit import PeopleFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_JUDGED, _PRIOR_DRAWS, _CHANCE_DRAWS = 5, 4000, 200_000
_KINDS = {"factor": "main", "gene_pair": "gene x gene", "exposure_pair": "gene x exposure"}
_SWITCHES = dict(zip(("main", "gene_pairs", "exposure_pairs"), _KINDS.values(), strict=True))


class InteractionFit(PeopleFit):
    """A term is a main effect or a pair. Effects are in log odds, or in the outcome's units."""

    @cached_property
    def _kinds(self) -> pd.Series:
        labels = self.design.labels
        kinds = [kind for dim, kind in _KINDS.items() for _ in labels[dim]]
        return pd.Series(kinds, pd.Index([t for dim in _KINDS for t in labels[dim]], name="term"))

    @property
    def cells(self) -> int:
        """See `Fit.cells`."""
        return len(self.data) * min(len(self._kinds), 200) // 2

    @stored
    def quantities(self) -> xr.Dataset:
        """The numbers of terms, the other unknowns that are always there, and the slowest terms."""
        posterior, stats = self.idata["posterior"].to_dataset(), self.idata["sample_stats"].dataset
        main, included = (self._kinds == "main").to_numpy(), self._included
        found = {
            "n_main": self._by_draw(included[:, main].sum(1)),
            "n_pairs": self._by_draw(included[:, ~main].sum(1)),
        }
        found |= {str(n): v for n, v in posterior.items() if v.ndim == 2 or n == "slopes"}
        if "log_likelihood" in stats:
            found["log_likelihood"] = stats["log_likelihood"]
        doubtful = np.flatnonzero(abs(included.mean(0) - 0.5) < 0.45)
        if len(doubtful):
            draws = self._by_draw(
                included[:, doubtful], term=self._kinds.index[doubtful].to_numpy(object)
            )
            found["included"] = draws[
                ..., np.argsort(-slowness(draws.values), stable=True)[:_JUDGED]
            ]
        return xr.Dataset(found)

    def _chance_draws(self, switch: str, rng: np.random.Generator) -> np.ndarray:
        """From the prior of the chance that a kind's switches share."""
        if (chance := self.model[f"{switch}_chance"]) in self.model.free_RVs:
            chance = change_dist_size(chance, _CHANCE_DRAWS)
        return np.asarray(pm.draw(chance + 0, 1, rng, **units.FORWARD))

    @cached_property
    def _prior_chances(self) -> pd.Series:
        """The same for every term of a kind, unless the user's priors replace the switches."""
        names, rng = [n for n in _SWITCHES if n in self.model.named_vars], self._rng(1)
        needed = HEREDITY[self.options["heredity"]]
        if self.recipe.priors.keys() & {*names}:
            switches = [self.model[n] + 0 for n in names]
            main, *wanted = pm.draw(switches, _PRIOR_DRAWS, rng, **units.FORWARD)
            pairs = self.design.terms.included(main, np.hstack([main[:, :0], *wanted]), needed)
            return pd.Series(np.append(main.mean(0), pairs.mean(0)), self._kinds.index)
        # Counting rare pairs in forward draws would put errors of a tenth into the Bayes factors.
        draws = {name: self._chance_draws(name, rng) for name in names}
        allowed = binom.sf(needed - 1, 2, draws["main"]).mean()
        return self._kinds.map(
            {_SWITCHES[n]: own.mean() * (1 if n == "main" else allowed) for n, own in draws.items()}
        )

    def inclusion(self) -> pd.DataFrame:
        """Each term's `probability` beside its `prior` one, likeliest first.

        `bayes_factor` counts half a draw on a side that has none. `effect` is the additive one,
        averaged over all models, and `if_included` over those that have it. `range` is that of the
        probability between the chains. A SNP's effect is that of a copy of its `allele`.
        """
        included, prior = self._included, self._prior_chances
        times, chains = included.sum(0), self.idata["posterior"].sizes["chain"]
        effect = self._coefficients.mean(0)[np.unique(self._term_of, return_index=True)[1]]
        odds = np.maximum(times, 0.5) / np.maximum(len(included) - times, 0.5)
        counted = {str(name): own[-1] for name, own in self.options["alleles"].items()}
        table = {
            "kind": self._kinds,
            "allele": self._kinds.index.map(counted),
            "probability": times / len(included),
            "prior": prior,
            "bayes_factor": (odds * (1 - prior) / prior).where(prior % 1 > 0),
            "effect": effect,
            "if_included": effect * len(included) / np.where(times, times, np.nan),
            "range": np.ptp(included.reshape(chains, -1, len(times)).mean(1), axis=0),
        }
        return pd.DataFrame(table).sort_values("probability", ascending=False, kind="stable")

    def effects(self, least: float = 0.1) -> pd.DataFrame:
        """The coded columns of the terms with that `least` probability, given that they are in."""
        check_share("least", least)
        labels, rows = self.design.labels["effect"] + self.design.labels["interaction"], {}
        for at in np.flatnonzero(self._included.mean(0)[self._term_of] >= least):
            on = self._included[:, self._term_of[at]]
            own = self._coefficients[on, at]
            rows[labels[at]] = {"probability": on.mean(), "mean": own.mean()} | band(own)
        return pd.DataFrame.from_dict(rows, "index", columns=["probability", "mean", "low", "high"])

    def select(self, fdr: float = 0.1) -> pd.DataFrame:
        """The most rows of `inclusion` among which the expected share of false ones is `fdr`."""
        check_share("fdr", fdr)
        table = self.inclusion()
        table["fdr"] = (1 - table["probability"]).expanding().mean()
        return table[table["fdr"] <= fdr]

    def models(self, top: int = 5) -> pd.DataFrame:
        """The sets of terms that were drawn most often."""
        check_count("top", top, 1)
        names = self._kinds.index.to_numpy()
        drawn = pd.Series(
            [", ".join(names[own]) or "nothing" for own in self._included], name="terms"
        )
        return drawn.value_counts(normalize=True).head(top).to_frame("probability")

    def linked(self) -> pd.Series:
        """For each set of SNPs that are nearly the same, the probability that any has an effect."""
        snps = self.data[self.options["columns"]]
        found = {
            ", ".join(map(str, snps.columns[own])): self._included[:, own].any(1).mean()
            for own in linked_groups(snps)
        }
        return pd.Series(found, name="probability", dtype=float)

    def _settings(self, name: Any) -> tuple[int, Coder, list[Any]]:
        """A factor's place, and its genotypes, levels or quartiles."""
        names = [coder.name for coder in self.design.factors]
        if name not in names:
            raise unknown("SNP or exposure", name, names)
        coder, cells = self.design.factors[names.index(name)], self.data[name]
        if coder.codes is not None:  # a genotype that no one has would be an extrapolation
            return names.index(name), coder, sorted({*cells.dropna().round().astype(int)})
        if coder.levels:
            return names.index(name), coder, coder.levels
        values = cells if cells.nunique() <= 5 else cells.quantile([0.25, 0.5, 0.75])
        return names.index(name), coder, sorted(set(values))

    def contrasts(self, factor: Any, by: Any = None) -> pd.DataFrame:
        """The predictor at each genotype or level, of one factor or two, less that at the first.

        It is averaged over the models, and over the people's other factors, so it reads the same in
        either coding.
        """
        return self._contrasts(factor, by, np.asarray)

    def odds_ratios(self, factor: Any, by: Any = None) -> pd.DataFrame:
        """The `contrasts` of a binary outcome, as odds ratios."""
        if not self._classes:
            raise InputError("Odds ratios need an outcome with two classes; use `contrasts`.")
        return self._contrasts(factor, by, np.exp)

    def _contrasts(self, factor: Any, by: Any, scale: Any) -> pd.DataFrame:
        if by == factor:
            raise InputError(f"Option 'by' must name another factor than {factor!r}.")
        chosen = [self._settings(name) for name in (factor, by) if name is not None]
        index = pd.MultiIndex.from_product(
            [s[2] for s in chosen], names=[s[1].name for s in chosen]
        )
        # The predictor is linear in each factor, so the others' means give the mean contrast.
        x = np.tile(self.design.matrices(self.data)[1].mean(0), (len(index), 1))
        for place, coder, _ in chosen:
            x[:, self.design.terms.owners == place] = coder(index.to_frame(index=False))
        eta = self._genetic(slice(None), x)
        draws = scale(eta - eta[:, :1])
        table = pd.DataFrame({"median": np.median(draws, 0)} | band(draws), index)
        return table.set_axis(index.get_level_values(0)) if by is None else table

    def plot(self, kind: str = "pairs", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the probabilities of the "pairs" and main effects, or the `most` likely "terms"."""
        from bayeszoo.models.genetics._interactions.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        table, snps, owners = (
            self.inclusion(),
            self.data[self.options["columns"]],
            self.design.terms.owners,
        )
        squares = squared_correlations(self.design.matrices(self.data)[1]) * (
            owners[:, None] < owners
        )
        chosen = ", ".join(self.select().index) or "none"
        lines = [
            f"{snps.shape[1]} SNPs and {len(self._kinds) - len(self.design.factors):,} pairs, "
            "under "
            f"{self.options['heredity']} heredity. At a false discovery rate of 10%: {chosen}.",
            f"{snps.isna().to_numpy().mean():.1%} of the genotypes are missing. The largest "
            f"correlation between two factors' columns is {squares.max() ** 0.5:.2f}.",
            f"The chains differ by at most {table['range'].max():.2f} on any probability.",
        ]
        lines += [
            f"One of {snps} has an effect with probability {p:.2f}."
            for snps, p in self.linked().items()
        ]
        if classes := self._classes:
            lines.append(
                f"Effects are on the log odds that the outcome is {classes[1]!r}. Case-control "
                "data give no absolute risk."
            )
        else:
            lines.append(f"{self.options['outcome']!r} is a measurement; effects are in its units.")
        shown = ["allele", "probability", "prior", "bayes_factor", "if_included"]
        return lines, table.head(10)[shown].fillna({"allele": ""})
