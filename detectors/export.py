"""Writing a network into a model folder."""

import warnings

import openvino
import torch
from ultralytics.nn.tasks import DetectionModel

from salv.detectors.candidates import Candidates
from salv.detectors.checkpoints import classes_of, long_side_of, save_checkpoint, stride_of
from salv.detectors.model import Card, Model


def write_model(network: DetectionModel, model: Model, trained: bool) -> None:
    save_checkpoint(network, model.checkpoint)
    classes, stride = classes_of(network), stride_of(network)
    # Sides that differ, so that tracing can't confuse them.
    example = torch.zeros(1, 4 * stride, 8 * stride, 3, dtype=torch.uint8), torch.zeros(len(classes))
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(Candidates(network).eval(), example, check_trace=False)
        inputs = [([1, -1, -1, 3], openvino.Type.u8), ([len(classes)], openvino.Type.f32)]
        converted = openvino.convert_model(traced, example_input=example, input=inputs)
    openvino.save_model(converted, model.network, compress_to_fp16=False)
    card = Card(classes=classes, long_side=long_side_of(network), stride=stride, trained=trained)
    model.card_file.write_text(card.model_dump_json(), encoding="utf-8")
