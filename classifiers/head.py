"""The layer that turns a descriptor into the chances of each label, and its file."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from salv.classifiers.descriptors import unit_parts
from salv.core.boxes import Floats


@dataclass(frozen=True)
class Calibration:
    """Logits are `scale` times the scores, plus `offsets`. `noise` is the share of labels that no picture explains.

    `stranger` is the logit of all labels that have no crop yet. Their chance is what the others leave short of 1.
    """

    scale: float
    offsets: Floats
    noise: float
    stranger: float

    def by_looks(self, scores: Floats) -> Floats:
        """Return what crops look like, with no allowance for slips."""
        logits = self.scale * scores.astype(float) + self.offsets
        highest = logits.max(-1, keepdims=True)
        odds = np.exp(logits - highest)
        return odds / (odds.sum(-1, keepdims=True) + np.exp(self.stranger - highest))

    def chances(self, scores: Floats) -> Floats:
        return (1 - self.noise) * self.by_looks(scores) + self.noise / scores.shape[-1]


@dataclass(frozen=True)
class Head:
    """`weights` has a row for each label. A crop whose `lead` is below `close_call` deserves a look at other angles."""

    labels: NDArray[np.str_]
    mean: Floats
    weights: Floats
    intercepts: Floats
    calibration: Calibration
    close_call: float

    def scores(self, descriptor: Floats) -> Floats:
        # Not a matrix product: its threads would spin on the cores that the network needs.
        return np.einsum("ld,d->l", self.weights, unit_parts(descriptor - self.mean)) + self.intercepts

    def write(self, path: Path) -> None:
        halves = self.weights.astype(np.float16)
        np.savez(
            path,
            labels=self.labels,
            mean=self.mean,
            weights=halves,
            intercepts=self.intercepts,
            close_call=self.close_call,
            **vars(self.calibration),
        )

    @classmethod
    def read(cls, path: Path) -> "Head":
        with np.load(path) as file:
            calibration = Calibration(*(file[field.name] for field in fields(Calibration)))
            return cls(
                file["labels"],
                file["mean"],
                file["weights"].astype(np.float32),
                file["intercepts"],
                calibration,
                float(file["close_call"]),
            )


def lead(scores: Floats) -> Floats:
    """Return by how much the best label's score exceeds the next."""
    return np.diff(np.sort(scores)[..., -2:])[..., 0]
