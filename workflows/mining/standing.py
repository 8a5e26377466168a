"""How good the current model is on the frames that were held back from its training."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from salv.core.frames import Check, Frame
from salv.core.precision import precisions
from salv.core.survey import Survey
from salv.workflows.exclusions import Exclusions
from salv.workflows.loop import Loop
from salv.workflows.mining.collection import Score

# On less than this, a target that seems reached may be luck.
LEAST_FRAMES, LEAST_BOXES = 5, 10
_LEAST_SCORE = 0.05


def score_model(loop: Loop, survey: Survey) -> Score | None:
    """Return None until some held-back frame has been checked and has a box."""
    exclusions, version = Exclusions.read(loop.folder), loop.versions.current()
    tests: Mapping[Frame, Check] = {
        frame: exclusions.fenced(frame, check)
        for frame, check in survey.checks.items()
        if frame.media in exclusions.held_back
    }
    found = loop.proposer(survey).name_all(list(tests), _LEAST_SCORE)
    names = frozenset(label.name for label in survey.labels)
    pairs = [
        (boxes.scored_for_labels(), replace(tests[frame], labels=tests[frame].labels & names))
        for frame, boxes in found.items()
    ]
    if not (by_label := precisions(pairs)):
        return None
    return Score(
        model=version.number if version else 0,
        learnt_from=len(survey.checks) - len(tests) if version else 0,
        frames=len(pairs),
        boxes=sum(len(check.boxes) for _, check in pairs),
        map50=round(fmean(by_label.values()), 4),
    )


def is_reached(score: Score | None, target: float | None) -> bool:
    return bool(score and target and score.map50 >= target and is_telling(score))


def is_telling(score: Score) -> bool:
    return score.frames >= LEAST_FRAMES and score.boxes >= LEAST_BOXES
