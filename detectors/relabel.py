"""Giving a network one class for each of a project's labels, starting from what it knows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.ops import xywh2xyxy

from salv.core.boxes import iou
from salv.core.frames import Example
from salv.core.images import read_image, resize
from salv.core.labels import Label, classes_for
from salv.detectors.checkpoints import classes_of, stride_of
from salv.detectors.model import PADDING_GREY

_FRAMES_A_LABEL = 4
_MOST_FRAMES = 48
# A mean score on a label's boxes from which a class of the last model counts as that label, renamed.
_RECOGNISED = 0.3
_SAME_PLACE_IOU = 0.5


def relabel(
    network: DetectionModel, base: DetectionModel, labels: Sequence[Label], examples: Sequence[Example], long_side: int
) -> None:
    """Replace the last layer of `network`, which is `base` or was trained from it.

    Each label starts from the first of these that exists: its own class in the trained network, the classes of
    that name in the base, or the classes that fire on the label's boxes.
    """
    trained = classes_of(network) if network is not base else []
    named = classes_for(labels, classes_of(base))
    starts: dict[str, tuple[DetectionModel, Tensor]] = {}
    for label in labels:
        if label.name in trained:
            starts[label.name] = network, _blend(network, [trained.index(label.name)])
        elif positions := named[label.name]:
            starts[label.name] = base, _blend(base, positions)
    for source in [network, base] if trained else [base]:
        missing = [label.name for label in labels if label.name not in starts]
        for name, votes in _votes(source, missing, examples, long_side).items():
            if source is base or votes.max() >= _RECOGNISED:
                starts[name] = source, votes**2 / (votes**2).sum()

    layers = []
    for level, stride in enumerate(network.model[-1].stride.tolist()):
        layer = nn.Conv2d(network.model[-1].cv3[level][-1].in_channels, len(labels), 1).requires_grad_(False)
        assert layer.bias is not None
        # Ultralytics' prior for a class that nothing is known about: a few objects in a frame of 640 pixels.
        layer.weight.zero_()
        layer.bias.fill_(np.log(5 / len(labels) / (640 / stride) ** 2))
        for position, label in enumerate(labels):
            if label.name in starts:
                source, shares = starts[label.name]
                old = source.model[-1].cv3[level][-1]
                layer.weight[position] = torch.tensordot(shares, old.weight.detach(), 1)
                layer.bias[position] = shares @ old.bias.detach()
        layers.append(layer)
    head = network.model[-1]
    for branch, layer in zip(head.cv3, layers, strict=True):
        branch[-1] = layer
    network.names = {position: label.name for position, label in enumerate(labels)}
    network.nc = head.nc = network.yaml["nc"] = len(labels)
    head.no = head.nc + 4 * head.reg_max


def _blend(source: DetectionModel, positions: list[int]) -> Tensor:
    shares = torch.zeros(len(source.names))
    shares[positions] = 1 / len(positions)
    return shares


@torch.no_grad()
def _votes(
    source: DetectionModel, names: Sequence[str], examples: Sequence[Example], long_side: int
) -> dict[str, Tensor]:
    """Return, for each name that has boxes, the mean score that each of the network's classes gives them."""
    scores: dict[str, list[Tensor]] = {name: [] for name in names}
    wanted = dict.fromkeys(names, _FRAMES_A_LABEL)
    stride, seen = stride_of(source), 0
    for example in examples:
        boxes = example.check.boxes
        present = {label for label in boxes.labels.tolist() if wanted.get(label, 0) > 0}
        if not present or seen == max(_MOST_FRAMES, _FRAMES_A_LABEL * len(names)):
            continue
        seen += 1
        wanted.update({label: wanted[label] - 1 for label in present})
        pixels = resize(read_image(example.image), long_side)
        height, width = pixels.shape[:2]
        image = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        image = functional.pad(image, (0, -width % stride, 0, -height % stride), value=PADDING_GREY)
        cells = source.eval()(image / 255)[0][0].T
        overlaps = iou(boxes.xyxyn * (width, height, width, height), xywh2xyxy(cells[:, :4]).numpy())
        for label, overlap in zip(boxes.labels.tolist(), overlaps, strict=True):
            if label in present:
                # A person may box more loosely than the network does, so the nearest cells always count.
                near = overlap >= min(_SAME_PLACE_IOU, 0.8 * overlap.max())
                scores[label].append(cells[torch.from_numpy(near), 4:].amax(0))
    return {name: torch.stack(rows).mean(0) + 1e-9 for name, rows in scores.items() if rows}
