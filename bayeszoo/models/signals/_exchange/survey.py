"""A first look at the spectra by least squares, which scales the priors and starts the chains."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import ndimage, optimize, signal, special

from bayeszoo.datasets.spectra import GAS, line_shape
from bayeszoo.inference.exchange import ramp_over
from bayeszoo.models.signals._exchange.laws import coalescing_rate

_UNSEEN_SPLITTING = 50.0  # Hz, about 0.1 ppm of protons
_CLEAR = 25.0  # a chi-square, past what the best of several peaks of noise reaches
_LAST: dict[tuple[Any, ...], Any] = {}


def hertz(options: Mapping[str, Any]) -> float:
    """In one unit of the user's axis."""
    return options["frequency"] if options["axis"] == "ppm" else 1.0


class Spectra(NamedTuple):
    """Laid end to end from the coldest, each with rising frequencies."""

    temperature: np.ndarray
    reference_width: np.ndarray  # 1 if none was measured
    spans: np.ndarray
    rows: np.ndarray  # each point's position in the table
    frequency: np.ndarray
    intensity: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """From a checked table, which may lack the intensities."""
        kelvin, shift = (table[options[key]].to_numpy(float) for key in ("temperature", "shift"))
        rows = np.lexsort((shift, kelvin))
        temperature, starts = np.unique(kelvin[rows], return_index=True)
        spans = np.column_stack([starts, np.append(starts[1:], len(rows))])
        width, intensity = (
            table[options[key]].to_numpy(float)[rows]
            if options[key] in table
            else np.ones(len(rows))
            for key in ("widths", "outcome")
        )
        return cls(temperature, width[starts], spans, rows, shift[rows] * hertz(options), intensity)

    def one(self, i: int) -> tuple[np.ndarray, np.ndarray]:
        """A spectrum's frequencies and intensities."""
        return self.frequency[slice(*self.spans[i])], self.intensity[slice(*self.spans[i])]


class Sketch(NamedTuple):
    """One spectrum's least-squares fit."""

    terms: np.ndarray  # log rate, centre, log width, log splitting, log odds of B
    linear: np.ndarray  # absorption, dispersion, level, rise
    curve: np.ndarray
    residual: np.ndarray
    cost: float  # minus twice a log posterior


def detrended(v: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Less a line through the spectrum's ends."""
    edge = max(len(y) // 16, 2)
    return y - np.interp(v, v[[0, -1]], [np.median(y[:edge]), np.median(y[-edge:])])


def _peaks(v: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The frequencies and heights of the most prominent few, and the first one's width."""
    y, scales = detrended(v, y), 2.0 ** np.arange(np.log2(min(len(y) / 16, 256)))
    best = max(scales, key=lambda s: np.sqrt(s) * ndimage.gaussian_filter1d(y, s).max())
    smooth = np.pad(ndimage.gaussian_filter1d(y, best / 4), 1, constant_values=y.min() - np.ptp(y))
    found, properties = signal.find_peaks(smooth, prominence=0)
    found = found[np.argsort(-properties["prominences"])[:4]]
    half = np.flatnonzero(smooth < smooth[found[0]] / 2) - found[0]
    points = min(half[half > 0], default=1) - max(half[half < 0], default=-1) - 1
    return v[found - 1], np.maximum(smooth[found], 1e-3 * y.max()), points * np.median(np.diff(v))


def _sketch(
    v: np.ndarray, y: np.ndarray, terms: np.ndarray, penalty: float = 0.0, magnitude: bool = False
) -> Sketch:
    rate, width, splitting, odds = np.exp(np.clip(terms[[0, 2, 3, 4]], -25, 25))
    shape = line_shape(v - terms[1], rate, splitting, width, odds / (1 + odds))
    parts = (np.abs(shape), 0 * v) if magnitude else (shape.real, shape.imag)
    columns = np.column_stack([*parts, np.ones(len(v)), ramp_over(v)])
    linear = np.linalg.lstsq(columns, y)[0]
    residual = y - (curve := columns @ linear)
    residual[0] += 1e-12 * np.ptp(y)  # an exact fit must keep a finite cost
    return Sketch(terms, linear, curve, residual, len(y) * np.log(residual @ residual) + penalty)


def refined(
    v: np.ndarray, y: np.ndarray, start: Any, mean: Any, sd: Any, magnitude: bool = False
) -> Sketch:
    """The best fit near `start`, with normal priors on the first few terms and the rest fixed."""
    start, free = np.array(start, float), len(sd)

    def terms(step: np.ndarray) -> np.ndarray:
        return start + np.pad(step, (0, len(start) - free))

    def residuals(step: np.ndarray, noise: float) -> np.ndarray:
        own = _sketch(v, y, terms(step), magnitude=magnitude).residual
        return np.append(own / noise, (terms(step)[:free] - mean) / sd)

    step = np.zeros(free)
    for _ in range(2):  # the second time with the noise known
        noise = _sketch(v, y, terms(step), magnitude=magnitude).residual.std()
        step = optimize.least_squares(residuals, step, ftol=1e-4, max_nfev=40, args=(noise,)).x
    return _sketch(v, y, terms(step), (residuals(step, 1)[-free:] ** 2).sum(), magnitude)


def _coldest(
    v: np.ndarray, y: np.ndarray, width: float, given: float | None, equal: bool
) -> Sketch:
    """The best of a merged line, and of the tallest peak paired with each of the next few."""
    (top, *others), (height, *heights), breadth = _peaks(v, y)
    apart = given or max(breadth, _UNSEEN_SPLITTING)
    rate = max(np.pi * apart**2 / (2 * breadth), apart)
    starts = [[np.log(rate), top, np.log(width), np.log(apart), 0.0]]
    for other, lower in zip(others, heights, strict=True):
        odds = 1.0 if equal else (lower / height) ** np.sign(top - other)
        centre = max(top, other) - abs(top - other) * odds / (1 + odds)
        starts.append([np.log(breadth), centre, *np.log([width, abs(top - other), odds])])
    sd = np.array([5, np.ptp(v), 0.5, 1, 1.3])[: 5 - equal]
    fits = [refined(v, y, start, np.array([*start[:4], 0])[: len(sd)], sd) for start in starts]
    return min(fits, key=lambda fit: fit.cost)


def _second_line(v: np.ndarray, y: np.ndarray, sketch: Sketch) -> float:
    """The chi-square by which a sketch beats a single line, allowing for smooth noise."""
    (top, *_), _, breadth = _peaks(v, y)
    start = np.array([25, top, np.log(breadth), 0, 0])  # so fast that one line is left
    single = refined(v, y, start, start[:3], np.array([1, np.ptp(v), 2])).residual
    residual = sketch.residual
    lagged = signal.correlate(residual, residual)[len(v) - 1 :] / len(v)
    variance = 2 * lagged[: max(np.argmax(lagged < 0), 1)].sum() - lagged[0]
    return (single @ single - residual @ residual) / variance


def sketched(v: np.ndarray, y: np.ndarray, width: float, splitting: float, share: float) -> Sketch:
    """A fit of the rate, centre and width, from the best of a grid."""
    top, fixed = _peaks(v, y)[0][0], np.log([width, splitting, share / (1 - share)])
    merging, starts = np.log(coalescing_rate(splitting, share)), []
    # The tallest peak is the merged line, or that of A, or that of B.
    for offset, side in ((0, 1), (share, -1), (share - 1, -1)):
        rates = merging + side * np.arange(0, 7, 0.5)
        grid = [np.array([log_rate, top - offset * splitting, *fixed]) for log_rate in rates]
        starts.append(min((_sketch(v, y, terms) for terms in grid), key=lambda fit: fit.cost))
    sd, best = np.array([2, np.ptp(v), 0.5]), sorted(starts, key=lambda fit: fit.cost)[:2]
    fits = [refined(v, y, start.terms, start.terms[:3], sd) for start in best]
    return min(fits, key=lambda fit: fit.cost)


def scales_of(sketch: Sketch) -> np.ndarray:
    """The amplitude's prior mean, and the sds of it and of the baseline's two terms."""
    amplitude = np.hypot(*sketch.linear[:2])
    baseline = 0.1 * np.ptp(sketch.curve) + 2 * np.abs(sketch.linear[2:])
    return np.array([amplitude, amplitude / 2, *baseline])


def log_noise_of(sketch: Sketch) -> float:
    """The log sd of the residuals' innovations."""
    now, before = sketch.residual[1:], sketch.residual[:-1]
    return np.log((now - before * (now @ before) / (before @ before)).std())


class Survey(NamedTuple):
    """Rough values for all the spectra."""

    sketches: list[Sketch]
    splitting: float
    imbalance: float
    fast: np.ndarray  # whether each spectrum's lines have merged
    broadest: float  # the temperature nearest to coalescence
    resolved: bool  # whether the coldest spectrum shows both lines above its noise

    @classmethod
    def of(cls, spectra: Spectra, options: Mapping[str, Any]) -> Self:
        """The last one is remembered, since the checks, the graph and the results all ask."""
        settings = options["width"], options["splitting"], options["populations"] == "equal"
        if (key := (*settings, *(part.tobytes() for part in spectra))) not in _LAST:
            _LAST.clear()
            _LAST[key] = cls._made(spectra, *settings)
        return _LAST[key]

    @classmethod
    def _made(cls, spectra: Spectra, width: float, given: float | None, equal: bool) -> Self:
        """The coldest spectrum gives the splitting and populations for the others."""
        widths, kelvin = width * spectra.reference_width, spectra.temperature
        sketches = [_coldest(*spectra.one(0), widths[0], given, equal)]
        *_, log_splitting, log_odds = sketches[0].terms
        splitting, shares = np.exp(log_splitting), special.expit(log_odds * kelvin[0] / kelvin)
        for i in range(1, len(kelvin)):
            sketches.append(sketched(*spectra.one(i), widths[i], splitting, shares[i]))
        past = [sketch.terms[0] for sketch in sketches] - np.log(coalescing_rate(splitting, shares))
        broadest = float(kelvin[np.argmin(np.abs(past))])
        resolved = bool(past[0] <= 0 and _second_line(*spectra.one(0), sketches[0]) > _CLEAR)
        return cls(sketches, splitting, -GAS * kelvin[0] * log_odds, past > 0, broadest, resolved)

    @property
    def own(self) -> np.ndarray:
        """The log rate, centre, log width and log noise, each by spectrum."""
        return np.array([[*sketch.terms[:3], log_noise_of(sketch)] for sketch in self.sketches]).T

    @property
    def scales(self) -> np.ndarray:
        """By spectrum; see `scales_of`."""
        return np.array([scales_of(sketch) for sketch in self.sketches])

    def trend(self, kelvin: np.ndarray) -> np.ndarray:
        """The intercept and slope of the centres."""
        centres = self.own[1]
        return np.polyfit(kelvin, centres, 1)[::-1] if len(kelvin) > 1 else np.append(centres, 0)

    def splitting_prior(self, given: float | None) -> tuple[float, float]:
        """The mean and sd of its log."""
        unseen = max(self.splitting, _UNSEEN_SPLITTING)
        median = given or (self.splitting if self.resolved else unseen)
        return np.log(median), 0.3 if given or self.resolved else 1.0
