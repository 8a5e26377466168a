"""Fine-tuning a network on checked frames."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import Conv, TorchVision
from ultralytics.nn.tasks import DetectionModel

from salv.core.errors import SalvError
from salv.core.frames import Example
from salv.core.progress import Progress
from salv.core.streams import map_ahead
from salv.detectors.examples import Crop, Cropper
from salv.detectors.loss import MaskedLoss
from salv.detectors.memory import Memory
from salv.detectors.resuming import Resuming
from salv.runtime.devices import accelerator

LEARNING_RATE = 2e-4
UNTRAINED_HEAD_LEARNING_RATE = 4e-3
# New labels may start from the same class, or from none, so the layer that tells them apart has far to go.
CLASS_LAYER_LEARNING_RATE = 1e-2
# For classes that are new to the network, with a whole data set to learn from: rates for the body and the class layer.
DEEP_LEARNING_RATES = 1e-3, 3e-3
# In YOLO these reach stride 8. They find edges and textures, which a few frames can only spoil.
FROZEN_LAYERS = 5
STEPS = 100
PIXELS_A_STEP = 400_000
# A GPU is idle at the CPU's batch size, so it takes more crops for nothing.
GPU_BATCH_FACTOR = 4
# Up to this many fresh frames get `STEPS`; more get more, by the square root.
FRAMES_IN_A_ROUND = 40
# A label that only some frames were checked for is in only some crops, and needs more of them.
_UNEVEN_LABELS_FACTOR = 2
_WARM_UP_SHARE = 0.08


def fine_tune(
    network: DetectionModel,
    cropper: Cropper,
    examples: Sequence[Example],
    progress: Progress,
    length: float = 1,
    deep: bool = False,
    state_file: Path | None = None,
) -> None:
    """`deep` training changes the features themselves, so it forgets what the examples don't show."""
    device = accelerator() or "cpu"
    on_resnet = isinstance(network.model[0], TorchVision)
    steps = round(length * STEPS * math.sqrt(max(1, sum(example.fresh for example in examples) / FRAMES_IN_A_ROUND)))
    steps *= 1 if len({example.check.labels for example in examples}) == 1 else _UNEVEN_LABELS_FACTOR
    batch_size = max(3, round(PIXELS_A_STEP / (cropper.width * cropper.height)))
    batch_size *= 1 if device == "cpu" else GPU_BATCH_FACTOR

    def batch(step: int) -> list[Crop]:
        random = np.random.default_rng([len(examples), step])
        return [cropper.cut(random) for _ in range(batch_size)]

    network.to(device, memory_format=torch.channels_last).eval().requires_grad_(True)
    frozen = 1 if on_resnet else min(FROZEN_LAYERS, len(network.model) // 4)
    network.model[:frozen].requires_grad_(False)
    network.model[-1].dfl.requires_grad_(False)
    # In a short round, pretrained layers keep their batch-norm statistics; the head on ResNet18 has none to keep.
    if on_resnet or deep:
        network.model[frozen:].train()
    network.model[-1].training = True
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    rate, class_rate = DEEP_LEARNING_RATES if deep else (LEARNING_RATE, CLASS_LAYER_LEARNING_RATE)
    rate = UNTRAINED_HEAD_LEARNING_RATE if on_resnet else rate
    scoring = [parameter for branch in network.model[-1].cv3 for parameter in branch[-1].parameters()]
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in parameters if not any(parameter is other for other in scoring)]},
        {"params": scoring, "lr": class_rate},
    ]
    optimiser = torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), weight_decay=5e-4, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate_at(step / steps))
    criterion = MaskedLoss(network)
    memory = Memory(network, examples)
    resuming = Resuming(state_file, [network, optimiser, schedule])
    first = resuming.restore()

    with _batch_norm_folded(network):
        for step, crops in enumerate(map_ahead(batch, range(first, steps), 1 if device == "cpu" else 4), first):
            pixels = torch.from_numpy(np.stack([crop.pixels for crop in crops])).to(device)
            with torch.autocast(device, torch.bfloat16, enabled=_has_fast_bf16(device)):
                outputs = network(pixels.permute(0, 3, 1, 2) / 255)
            loss = criterion({**outputs, **{key: outputs[key].float() for key in ("boxes", "scores")}}, crops)
            loss = loss + memory.loss(pixels.permute(0, 3, 1, 2), outputs["scores"].float(), crops)
            if not loss.isfinite():
                raise SalvError("Training diverged: its loss is not a number. The previous model stays.")
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 10, foreach=device != "mps")
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            resuming.note(step + 1)
            progress("Training", step + 1, steps)
    network.to("cpu", memory_format=torch.contiguous_format).eval()


def _rate_at(share: float) -> float:
    return min(1, 0.1 + share / _WARM_UP_SHARE) * (0.51 + 0.49 * math.cos(math.pi * share))


def _has_fast_bf16(device: str) -> bool:
    """Where bf16 is only emulated, it is several times slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def _batch_norm_folded(network: DetectionModel) -> Iterator[None]:
    """Apply fixed batch norms to the small weights instead of the large activations. Gradients are the same."""
    layers = [m for m in network.modules() if type(m).forward is Conv.forward and hasattr(m, "bn") and not m.training]
    for layer in layers:
        layer.forward = partial(_folded_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _folded_forward(layer: Conv, features: Tensor) -> Tensor:
    conv, norm = layer.conv, layer.bn
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight, bias = conv.weight * gain.view(-1, 1, 1, 1), norm.bias - norm.running_mean * gain
    if conv.bias is not None:
        bias = bias + conv.bias * gain
    return layer.act(functional.conv2d(features, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups))
