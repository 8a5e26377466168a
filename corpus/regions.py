"""Label Studio's regions, whose coordinates are per cent of the upright image."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

Json = dict[str, Any]


class Region(NamedTuple):
    """The results that share an id. One that is no rectangle has no `box`."""

    box: list[float] | None
    names: list[str]
    parts: list[Json]


def regions_in(result: Any, image: str | None = None) -> Iterator[Region]:
    """Yield those on one Image tag, or on any."""
    regions: dict[str, list[Json]] = defaultdict(list)
    for position, part in enumerate(result if isinstance(result, list) else []):
        if isinstance(part, dict) and image in (None, part.get("to_name")) and isinstance(part.get("value"), dict):
            regions[str(part.get("id") or position)].append(part)
    for parts in regions.values():
        rectangles = [part for part in parts if part.get("type") in ("rectangle", "rectanglelabels")]
        # Scripts that import annotations sometimes give every box the same id.
        for own in [[part] for part in rectangles] if _are_separate(rectangles) else [parts]:
            # A `labels` result repeats its rectangle's geometry; a key point has no height.
            box = next(filter(None, (corners_of(part) for part in own if "height" in part["value"])), None)
            yield Region(box, _labels_of(own), own)


def geometry_of(xyxyn: Sequence[float]) -> Json:
    left, top, right, bottom = xyxyn
    x, y, width, height = (round(100 * share, 4) for share in (left, top, right - left, bottom - top))
    return {"x": x, "y": y, "width": width, "height": height, "rotation": 0}


def _are_separate(rectangles: Sequence[Json]) -> bool:
    return len({str(corners_of(part)) for part in rectangles}) > 1


def _labels_of(parts: Sequence[Json]) -> list[str]:
    lists = (names for part in parts for key, names in part["value"].items() if key.endswith("labels"))
    return [str(name) for names in lists if isinstance(names, list) for name in names]


def corners_of(part: Json) -> list[float] | None:
    """Return the upright box around a region, which turns clockwise about its top left corner."""
    value = part["value"]
    try:
        x, y, width, height = (float(value[key]) / 100 for key in ("x", "y", "width", "height"))
        angle = math.radians(float(value.get("rotation") or 0))
        aspect = float(part.get("original_width") or 1) / float(part.get("original_height") or 1)
        cos, sin = math.cos(angle), math.sin(angle)
        across, down = np.array([cos, sin * aspect]) * width, np.array([-sin / aspect, cos]) * height
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    points = np.array([(0, 0), across, down, across + down]) + np.array([x, y])
    return [*points.min(0).tolist(), *points.max(0).tolist()] if np.isfinite(points).all() else None
