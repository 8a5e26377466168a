"""Measures for a moving camera: how sharp a picture is, how like another, and whether the camera moves at all."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from salv.core.frames import Pixels

Grey = NDArray[Any]

SSIM_WINDOW = 7
# So small that a view must shift by about a tenth of its width before it has nothing in common with itself.
_GLANCE_SIZE = 32, 24
_BLOCKS = 6, 8
_LEAST_TEXTURE = 1.5
_STILL_CORRELATION = 0.7
# A car's bonnet and a clock stand still in a moving picture, and a crowd hides much of a fixed one.
_STILL_SHARE, _LEAST_TEXTURED_SHARE = 0.25, 0.2


def grey_of(pixels: Pixels) -> Grey:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def sharpness(grey: Grey) -> float:
    """The variance of the Laplacian (Pech-Pacheco et al., 2000)."""
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item() ** 2)


def ssim(one: Grey, other: Grey) -> float:
    """Structural similarity (Wang et al., 2004), with a uniform window."""
    x, y, edge = one.astype(np.float32), other.astype(np.float32), SSIM_WINDOW // 2
    mean_x, mean_y, xx, yy, xy = (
        cv2.blur(own, (SSIM_WINDOW, SSIM_WINDOW))[edge:-edge, edge:-edge] for own in (x, y, x * x, y * y, x * y)
    )
    unbiased, c1, c2 = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1), (0.01 * 255) ** 2, (0.03 * 255) ** 2
    variances, covariance = unbiased * (xx + yy - mean_x**2 - mean_y**2), unbiased * (xy - mean_x * mean_y)
    light = (2 * mean_x * mean_y + c1) / (mean_x**2 + mean_y**2 + c1)
    return float((light * (2 * covariance + c2) / (variances + c2)).mean())


def glance_at(grey: Grey) -> Grey:
    return cv2.blur(cv2.resize(grey, _GLANCE_SIZE, interpolation=cv2.INTER_AREA), (2, 2))


def drift(first: Grey, now: Grey) -> float:
    """Take two glances. Return 0 for the same view, and 1 for one no more alike than the first with its halves swapped.

    Sky above and road below make any two views alike, by an amount that depends on the footage. This takes it out.
    """
    unrelated = min(ssim(first, np.roll(first, first.shape[1] // 2, axis=1)), 0.9)
    return (1 - ssim(first, now)) / (1 - unrelated)


def details_of(grey: Grey) -> NDArray[np.float32]:
    """Return the fine detail of each block of a small picture, a row for each."""
    fine = cv2.blur(grey, (2, 2)).astype(np.float32) - cv2.blur(grey, (8, 8))
    (rows, columns), side = _BLOCKS, 32
    blocks = cv2.resize(fine, (columns * side, rows * side)).reshape(rows, side, columns, side)
    return np.asarray(blocks.swapaxes(1, 2).reshape(rows * columns, -1), np.float32)


def camera_moved(one: NDArray[np.float32], other: NDArray[np.float32]) -> bool:
    """Take the details of two pictures. A picture with next to none counts as still."""
    strengths = np.sqrt((one**2).mean(1)), np.sqrt((other**2).mean(1))
    textured = np.minimum(*strengths) > _LEAST_TEXTURE
    still = (one * other).mean(1) > _STILL_CORRELATION * strengths[0] * strengths[1]
    return bool(textured.mean() >= _LEAST_TEXTURED_SHARE and still[textured].mean() < _STILL_SHARE)
