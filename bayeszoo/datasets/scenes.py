"""Simulated scenes of overlapping discs, and ladders of blur, noise and compression."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from scipy import ndimage

from bayeszoo.datasets.pictures import luminance
from bayeszoo.errors import check_count, choose

DISTORTIONS = {"blur": (0.5, 4.0), "noise": (2.0, 50.0), "jpeg": (80.0, 4.0)}
"""From the mildest to the worst: the sd in pixels, the sd in levels, and JPEG's quality."""


def _levels(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def dead_leaves(side: int = 128, random_seed: Any = 0) -> np.ndarray:
    """Discs of all sizes dropped on each other, with the edges and power law of a photograph.

    Scenes differ in their contrast, clutter, texture and focus.
    """
    check_count("side", side, 1, 2048)
    rng, fine = np.random.default_rng(random_seed), 2 * side
    least, contrast, texture, focus = np.exp(
        rng.uniform(np.log([2, 25, 1, 0.2]), np.log([8, 70, 15, 0.6]))
    )
    count = int(0.3 * (fine / least) ** 2) + 1
    radii = least * (1 + rng.pareto(rng.uniform(1.5, 2.1), count))
    radii = np.minimum(radii, fine / 3)
    canvas = Image.new("F", (fine, fine), 128)
    pen = ImageDraw.Draw(canvas)
    greys, places = rng.normal(128, contrast, count), rng.uniform(0, fine, (count, 2))
    for (x, y), r, grey in zip(places, radii, greys, strict=True):
        pen.ellipse((x - r, y - r, x + r, y + r), fill=float(grey))
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 1 / side
    grain = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((side, side))) / frequency, (side, side))
    scene = np.asarray(canvas.reduce(2)) + texture * grain / grain.std()
    return _levels(ndimage.gaussian_filter(scene, focus))


def distorted(image: np.ndarray, kind: str, severity: float, random_seed: Any = 0) -> np.ndarray:
    """An 8-bit grey image, at a `severity` from 0 to 1 along one of the `DISTORTIONS`."""
    mildest, worst = choose("distortion", kind, DISTORTIONS)
    amount = mildest * (worst / mildest) ** severity
    if kind == "blur":
        return _levels(ndimage.gaussian_filter(image.astype(float), amount))
    if kind == "noise":
        return _levels(np.random.default_rng(random_seed).normal(image, amount))
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=round(amount))
    return np.asarray(Image.open(file))


def ladders(originals: Mapping[Any, Any], steps: int = 4, random_seed: Any = 0) -> pd.DataFrame:
    """Each named image under each distortion, at a random severity within each of `steps` ranges.

    The `score` falls from 90 to 10 with the `severity`. It is a formula, and no one's opinion.
    """
    check_count("steps", steps, 1)
    rng, rows = np.random.default_rng(random_seed), []
    for name, original in originals.items():
        grey = luminance(original, name=f"Image {name!r}")
        for kind in DISTORTIONS:
            for severity in ((np.arange(steps) + rng.uniform(0.1, 0.9, steps)) / steps).round(3):
                image = distorted(grey, kind, severity, rng)
                rows.append((name, kind, severity, round(90 - 80 * severity, 2), image))
    return pd.DataFrame(rows, columns=["content", "distortion", "severity", "score", "image"])


def scenes(count: int = 12, side: int = 128, steps: int = 4, random_seed: Any = 0) -> pd.DataFrame:
    """`ladders` of simulated scenes, whose scores have errors by scene and by image."""
    check_count("count", count, 1)
    rng = np.random.default_rng(random_seed)
    table = ladders({f"scene {i + 1}": dead_leaves(side, rng) for i in range(count)}, steps, rng)
    errors = np.repeat(rng.normal(0, 0.15, count), len(table) // count)
    odds = table["score"] / (100 - table["score"]) * rng.lognormal(errors, 0.2)
    return table.assign(score=(100 * odds / (1 + odds)).round(1))
