"""Judging a new model by the work that it makes, beside the last good one, on frames that neither has learnt.

Checked frames are too few and too alike to hold any out, so the test is the frames that people check next.
"""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from salv.core.costs import Costs
from salv.core.review import Review, f1_of

LEAST_FRAMES, MOST_FRAMES = 5, 30
# A loss is clear when it is this many standard errors, and this many times the rival's fixing. With five frames,
# chance alone passes the first about one time in thirty.
_CLEAR_ERRORS, _CLEAR_RATIO = 2.5, 1.25

Verdict = Literal["open", "passed", "lost"]


class Result(BaseModel, frozen=True):
    """What one model's proposals on one frame would have needed."""

    seconds: float
    right: int
    false: int
    missed: int

    @classmethod
    def of(cls, review: Review, costs: Costs) -> "Result":
        return cls(seconds=review.seconds(costs), right=review.right, false=review.false, missed=review.missed)


class Score(BaseModel, frozen=True):
    """`seconds` is the mean fixing of a frame, at the costs in the settings."""

    seconds: float
    f1: float

    @classmethod
    def of(cls, results: list[Result]) -> "Score":
        right, false, missed = np.sum([(own.right, own.false, own.missed) for own in results], axis=0)
        seconds = np.mean([own.seconds for own in results])
        return cls(seconds=round(float(seconds), 2), f1=round(f1_of(right, false, missed), 4))


class Trial(BaseModel, frozen=True):
    frames: int
    own: Score
    rival: int
    rivals: Score
    verdict: Verdict

    def describe(self) -> str:
        rival = f"model {self.rival}" if self.rival else "the base weights"
        return (
            f"{self.own.seconds:g} s of fixing a frame, against {self.rivals.seconds:g} s for {rival}, "
            f"on {self.frames} later frames"
        )


def judge(pairs: list[tuple[Result, Result]], rival: int, costs: Costs, serves: bool) -> Trial:
    """Take each frame's result for the new model and for its rival. In doubt, the one that `serves` stays."""
    own, rivals = (Score.of([pair[side] for pair in pairs]) for side in (0, 1))
    losses = np.array([new.seconds - old.seconds for new, old in pairs])
    verdict: Verdict = "open"
    if len(pairs) >= LEAST_FRAMES:
        # Less than half of the cheapest fix a frame is not worth a change of model.
        least = max(_CLEAR_ERRORS * losses.std(ddof=1) / len(pairs) ** 0.5, min(costs.remove, costs.relabel) / 2)
        if losses.mean() >= least and own.seconds >= _CLEAR_RATIO * rivals.seconds:
            verdict = "lost"
        elif losses.mean() <= 0:
            verdict = "passed"
        elif len(pairs) >= MOST_FRAMES:
            verdict = "passed" if serves else "lost"
    return Trial(frames=len(pairs), own=own, rival=rival, rivals=rivals, verdict=verdict)
