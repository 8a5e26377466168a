"""The layer that turns a descriptor into the chances of each label, and its file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from salv.classifiers.descriptors import unit_parts
from salv.core.boxes import Floats


@dataclass(frozen=True)
class Head:
    """`weights` has a row for each label. `noise` is the share of labels that no picture would explain."""

    labels: NDArray[np.str_]
    mean: Floats
    weights: Floats
    biases: Floats
    noise: float

    def by_looks(self, descriptor: Floats) -> Floats:
        # Not a matrix product: its threads would spin on the cores that the network needs.
        logits = np.einsum("ld,d->l", self.weights, unit_parts(descriptor - self.mean)) + self.biases
        odds = np.exp(logits.astype(float) - logits.max())
        return odds / odds.sum()

    def chances(self, descriptor: Floats) -> Floats:
        return with_noise(self.by_looks(descriptor), self.noise)

    def write(self, path: Path) -> None:
        np.savez(path, **vars(replace(self, weights=self.weights.astype(np.float16))))

    @classmethod
    def read(cls, path: Path) -> "Head":
        with np.load(path) as file:
            weights = file["weights"].astype(np.float32)
            return cls(file["labels"], file["mean"], weights, file["biases"], float(file["noise"]))


def with_noise(chances: Floats, noise: float) -> Floats:
    return (1 - noise) * chances + noise / chances.shape[-1]
