"""What the worker process does for a detector. Torch is imported only there."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from salv.core.frames import Example
from salv.core.labels import Label
from salv.core.progress import Progress
from salv.detectors.engines import quantising_pays
from salv.detectors.examples import Cropper
from salv.detectors.model import Model
from salv.detectors.weights import BaseWeights
from salv.runtime.devices import cores
from salv.runtime.worker import heavy_imports


@dataclass(frozen=True)
class Job:
    """Write a model into `folder`: the base as it is, or with examples, trained on from `previous` or the base."""

    folder: Path
    base: BaseWeights
    previous: Path | None = None
    labels: Sequence[Label] = ()
    examples: Sequence[Example] = ()
    # An 8-bit copy takes some seconds to make, so it is for models that will see many frames.
    quantise: bool = True
    # Multiplies the number of steps.
    length: float = 1
    deep: bool = False
    # Where an interrupted training finds its state again.
    state_file: Path | None = None

    def run(self, progress: Progress) -> None:
        progress("Loading weights", 0, 1)
        with heavy_imports():
            import torch

            from salv.detectors.checkpoints import open_checkpoint, stride_of
            from salv.detectors.export import write_model, write_quantised
            from salv.detectors.relabel import relabel
            from salv.detectors.resnet import resnet_detector
            from salv.detectors.training import fine_tune

        torch.set_num_threads(cores())
        base = resnet_detector(self.base.path) if self.base.is_resnet else open_checkpoint(self.base.path)
        network = open_checkpoint(self.previous) if self.previous else base
        progress("Loading weights", 1, 1)
        if self.examples:
            cropper = Cropper(self.examples, [label.name for label in self.labels], stride_of(network))
            relabel(network, base, self.labels, self.examples, cropper.long_side)
            network.args["imgsz"] = cropper.long_side
            fine_tune(network, cropper, self.examples, progress, self.length, self.deep, self.state_file)
        progress("Compiling", 0, 1)
        write_model(network, Model(self.folder), trained=bool(self.examples))
        if self.quantise and quantising_pays():
            write_quantised(Model(self.folder), self.examples)
        progress("Compiling", 1, 1)


@dataclass(frozen=True)
class Handover:
    """Write a checkpoint into a new `folder`, as it is and as ONNX."""

    checkpoint: Path
    folder: Path

    def run(self, progress: Progress) -> None:
        progress("Exporting the model", 0, 1)
        from salv.detectors.handover import hand_over

        hand_over(self.checkpoint, self.folder)
        progress("Exporting the model", 1, 1)
