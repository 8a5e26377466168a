"""Retraining on every 16th frame of a clip, beside `YOLO.train`, to the same mAP@0.5 on the frames half-way between."""

import json
import sys
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.annotator import Annotator
from benchmarks.clips import LabelledClip
from benchmarks.speed.timing import Inputs, Row, Timed, run
from salv.core.images import encode_jpeg
from salv.corpus.formats import FORMATS
from salv.corpus.picture import Picture
from salv.workflows.base_model import Base
from salv.workflows.loop import Loop
from salv.workflows.policy import Policy

_SPACING = 16


def rows(inputs: Inputs, clip: LabelledClip) -> Iterator[Row]:
    """Both times include loading torch, and SALV's its classifier and compiling. Ultralytics scores both models."""
    folder, annotator = inputs.scratch / f"training-{clip.name}", Annotator(clip)
    splits = {"train": range(0, clip.length, _SPACING), "val": range(_SPACING // 2, clip.length, _SPACING)}
    pictures = []
    for split, numbers in splits.items():
        (folder / "images" / split).mkdir(parents=True)
        for number, pixels in clip.read(numbers):
            (folder / (name := f"images/{split}/{number:06d}.jpg")).write_bytes(encode_jpeg(pixels))
            boxes, (height, width) = clip.truth[number].boxes, pixels.shape[:2]
            pictures.append(Picture(name, width, height, boxes, True, np.zeros(len(boxes), bool), split=split))
    FORMATS["yolo"].write_into(folder, clip.labels, pictures)

    annotator.checks = {annotator.frames[number]: clip.truth[number] for number in splits["train"]}
    loop = Loop(annotator, folder / "loop", Base(inputs.scratch / "home", inputs.weights, None), Policy())
    started = time.perf_counter()
    loop.learn()
    seconds, data, out = time.perf_counter() - started, folder / "data.yaml", folder / "result.json"
    run(sys.executable, "-m", "benchmarks.speed.stock_train", "score", loop.model().checkpoint, data, out)
    ours = Timed(seconds, json.loads(out.read_text())["map50"])
    run(sys.executable, "-m", "benchmarks.speed.stock_train", "train", inputs.weights, data, out, ours.map50)
    best = json.loads(out.read_text())
    work = f"retraining on {len(annotator.checks)} frames of {clip.name}"
    reached = "epoch {epoch}" if best["map50"] >= (ours.map50 or 0) else "its best epoch, {epoch}"
    yield Row(work, f"`YOLO.train`, to {reached.format(**best)}", Timed(best["seconds"], best["map50"]), ours, 5)
