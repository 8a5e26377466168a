"""Print each ratio of speed. A clip is a folder with video.mp4, MOT gt.txt and labels.txt."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

from benchmarks.clips import SHARED, find_clips
from benchmarks.speed import annotating, answering, starting, training
from benchmarks.speed.timing import HEAD, Inputs, Row
from salv.core.progress import no_progress
from salv.workflows.base_model import Base

_PARTS = ("annotating", "answering", "training", "starting")


def main() -> None:
    parser, videos = argparse.ArgumentParser(description=__doc__), SHARED / "data/video"
    parser.add_argument("--clip", type=Path, default=videos / "pets09-s2l1")
    parser.add_argument("--train-on", type=Path, nargs="+", default=[videos / "drone-v107", videos / "mot16-09"])
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    parser.add_argument("--peer", type=Path, help="a checkout of label-studio-ml-backend, with its packages in .venv")
    parser.add_argument("--only", choices=_PARTS, action="append")
    options = parser.parse_args()
    if not (options.clip.exists() and options.weights.exists()):
        sys.exit(f"Skipped: this needs {options.clip} and {options.weights}. Name others with --clip and --weights.")
    [clip] = find_clips(options.clip)
    video = clip.video or sys.exit(f"{options.clip} has no video.mp4.")
    peer = options.peer and options.peer.absolute()

    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(clip, video.absolute(), options.weights.absolute(), Path(folder))
        Base(inputs.scratch / "home", inputs.weights, None).model(no_progress)
        lessons = chain.from_iterable(map(find_clips, options.train_on))
        parts: dict[str, Callable[[], Iterable[Row]]] = {
            "annotating": lambda: annotating.rows(inputs),
            "answering": lambda: answering.rows(inputs, peer, peer / ".venv/bin/python") if peer else [],
            "training": lambda: chain.from_iterable(training.rows(inputs, own) for own in lessons),
            "starting": lambda: starting.rows(inputs),
        }
        print(f"{clip.name}, {clip.length} frames, {options.weights.name}\n\n{HEAD}", flush=True)
        for row in chain.from_iterable(parts[name]() for name in options.only or _PARTS):
            print(row, flush=True)
    if not peer:
        print("\nFor the rows of /predict, name the peer's folder: make bench PEER=FOLDER")


if __name__ == "__main__":
    main()
