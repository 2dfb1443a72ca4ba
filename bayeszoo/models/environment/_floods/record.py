"""A table of site-years, as the arrays that the graph and the results read."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, complete_numbers, first_row, moments
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import plain_labels

LOWER, UPPER, THRESHOLD = BOUNDS = "lower", "upper", "threshold"


def sites_of(table: pd.DataFrame, group: Any) -> pd.Index:
    """The sites' labels; one nameless site if there is no `group`."""
    return pd.Index([0]) if group is None else labels.identifiers(table[group])[1]


def site_codes(table: pd.DataFrame, group: Any, sites: pd.Index) -> np.ndarray:
    """Each row's place among the `sites`."""
    if group is None:
        return np.zeros(len(table), np.int64)
    rows, found = labels.identifiers(table[group])
    codes = sites.map(labels.spelling).get_indexer(found.map(labels.spelling))[rows]
    if (codes < 0).any():
        raise InputError(
            f"Column {group!r} names a site that was not fitted: "
            f"{first_row(codes < 0, table[group])}. `ungauged` gives such a site's floods."
        )
    return codes


def years_of(table: pd.DataFrame, options: Mapping[str, Any], latest: float) -> pd.DataFrame:
    """A row's bounds, which are equal if its peak is known, and what may scale its flood."""
    peaks = table[options["outcome"]]
    years = pd.DataFrame({name: peaks.fillna(table[name]) for name in (LOWER, UPPER)})
    years["centuries"] = (table[options["time"]] - latest) / 100 if options["trend"] else 0.0
    years["gauged"] = table[THRESHOLD].isna()
    years["historical"] = 1.0 * ~years["gauged"] * bool(options["rating_sd"])
    # An index named after a column, such as "site", would make that name ambiguous.
    return years.rename_axis([None] * years.index.nlevels)


class Record(NamedTuple):
    """The fitted site-years, with a `site` beside the columns of `years_of`."""

    years: pd.DataFrame
    sites: pd.Index
    latest: float  # the year from which a trend is counted

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """From a resolved table."""
        group, sites = options["group"], sites_of(table, options["group"])
        latest = table[options["time"]].max() if options["trend"] else 0
        years = years_of(table, options, latest).assign(site=site_codes(table, group, sites))
        return cls(years, sites, latest)

    @property
    def known(self) -> np.ndarray:
        """Which rows have a known peak above 0."""
        return ((self.years[LOWER] == self.years[UPPER]) & (self.years[UPPER] > 0)).to_numpy()

    @property
    def peaks(self) -> pd.DataFrame:
        """Those rows."""
        return self.years[self.known]

    @property
    def medians(self) -> np.ndarray:
        """Of each site's known peaks; of all, where a refit leaves a site none."""
        medians = self.peaks.groupby("site")[UPPER].median().reindex(range(len(self.sites)))
        return medians.fillna(self.peaks[UPPER].median()).to_numpy()

    @property
    def intervals(self) -> pd.DataFrame:
        """The distinct rows whose peak is only bounded, each with its `count`."""
        bounded = self.years[self.years[LOWER] < self.years[UPPER]]
        return bounded.value_counts(sort=False).reset_index()

    @property
    def dry_sites(self) -> np.ndarray:
        """Those with a year of no flow."""
        return np.unique(self.years["site"][self.years[UPPER] == 0])

    def extremes(self, side: str) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows whose bound on this side the law must reach, and each site's places in them.

        A site with none has the place -1.
        """
        years = self.years
        binding = years[side].between(0, np.inf, inclusive="neither")
        binding &= (years[LOWER] > 0) | ~years["site"].isin(self.dry_sites)
        rows = years[binding].sort_values(side, ascending=side == UPPER)
        rows = rows.drop_duplicates(["site", "centuries", "historical"])
        rank = rows.groupby("site").cumcount().to_numpy()
        places = np.full((len(self.sites), rank.max() + 1), -1)
        places[rows["site"], rank] = np.arange(len(rows))
        return rows, np.where(places < 0, places[:, :1], places)


def by_site(table: pd.DataFrame, record: Record) -> pd.DataFrame:
    """The first row of each site."""
    return table.iloc[np.unique(record.years["site"], return_index=True)[1]]


def descriptors(
    sites: pd.DataFrame, fitted: pd.DataFrame, options: Mapping[str, Any]
) -> pd.DataFrame:
    """The centred log area, and the covariates in sds, as the `fitted` sites set the scales."""
    area, covariates = as_list(options["area"]), as_list(options["covariates"])

    def read(table: pd.DataFrame) -> pd.DataFrame:
        values = {name: complete_numbers(table, name) for name in area + covariates}
        for name in area:
            if (flat := values[name] <= 0).any():
                raise InputError(
                    f"Column {name!r} must be above 0, but {first_row(flat, table[name])}."
                )
            values[name] = np.log(values[name])
        return pd.DataFrame(values, table.index)

    centre, scale = moments(read(fitted))
    scale[: len(area)] = 1
    return (read(sites) - centre) / scale


def regions_of(sites: pd.DataFrame, options: Mapping[str, Any]) -> tuple[Any, np.ndarray]:
    """Each site's place among the regions, or None if they are to be found; and their labels."""
    if options["regions"]:
        return None, np.arange(options["regions"])
    if options["region"] is None:
        return np.zeros(len(sites), np.int64), np.array(["all"], object)
    names = labels.levels(sites, options["region"])
    return labels.codes(sites, options["region"], names), plain_labels(names)
