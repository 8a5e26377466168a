"""Turning the ridge's scores into probabilities that come true as often as they say."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from salv.classifiers.head import Calibration
from salv.core.boxes import Floats

# What is assumed until held-out crops show otherwise, and by how much it may be off: the logarithm of the scores'
# scale, the weight of a class's log count, the log odds of noise, and a stranger's score above the mean.
_USUAL = np.array([math.log(8), 0, -4, 0.15])
_SPREAD = np.array([0.6, 1, 1.5, 0.15])


def calibrate(
    scores: Floats, classes: NDArray[np.intp], counts: NDArray[np.int_], strangers: NDArray[np.bool_], open_set: bool
) -> tuple[Calibration, float]:
    """Take held-out scores, and each class's number of crops. Return the best fit and its loss.

    `strangers` are crops whose label the model that scored them had never seen. In an `open_set`, where some labels
    have no crop yet, they show what those will look like, unless nothing else was tested. Otherwise they say nothing.
    """
    # A rare class is not given up for the sake of a common one.
    weights = counts[classes] ** -0.5
    weights = np.where(strangers, open_set and not strangers.all(), weights / weights.mean())

    def calibration_at(values: Floats) -> Calibration:
        scale = math.exp(values[0])
        return Calibration(
            scale,
            values[1] * np.log(counts),
            expit(values[2]),
            scale * (1 / len(counts) + values[3]) if open_set else -math.inf,
        )

    def loss(values: Floats) -> float:
        chances = calibration_at(values).chances(scores)
        own = np.where(strangers, 1 - chances.sum(1), chances[np.arange(len(classes)), classes])
        # Cauchy's long tails give way quickly when the crops disagree with what is usual.
        return float(-weights @ np.log(own.clip(1e-12)) + np.log1p(((values - _USUAL) / _SPREAD) ** 2).sum())

    bounds = np.column_stack([_USUAL - 5 * _SPREAD, _USUAL + 5 * _SPREAD])
    found = minimize(loss, _USUAL, method="L-BFGS-B", bounds=bounds)
    return calibration_at(found.x), float(found.fun)
