"""The runtimes that execute `Candidates`: OpenVINO on a CPU, torch on a GPU."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from numpy.typing import NDArray

from salv.core.boxes import Floats
from salv.core.frames import Pixels
from salv.detectors.devices import accelerator, cores
from salv.detectors.model import Model

Shape = tuple[int, int]

# Compiling for throughput and one shape takes about as long as it saves on this many frames.
_LONG_JOB_FRAMES = 48
_MOST_STREAMS = 8
_GPU_BATCH = 16
# OpenVINO's bindings release the GIL while they initialise C++ statics, so two threads that make a first call
# together deadlock. Only the waiting, which is nearly all of the time, happens outside this lock.
_OPENVINO_CALLS = threading.Lock()


@dataclass(frozen=True)
class Engine:
    """`run` takes and returns what `Candidates.forward` does, and may be called from any thread."""

    run: Callable[[Pixels, Floats], tuple[NDArray[Any], ...]]
    batch_size: int
    threads: int


def engine_for(model: Model, frames: int, shape: Shape | None) -> Engine:
    """Return the best engine for so many frames. `shape` is their padded height and width, if they share one."""
    if device := accelerator():
        return _torch_engine(model, device)
    if frames < _LONG_JOB_FRAMES:
        return _openvino_engine(model.network, 1, None)
    return _openvino_engine(model.network, min(cores(), _MOST_STREAMS), shape)


def quantised_engine_for(model: Model, shape: Shape | None) -> Engine | None:
    if not (model.quantised_network.exists() and quantising_pays()):
        return None
    return _openvino_engine(model.quantised_network, min(cores(), _MOST_STREAMS), shape)


@cache
def quantising_pays() -> bool:
    """A GPU, or a processor with 16-bit arithmetic, is fast enough without giving up any precision."""
    import openvino

    with _OPENVINO_CALLS:
        return (
            not accelerator() and openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.f32
        )


@lru_cache(maxsize=8)
def _openvino_engine(path: Path, streams: int, shape: Shape | None) -> Engine:
    import openvino

    # One more than the streams, so that a stream never waits for Python.
    threads = streams + 1
    requests: SimpleQueue[Any] = SimpleQueue()
    with _OPENVINO_CALLS:
        core = openvino.Core()
        network = core.read_model(path)
        if shape:
            network.reshape({0: [1, *shape, 3]})
        # OpenVINO picks bf16 by itself where the processor has it.
        compiled = core.compile_model(network, "CPU", {"NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False})
        for _ in range(threads):
            requests.put(compiled.create_infer_request())

    def run(pixels: Pixels, floors: Floats) -> tuple[NDArray[Any], ...]:
        request = requests.get()
        try:
            with _OPENVINO_CALLS:
                request.start_async([pixels, floors])
            request.wait()
            with _OPENVINO_CALLS:
                return tuple(tensor.data.copy() for tensor in request.output_tensors)
        finally:
            requests.put(request)

    return Engine(run, batch_size=1, threads=threads)


@lru_cache(maxsize=8)
def _torch_engine(model: Model, device: str) -> Engine:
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
