"""Watching one camera: telling whether it moves, and passing its footage to the miner that suits it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from salv.core.samples import Beat, Sample, with_neighbours
from salv.core.zones import parse_zones
from salv.selectors.scenes import camera_moved, details_of, grey_of
from salv.workflows.mining import fixed
from salv.workflows.mining.dismissals import Dismissals
from salv.workflows.mining.eye import Eye
from salv.workflows.mining.finds import Offer
from salv.workflows.mining.fixed import FixedMiner
from salv.workflows.mining.moving import (
    PUBLISHED_BLUR,
    PUBLISHED_SSIM,
    MovingMiner,
    SceneRules,
)
from salv.workflows.mining.published import FlowMiner
from salv.workflows.proposer import Proposer

FIXED, MOVING = "fixed", "moving"
# No offer is older than this, counted from the last sample that was taken in.
LONGEST_DELAY_S = 20
_MOVING_EVERY_S = 0.25
_DETAIL_SIDE, _DETAIL_EVERY_S, _MAJORITY_OF_S = 256, 1, 3


@dataclass(frozen=True)
class Method:
    """With no `camera`, each stretch of footage is mined as what it turns out to be."""

    camera: str | None = None
    published: bool = False
    rules: SceneRules = SceneRules()  # noqa: RUF009 - it is frozen
    ignore: tuple[str, ...] = ()

    @property
    def scene_rules(self) -> SceneRules:
        rules = self.rules
        if self.published:
            rules = replace(rules, ssim=rules.ssim or PUBLISHED_SSIM)
            rules = replace(rules, blur=PUBLISHED_BLUR if rules.blur is None else rules.blur)
        return rules

    @property
    def every_s(self) -> float:
        return fixed.EVERY_S if self.camera == FIXED else 0 if self.scene_rules.are_published else _MOVING_EVERY_S


class Watch:
    """For footage of one `size`."""

    def __init__(self, method: Method, proposer: Proposer, dismissals: Dismissals, size: tuple[int, int]) -> None:
        self._camera = method.camera
        self.size = size
        self.eye = Eye(proposer, parse_zones(method.ignore, size))
        area = parse_zones([method.rules.area] if method.rules.area else [], size, "--compare-area")
        self._miners: dict[str, FixedMiner | FlowMiner | MovingMiner] = {
            FIXED: FlowMiner(self.eye) if method.published else FixedMiner(self.eye, dismissals),
            MOVING: MovingMiner(self.eye, method.scene_rules, area),
        }

    def mine(self, samples: Iterable[Sample], seconds: dict[str, float]) -> Iterator[Offer]:
        """Take footage without a break, and add to the `seconds` for which the camera was fixed or moving."""
        kinds = ((self._camera, sample) for sample in samples) if self._camera else _with_camera(samples)
        for kind, own in groupby(kinds, lambda item: item[0]):
            yield from self._miners[kind].mine(_timed(own, seconds))

    def eventful(self) -> list[Sample]:
        """Take the samples in which something happened, since the last call."""
        return [miner.busy.pop() for miner in self._miners.values() for _ in range(len(miner.busy))]


def _timed(kinds: Iterable[tuple[str, Sample]], seconds: dict[str, float]) -> Iterator[Sample]:
    last = None
    for kind, sample in kinds:
        seconds[kind] = seconds.get(kind, 0) + (0 if last is None else sample.seconds - last)
        last = sample.seconds
        yield sample


def _with_camera(samples: Iterable[Sample]) -> Iterator[tuple[str, Sample]]:
    """A gust that shakes a fixed camera is outvoted by the seconds around it."""

    def votes() -> Iterator[tuple[Sample, bool | None]]:
        beat = Beat(_DETAIL_EVERY_S)
        last: NDArray[np.float32] | None = None
        for sample in samples:
            moved = None
            if beat(sample.seconds):
                details = details_of(grey_of(sample.pixels(_DETAIL_SIDE)))
                moved, last = None if last is None else camera_moved(last, details), details
            yield sample, moved

    for (sample, _), around in with_neighbours(votes(), lambda own: own[0].seconds, _MAJORITY_OF_S):
        said = [moved for _, moved in around if moved is not None]
        yield MOVING if 2 * sum(said) > len(said) else FIXED, sample
