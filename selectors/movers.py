"""Following the motion that a detector does not explain, to tell things that travel from those that only stir."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from salv.core.boxes import Boxes, Floats, areas, centres, intersections, iou, mostly_inside, sides
from salv.selectors.motion import Mask, regions_in, window_of, without

# Detections are a little tight, and limbs and bags stick out of them.
_MARGIN = 0.15
# What touches a detection and is much lower than it is its shadow or its luggage.
_NEIGHBOUR_HEIGHT = 0.6
# A weak detection hints at a miss if this share of it moves, and it is no double of a sure one.
_HINT_MOVING_SHARE, _HINT_MOST_IOU = 0.15, 0.5
_LONGEST_GAP_S = 1.6
# Before its speed is known, a thing may cross this share of the picture in a second.
_FIRST_REACH = 0.3
_MOST_GROWTH = 2.2
_STEPS_KEPT = 60
LEAST_STEPS = 4
# Shares of the picture. A clock's digits get no further than these.
_LEAST_TRAVEL, _LEAST_ROAMING = 0.02, 0.1


def widened(boxes: Floats, share: float) -> Floats:
    """Grow each box sideways by a share of its width, and half as much up and down."""
    return boxes + share * np.tile(sides(boxes), 2) * (-1, -0.5, 1, 0.5)


def unexplained(mask: Mask, sure: Boxes, weak: Boxes) -> tuple[Floats, Floats]:
    """Return the moving regions that no sure detection covers, and for each the score of a weak one, or else 0."""
    covered = widened(sure.xyxyn, _MARGIN)
    weak = weak[iou(weak.xyxyn, sure.xyxyn).max(1, initial=0) < _HINT_MOST_IOU]
    moves = [(own := window_of(mask, box)).sum() > _HINT_MOVING_SHARE * own.size for box in weak.xyxyn]
    hints = weak[np.array(moves, bool)]
    regions = regions_in(without(mask, np.vstack([covered, hints.xyxyn])))
    touches = intersections(widened(regions, _MARGIN), covered) > 0
    is_lower = sides(regions)[:, 1:] < _NEIGHBOUR_HEIGHT * sides(sure.xyxyn)[:, 1]
    regions = regions[~(touches & is_lower).any(1) & ~mostly_inside(regions, hints.xyxyn)]
    return np.vstack([hints.xyxyn, regions]), np.append(hints.scores, np.zeros(len(regions)))


@dataclass(eq=False)
class Mover:
    """Its latest steps. Boxes are in shares of the picture's longer side, so that directions compare."""

    seconds: deque[float] = field(default_factory=lambda: deque(maxlen=_STEPS_KEPT))
    boxes: deque[Floats] = field(default_factory=lambda: deque(maxlen=_STEPS_KEPT))
    hinted: int = 0
    has_travelled: bool = False
    has_gone_far: bool = False

    @property
    def is_recognised(self) -> bool:
        """The detector has had a weak notion of it more than once."""
        return self.hinted > 1

    def step(self, seconds: float, box: Floats, is_hinted: bool) -> None:
        self.seconds.append(seconds)
        self.boxes.append(box)
        self.hinted += is_hinted
        if len(self.boxes) < LEAST_STEPS:
            return
        boxes = np.array(self.boxes)
        places, size = centres(boxes), np.median(sides(boxes), 0)
        net = float(np.linalg.norm(places[-1] - places[0]))
        straightness = net / max(float(np.linalg.norm(np.diff(places, axis=0), axis=1).sum()), 1e-9)
        # A region that only grows or breaks up moves its centre, and one of its edges stays.
        shift = np.abs(boxes[-1] - boxes[0]).reshape(2, 2).min(0) / size
        goes_on = straightness > 0.7 and shift.max() > 0.5 and net > _LEAST_TRAVEL
        # What sways comes back, so it loses this again.
        self.has_gone_far |= (
            len(boxes) >= 2 * LEAST_STEPS and straightness > 0.85 and net > max(4 * size.max(), _LEAST_ROAMING)
        )
        roams = float(np.ptp(places, axis=0).max()) > max(3 * size.max(), _LEAST_ROAMING)
        self.has_travelled = bool(goes_on or roams or self.has_gone_far)

    def distances(self, seconds: float, boxes: Floats) -> Floats:
        """Return how far each box is from where this is expected; above 1 it is something else."""
        last, elapsed = self.boxes[-1], seconds - self.seconds[-1]
        back = min(len(self.boxes), 3)
        taken_s = max(self.seconds[-1] - self.seconds[-back], 1e-9)
        step = (centres(last) - centres(self.boxes[-back])) * elapsed / taken_s
        reach = 0.6 * sides(last).mean() + _LEAST_TRAVEL / 5
        reach += _FIRST_REACH * elapsed if back == 1 else 0.35 * float(np.linalg.norm(step))
        growth = np.abs(np.log(areas(boxes) / areas(last))) / 2 / np.log(_MOST_GROWTH)
        return np.hypot(np.linalg.norm(centres(boxes) - centres(last) - step, axis=1) / reach, growth)


class Movers:
    def __init__(self) -> None:
        self.live: list[Mover] = []
        self._last_s = 0.0

    def follow(self, seconds: float, boxes: Floats, hints: Floats) -> list[Mover]:
        """Return the mover of each box. Those with a known speed choose first."""
        # In footage with few frames a second, the last moment counts however long ago it was.
        since, self._last_s = min(seconds - _LONGEST_GAP_S, self._last_s), seconds
        self.live = [mover for mover in self.live if mover.seconds[-1] >= since]
        pairs = sorted(
            (len(mover.boxes) == 1, distance, row, column)
            for row, mover in enumerate(self.live)
            for column, distance in enumerate(mover.distances(seconds, boxes).tolist())
            if distance <= 1
        )
        rows: dict[int, int] = {}
        for *_, row, column in pairs:
            if column not in rows and row not in rows.values():
                rows[column] = row
        movers = [self.live[rows[column]] if column in rows else Mover() for column in range(len(boxes))]
        self.live += [mover for mover in movers if not mover.boxes]
        for mover, box, hint in zip(movers, boxes, hints, strict=True):
            mover.step(seconds, box, hint > 0)
        return movers
