"""The score from which to propose a box: the one that would have cost people least on the frames that they checked."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit, softmax

from salv.core.boxes import Boxes, Floats, iou, mostly_inside
from salv.core.costs import Costs
from salv.core.frames import Check
from salv.core.review import GOOD_ENOUGH_IOU
from salv.workflows.forecasts import Outcome

# With the usual costs and nothing checked. A detector's scores are not probabilities, as those of tracks are.
USUAL_DETECTOR_SCORE = 0.35
# How far from its starting point the best threshold is expected to lie, in log odds.
_SPREAD = 0.7
_SHIFTS = np.linspace(-3, 3, 61)
_MOST_OUTCOMES = 300


def best_threshold(outcomes: Sequence[Outcome], costs: Costs, tracked: bool, trained: bool) -> float:
    """Start from the break-even point, and leave it only as far as the evidence carries.

    Thresholds are averaged by how well they did, since the very best on a few frames is mostly luck.
    """
    start = logit(costs.break_even) + (0 if tracked else logit(USUAL_DETECTOR_SCORE) - logit(Costs().break_even))
    alike = [o for o in outcomes if (o.forecast.tracked, o.forecast.trained) == (tracked, trained)]
    thresholds = expit(start + _SHIFTS)
    saved = np.zeros(len(thresholds))
    for outcome in sorted(alike, key=lambda outcome: outcome.weight)[-_MOST_OUTCOMES:]:
        saved += (
            outcome.weight
            * (outcome.candidates.scores >= thresholds[:, None])
            @ savings(outcome.candidates, outcome.check, costs)
        )
    belief = softmax(saved / (costs.draw + costs.remove) - (_SHIFTS / _SPREAD) ** 2 / 2)
    return float(expit(start + belief @ _SHIFTS))


def savings(candidates: Boxes, check: Check, costs: Costs) -> Floats:
    """Return the seconds that each candidate saves, or costs, when it is added to all that score higher."""
    judged = np.isin(candidates.labels, list(check.labels)) & ~mostly_inside(candidates.xyxyn, check.unknown)
    saved = -costs.remove * judged
    overlaps = iou(candidates.xyxyn, check.boxes.xyxyn)
    for row in np.argsort(-candidates.scores):
        if overlaps[row].max(initial=0) >= GOOD_ENOUGH_IOU:
            truth = overlaps[row].argmax()
            saved[row] = costs.draw - costs.relabel * (candidates.labels[row] != check.boxes.labels[truth])
            overlaps[:, truth] = 0
    return saved
