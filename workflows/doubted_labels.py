"""Doubting the labels of boxes that people have just drawn, before any training has seen them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from salv.classifiers.training import LEAST_CROPS_TO_JUDGE, OWN_CHANCE
from salv.core.boxes import Floats
from salv.core.classes import SURE_CHANCE, Chances, best
from salv.core.frames import Frame
from salv.core.slips import Slip
from salv.core.survey import Survey


def find_doubts(
    frames: Sequence[Frame], survey: Survey, suggest: Callable[[Frame, Floats], list[Chances]]
) -> Iterator[Slip]:
    learnt = survey.checks.keys() - set(frames)
    counts = Counter(label for frame in learnt for label in survey.checks[frame].boxes.labels.tolist())
    for frame in frames:
        boxes = survey.checks[frame].boxes
        xyxyn = boxes.xyxyn.clip(0, 1)
        for box, label, chances in zip(xyxyn.tolist(), boxes.labels.tolist(), suggest(frame, xyxyn), strict=False):
            if counts[label] >= LEAST_CROPS_TO_JUDGE and chances and chances.get(label, 0) < OWN_CHANCE:
                rival = best(chances)
                if chances[rival] >= SURE_CHANCE:
                    yield Slip(frame=frame, xyxyn=box, label=label, suggested=rival, chance=chances[rival])
