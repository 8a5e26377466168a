"""A team's own pace, fitted from the time that each frame took, and what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np

from salv.backend.status.facts import Effort
from salv.core.boxes import Floats
from salv.core.costs import Costs
from salv.core.fixes import ACTIONS
from salv.workflows.quality import Quality

LEAST_FRAMES, LEAST_DRAWN = 20, 10
_MOST_FRAMES = 2000
_LEAST_TIMES, _LEAST_SPREAD_BOXES = 5, 0.5
# Outside these, a script submitted the frame, or its tab was left open.
_PLAUSIBLE_S = 0.5, 1800


@dataclass(frozen=True)
class Pace:
    """Seconds to look over a frame, and for each action on a box. If `fitted`, they rest on so many `frames`.

    An action that is too rare to be `measured` keeps its set proportion to drawing.
    """

    source: Literal["fitted", "published", "settings"]
    frames: int
    scan: float
    accepted: float
    edited: float
    deleted: float
    drawn: float
    measured: tuple[str, ...] = ()

    def of_frames(self, counts: Floats) -> float:
        """Take a row of `counts_of` for each frame."""
        return float(len(counts) * self.scan + counts.sum(0) @ [getattr(self, action) for action in ACTIONS])


def counts_of(efforts: Sequence[Effort]) -> Floats:
    rows = [[sum(own.get(action, 0) for own in effort.fixes.values()) for action in ACTIONS] for effort in efforts]
    return np.array(rows, float).reshape(-1, len(ACTIONS))


def fit_pace(efforts: Sequence[Effort], costs: Costs) -> Pace:
    """Keep to the set costs until people have drawn enough, and unevenly enough, to tell drawing from looking."""
    timed = [own for own in efforts if _PLAUSIBLE_S[0] <= (own.seconds or 0) <= _PLAUSIBLE_S[1]][-_MOST_FRAMES:]
    counts, seconds = counts_of(timed), np.array([effort.seconds for effort in timed], float)
    drawn = counts[:, ACTIONS.index("drawn")]
    if len(timed) < LEAST_FRAMES or abs(drawn - np.median(drawn)).sum() < LEAST_DRAWN:
        source: Literal["published", "settings"] = "published" if costs == Costs() else "settings"
        return Pace(source, 0, costs.scan, 0, costs.relabel, costs.remove, costs.draw)
    from scipy.optimize import least_squares

    is_measured = counts.sum(0) >= _LEAST_TIMES
    # Where all frames hold about as many boxes, looking over those can't be told from looking over the frame.
    is_measured[ACTIONS.index("accepted")] &= _boxes_left(counts).std() >= _LEAST_SPREAD_BOXES
    terms, typical = np.hstack([np.ones((len(timed), 1)), counts[:, is_measured]]), float(np.median(seconds))
    # This loss lets a coffee break count for little.
    scan, *found = (
        least_squares(
            lambda pace: terms @ pace - seconds,
            np.full(terms.shape[1], typical / terms.shape[1]),
            lambda _: terms.copy(),
            (0, np.inf),
            loss="soft_l1",
            f_scale=typical / 10,
        )
        .x.round(2)
        .tolist()
    )
    measured = dict(zip(compress(ACTIONS, is_measured), found, strict=True))
    scale = measured["drawn"] / costs.draw
    guessed = {"accepted": 0.0, "edited": round(costs.relabel * scale, 2), "deleted": round(costs.remove * scale, 2)}
    return Pace("fitted", len(timed), scan, **(guessed | measured), measured=tuple(measured))


def _boxes_left(counts: Floats) -> Floats:
    return counts[:, [ACTIONS.index(action) for action in ("accepted", "edited", "drawn")]].sum(1)


def time_saved(efforts: Sequence[Effort], pace: Pace) -> dict[str, float]:
    """Price the checked frames that had proposals: as people did them, and with each box that they left drawn."""
    counts = counts_of([effort for effort in efforts if effort.model is not None])
    boxes = _boxes_left(counts).sum()
    spent, by_hand = pace.of_frames(counts), len(counts) * pace.scan + float(boxes) * pace.drawn
    return {"frames": len(counts), "seconds": round(by_hand - spent), "seconds_by_hand": round(by_hand)}


def time_left(quality: Quality | None, efforts: Sequence[Effort], pace: Pace, costs: Costs) -> float | None:
    """The estimate is at the set costs. Its fixing, which is nearly all drawing, is scaled as drawing is."""
    if quality is None or quality.frames_left is None or quality.seconds_left is None:
        return None
    fixing = max(0, quality.seconds_left - quality.frames_left * costs.scan) * pace.drawn / costs.draw
    accepted = counts_of(efforts[-LEAST_FRAMES:])[:, ACTIONS.index("accepted")].mean() if efforts else 0
    return round(fixing + quality.frames_left * (pace.scan + pace.accepted * float(accepted)))
