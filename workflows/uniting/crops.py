"""Small pictures of single boxes, for people to judge."""

from collections.abc import Sequence

import cv2
import numpy as np

from salv.core.frames import Pixels
from salv.core.images import encode_jpeg, resize

_MARGIN = 0.25
_OUTLINE = (255, 0, 200)


def crop_of(pixels: Pixels, xyxyn: Sequence[float], side: int) -> bytes:
    """Return a JPEG of the box, outlined, with some of its surroundings."""
    size = np.array(pixels.shape[1::-1])
    box = np.reshape(xyxyn, (2, 2)) * size
    margin = _MARGIN * (box[1] - box[0]).max() + 4
    start, end = (box[0] - margin).clip(0, size - 1).astype(int), np.ceil(box[1] + margin).clip(1, size).astype(int)
    crop = resize(pixels[start[1] : end[1], start[0] : end[0]], side).copy()
    one, other = ((box - start) * side / (end - start).max()).round().astype(int).tolist()
    cv2.rectangle(crop, one, other, _OUTLINE, 1 + side // 250)
    return encode_jpeg(crop)
