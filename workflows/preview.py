"""A video with the boxes drawn on it."""

import colorsys
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from salv.core.boxes import Floats
from salv.core.frames import Frame, FrameReader, Pixels
from salv.core.images import resize
from salv.core.progress import Progress
from salv.workflows.final_labels import Labelled

_LONGEST_SIDE = 1920
_TICK_S = Fraction(1, 90_000)
_HUE_STEP = 0.618


def write_preview(
    path: Path, labelled: Mapping[Frame, Labelled], read: FrameReader, times: Floats, progress: Progress
) -> None:
    """Take frames of one clip, and its `Video.times`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        with av.open(str(draft.absolute()), "w", format="mp4") as container:
            rate = Fraction((len(times) - 1) / times[-1]).limit_denominator(1001)
            stream = container.add_stream("libx264", rate, options={"preset": "veryfast"})
            codec = stream.codec_context
            codec.time_base = _TICK_S
            for done, (shown, pixels) in enumerate(read(list(labelled)), 1):
                number = shown.number
                picture = _draw(resize(pixels, min(_LONGEST_SIDE, max(pixels.shape))), labelled[shown], number)
                progress("Drawing the preview", done, len(labelled))
                if not codec.is_open:
                    # H.264's usual colour format needs even sides.
                    codec.width, codec.height = (side + side % 2 for side in picture.size)
                frame = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
                frame.pts, frame.time_base = round(times[number] / _TICK_S), _TICK_S
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _draw(pixels: Pixels, labelled: Labelled, number: int) -> Image.Image:
    """Each track keeps one colour."""
    picture, boxes = Image.fromarray(pixels), labelled.boxes
    pen, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 640))
    font = _font(10 * unit + 2)

    def caption(corner: tuple[float, float], text: str, ground: tuple[int, ...]) -> None:
        corner = max(0, min(corner[0], picture.width - pen.textbbox((0, 0), text, font)[2])), corner[1]
        pen.rectangle(pen.textbbox(corner, text, font), ground)
        pen.text(corner, text, "black", font)

    for (xyxyn, label, _), track in zip(boxes.rows(), boxes.tracks.tolist(), strict=True):
        left, top, right, bottom = np.array(xyxyn) * np.tile(picture.size, 2)
        colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(track * _HUE_STEP % 1, 0.7, 1))
        pen.rectangle((left, top, right, bottom), outline=colour, width=2 * unit)
        caption((max(left, 0), max(top - 12 * unit - 2, 0)), f"{track or ''} {label}".strip(), colour)
    caption((2, 0), f"{number} {labelled.status}", (255, 255, 255))
    return picture


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
