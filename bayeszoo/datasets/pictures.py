"""From an image, as a file, an array or Pillow's, to its luminance."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from bayeszoo.errors import InputError

LEAST_SIDE, MOST_PIXELS = 96, 40_000_000

_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_WHITES = {("b", 1): 1, ("u", 1): 255, ("u", 2): 65535}
_DIM = 1 / 4  # of white; data of 14 bits or fewer, stored in 16, stay below it


def _check_size(height: int, width: int, name: str) -> None:
    if min(height, width) < LEAST_SIDE or height * width > MOST_PIXELS:
        raise InputError(
            f"{name} is {width} x {height} pixels, but each side must be at least {LEAST_SIDE} and "
            f"the whole at most {MOST_PIXELS:,}; images are never resized, as that changes their "
            "quality."
        )


def _pixels(image: Image.Image, name: str) -> np.ndarray:
    _check_size(image.height, image.width, name)
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # a camera's JPEG and preview
        raise InputError(f"{name} holds several frames; pass one of them as an array.")
    halved = image.mode[0] != "I" and ";16" in str(getattr(image, "tile", ""))
    image = ImageOps.exif_transpose(image)
    if halved and np.asarray(image.convert("RGB")).max() < 256 * _DIM:
        raise InputError(
            f"{name} has 16 bits a colour, of which Pillow reads the top 8, and those are nearly "
            "black; pass it as an array, with the value of `white`."
        )
    plain = image.mode in ("1", "L", "RGB") and not image.has_transparency_data
    return np.asarray(image if plain or image.mode[0] in "IF" else image.convert("RGBA"))


def _read(source: Path | Image.Image, name: str) -> np.ndarray:
    if isinstance(source, Path) and not os.path.isfile(source):  # noqa: PTH113, for any name
        raise InputError(f"{name} is not a file.")
    try:
        if isinstance(source, Image.Image):
            return _pixels(source, name)
        quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        # Given a name, Pillow maps the file into memory, which scrambles a turned TIFF.
        with quiet, source.open("rb") as file, Image.open(file) as image:
            return _pixels(image, name)
    except (InputError, MemoryError):
        raise
    except Image.UnidentifiedImageError:
        raise InputError(f"{name} cannot be read, as it is in no format of Pillow's.") from None
    except Exception as error:  # each format's reader has errors of its own
        raise InputError(f"{name} cannot be read ({str(error).rstrip('.')}).") from None


def luminance(image: Any, white: float | None = None, name: str = "The image") -> np.ndarray:
    """Whole levels from 0 to 255, upright, with anything transparent laid over white.

    `white` is the value of white where the type does not tell, as in floats or 12-bit data. It
    does not apply to 8-bit images.
    """
    if isinstance(image, str | os.PathLike):
        name = f"{name} ({os.fspath(image)!r})"
        image = _read(Path(image).expanduser(), name)
    elif isinstance(image, Image.Image):
        image = _read(image, name)
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a path or an array of numbers, not {image!r:.40}.")
    if image.ndim not in (2, 3) or np.atleast_3d(image).shape[2] not in (1, 2, 3, 4):
        raise InputError(f"{name} must be shaped (height, width, up to 4), not {image.shape}.")
    _check_size(image.shape[0], image.shape[1], name)
    usual = _WHITES.get((image.dtype.kind, image.dtype.itemsize))
    if (top := usual if usual in (1, 255) else white or usual) is None:
        raise InputError(
            f"{name} holds {image.dtype} values, whose range is unknown; give the value of "
            "`white`, such as 1 or 255."
        )
    if not 0 <= image.min() <= image.max() <= top:
        raise InputError(
            f"{name} must lie between 0 and {top:g}, but runs from {image.min():g} to "
            f"{image.max():g}."
        )
    pixels = np.atleast_3d(image).astype(np.float32) / np.float32(top)
    grey = pixels[..., :3] @ _WEIGHTS if pixels.shape[2] > 2 else pixels[..., 0]
    if top == 65535 and white is None and grey.max() < _DIM:
        raise InputError(
            f"{name} has 16 bits but is nearly black, as 12-bit data would be; give the value of "
            "`white`, such as 4095, or 65535 if it is truly so dark."
        )
    if pixels.shape[2] in (2, 4):
        grey = 1 - pixels[..., -1] * (1 - grey)
    # Rounding is all that the finest scale of a blurred image holds, so all depths get the same.
    levels = np.rint(255 * grey).astype(np.uint8)
    if levels.min() == levels.max():
        raise InputError(f"{name} is constant on a scale of 256 levels, so it has no quality.")
    return levels
