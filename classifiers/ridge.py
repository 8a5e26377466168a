"""Kernel ridge regression on one-hot labels, and what it would say of rows that it was not given."""

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Floats

# Descriptors have length 1. Accuracy is level from a tenth of this to five times it.
_RIDGE = 0.03


class Ridge:
    """`kernel` holds the rows' dot products. A row's scores are its dot products times `duals`, plus `intercepts`."""

    def __init__(self, kernel: Floats, classes: NDArray[np.intp]) -> None:
        self._targets = np.equal.outer(classes, np.arange(classes.max() + 1)).astype(kernel.dtype)
        # The 1 is a constant feature. Without it, a centred row would give its own class away through the others.
        matrix = kernel + 1
        matrix[np.diag_indices_from(matrix)] += _RIDGE
        self._inverse = np.linalg.inv(matrix)
        self.duals: Floats = self._inverse @ self._targets
        self.intercepts: Floats = self.duals.sum(0)

    def held_out(self, groups: NDArray[np.intp]) -> Floats:
        """Return each row's scores from a model fitted to the other groups alone, exactly.

        See An, Liu and Venkatesh, "Fast cross-validation algorithms for least squares SVM and kernel ridge
        regression" (2007).
        """
        scores = self._targets.copy()
        for group in np.unique(groups):
            rows = np.flatnonzero(groups == group)
            scores[rows] -= np.linalg.solve(self._inverse[np.ix_(rows, rows)], self.duals[rows])
        return scores
