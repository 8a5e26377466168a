"""Running a compiled network with OpenVINO."""

import threading
from functools import cache, lru_cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from numpy.typing import NDArray

from salv.runtime.devices import cores

Shape = tuple[int, int]

_MOST_STREAMS = 8
# OpenVINO's bindings release the GIL while they initialise C++ statics, so two threads that make a first call
# together deadlock. Only the waiting, which is nearly all of the time, happens outside this lock.
_OPENVINO_CALLS = threading.Lock()


class Network:
    """Its first input is one picture, of `shape` if that is given. Any thread may call it, `threads` at once.

    With `many`, each core works on a picture of its own; otherwise all work on one. Without `precise`, OpenVINO
    picks bf16 where the processor has it.
    """

    def __init__(self, path: Path, many: bool, shape: Shape | None = None, precise: bool = False) -> None:
        import openvino

        streams = min(cores(), _MOST_STREAMS) if many else 1
        # One more than the streams, so that a stream never waits for Python.
        self.threads = streams + 1
        self._requests: SimpleQueue[Any] = SimpleQueue()
        options = {"NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
        with _OPENVINO_CALLS:
            core = openvino.Core()
            network = core.read_model(path)
            if shape:
                network.reshape({0: [1, *shape, 3]})
            compiled = core.compile_model(
                network, "CPU", options | ({"INFERENCE_PRECISION_HINT": "f32"} if precise else {})
            )
            for _ in range(self.threads):
                self._requests.put(compiled.create_infer_request())

    def __call__(self, *inputs: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        request = self._requests.get()
        try:
            with _OPENVINO_CALLS:
                request.start_async(list(inputs))
            request.wait()
            with _OPENVINO_CALLS:
                return tuple(tensor.data.copy() for tensor in request.output_tensors)
        finally:
            self._requests.put(request)


def open_network(path: Path, many: bool, shape: Shape | None = None, precise: bool = False) -> Network:
    """A restored backup, or a draft that is made again, may put another network at the same path."""
    return _open(path, path.stat().st_mtime_ns, many, shape, precise)


@lru_cache(maxsize=12)
def _open(path: Path, modified: int, many: bool, shape: Shape | None, precise: bool) -> Network:
    return Network(path, many, shape, precise)


@cache
def has_only_fp32() -> bool:
    import openvino

    with _OPENVINO_CALLS:
        return bool(openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.f32)
