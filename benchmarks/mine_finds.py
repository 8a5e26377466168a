"""What `salv mine --camera fixed` keeps, against the true boxes of clips with quiet stretches spliced in."""

import argparse
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from benchmarks.clips import SHARED, LabelledClip, find_clips
from benchmarks.long_footage import Spliced, splice
from deploy.servers import SALV
from salv.core.boxes import Boxes, centres, corners, match, sides
from salv.core.frames import Check, Frame
from salv.core.labels import Label
from salv.core.precision import HIT_IOU
from salv.core.progress import no_progress
from salv.detectors.inference import Detector
from salv.workflows.base_model import Base
from salv.workflows.threshold import USUAL_DETECTOR_SCORE

FIXED_CLIPS = ("drone-ir146", "drone-v107", "kitti-0017", "mot16-09", "pets09-s2l1", "tud-stadtmitte")
MISSED_FOR_S = 2
# No detector knows this, so it misses everything, as on the first day with a new kind of object.
_UNKNOWN_LABEL = "thing"


def run_mine(source: Path, out: Path, base_options: Sequence[str | Path], *options: str | Path) -> dict[int, Boxes]:
    """Return the pre-labels of the frames that are in the folder, by their numbers."""
    subprocess.run([SALV, "mine", source, "--out", out, *base_options, *options], check=True, capture_output=True)
    coco, found = json.loads((out / "annotations.json").read_text()), {}
    for image in coco["images"]:
        xywh = corners([note["bbox"] for note in coco["annotations"] if note["image_id"] == image["id"]])
        xyxyn = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]) / ((image["width"], image["height"]) * 2)
        found[image["frame_id"]] = Boxes.of(xyxyn, [""] * len(xyxyn))
    return found


def missed_tracks(check: Check, found: Boxes) -> set[int]:
    return set(np.delete(check.boxes.tracks, match(check.boxes.xyxyn, found.xyxyn, HIT_IOU)[0]).tolist())


def long_missed(clip: LabelledClip, detections: Sequence[Boxes], rate: float) -> set[int]:
    """Return the objects that were missed on every frame for two seconds, and moved half their width meanwhile."""
    steps = defaultdict(list)
    for check, found in zip(clip.truth, detections, strict=True):
        missed = missed_tracks(check, found)
        for track, box in zip(check.boxes.tracks.tolist(), check.boxes.xyxyn * clip.size, strict=True):
            steps[track].append((track in missed, box))
    wanted = set()
    for track, own in steps.items():
        for boxes in (np.array([box for _, box in run]) for missed, run in groupby(own, lambda s: s[0]) if missed):
            if (
                len(boxes) >= MISSED_FOR_S * rate
                and np.ptp(centres(boxes), axis=0).max() > sides(boxes)[:, 0].mean() / 2
            ):
                wanted.add(track)
    return wanted


def tally(footage: Spliced, kept: Mapping[int, Boxes], wanted: set[int]) -> list[int]:
    missed = [missed_tracks(footage.truth[number], boxes) for number, boxes in kept.items()]
    shown = {track for number in kept for track in footage.truth[number].boxes.tracks.tolist()}
    return [len(kept), sum(map(bool, missed)), len(wanted), len(wanted & shown), len(wanted & set().union(*missed))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="*", default=[SHARED / "data/video" / own for own in FIXED_CLIPS])
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    parser.add_argument("--work", type=Path, default=Path("build/mine"), help="keeps the spliced videos")
    parser.add_argument("--quiet", type=float, default=40, help="seconds of each of the three quiet stretches")
    parser.add_argument("--as-published", action="store_true")
    options = parser.parse_args()
    if not all(path.exists() for path in [*options.clips, options.weights]):
        sys.exit(f"Skipped: this needs {options.clips[0].parent} and {options.weights}.")
    home = options.work.absolute() / "home"
    model, settings = (
        Base(home, options.weights, None).model(no_progress),
        ["--home", home, "--weights", options.weights],
    )
    method = ["--camera", "fixed", *(["--as-published", "--frames", "2000"] if options.as_published else [])]
    print(
        "| Clip | Labels | Kept | Hold a miss | Missed for 2 s | In a kept frame | Missed in it |\n" + "|---" * 7 + "|"
    )
    totals = defaultdict(list)
    for clip in (clip for folder in options.clips for clip in find_clips(folder)):
        footage = splice(clip, options.quiet, options.work / f"{clip.name}-{options.quiet:g}.mp4")
        for labels in (clip.labels, [_UNKNOWN_LABEL]):
            detector, detections = Detector(model, [Label(name) for name in labels]), [Boxes.of()] * clip.length
            if detector.known_labels:
                seen = detector.detect(((Frame("", n), own) for n, own in clip.read(range(clip.length))), clip.length)
                detections = [sighting.from_score(USUAL_DETECTOR_SCORE).boxes for _, sighting in seen]
            elif labels == clip.labels:
                continue
            kind = "known" if detector.known_labels else "unknown"
            shutil.rmtree(out := options.work / f"{clip.name}-{kind}", ignore_errors=True)
            kept = run_mine(footage.video, out, settings, "--labels", ",".join(labels), *method)
            totals[kind].append(row := tally(footage, kept, long_missed(clip, detections, footage.rate)))
            print("|", " | ".join(map(str, [clip.name, kind, *row])), "|", flush=True)
    for kind, rows in totals.items():
        print("|", " | ".join(map(str, ["all", kind, *np.sum(rows, 0)])), "|")


if __name__ == "__main__":
    main()
