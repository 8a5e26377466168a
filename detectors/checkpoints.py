"""Opening and saving Ultralytics checkpoints."""

from pathlib import Path

import torch
import ultralytics
from torchvision.models.resnet import BasicBlock
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel, load_checkpoint

from salv.core.errors import SalvError

DEFAULT_LONG_SIDE = 640


def open_checkpoint(path: Path) -> DetectionModel:
    """Return the network in fp32, with one detection head whose boxes still need suppression."""
    try:
        with torch.serialization.safe_globals([BasicBlock]):
            network, _ = load_checkpoint(path)
    except Exception as error:  # Unpickling a foreign file can raise nearly anything.
        raise SalvError(
            f"{path} can't be read as an Ultralytics checkpoint: it is damaged, of another format, or holds "
            "code, which SALV does not run."
        ) from error
    head = network.model[-1] if isinstance(network, DetectionModel) else network
    if not isinstance(head, Detect) or type(head).__name__ not in ("Detect", "v10Detect"):
        raise SalvError(f"{path} ends in {type(head).__name__}, but SALV needs a YOLO box detector.")
    # YOLOv10 and YOLO26 carry a second head that needs no suppression. It learns more slowly from few frames.
    if head.cv2 is None:
        head.cv2, head.cv3 = head.one2one_cv2, head.one2one_cv3
    head.one2one_cv2 = head.one2one_cv3 = None
    return network


def save_checkpoint(network: DetectionModel, path: Path) -> None:
    settings = {"task": "detect", "imgsz": long_side_of(network)}
    # Loading notes the file's path, which would otherwise travel with every exported model.
    vars(network).pop("pt_path", None)
    torch.save({"model": network.cpu().eval(), "train_args": settings, "version": ultralytics.__version__}, path)


def classes_of(network: DetectionModel) -> list[str]:
    return [str(network.names[position]) for position in range(len(network.names))]


def long_side_of(network: DetectionModel) -> int:
    size = network.args.get("imgsz") or DEFAULT_LONG_SIDE
    return int(max(size) if isinstance(size, list | tuple) else size)


def stride_of(network: DetectionModel) -> int:
    return int(network.model[-1].stride.max())
