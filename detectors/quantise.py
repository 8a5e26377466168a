"""Making the 8-bit copy of a network, which is about half as fast again on processors without bf16."""

from collections.abc import Iterator, Sequence

import nncf
import numpy as np
import openvino
from ultralytics.utils import ASSETS

from salv.core.frames import Pixels
from salv.core.images import read_image
from salv.detectors.examples import Example
from salv.detectors.model import Model

_SAMPLES = 8
# Attention, and the last steps of the head, cost little and lose the most.
_KEPT_IN_FLOAT = ["MatMul", "Softmax", "ReduceSum", "ReduceMax", "ReduceMean", "GreaterEqual", "Subtract"]


def write_quantised(model: Model, examples: Sequence[Example]) -> None:
    """Find the ranges of the activations on checked frames, or on sample photos if there are none."""
    sample = examples[:: max(1, len(examples) // _SAMPLES)][:_SAMPLES]
    pictures = [read_image(example.image) for example in sample] or list(_sample_photos())
    floors = np.zeros(len(model.card.classes), np.float32)
    inputs = [[model.card.fit(pixels)[0][None], floors] for pixels in pictures]
    quantised = nncf.quantize(
        openvino.Core().read_model(model.network),
        nncf.Dataset(inputs),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(inputs),
        ignored_scope=nncf.IgnoredScope(types=_KEPT_IN_FLOAT, validate=False),
        advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
    )
    openvino.save_model(quantised, model.quantised_network, compress_to_fp16=False)


def _sample_photos() -> Iterator[Pixels]:
    for path in sorted(ASSETS.glob("*.jpg")):
        photo = read_image(path)
        yield photo
        yield np.tile(photo[:, ::-1], (3, 3, 1))
