"""Where a box will go next, judged from its place and size alone.

From a camera that travels, things stream outward and grow, the faster the nearer they are; and a box's size tells how
near it is. So a few numbers, fitted to the clip's own boxes, predict the motion of an object that was seen only once.
"""

from dataclasses import dataclass, field

import numpy as np

from salv.core.boxes import Floats

# The share of the steps' variance that the fit must explain. People who all walk one way can give 0.3.
LEAST_EXPLAINED = 0.4
_LEAST_STEPS = 40
_REFITS = 3
# For each state, which of the terms it depends on: height, height times x, and height times y.
_TERMS = ([0, 1], [0, 2], [0], [0])


@dataclass(frozen=True)
class Flow:
    factors: Floats = field(default_factory=lambda: np.zeros((3, 4)))

    def __bool__(self) -> bool:
        return bool(self.factors.any())

    def steps(self, states: Floats) -> Floats:
        """Return how each state is expected to change by the next frame."""
        return _terms(states) @ self.factors

    def carried(self, states: Floats) -> Floats:
        """Take the states of consecutive frames, and return how far the flow alone has taken the box by each."""
        steps = self.steps(states)
        return steps.cumsum(0) - steps / 2

    @classmethod
    def fit(cls, earlier: Floats, later: Floats, unit: Floats) -> "Flow":
        """Take states one frame apart. Where they show no such flow, there is none."""
        if len(earlier) < _LEAST_STEPS:
            return cls()
        terms, steps = _terms((earlier + later) / 2), (later - earlier) / unit
        factors, left = np.zeros((3, 4)), steps.copy()
        for axis, used in enumerate(_TERMS):
            design, weights = terms[:, used] / unit[:, [axis]], np.ones(len(steps))
            for _ in range(_REFITS):
                factors[used, axis] = np.linalg.lstsq(design * weights[:, None], steps[:, axis] * weights)[0]
                left[:, axis] = steps[:, axis] - design @ factors[used, axis]
                weights = 1 / np.hypot(left[:, axis], 2 * np.median(np.abs(left[:, axis])) + 1e-6)
        unexplained, whole = ((np.abs(values).mean(0) ** 2).sum() for values in (left, steps))
        return cls(factors) if unexplained < (1 - LEAST_EXPLAINED) * whole else cls()


def _terms(states: Floats) -> Floats:
    heights = np.exp(states[..., 3:].clip(max=0))
    return np.concatenate([heights, heights * (states[..., :2] - 0.5).clip(-1, 1)], axis=-1)
