"""A short clip for the demo: a camera's slow pass over the sample photos that come with Ultralytics."""

import importlib.util
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from salv.core.frames import Pixels
from salv.core.images import read_image

LABELS = "person,bus"
_WIDTH, _HEIGHT, _FRAMES_A_PHOTO, _RATE = 768, 576, 60, 15
# Each photo, with the left, top and width of the view at the start and at the end, in its pixels.
_PASSES = {"bus.jpg": [(0, 330, 810), (20, 360, 740)], "zidane.jpg": [(60, 0, 960), (360, 30, 900)]}


def write_video(path: Path, frames: Iterable[Pixels], rate: int = _RATE) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, options={"crf": "18"})
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def sample_frames() -> Iterator[Pixels]:
    package = importlib.util.find_spec("ultralytics")
    assert package and package.origin
    for name, (start, end) in _PASSES.items():
        photo = read_image(Path(package.origin).parent / "assets" / name)
        for left, top, width in np.linspace(start, end, _FRAMES_A_PHOTO):
            view = np.array([[1, 0, -left], [0, 1, -top]]) * _WIDTH / width
            yield np.asarray(cv2.warpAffine(photo, view, (_WIDTH, _HEIGHT)), np.uint8)
