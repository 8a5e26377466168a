"""For each label, the chance that a box of some score is right, as held-out pictures show it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from salv.core.boxes import Boxes, Floats

# A box is added from the first chance, so added ones are right more often than that. Below the second it is dropped.
ACCEPTED, DOUBTFUL = 0.8, 0.15
# How far the common slope and shift, and each label's shift, are expected to stray from taking scores at their word.
_SPREADS = 0.5, 1.5, 0.7


def _odds(scores: Floats) -> Floats:
    return logit(np.clip(scores, 0.005, 0.995))


@dataclass(frozen=True)
class Curves:
    """Logistic in the score's log odds. A label with few held-out boxes stays near the curve of all."""

    slope: float
    shifts: dict[str, float]

    @classmethod
    def fit(cls, labels: Sequence[str], found: Boxes, right: NDArray[np.bool_]) -> "Curves":
        numbers = {label: number for number, label in enumerate(labels)}
        odds, own = _odds(found.scores), np.array([numbers[label] for label in found.labels.tolist()], int)
        centres, spreads = np.zeros(2 + len(labels)), np.array([*_SPREADS[:2], *[_SPREADS[2]] * len(labels)])
        centres[0] = 1

        def loss(values: Floats) -> tuple[float, Floats]:
            logits = values[0] * odds + values[1] + values[2:][own]
            errors, strays = expit(logits) - right, (values - centres) / spreads
            gradient = np.array([errors @ odds, errors.sum(), *np.bincount(own, errors, len(labels))])
            return float(
                (np.logaddexp(0, logits) - right * logits).sum() + strays @ strays / 2
            ), gradient + strays / spreads

        bounds = [(0.1, None), *[(None, None)] * (1 + len(labels))]
        slope, shift, *shifts = minimize(loss, centres, jac=True, method="L-BFGS-B", bounds=bounds).x.tolist()
        return cls(slope, {label: shift + own for label, own in zip(labels, shifts, strict=True)})

    def chances(self, boxes: Boxes) -> Floats:
        return expit(self.slope * _odds(boxes.scores) + np.array([self.shifts[own] for own in boxes.labels.tolist()]))

    def score_for(self, label: str, chance: float) -> float:
        return float(expit((logit(chance) - self.shifts[label]) / self.slope))
