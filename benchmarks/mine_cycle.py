"""The cycle of mining, labelling and retraining, beside evenly spaced frames at the same budget."""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.clips import SHARED, LabelledClip, find_clips
from benchmarks.long_footage import Spliced, splice
from benchmarks.mine_finds import run_mine
from deploy.servers import SALV
from salv.core.boxes import Boxes
from salv.core.files import WORKSPACE
from salv.core.frames import Check, Frame
from salv.core.images import encode_jpeg
from salv.core.labels import Label
from salv.core.precision import precisions
from salv.core.video import Video
from salv.corpus.coco import write_coco
from salv.corpus.picture import Picture
from salv.detectors.inference import Detector
from salv.workflows.mining.collection import Collection
from salv.workflows.versions import Versions

# The base weights don't know this label, so both ways start from nothing.
_LABEL = "thing"
_TEST_EVERY = 3


def write_checks(path: Path, checks: Mapping[str, Check], size: Sequence[int]) -> Path:
    """The simulated person draws the true boxes."""
    pictures = []
    for name, check in checks.items():
        boxes = Boxes.of(check.boxes.xyxyn, [_LABEL] * len(check.boxes))
        crowds = Boxes.of(check.unknown, [_LABEL] * len(check.unknown))
        pictures.append(Picture(name, size[0], size[1], boxes, True, np.zeros(len(boxes), bool), crowds))
    write_coco(path, [_LABEL], pictures)
    return path


def score(out: Path, clip: LabelledClip, numbers: range) -> float:
    if not (version := Versions(out / WORKSPACE / "models").current()):
        return 0
    frames = ((Frame("", number), pixels) for number, pixels in clip.read(numbers))
    pairs = []
    for frame, seen in Detector(version.model, [Label(_LABEL)]).detect(frames, len(numbers)):
        truth = clip.truth[frame.number]
        boxes = Boxes.of(truth.boxes.xyxyn, [_LABEL] * len(truth.boxes))
        pairs.append((seen.boxes, Check(boxes, frozenset([_LABEL]), truth.unknown)))
    return fmean(precisions(pairs).values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="*", default=[SHARED / "data/video/pets09-s2l1"])
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    parser.add_argument("--work", type=Path, default=Path("build/mine"), help="keeps the spliced videos")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--frames", type=int, default=4, help="the budget of a round")
    parser.add_argument(
        "--quiet", type=float, default=40, help="seconds of each of a recording's three quiet stretches"
    )
    options = parser.parse_args()
    if not all(path.exists() for path in [*options.clips, options.weights]):
        sys.exit(f"Skipped: this needs {options.clips[0]} and {options.weights}.")
    settings = ["--home", options.work.absolute() / "home", "--weights", options.weights, "--labels", _LABEL]
    print("| Clip | Round | Frames checked | Boxes, mined | mAP@0.5, mined | Boxes, even | mAP@0.5, even |")
    print("|---" * 7 + "|")
    for clip in (clip for folder in options.clips for clip in find_clips(folder)):
        shutil.rmtree(work := options.work / f"cycle-{clip.name}", ignore_errors=True)
        (work / "frames").mkdir(parents=True)
        # The clip is cut into a recording for each round, and a last part that neither way sees.
        ends, size = np.linspace(0, clip.length, options.rounds + 2).astype(int).tolist(), clip.size.tolist()
        mined: dict[str, Check] = {}
        even: dict[str, Check] = {}
        for turn in range(options.rounds):
            path = options.work / f"{clip.name}-{options.quiet:g}-{turn + 1}of{options.rounds}.mp4"
            footage = splice(clip, options.quiet, path, range(ends[turn], ends[turn + 1]))
            run_mine(footage.video, work / "mined", settings, "--frames", str(options.frames))
            new = [find for find in Collection(work / "mined").record.finds if find.name not in mined]
            mined |= {find.name: footage.truth[find.number] for find in new}
            even |= _evenly_spaced(footage, len(new), work / "frames", turn)
            for command, out, checks in (["mine"], "mined", mined), (["annotate", work / "frames"], "even", even):
                checked = write_checks(work / f"{out}.json", checks, size)
                words = [SALV, *command, "--out", work / out, "--checked", checked, *settings]
                subprocess.run(words, check=True, capture_output=True)
            tested = range(ends[-2], ends[-1], _TEST_EVERY)
            results = (
                f"{sum(len(check.boxes) for check in checks.values())} | {score(work / out, clip, tested):.3f}"
                for out, checks in (("mined", mined), ("even", even))
            )
            print(f"| {clip.name} | {turn + 1} | {len(mined)} | {' | '.join(results)} |", flush=True)


def _evenly_spaced(footage: Spliced, count: int, folder: Path, seed: int) -> dict[str, Check]:
    """The first lies at random within its step, since a fixed start can fall in step with the quiet stretches."""
    start = np.random.default_rng(seed).random()
    checks, numbers = {}, [int((place + start) * len(footage.truth) / count) for place in range(count)]
    for number, pixels in Video(footage.video).read(numbers):
        name = f"{footage.video.stem}-{number:06d}.jpg"
        (folder / name).write_bytes(encode_jpeg(pixels))
        checks[name] = footage.truth[number]
    return checks


if __name__ == "__main__":
    main()
