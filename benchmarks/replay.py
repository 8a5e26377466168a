"""Sharing one series of trained detectors among many runs, so that a run takes seconds.

The series is trained once, on frames that the selector `random` chose, and so favours no other selector. A run gets the
detector that had learnt from about as many frames as it has checked. What a selector's frames would have taught the
detector is therefore not measured.
"""

import math
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from benchmarks.annotator import Annotator
from benchmarks.clips import LabelledClip
from salv.core.files import write_atomically
from salv.core.frames import Frame, Sighting
from salv.core.survey import Survey
from salv.detectors.model import Model
from salv.selectors.catalogue import selector_named
from salv.workflows.base_model import Base
from salv.workflows.loop import Loop
from salv.workflows.policy import Policy
from salv.workflows.proposer import Proposer

SHARES = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 3 / 16, 1 / 4)
# Later rounds change the detector little, so the series has one for the last three.
_TRAINED_ROUNDS = (0, 1, 2, 3)


def usual_totals(length: int) -> list[int]:
    return [max(2, math.ceil(share * length)) for share in SHARES]


@dataclass(frozen=True)
class Stage:
    model: Model
    learnt: frozenset[Frame]
    seen: dict[Frame, Sighting]


def record(clip: LabelledClip, base: Base, folder: Path) -> list[Stage]:
    path = folder / "stages.pickle"
    if not path.exists():
        annotator = Annotator(clip)
        loop, stages = Loop(annotator, folder, base, Policy()), []
        totals = [usual_totals(clip.length)[place] for place in _TRAINED_ROUNDS]
        for _ in annotator.play(loop, selector_named("random"), totals):
            proposer = loop.proposer(annotator.survey())
            stages.append(
                Stage(proposer.detector.model, frozenset(annotator.checks), proposer.detect(annotator.frames))
            )
        write_atomically(path, pickle.dumps(stages))
    return _load(path)


@lru_cache(maxsize=16)
def _load(path: Path) -> list[Stage]:
    return pickle.loads(path.read_bytes())


class ReplayedLoop(Loop):
    stages: Sequence[Stage]

    def is_behind(self, survey: Survey) -> bool:
        return False

    def model(self) -> Model:
        return self._reached()[-1].model

    def proposer(self, survey: Survey) -> Proposer:
        """A frame that this run has not checked is seen by a detector that has not learnt from it either."""
        proposer, stages = super().proposer(survey), self._reached()[::-1]

        def detect(frames: Sequence[Frame]) -> dict[Frame, Sighting]:
            return {f: next(s for s in stages if f in survey.checks or f not in s.learnt).seen[f] for f in frames}

        proposer.detect = detect  # type: ignore[method-assign]
        return proposer

    def _reached(self) -> Sequence[Stage]:
        checked = len(self._host.survey().checks)
        reached = sum(len(stage.learnt) <= checked for stage in self.stages)
        return self.stages[: max(reached, 2 if checked else 1)]
