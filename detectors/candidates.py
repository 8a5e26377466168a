"""A YOLO network rearranged for inference: pixels in, candidate boxes out."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import Conv
from ultralytics.nn.tasks import DetectionModel


def pyramid(network: DetectionModel, images: Tensor) -> list[Tensor]:
    """Run everything before the head, and return the feature maps that the head reads, finest first."""
    outputs: list[Tensor] = []
    for layer in network.model[:-1]:
        previous = outputs[-1] if outputs else images
        if isinstance(layer.f, int):
            outputs.append(layer(previous if layer.f == -1 else outputs[layer.f]))
        else:
            outputs.append(layer([outputs[source] for source in layer.f]))
    return [outputs[source] for source in network.model[-1].f]


class Candidates(nn.Module):
    """Scores every cell, but works out a box only for the cells that score high enough.

    The box branch is nearly a quarter of YOLO11n's arithmetic, and all but a few per cent of its output is
    thrown away unread. The boxes that remain are the same as the whole branch would give.
    """

    def __init__(self, network: DetectionModel) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).fuse(verbose=False).eval().requires_grad_(False)
        self.strides: list[float] = network.model[-1].stride.tolist()

    def forward(self, pixels: Tensor, floors: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Take RGB bytes (images, height, width, 3), and for each class the logit that makes a candidate.

        Return for each candidate its place (image, column, row, stride), how many cells its box reaches
        to the left, top, right and bottom, and its logits; then each image's appearance. A few candidates
        may be below every floor. Corners are left to the caller, since bf16 would round them by whole pixels.
        """
        head = self.network.model[-1]
        maps = pyramid(self.network, pixels.permute(0, 3, 1, 2).to(floors.dtype) / 255)
        places, reaches, scores = [], [], []
        for features, box_branch, class_branch, stride in zip(maps, head.cv2, head.cv3, self.strides, strict=True):
            logits = class_branch(features)
            margins = (logits - floors.view(1, -1, 1, 1)).amax(1)
            # The best cell always counts, so that no tensor is empty.
            chosen = margins >= margins.max().clamp(max=0)
            image, row, column = chosen.nonzero().unbind(1)
            reach = _branch_at(box_branch, features, chosen).float()
            if head.reg_max > 1:
                bins = torch.arange(head.reg_max, dtype=reach.dtype, device=reach.device)
                reach = (reach.view(-1, 4, head.reg_max).softmax(2) * bins).sum(2)
            places.append(torch.stack([image, column, row, torch.full_like(row, int(stride))], 1))
            reaches.append(reach)
            scores.append(logits.permute(0, 2, 3, 1)[image, row, column].float())
        return torch.cat(places), torch.cat(reaches), torch.cat(scores), maps[-1].mean((2, 3)).float()


def _branch_at(branch: Sequence[Conv], features: Tensor, chosen: Tensor) -> Tensor:
    """Return the output of two 3x3 convolutions and a 1x1, for the chosen cells in reading order."""
    first, second, last = branch[0], branch[1], branch[2]
    near = functional.max_pool2d(chosen[:, None].float(), 3, 1, 1)[:, 0] > 0
    rows = _convolve_at(first, features.permute(0, 2, 3, 1).flatten(0, 2), torch.ones_like(near), near)
    rows = _convolve_at(second, rows, near, chosen)
    return functional.linear(rows, last.weight.flatten(1), last.bias)


def _convolve_at(layer: Conv, rows: Tensor, held: Tensor, wanted: Tensor) -> Tensor:
    """Apply a 3x3 layer at the `wanted` cells, given one row of channels for each `held` cell."""
    # Row 0 is all zeros, and stands for the padding around the map.
    rows = functional.pad(rows, (0, 0, 1, 0))
    row_of_cell = functional.pad(held.flatten().int().cumsum(0).view_as(held), (1, 1, 1, 1))
    image, y, x = wanted.nonzero()[:, :, None].unbind(1)
    window = torch.arange(9, device=rows.device)
    patches = rows[row_of_cell[image, y + window // 3, x + window % 3]].flatten(1)
    return layer.act(functional.linear(patches, layer.conv.weight.permute(0, 2, 3, 1).flatten(1), layer.conv.bias))
