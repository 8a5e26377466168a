"""ResNet18 rearranged to describe a crop, and its compiling.

Its last features say what kind of thing a crop shows, and blur the details that tell two similar things apart. Those
are in which of its middle features occur together: the square root of their covariance (Li, Xie, Wang and Gao, 2018).
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from salv.classifiers.crops import SIDE, cut
from salv.runtime.compiling import compile_module, quantise, sample_photos
from salv.runtime.resnet import IMAGENET_MEAN, IMAGENET_STD, open_resnet

_ROOT_STEPS = 7
_SAMPLES_A_PHOTO = 12
_KEPT_IN_FLOAT = ["MatMul", "ReduceMean", "ReduceSum", "ReduceL2", "Subtract", "Multiply", "Divide"]


class Description(nn.Module):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        self.resnet = open_resnet(weights).requires_grad_(False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Take RGB bytes (1, height, width, 3). Return the roots at strides 8 and 16, and the last features."""
        resnet = self.resnet
        images = ((pixels.float() / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STD)).permute(0, 3, 1, 2)
        fine = resnet.layer2(resnet.layer1(resnet.maxpool(resnet.relu(resnet.bn1(resnet.conv1(images))))))
        coarse = resnet.layer3[0](fine)
        last = resnet.layer4(resnet.layer3[1](coarse)).mean((2, 3))[0].sqrt()
        fine, coarse = _deviations(fine), _deviations(coarse)
        # At stride 16 there are fewer places than channels, so the root is worked out on the smaller side.
        fine_root, coarse_root = _roots(fine @ fine.T)[0], coarse @ _roots(coarse.T @ coarse)[1] @ coarse.T
        return fine_root, coarse_root, last


def _deviations(features: Tensor) -> Tensor:
    places = features[0].flatten(1)
    return places - places.mean(1, keepdim=True)


def _roots(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return multiples of the square root and of its inverse, by Newton and Schulz's iteration."""
    root = functional.normalize(matrix.flatten(), dim=0).view_as(matrix)
    identity = inverse = torch.eye(matrix.shape[0])
    for _ in range(_ROOT_STEPS):
        step = 1.5 * identity - 0.5 * (inverse @ root)
        root, inverse = root @ step, step @ inverse
    return root, inverse


def write_network(weights: Path, path: Path) -> None:
    """It is 8-bit on every machine, so that stored descriptors and new ones always agree."""
    compile_module(
        Description(weights), (torch.zeros(1, SIDE, 2 * SIDE, 3, dtype=torch.uint8),), path.with_stem("exact")
    )
    random = np.random.default_rng(0)
    boxes = np.sort(random.random((_SAMPLES_A_PHOTO, 2, 2)), axis=1).reshape(-1, 4)
    samples = [[cut(photo, box)[None]] for photo in sample_photos() for box in boxes.tolist()]
    quantise(path.with_stem("exact"), path, samples, _KEPT_IN_FLOAT)
    for draft in path.parent.glob("exact.*"):
        draft.unlink()
