"""A trained model as other programs take it."""

import shutil

import torch
from torchvision.models.resnet import BasicBlock
from ultralytics import YOLO

from salv.detectors.jobs import Handover

_ONNX_OPSET = 17


def hand_over(job: Handover) -> None:
    """Ultralytics writes the ONNX file, so that it has the layout and metadata that its readers expect."""
    job.folder.mkdir()
    checkpoint = shutil.copyfile(job.checkpoint, job.folder / "weights.pt")
    with torch.serialization.safe_globals([BasicBlock]):
        YOLO(checkpoint).export(format="onnx", dynamic=True, simplify=False, opset=_ONNX_OPSET)
