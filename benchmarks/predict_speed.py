"""Pre-annotating a clip: `salv annotate` beside stock `YOLO.predict`, as whole processes with the same weights."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.clips import SHARED, find_clips
from deploy.servers import SALV

# Imported for its switches, which keep the stock process from sending telemetry too.
from salv.runtime import devices  # noqa: F401
from salv.workflows.threshold import USUAL_DETECTOR_SCORE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clip", type=Path, default=SHARED / "data/video/pets09-s2l1", help="with video.mp4")
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    options = parser.parse_args()
    if not (options.clip.exists() and options.weights.exists()):
        sys.exit(f"Skipped: this needs {options.clip} and {options.weights}. Name others with --clip and --weights.")
    [clip] = find_clips(options.clip)
    video = clip.video or sys.exit(f"{options.clip} has no video.mp4.")
    stock_environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        stock = [
            sys.executable,
            "-m",
            "benchmarks.stock_predict",
            options.weights,
            video,
            str(USUAL_DETECTOR_SCORE),
        ]
        annotate = [SALV, "annotate", video, "--labels", ",".join(clip.labels), "--weights", options.weights]
        annotate += ["--home", scratch / "home", "--out"]
        runs: dict[str, tuple[list[Any], Path]] = {
            "stock YOLO.predict": ([*stock, scratch / "annotations.json", *clip.labels], scratch),
            "salv annotate --no-tracking, compiling the weights": (
                [*annotate, scratch / "a", "--no-tracking"],
                scratch / "a",
            ),
            "salv annotate --no-tracking": ([*annotate, scratch / "b", "--no-tracking"], scratch / "b"),
            "salv annotate": ([*annotate, scratch / "c"], scratch / "c"),
        }
        print(f"{clip.name}, {clip.length} frames, {options.weights.name}\n")
        print("| Run | Seconds | Frames a second | Ratio | mAP@0.5 |\n|---|---|---|---|---|")
        times = []
        for name, (command, out) in runs.items():
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, env=stock_environment)
            times.append(time.perf_counter() - started)
            rate, ratio, accuracy = clip.length / times[-1], times[0] / times[-1], clip.map50(out / "annotations.json")
            print(f"| {name} | {times[-1]:.1f} | {rate:.1f} | {ratio:.2f} | {accuracy:.3f} |", flush=True)


if __name__ == "__main__":
    main()
