"""The machine's time for one round: a whole `salv annotate` that trains on every 16th frame, detects and tracks."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.effort import open_inputs, parser_for
from deploy.servers import SALV
from salv.corpus.coco import write_coco
from salv.corpus.picture import Picture

_SPACING = 16


def main() -> None:
    options = parser_for(__doc__).parse_args()
    print("| Clip | Frames | Seconds | Aim |\n|---|---|---|---|")
    for clip in (clip for clip in open_inputs(options)[0] if clip.video):
        numbers = range(0, clip.length, _SPACING)
        [(_, first)] = clip.read([0])
        height, width = first.shape[:2]
        truths = {number: clip.truth[number].boxes for number in numbers}
        pictures = [
            Picture(f"{n}.jpg", width, height, own, True, np.zeros(len(own), bool)) for n, own in truths.items()
        ]
        with tempfile.TemporaryDirectory() as folder:
            checked = Path(folder, "checked.json")
            write_coco(checked, clip.labels, pictures)
            given = {"labels": ",".join(clip.labels), "checked": checked, "weights": options.weights}
            words = [f"--{name}={value}" for name, value in (given | {"out": folder, "home": folder}).items()]
            started = time.perf_counter()
            subprocess.run([SALV, "annotate", str(clip.video), *words], check=True, capture_output=True)
            seconds = time.perf_counter() - started
        print(f"| {clip.name} | {clip.length} | {seconds:.0f} | {30 + 30 * clip.length / 500:.0f} |", flush=True)


if __name__ == "__main__":
    main()
