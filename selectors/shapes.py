"""Triangles, squares, rectangles and circles, by their contours: signs and the like, which a detector may not know."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Boxes, corners
from salv.selectors.scenes import Grey

SHAPES = ("triangle", "square", "rectangle", "circle")
_LEAST_SIDE_PIXELS, _MOST_AREA_SHARE, _MOST_STRETCH = 14, 0.2, 3
_CORNER_TOLERANCE = 0.04
# The share of the ideal shape around a contour that it must fill.
_LEAST_FILL = 0.85
_SQUARE_STRETCH = 1.15
_SAME_SHAPE_IOU = 0.4
_MOST_SHAPES = 10


def find_shapes(grey: Grey) -> Boxes:
    """A shape's score is how well it fills its ideal."""
    edges = cv2.dilate(cv2.Canny(cv2.GaussianBlur(grey, (3, 3), 0), 60, 160), np.ones((2, 2), np.uint8))
    found = []
    for outline in cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        *_, width, height = xywh = cv2.boundingRect(outline)
        if min(width, height) >= _LEAST_SIDE_PIXELS and width * height <= _MOST_AREA_SHARE * grey.size:
            name, fill = _shape_of(outline)
            found += [(xywh, name, fill)] if fill >= _LEAST_FILL else []
    # An edge has an outer and an inner contour.
    kept = cv2.dnn.NMSBoxes([own[0] for own in found], [own[2] for own in found], 0, _SAME_SHAPE_IOU)
    found = [found[place] for place in kept[:_MOST_SHAPES]]
    boxes = corners([(x, y, x + width, y + height) for (x, y, width, height), _, _ in found])
    return Boxes.of(boxes / (grey.shape[1::-1] * 2), [own[1] for own in found], [own[2] for own in found])


def _shape_of(outline: NDArray[Any]) -> tuple[str, float]:
    area, sides = cv2.contourArea(outline), sorted(cv2.minAreaRect(outline)[1])
    if sides[1] > _MOST_STRETCH * sides[0]:
        return "", 0
    count = len(cv2.approxPolyDP(outline, _CORNER_TOLERANCE * cv2.arcLength(outline, True), True))
    if count == 3:
        return "triangle", area / cv2.minEnclosingTriangle(outline.astype(np.float32))[0]
    if count == 4:
        return "square" if sides[1] <= _SQUARE_STRETCH * sides[0] else "rectangle", area / (sides[0] * sides[1])
    return "circle", area / (np.pi * cv2.minEnclosingCircle(outline)[1] ** 2)
