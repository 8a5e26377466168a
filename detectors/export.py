"""Writing a network into a model folder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from ultralytics.nn.tasks import DetectionModel

from salv.core.frames import Example
from salv.core.images import read_image
from salv.detectors.candidates import Candidates
from salv.detectors.checkpoints import classes_of, long_side_of, save_checkpoint, stride_of
from salv.detectors.model import Card, Model
from salv.runtime.compiling import compile_module, quantise, sample_photos

_SAMPLES = 8
# Attention, and the last steps of the head, cost little and lose the most.
_KEPT_IN_FLOAT = ["MatMul", "Softmax", "ReduceSum", "ReduceMax", "ReduceMean", "GreaterEqual", "Subtract"]


def write_model(network: DetectionModel, model: Model, trained: bool) -> None:
    save_checkpoint(network, model.checkpoint)
    classes, stride = classes_of(network), stride_of(network)
    example = torch.zeros(1, 4 * stride, 8 * stride, 3, dtype=torch.uint8), torch.zeros(len(classes))
    compile_module(Candidates(network), example, model.network)
    card = Card(classes=classes, long_side=long_side_of(network), stride=stride, trained=trained)
    card.save(model.card_file)


def write_quantised(model: Model, examples: Sequence[Example]) -> None:
    """Add the 8-bit copy, which is about half as fast again on processors without bf16."""
    sample = examples[:: max(1, len(examples) // _SAMPLES)][:_SAMPLES]
    pictures = [read_image(example.image) for example in sample]
    pictures = pictures or [view for photo in sample_photos() for view in (photo, np.tile(photo[:, ::-1], (3, 3, 1)))]
    floors = np.zeros(len(model.card.classes), np.float32)
    inputs: list[list[Any]] = [[model.card.fit(pixels)[0][None], floors] for pixels in pictures]
    quantise(model.network, model.quantised_network, inputs, _KEPT_IN_FLOAT)
