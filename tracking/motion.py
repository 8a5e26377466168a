"""How boxes move in this footage, measured on the footage itself.

A box keeps its velocity, but for a random acceleration. All variances are in squared `units`, for each state.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from salv.core.boxes import Floats
from salv.tracking.evidence import Evidence, Rows, units

# Used where there are too few detections to measure: about what people on foot give.
_USUAL_JITTER = 0.03**2
_USUAL_ACCELERATION = 0.005**2
_USUAL_SPEED = np.array([0.1, 0.03, 0.02, 0.01]) ** 2
_LAGS = (1, 2, 4, 8, 16)
_LEAST_SAMPLES = 12
_QUANTILE, _QUANTILE_SIGMAS = 0.7, 1.036


@dataclass(frozen=True)
class Motion:
    """The variances of a detection's error from frame to frame, of acceleration, and of velocity."""

    jitter: Floats
    acceleration: Floats
    speed: Floats

    @classmethod
    def measure(cls, evidence: Evidence, runs: Sequence[Rows]) -> "Motion":
        """In runs of consecutive frames, a second difference at lag L varies by 6 jitter + 2/3 acceleration L³."""
        paths = [_beyond_flow(evidence, run) for run in runs if len(run) > 2]
        bends = {lag: _variance(paths, lag, (1, -2, 1)) for lag in _LAGS}
        measured = {lag: bend for lag, bend in bends.items() if bend is not None}
        jitter = measured[1] / 6 if 1 in measured else np.full(4, _USUAL_JITTER)
        acceleration = np.full(4, _USUAL_ACCELERATION)
        if len(measured) > 1:
            estimates = [np.maximum(b - 6 * jitter, b / 4) / (2 / 3 * lag**3) for lag, b in measured.items() if lag > 1]
            acceleration = np.exp(np.log(estimates[-3:]).mean(0))
        steps = _variance(paths, 2, (-1, 0, 1))
        speed = _USUAL_SPEED if steps is None else steps / 16
        return cls(jitter, acceleration, speed)


def _beyond_flow(evidence: Evidence, run: Rows) -> tuple[Floats, Floats]:
    """Return a run's states less what the flow explains, and their units."""
    states = evidence.states[run]
    return states - evidence.flow.carried(states), units(states)


def _variance(paths: Sequence[tuple[Floats, Floats]], lag: int, weights: tuple[int, int, int]) -> Floats | None:
    """Estimate from a quantile, since a few runs swap objects."""
    samples = [
        (weights[0] * path[: -2 * lag] + weights[1] * path[lag:-lag] + weights[2] * path[2 * lag :]) / unit[lag:-lag]
        for path, unit in paths
        if len(path) > 2 * lag
    ]
    if sum(map(len, samples)) < _LEAST_SAMPLES * lag:
        return None
    return (np.quantile(np.abs(np.concatenate(samples)), _QUANTILE, axis=0) / _QUANTILE_SIGMAS) ** 2 + 1e-6
