"""Turning the ridge's scores into probabilities that come true as often as they say."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, softmax

from salv.classifiers.head import with_noise
from salv.core.boxes import Floats

# What is assumed until held-out crops show otherwise, and by how much it may be off: the logarithm of the scores'
# scale, the weight of a class's log count, and the log odds of a label that the picture does not explain.
_USUAL = np.array([math.log(8), 0, -4])
_SPREAD = np.array([0.6, 1, 1.5])


@dataclass(frozen=True)
class Calibration:
    """Logits are `scale` times the scores, plus `offsets`. `loss` is their negative log likelihood, held out."""

    scale: float
    offsets: Floats
    noise: float
    loss: float

    @classmethod
    def fit(cls, scores: Floats, classes: NDArray[np.intp], counts: NDArray[np.int_]) -> "Calibration":
        """Take held-out scores, which may be none. `counts` are the classes' numbers of training crops."""
        log_counts, rows = np.log(counts), np.arange(len(classes))
        # A rare class is not given up for the sake of a common one.
        weights = counts[classes] ** -0.5
        weights *= len(classes) / max(weights.sum(), 1e-9)

        def loss(values: Floats) -> float:
            chances = with_noise(softmax(math.exp(values[0]) * scores + values[1] * log_counts, 1), expit(values[2]))
            # Cauchy's long tails give way quickly when the crops disagree with what is usual.
            return float(-weights @ np.log(chances[rows, classes]) + np.log1p(((values - _USUAL) / _SPREAD) ** 2).sum())

        found = minimize(
            loss, _USUAL, method="L-BFGS-B", bounds=np.column_stack([_USUAL - 5 * _SPREAD, _USUAL + 5 * _SPREAD])
        )
        return cls(math.exp(found.x[0]), found.x[1] * log_counts, float(expit(found.x[2])), float(found.fun))

    def by_looks(self, scores: Floats) -> Floats:
        """Return what the crops look like, with no allowance for slips."""
        return softmax(self.scale * scores + self.offsets, -1)
