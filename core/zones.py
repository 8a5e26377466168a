"""Parts of a camera's view that are to be ignored."""

import math
import re
from collections.abc import Sequence

import numpy as np

from salv.core.boxes import Floats, areas, corners
from salv.core.errors import SalvError

_MOST_ZONES = 100


class MisfitError(SalvError):
    """A zone is well written, and does not fit a picture of this size."""


def parse_zones(texts: Sequence[str], size: tuple[int, int] | None = None, option: str = "--ignore") -> Floats:
    """Take "left,top,right,bottom" in pixels or per cent, and return shares. With no `size`, only check the form."""
    if len(texts) > _MOST_ZONES:
        raise SalvError(f"{option} can be given up to {_MOST_ZONES} times.")
    return corners([_parse(text, size, option) for text in texts if text.strip().lower() != "none"])


def _parse(text: str, size: tuple[int, int] | None, option: str) -> Floats:
    words = re.split(r"[,;\s]+", text.strip())
    try:
        values = [float(word.removesuffix("%")) for word in words]
    except ValueError:
        values = []
    if len(values) != 4 or not all(map(math.isfinite, values)):
        raise SalvError(f"{option} takes left,top,right,bottom, as in 0,0,400,60 or 0%,0%,20%,5%; not {text!r}.")
    if size is None:
        return np.zeros(4)
    zone = np.array(values) / np.where([word.endswith("%") for word in words], 100, size * 2)
    if (zone[2:] <= zone[:2]).any():
        raise SalvError(f"{option} {text} ends before it starts. Give left,top,right,bottom, not a width and height.")
    if areas(zone.clip(0, 1)) * size[0] * size[1] <= 1:
        raise MisfitError(
            f"{option} {text} covers nothing of a {size[0]}x{size[1]} picture. Give its pixels, or add % for per "
            f"cent, or give `{option} none`."
        )
    return zone.clip(0, 1)
