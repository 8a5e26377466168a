"""Finding objects that a track shows on both sides of a checked frame, and that the person did not box."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from salv.core.boxes import Boxes, iou
from salv.core.frames import Frame, Sighting
from salv.core.slips import BOXED_IOU, Slip
from salv.core.survey import Survey
from salv.tracking.paths import SURE_SCORE
from salv.tracking.tracker import track

# Frames to each side.
_REACH = 5
# High, since a list of false alarms is soon ignored. It leaves about a third of missing boxes unfound.
_CONFIDENT = 0.9


def find_misses(
    frames: Sequence[Frame], survey: Survey, detect: Callable[[Sequence[Frame]], Mapping[Frame, Sighting]]
) -> Iterator[Slip]:
    """Track through each checked frame as if it were open: no track may pass a check that lacks its box."""
    windows = {
        frame: [
            Frame(frame.media, number)
            for number in range(
                max(0, frame.number - _REACH), min(survey.clips[frame.media], frame.number + _REACH + 1)
            )
        ]
        for frame in frames
    }
    seen = detect(sorted({near for window in windows.values() for near in window}))
    for frame, window in windows.items():
        place = window.index(frame)
        if not (0 < place < len(window) - 1 and all(near in seen for near in window)):
            continue
        # Tracking is spared where the person has boxed all that is likely nearby.
        nearby = Boxes.join([seen[near].boxes for near in window[place - 1 : place + 2]])
        overlaps = iou(nearby.xyxyn[nearby.scores >= SURE_SCORE], survey.checks[frame].boxes.xyxyn)
        if (overlaps.max(1, initial=0) >= BOXED_IOU).all():
            continue
        others = {at: survey.checks[near] for at, near in enumerate(window) if near in survey.checks and near != frame}
        before, here, after = track([seen[near] for near in window], others, _CONFIDENT)[place - 1 : place + 2]
        passing = np.isin(here.boxes.tracks, np.intersect1d(before.boxes.tracks, after.boxes.tracks))
        for xyxyn, label, score in here.boxes[passing].rows():
            slip = Slip(frame=frame, xyxyn=xyxyn, label=None, suggested=label, chance=score)
            if slip.stands_in(survey.checks[frame]):
                yield slip
