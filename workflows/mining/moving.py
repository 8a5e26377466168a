"""Mining a moving camera, after EdgeLabel (To, Bui and Le, 2021): a few sharp frames of each new scene."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from salv.core.boxes import Floats, corners, iou, mostly_inside
from salv.core.errors import SalvError
from salv.core.samples import Sample, with_neighbours
from salv.selectors.motion import WORKING_SIDE, window_of
from salv.selectors.scenes import SSIM_WINDOW, Grey, drift, glance_at, grey_of, sharpness, ssim
from salv.selectors.shapes import find_shapes
from salv.workflows.mining.eye import Eye
from salv.workflows.mining.finds import Offer

MOST_A_SCENE = 5
# Of the paper's settings, those that kept about 1 frame in 60; and the usual limit for blur.
PUBLISHED_DISTANCE, PUBLISHED_SSIM, PUBLISHED_BLUR = 10, 0.87, 100.0
# Blur is judged against the frames around, since a foggy day has less detail than a smeared sunny one.
_BLURRED_SHARE, _AROUND_S = 0.5, 2
_NEW_SCENE_DRIFT = 0.8
_LONGEST_WAIT_S = 5
LOW_SCORE = 0.15
_SAME_THING_IOU = 0.5


@dataclass(frozen=True)
class SceneRules:
    """What is None finds itself. `distance` is in frames, and `area` is as `--ignore` takes it."""

    per_scene: int = 1
    blur: float | None = None
    ssim: float | None = None
    distance: int | None = None
    area: str | None = None

    @property
    def are_published(self) -> bool:
        return self.ssim is not None or self.distance is not None


@dataclass(frozen=True)
class _Look:
    sample: Sample
    compared: Grey
    sharpness: float


class MovingMiner:
    def __init__(self, eye: Eye, rules: SceneRules, area: Floats) -> None:
        self._eye = eye
        self._rules = rules
        self._area = area[0] if len(area) else np.array([0, 0, 1, 1])
        self.busy: list[Sample] = []

    def mine(self, samples: Iterable[Sample]) -> Iterator[Offer]:
        looks = with_neighbours(map(self._look, samples), lambda own: own.sample.seconds, _AROUND_S)
        sharp = (look for look, around in looks if self._is_sharp(look, around))
        for look, place in self._by_distance(sharp) if self._rules.are_published else self._by_drift(sharp):
            yield self._offer(look.sample, place)

    def _look(self, sample: Sample) -> _Look:
        grey = grey_of(sample.pixels(WORKING_SIDE))
        for zone in self._eye.zones:
            window_of(grey, zone)[:] = grey.mean()
        if min((compared := window_of(grey, self._area)).shape) < SSIM_WINDOW:
            raise SalvError("The picture, or its --compare-area, is too small to compare.")
        return _Look(sample, compared, sharpness(grey))

    def _is_sharp(self, look: _Look, around: Sequence[_Look]) -> bool:
        least = _BLURRED_SHARE * median(own.sharpness for own in around)
        if is_sharp := look.sharpness > (least if self._rules.blur is None else self._rules.blur):
            self.busy.append(look.sample)
        return is_sharp

    def _by_distance(self, looks: Iterable[_Look]) -> Iterator[tuple[_Look, int]]:
        """As published: compare with the frame a set distance earlier, and take a new scene's first frames."""
        distance, least = self._rules.distance or PUBLISHED_DISTANCE, self._rules.ssim or PUBLISHED_SSIM
        earlier, taken = None, 0
        for look in looks:
            if earlier is None or look.sample.number - earlier.sample.number >= distance:
                is_comparable = earlier and earlier.compared.shape == look.compared.shape
                taken = taken if earlier and is_comparable and ssim(earlier.compared, look.compared) >= least else 0
                earlier = look
            if taken < self._rules.per_scene:
                yield look, taken
                taken += 1

    def _by_drift(self, looks: Iterable[_Look]) -> Iterator[tuple[_Look, int]]:
        """Compare with the scene's own start, so that speed does not matter. Take the sharpest of each part of it."""
        parts, first, part = self._rules.per_scene, None, 0
        best: _Look | None = None
        since = 0.0
        for look in looks:
            glance = glance_at(look.compared)
            reached = parts if first is None else int(parts * drift(first, glance) / _NEW_SCENE_DRIFT)
            if best and (reached > part or look.sample.seconds - since > _LONGEST_WAIT_S):
                yield best, part
                best = None
            if reached > part:
                first, part = (glance, 0) if reached >= parts else (first, reached)
                best, since = look, look.sample.seconds
            elif best and look.sharpness > best.sharpness:
                best = look
        if best:
            yield best, part

    def _offer(self, sample: Sample, place: int) -> Offer:
        seen = self._eye.see(sample).from_score(min(LOW_SCORE, self._eye.threshold))
        shapes = find_shapes(grey_of(sample.pixels(WORKING_SIDE)))
        is_known = iou(shapes.xyxyn, corners(seen.boxes.xyxyn)).max(1, initial=0) >= _SAME_THING_IOU
        shapes = shapes[~is_known & ~mostly_inside(shapes.xyxyn, self._eye.zones)]
        doubts = int((seen.boxes.scores < self._eye.threshold).sum())
        reasons = ["A new view" if place else "A new scene"]
        reasons += [f"low-score boxes: {doubts}"] if doubts else []
        reasons += [f"shapes: {', '.join(sorted(set(shapes.labels.tolist())))}"] if len(shapes) else []
        worth = (1 + doubts + (len(seen.boxes) - doubts + min(len(shapes), 2)) / 4) ** 0.25
        return Offer(sample, seen, "; ".join(reasons) + ".", worth, shapes=shapes)
