"""Ultralytics' detection loss, silent about whatever nobody checked."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.loss import v8DetectionLoss
from ultralytics.utils.tal import make_anchors

from salv.core.boxes import centres, sides
from salv.detectors.examples import Crop

# A proposal that was accepted is the model's own opinion of where the edges are, so it teaches less about them.
ACCEPTED_BOX_WEIGHT = 0.2


class MaskedLoss:
    """Unknown classes and unknown regions are neither object nor background: they add no gradient."""

    def __init__(self, network: DetectionModel) -> None:
        self._loss = v8DetectionLoss(network)
        self._loss.hyp = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)  # Ultralytics' defaults
        self._assigner, self._box_loss = self._loss.assigner, self._loss.bbox_loss

    def __call__(self, outputs: dict[str, Tensor], crops: Sequence[Crop]) -> Tensor:
        device = outputs["scores"].device

        def tensor(arrays: Sequence[np.ndarray]) -> Tensor:
            return torch.tensor(np.concatenate(arrays), dtype=torch.float32, device=device)

        cells, strides = make_anchors(outputs["feats"], self._loss.stride, 0.5)
        points = (cells * strides).float().cpu().numpy()
        outside = tensor([~_inside(points, crop.unknown)[None] for crop in crops])
        mask = outside[:, :, None] * tensor([crop.known[None] for crop in crops])[:, None]

        def masked_bce(logits: Tensor, targets: Tensor) -> Tensor:
            loss = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
            # Whatever else is unknown, the cells of a person's box are that class and no other.
            return loss * torch.maximum(mask, (targets > 0).any(2, keepdim=True))

        weights = torch.ones(len(crops), max(1, *(len(crop.xyxy) for crop in crops)), device=device)
        for row, crop in zip(weights, crops, strict=True):
            row[: len(crop.xyxy)] = tensor([np.where(crop.drawn, 1, ACCEPTED_BOX_WEIGHT)])
        assigned: list[Tensor] = []

        def assigner(*arguments: Any) -> Any:
            assigned[:] = self._assigner(*arguments)
            return assigned

        def weighted_box_loss(*arguments: Any) -> Any:
            """Ultralytics weighs each cell by its target score, the fifth argument."""
            own = weights.gather(1, assigned[-1].long())[..., None]
            return self._box_loss(*arguments[:4], arguments[4] * own, *arguments[5:])

        self._loss.bce, self._loss.assigner, self._loss.bbox_loss = masked_bce, assigner, weighted_box_loss
        size = np.tile(crops[0].pixels.shape[1::-1], 2)
        targets = {
            "batch_idx": tensor([np.full(len(crop.xyxy), position) for position, crop in enumerate(crops)]),
            "cls": tensor([crop.classes for crop in crops]),
            "bboxes": tensor([np.hstack([centres(crop.xyxy), sides(crop.xyxy)]) / size for crop in crops]),
        }
        return self._loss(outputs, targets)[0].sum() / len(crops)


def _inside(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
    within = (points[:, None] > regions[:, :2]) & (points[:, None] < regions[:, 2:])
    return np.asarray(np.any(np.all(within, axis=2), axis=1))
