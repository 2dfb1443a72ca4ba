"""From a checked table to what the graph takes: farms, regions, years and centred covariates."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, moments
from bayeszoo.datasets.labels import codes, identifiers, levels, places, spelling
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.economics._crops import space
from bayeszoo.models.environment._downscaling.design import points


class Rows(NamedTuple):
    """Each row's place among the fitted labels. Other labels are numbered on from those."""

    farm: np.ndarray
    region: np.ndarray
    year: np.ndarray
    decades: np.ndarray
    covariates: np.ndarray

    def take(self, chosen: Any) -> "Rows":
        """Some of the rows."""
        return Rows(*(own[chosen] for own in self))


def in_degrees(options: Mapping[str, Any]) -> bool:
    """Whether `y` is named like a latitude."""
    return bool(re.search(r"(^|[^a-z])lat(itude)?($|[^a-z])", str(options["y"]).casefold()))


def _numbered_on(known: np.ndarray, labels: Any, count: int) -> np.ndarray:
    found, new = known.astype(np.int64), known < 0
    found[new] = count + np.unique(np.asarray(labels)[new], return_inverse=True)[1]
    return found


class Design:
    """The labels and scales of the fitted table, which new rows are measured by."""

    def __init__(self, table: pd.DataFrame, options: Mapping[str, Any]) -> None:
        self.options, self.covariates = options, as_list(options["covariates"])
        self.outcome, self.group, self.time = (options[k] for k in ("outcome", "group", "time"))
        self.farms, self.years = identifiers(table[self.group])[1], np.unique(table[self.time])
        yields = table[self.outcome]
        self.scale = float(yields[yields > 0].median())
        self.centres, self.spreads = moments(table[self.covariates].astype(float))
        self.regions: list[Any] = ["all"]
        if options["region"] is not None:
            self.regions = levels(table, options["region"])
        self.structure: Any = None
        self.places: Any = None
        if borders := options["neighbours"]:
            unfarmed = places(list(borders), self.regions) < 0
            self.regions += [name for name, bare in zip(borders, unfarmed, strict=True) if bare]
            self.structure = space.intrinsic(space.adjacency(borders, self.regions))
        if options["x"] is not None:
            self.places = self.centroids(table, self._regions_of(table))
        self.spatial = self.structure is not None or self.places is not None

    def coords(self) -> dict[str, Any]:
        """For the graph."""
        farms, regions = plain_labels(self.farms), plain_labels(self.regions)
        found = {"farm": farms, "region": regions, "other_region": regions}
        found |= {"year": self.years, "other_year": self.years}
        return found | ({"covariate": self.covariates} if self.covariates else {})

    def centroids(self, table: pd.DataFrame, region: np.ndarray) -> np.ndarray:
        """The mean place of each region's rows, in the order of the regions' numbers."""
        kind = "degrees" if in_degrees(self.options) else "km"
        found = points(table, {**self.options, "coordinates": kind})
        return pd.DataFrame(found).groupby(region).mean().to_numpy()

    def decades(self, years: Any) -> np.ndarray:
        """From the middle of the fitted years."""
        return (np.asarray(years) - self.years.mean()) / 10

    @staticmethod
    def lags(years: np.ndarray) -> np.ndarray:
        """Between each pair."""
        return abs(years[:, None] - years).astype(float)

    def _regions_of(self, table: pd.DataFrame) -> np.ndarray:
        if (name := self.options["region"]) is None:
            return np.zeros(len(table), np.int64)
        known = codes(table, name, self.regions)
        return _numbered_on(known, identifiers(table[name])[0], len(self.regions))

    def rows(self, table: pd.DataFrame) -> Rows:
        """Of the fitted table, or of another checked one."""
        own, labels = identifiers(table[self.group])
        farm = pd.Index([*map(spelling, self.farms)]).get_indexer([*map(spelling, labels)])[own]
        years = table[self.time].to_numpy()
        return Rows(
            _numbered_on(farm, own, len(self.farms)),
            self._regions_of(table),
            _numbered_on(pd.Index(self.years).get_indexer(years), years, len(self.years)),
            self.decades(years),
            table[self.covariates].to_numpy(float) - self.centres,
        )
