"""Long recordings of a fixed camera, made from labelled clips by splicing in stretches in which nothing happens."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.clips import LabelledClip
from salv.core.boxes import Boxes
from salv.core.frames import Check, Pixels
from salv.core.video import Video

_FRAMES_FOR_BACKGROUND = 25
_NOISE_GREY_LEVELS, _NOISE_PATTERNS = 3, 16
_SWAY_SHARE, _SWAY_PERIOD_S, _GUST_PERIOD_S = 0.008, 2.7, 37
_CLOUD_PERIOD_S, _LAMP_PERIOD_S = 23, 50


@dataclass(frozen=True)
class Spliced:
    """`truth` has a check for each frame."""

    video: Path
    truth: list[Check]
    rate: float


def rate_of(clip: LabelledClip) -> float:
    assert clip.video
    return clip.length / float(Video(clip.video).times[-1])


def splice(clip: LabelledClip, quiet_s: float, path: Path, part: range | None = None) -> Spliced:
    """Put a quiet stretch before, between and after the halves of a clip or its `part`. An existing file stays."""
    rate = rate_of(clip)
    quiet, part = round(quiet_s * rate), part or range(clip.length)
    halves = part[: len(part) // 2], part[len(part) // 2 :]
    nothing = [Check(Boxes.of(), frozenset(clip.labels))] * quiet

    def frames() -> Iterator[Pixels]:
        background = _background(clip)
        disturb = disturbed((background.shape[1], background.shape[0]))
        for place, numbers in enumerate([*halves, range(0)]):
            yield from (disturb(background, number / rate) for number in range(place * quiet, (place + 1) * quiet))
            yield from (pixels for _, pixels in clip.read(numbers))

    if not path.exists():
        record(path, frames(), rate)
    first, second = (clip.truth[half.start : half.stop] for half in halves)
    return Spliced(path, [*nothing, *first, *nothing, *second, *nothing], rate)


def record(path: Path, frames: Iterator[np.ndarray], rate: float) -> None:
    """Encode as surveillance cameras do: a key frame every two seconds, and no B-frames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft, options = (
        path.with_suffix(".part"),
        {"crf": "23", "preset": "veryfast", "bf": "0", "g": str(round(2 * rate))},
    )
    with av.open(str(draft), "w", format="mp4") as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options=options)
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    draft.replace(path)


def _background(clip: LabelledClip) -> Pixels:
    """Take each pixel's median over the frames in which no true box covers it, and paint in those that have none."""
    numbers = np.linspace(0, clip.length - 1, _FRAMES_FOR_BACKGROUND).astype(int).tolist()
    stack = np.ma.masked_array([pixels for _, pixels in clip.read(numbers)], mask=False)
    for place, number in enumerate(numbers):
        for left, top, right, bottom in (clip.truth[number].boxes.xyxyn * clip.size).astype(int):
            stack[place, top:bottom, left:right] = np.ma.masked
    median = np.ma.median(stack, axis=0)
    holes = np.ma.getmaskarray(median)[..., 0].astype(np.uint8)
    return np.asarray(cv2.inpaint(median.filled(0).astype(np.uint8), holes, 3, cv2.INPAINT_TELEA), np.uint8)


def disturbed(size: tuple[int, int]) -> Callable[[Pixels, float], Pixels]:
    """A corner sways in gusts, a clock ticks, a cloud's shadow passes, a lamp is switched, and all of it is noisy."""
    random, (width, height) = np.random.default_rng(0), size
    noise = random.normal(0, _NOISE_GREY_LEVELS, (_NOISE_PATTERNS, height, width, 1)).astype(np.int8).repeat(3, 3)
    y, x = np.mgrid[: height // 3, : width // 4].astype(np.float32)
    leaves = cv2.resize(random.integers(20, 150, (height // 24, width // 32, 3), np.uint8), x.shape[::-1])
    phases, across = 12 * y / height + 9 * x / width, np.linspace(0, 1, width)[None, :, None].repeat(3, 2)

    def disturb(pixels: Pixels, seconds: float) -> Pixels:
        pixels = pixels.copy()
        gust = _SWAY_SHARE * width * max(0.15, math.sin(2 * math.pi * seconds / _GUST_PERIOD_S))
        sway = gust * np.sin(2 * math.pi * float(seconds) / _SWAY_PERIOD_S + phases)
        pixels[: height // 3, : width // 4] = cv2.remap(leaves, x + sway, y + sway / 3, cv2.INTER_LINEAR, None, 2)
        light = 1 - 0.3 * np.sin(np.pi * (seconds / _CLOUD_PERIOD_S + across / 2)) ** 2
        light *= 1.2 if seconds % _LAMP_PERIOD_S > _LAMP_PERIOD_S / 2 else 1
        lit = cv2.multiply(pixels, (200 * light).astype(np.uint8).repeat(height, 0), scale=1 / 200)
        lit = cv2.add(lit, noise[random.integers(_NOISE_PATTERNS)], dtype=cv2.CV_8U)
        clock, corner = f"08:{int(seconds) // 60:02d}:{seconds % 60:04.1f}", (int(0.75 * width), height // 14)
        return np.asarray(cv2.putText(lit, clock, corner, 0, width / 1000, (255, 255, 255), 1 + width // 640), np.uint8)

    return disturb
