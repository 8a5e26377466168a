"""The runtimes that execute `Candidates`: OpenVINO on a CPU, torch on a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from salv.core.boxes import Floats
from salv.core.frames import Pixels
from salv.detectors.model import Model
from salv.runtime.devices import accelerator
from salv.runtime.networks import Shape, has_only_fp32, open_network

# Compiling for throughput and one shape takes about as long as it saves on this many frames.
_LONG_JOB_FRAMES = 48
_GPU_BATCH = 16


@dataclass(frozen=True)
class Engine:
    """`run` takes and returns what `Candidates.forward` does, and may be called from any thread."""

    run: Callable[[Pixels, Floats], tuple[NDArray[Any], ...]]
    batch_size: int
    threads: int


def engine_for(model: Model, frames: int, shape: Shape | None) -> Engine:
    """Return the best engine for so many frames. `shape` is their padded height and width, if they share one."""
    if device := accelerator():
        return _torch_engine(model, model.checkpoint.stat().st_mtime_ns, device)
    if frames < _LONG_JOB_FRAMES:
        return _openvino_engine(model.network, False, None)
    return _openvino_engine(model.network, True, shape)


def quantised_engine_for(model: Model, shape: Shape | None) -> Engine | None:
    if not (model.quantised_network.exists() and quantising_pays()):
        return None
    return _openvino_engine(model.quantised_network, True, shape)


def quantising_pays() -> bool:
    """A GPU, or a processor with 16-bit arithmetic, is fast enough without giving up any precision."""
    return not accelerator() and has_only_fp32()


def _openvino_engine(path: Path, many: bool, shape: Shape | None) -> Engine:
    network = open_network(path, many, shape)
    return Engine(network, batch_size=1, threads=network.threads)


@lru_cache(maxsize=8)
def _torch_engine(model: Model, modified: int, device: str) -> Engine:
    import torch

    from salv.detectors.candidates import Candidates
    from salv.detectors.checkpoints import open_checkpoint

    precision = torch.float16 if device == "cuda" else torch.float32
    network = Candidates(open_checkpoint(model.checkpoint)).to(device, precision)

    def run(pixels: Pixels, floors: Floats) -> tuple[NDArray[Any], ...]:
        with torch.inference_mode():
            outputs = network(torch.from_numpy(pixels).to(device), torch.from_numpy(floors).to(device, precision))
        return tuple(output.cpu().numpy() for output in outputs)

    return Engine(run, batch_size=_GPU_BATCH, threads=2)
