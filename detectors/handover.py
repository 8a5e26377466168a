"""A trained model as other programs take it."""

import shutil
from pathlib import Path

import torch
from torchvision.models.resnet import BasicBlock
from ultralytics import YOLO

_ONNX_OPSET = 17


def hand_over(checkpoint: Path, folder: Path) -> None:
    """Ultralytics writes the ONNX file, so that it has the layout and metadata that its readers expect."""
    folder.mkdir()
    copy = shutil.copyfile(checkpoint, folder / "weights.pt")
    with torch.serialization.safe_globals([BasicBlock]):
        YOLO(copy).export(format="onnx", dynamic=True, simplify=False, opset=_ONNX_OPSET)
