"""Statistics of an image's contourlet-type subbands, which distortion moves from nature's."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import fft, special

SCALES, DIRECTIONS, BORDER = 3, 8, 16

STATISTICS = ("log_sd", "shape", "information", "low_low", "low_high", "high_low", "high_high")
_POOLS = {"axis": [0, 4], "oblique": [1, 2, 3, 5, 6, 7]}

FEATURES = (
    *(f"{s}_{pool}_{scale + 1}" for pool, scale, s in product(_POOLS, range(SCALES), STATISTICS)),
    *(f"slope_{pool}_{scale + 1}" for pool, scale in product(_POOLS, range(SCALES - 1))),
    *("grid_faint", "grid_strong"),
)
"""Scale 1 is the finest."""

_FLOOR = 0.02  # levels; compression leaves regions exactly flat
_OFFSET = -0.5  # of the threshold from the coarse scale's mean log magnitude
_BINS = 12
_MOST_POINTS = 100_000  # of a subband, past which a lattice of them is used
_SHAPES = np.geomspace(0.05, 10, 400)
_RATIOS = np.exp([-1, 2, -1] @ special.gammaln(np.outer([1, 2, 3], 1 / _SHAPES)))


def _taper(t: np.ndarray) -> np.ndarray:
    return np.cos(np.pi / 2 * np.minimum(np.abs(t), 1))


def windows(
    shape: tuple[int, ...], dtype: type = np.float32
) -> tuple[list[np.ndarray], Iterator[np.ndarray]]:
    """Over a real FFT: the radial ones from fine to low-pass, and the angular ones."""
    down, across = (
        fft.fftfreq(shape[0]).astype(dtype)[:, None],
        fft.rfftfreq(shape[1]).astype(dtype),
    )
    r = -np.log2(2 * np.maximum(np.hypot(down, across), 1e-9))
    sector = np.arctan2(down, across) * (DIRECTIONS / np.pi)
    radial = [np.maximum(r - 0.5, 0), r - 1.5, r - 2.5, np.minimum(r - 3.5, 0)]
    angular = (_taper((sector - j + 4) % DIRECTIONS - 4) for j in range(DIRECTIONS))
    return [_taper(t) for t in radial], angular


def subbands(image: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each scale and direction, with its coefficients at every pixel. The frame is tight."""
    spectrum = fft.rfft2((image - image.mean()).astype(np.float32))
    radial, angular = windows(image.shape)
    for direction, window in enumerate(angular):
        wedge = spectrum * window
        for scale in range(SCALES):
            yield scale, direction, fft.irfft2(wedge * radial[scale], image.shape)


def _magnitudes(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By (scale, direction, point) within the border: each one's, and its neighbours' mean."""
    height, width = (side - 2 * BORDER for side in image.shape)
    step = (
        int(np.ceil(np.sqrt(height * width / _MOST_POINTS))) | 1
    )  # odd, so blind to no block edge
    count = len(range(0, height, step)) * len(range(0, width, step))
    own, around = np.empty((2, SCALES, DIRECTIONS, count), np.float32)
    for scale, direction, band in subbands(image):
        band = np.abs(band)
        up, level, down = (band[BORDER + i : BORDER + i + height : step] for i in (-1, 0, 1))
        rows = up + level + down
        box = sum(rows[:, BORDER + i : BORDER + i + width : step] for i in (-1, 0, 1))
        own[scale, direction] = band[BORDER:-BORDER:step, BORDER:-BORDER:step].ravel()
        around[scale, direction] = (np.ravel(box) - own[scale, direction]) / 8
    return own, around


def _binned(x: np.ndarray) -> np.ndarray:
    """Half an sd wide, about the mean."""
    position = (x - x.mean()) * (2 / max(x.std(), 1e-3)) + _BINS / 2
    return position.clip(0, _BINS - 1).astype(np.uint8)


def information(x: np.ndarray, y: np.ndarray) -> float:
    """The mutual information of two samples in nats, from their joint histogram."""
    joint = np.bincount(_binned(x) * _BINS + _binned(y), minlength=_BINS**2) / len(x)
    joint = joint.reshape(_BINS, _BINS)
    return special.rel_entr(joint, np.outer(joint.sum(1), joint.sum(0))).sum()


def _statistics(own: np.ndarray, context: np.ndarray, threshold: float) -> list[float]:
    power = float(np.square(own).mean()) + _FLOOR**2
    shape = np.interp((float(own.mean()) ** 2 + _FLOOR**2 / 2) / power, _RATIOS, np.log(_SHAPES))
    x, y = np.log(own + _FLOOR), np.log(context + _FLOOR)
    high, beside = x > threshold, y > threshold
    first, second, both = (np.count_nonzero(m) / len(x) for m in (high, beside, high & beside))
    quadrants = [1 - first - second + both, second - both, first - both, both]
    return [np.log(power) / 2, float(shape), information(x, y), *quadrants]


def _grid(image: np.ndarray) -> np.ndarray:
    """How much more often neighbours differ across one in eight lines, wherever that grid lies.

    It is the log of a log odds ratio, for differences of over 1 level and of over 5.
    """
    found = []
    for turned in (image, image.T):
        jumps = np.abs(np.diff(turned.astype(np.int16), axis=0))
        counts = np.array([np.count_nonzero(jumps > least, axis=1) for least in (1, 5)])
        shares = counts[:, : len(jumps) // 8 * 8].reshape(2, -1, 8).mean(1) / jumps.shape[1]
        odds = special.logit(0.01 + 0.98 * shares)
        found.append(odds.max(1) - np.median(odds, axis=1))
    return np.log(0.1 + np.mean(found, axis=0))


def features(image: np.ndarray) -> np.ndarray:
    """The `FEATURES` of a luminance image.

    A coefficient's context is the mean magnitude of its neighbours, its parent and its cousins in
    the two adjacent directions. The four shares are of both below or above the image's threshold.
    """
    own, around = _magnitudes(image)
    threshold = float(np.log(own[-1] + _FLOOR).mean()) + _OFFSET
    found = np.empty((SCALES, DIRECTIONS, len(STATISTICS)))
    for scale, j in product(range(SCALES), range(DIRECTIONS)):
        kin = [around[scale, j], own[scale, j - 1], own[scale, (j + 1) % DIRECTIONS]]
        kin += list(own[scale + 1 : scale + 2, j])
        found[scale, j] = _statistics(own[scale, j], sum(kin[1:], kin[0]) / len(kin), threshold)
    pooled = np.array([found[:, directions].mean(1) for directions in _POOLS.values()])
    return np.concatenate([pooled, np.diff(pooled[..., 0]), _grid(image)], axis=None)
