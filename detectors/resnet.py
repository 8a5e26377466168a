"""The detector of last resort: an untrained YOLO head on the ImageNet ResNet18."""

from pathlib import Path

import torch
from ultralytics.nn.tasks import DetectionModel

from salv.detectors.checkpoints import DEFAULT_LONG_SIDE
from salv.runtime.resnet import IMAGENET_MEAN, IMAGENET_STD, open_resnet

# Ultralytics' layer table: source, repeats, module, arguments. The neck is a plain feature pyramid, since
# it has to be learnt from a handful of frames.
_LAYERS = {
    "nc": 1,
    "backbone": [
        [-1, 1, "TorchVision", [512, "resnet18", None, True, 2, True]],
        [0, 1, "Index", [128, 6]],
        [0, 1, "Index", [256, 7]],
        [0, 1, "Index", [512, 8]],
    ],
    "head": [
        [3, 1, "SPPF", [64, 5]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 2], 1, "Concat", [1]],
        [-1, 1, "Conv", [64, 1]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 1], 1, "Concat", [1]],
        [-1, 1, "Conv", [64, 1]],
        [[10, 7, 4], 1, "Detect", ["nc"]],
    ],
}


def resnet_detector(weights: Path) -> DetectionModel:
    torch.manual_seed(0)
    network = DetectionModel(dict(_LAYERS), verbose=False)
    network.args = {"imgsz": DEFAULT_LONG_SIDE}
    network.names = {0: ""}
    stages = network.model[0].m
    names = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6, "layer4": 7}
    resnet = open_resnet(weights)
    for name, position in names.items():
        stages[position].load_state_dict(resnet.get_submodule(name).state_dict())
    for module in stages.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eps = 1e-5  # Ultralytics sets its own on every layer.
    # YOLO feeds values from 0 to 1, so ImageNet's normalisation moves into the first layer.
    with torch.no_grad():
        stages[0].weight /= torch.tensor(IMAGENET_STD).view(1, 3, 1, 1)
        stages[1].running_mean += (stages[0].weight * torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1)).sum((1, 2, 3))
    return network.eval()
