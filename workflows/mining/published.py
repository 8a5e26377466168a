"""Key frames of a fixed camera as they were published: by dense optical flow, and with nothing filtered out."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from salv.core.boxes import Floats, iou, mostly_inside
from salv.core.samples import Beat, Sample
from salv.selectors.motion import flow_regions
from salv.workflows.mining.eye import Eye
from salv.workflows.mining.finds import Offer, Subject

EVERY_S = 1
# Flow boxes are loose, so any fair overlap counts.
_EXPLAINED_IOU = 0.1


def missed(regions: Floats, detections: Floats) -> Floats:
    return regions[iou(regions, detections).max(1, initial=0) < _EXPLAINED_IOU]


class FlowMiner:
    def __init__(self, eye: Eye) -> None:
        self._eye = eye
        self.busy: list[Sample] = []

    def mine(self, samples: Iterable[Sample]) -> Iterator[Offer]:
        beat = Beat(EVERY_S)
        for (_, earlier), (sample, pixels) in pairwise((own, own.pixels()) for own in samples if beat(own.seconds)):
            regions = flow_regions(pixels, earlier if earlier.shape == pixels.shape else pixels)
            if len(regions := regions[~mostly_inside(regions, self._eye.zones)]):
                self.busy.append(sample)
                seen, everywhere = self._eye.see(sample).from_score(self._eye.threshold), np.ones(pixels.shape[:2])
                if subjects := [Subject.of(pixels, everywhere, own) for own in missed(regions, seen.boxes.xyxyn)]:
                    yield Offer(sample, seen, "Optical flow that no detection overlaps.", subjects=subjects)
