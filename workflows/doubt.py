"""How many mistakes to expect in a frame's proposals, from their scores alone. Audits correct the scale."""

from dataclasses import replace

from salv.core.classes import certainty
from salv.core.costs import Costs
from salv.core.frames import Errors, Sighting

# A false box is often a loose one, whose object must then be drawn too.
_LOOSE_SHARE = 0.25
# Objects that leave no trace among the candidates: some for each box, and some on any frame.
_UNSEEN_A_BOX = 0.003
_UNSEEN_A_FRAME = 0.01


def with_doubt(sighting: Sighting, costs: Costs) -> Sighting:
    # A track's score is a probability. A detector's is more timid, both ways.
    power = 1 if sighting.tracked else 2
    false = float(((1 - sighting.boxes.scores) ** power).sum())
    missed = float((sighting.spare.scores**power).sum())
    missed += _LOOSE_SHARE * false + _UNSEEN_A_BOX * len(sighting.boxes) + _UNSEEN_A_FRAME
    misnamed = float(sighting.boxes.scores @ [1 - certainty(chances) for chances in sighting.boxes.classes])
    seconds = costs.remove * false + costs.draw * missed + costs.relabel * misnamed
    return replace(sighting, doubt=Errors(false + misnamed, missed + misnamed, seconds))
