"""Turning a torch module into a network for OpenVINO, and making its 8-bit copy."""

import importlib.util
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openvino
import torch
from numpy.typing import NDArray

from salv.core.frames import Pixels
from salv.core.images import read_image


def compile_module(module: torch.nn.Module, example: tuple[torch.Tensor, ...], path: Path) -> None:
    """The first input is one picture as bytes, of any size. Give it unequal sides, which tracing can't confuse."""
    inputs = [([1, -1, -1, 3], openvino.Type.u8), *((list(other.shape), openvino.Type.f32) for other in example[1:])]
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(module.eval(), example, check_trace=False)
        converted = openvino.convert_model(traced, example_input=example, input=inputs)
    openvino.save_model(converted, path, compress_to_fp16=False)


def quantise(source: Path, path: Path, samples: Sequence[list[NDArray[Any]]], kept_in_float: list[str]) -> None:
    """Find the ranges of the activations on sample inputs. `kept_in_float` names kinds of operation."""
    import nncf

    quantised = nncf.quantize(
        openvino.Core().read_model(source),
        nncf.Dataset(samples),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(samples),
        ignored_scope=nncf.IgnoredScope(types=kept_in_float, validate=False),
        advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
    )
    openvino.save_model(quantised, path, compress_to_fp16=False)


def sample_photos() -> list[Pixels]:
    """Return the photos that Ultralytics ships, without the time that importing it takes."""
    package = importlib.util.find_spec("ultralytics")
    assert package and package.origin
    return [read_image(path) for path in sorted(Path(package.origin).with_name("assets").glob("*.jpg"))]
