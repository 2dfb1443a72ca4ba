"""A table of mixed cells, laid out for the feature kernels."""

from collections.abc import Sequence

import numpy as np

from bayeszoo.distributions.links import Link, spans
from bayeszoo.inference.kernels.features.state import Cells, padded
from bayeszoo.inference.kernels.jit import LANES


class Layout:
    """Where the kernels keep each column's latents: exact columns first, with reference levels.

    Attributes
    ----------
    cells
        With no offsets.
    place
        The kernels' position of each of the graph's latents.
    noise
        For each of the kernels' latents, its position among the numeric columns, or -1.
    log_slope
        Each row's log Jacobian, from its exact cells to their latents.
    """

    def __init__(self, links: Sequence[Link], values: np.ndarray, censored: np.ndarray) -> None:
        rows, censored = len(values), np.broadcast_to(censored, values.shape) != 0
        vague = [
            link.kind not in ("real", "positive") or link.limit > 0 or bool(censored[:, d].any())
            for d, link in enumerate(links)
        ]
        order = np.argsort(vague, kind="stable")
        widths = [link.width + (link.kind == "categorical") for link in links]
        own = dict(zip(order, spans([widths[d] for d in order]), strict=True))
        size = padded(sum(widths) + 1)
        low, high = np.full((rows, size), -np.inf), np.full((rows, size), np.inf)
        low[:, sum(widths) :] = high[:, sum(widths) :] = 0.0
        known, partner = np.zeros((rows, size), np.uint8), np.full((rows, size), size - 1, "u4")
        self.noise, self.log_slope = np.full(size, -1), np.zeros(rows)
        owner, places, labelled, codes = np.arange(size), [], [], []
        for d, (link, gaps) in enumerate(zip(links, spans([k.gaps for k in links]), strict=True)):
            x, first, seen = values[:, d], own[d].start, ~np.isnan(values[:, d])
            known[:, own[d]], owner[own[d]] = seen[:, None], first
            latents = list(range(first, own[d].stop))
            if link.labelled:
                if not np.isin(x[seen], range(link.levels)).all():
                    raise ValueError(f"Column {d} must hold codes from 0 to {link.levels - 1}.")
                labelled.append((first, link.levels, link.kind == "ordinal", gaps.start))
                codes.append(np.where(seen, x, -1))
            else:
                low[:, first], high[:, first] = link.bounds(x, censored[:, d])
                exact = low[:, first] == high[:, first]
                if not (
                    (low[:, first] < high[:, first]) | (exact & np.isfinite(low[:, first]))
                ).all():
                    raise ValueError(f"Column {d} has a value that a {link.kind} column cannot.")
                self.log_slope += np.where(exact, link.log_slope(x), 0.0)
                self.noise[first] = d - len(labelled)
            if link.kind == "categorical":
                partner[seen, own[d]] = first + x[seen, None]
                del latents[link.reference]
            places += latents
        self.place, self._size = np.array(places), size
        exact = (len(links) - sum(vague)) // LANES * LANES if any(vague) else size
        self.cells = Cells(
            *(low, high, known, partner, np.zeros((1, size))),
            np.ascontiguousarray(np.array(codes, np.int64).reshape(len(codes), rows).T),
            np.array(labelled, np.int64).reshape(-1, 4),
            *(owner, self.spread(np.ones(len(places))), exact),
        )

    def spread(self, by_latent: np.ndarray) -> np.ndarray:
        """An array whose last axis is the graph's latents, as the kernels hold it."""
        wide = np.zeros((*by_latent.shape[:-1], self._size))
        wide[..., self.place] = by_latent
        return wide
