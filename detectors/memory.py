"""Keeping a class that no example shows, by holding it to the network's earlier opinion (Li and Hoiem, 2016)."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from ultralytics.nn.tasks import DetectionModel

from salv.core.frames import Example
from salv.detectors.checkpoints import classes_of
from salv.detectors.examples import Crop


class Memory:
    """The features that such a class needs would otherwise drift. With no such class, this costs nothing."""

    def __init__(self, network: DetectionModel, examples: Sequence[Example]) -> None:
        shown = {label for example in examples for label in example.check.boxes.labels.tolist()}
        everywhere = frozenset.intersection(*(example.check.labels for example in examples))
        self._unshown = np.array([name not in shown | everywhere for name in classes_of(network)])
        self._earlier = copy.deepcopy(network).requires_grad_(False) if self._unshown.any() else None

    def loss(self, pixels: Tensor, logits: Tensor, crops: Sequence[Crop]) -> Tensor | float:
        """Take bytes (images, 3, height, width) and logits (images, classes, cells)."""
        if self._earlier is None:
            return 0
        held = torch.tensor(np.array([self._unshown & ~crop.known for crop in crops]), device=logits.device)[..., None]
        targets = self._earlier(pixels / 255)["scores"].sigmoid() * held
        losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none") * held
        return losses.sum() / targets.sum().clamp(min=1)
