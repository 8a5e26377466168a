"""Pre-annotating a clip: `salv annotate` beside `YOLO.predict`, as whole processes."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.timing import Inputs, Row, Timed, run
from deploy.servers import SALV
from salv.workflows.threshold import USUAL_DETECTOR_SCORE

_EXPORT = "import sys, ultralytics as u; u.YOLO(sys.argv[1]).export(format='openvino', imgsz=[*map(int, sys.argv[2:])])"


def rows(inputs: Inputs) -> Iterator[Row]:
    """Neither the export nor SALV's compiling is timed. The export gets the clip's own shape, its best case."""
    clip, scratch = inputs.clip, inputs.scratch

    def stock(weights: Path) -> Timed:
        out = scratch / "stock.json"
        words = weights, inputs.video, USUAL_DETECTOR_SCORE, out, *clip.labels
        return Timed(
            run(sys.executable, "-m", "benchmarks.speed.stock_predict", *words), clip.map50(clip.read_coco(out))
        )

    def annotate(name: str, *words: str) -> Timed:
        given = {"labels": ",".join(clip.labels), "weights": inputs.weights, "home": scratch / "home"}
        options = [f"--{key}={value}" for key, value in (given | {"out": scratch / name}).items()]
        seconds = run(SALV, "annotate", inputs.video, *options, *words)
        return Timed(seconds, clip.map50(clip.read_coco(scratch / name / "annotations.json")))

    width, height = clip.size[:2] * 640 / clip.size.max()
    copy = shutil.copyfile(inputs.weights, scratch / "stock.pt")
    run(sys.executable, "-c", _EXPORT, copy, round(height), round(width))
    plain, exported = stock(inputs.weights), stock(scratch / "stock_openvino_model")
    tracked, alone = annotate("tracked"), annotate("alone", "--no-tracking")
    yield Row("pre-annotating a video", "`YOLO.predict`", plain, tracked, 6)
    yield Row("the same", "its OpenVINO export", exported, tracked, 2)
    yield Row("the same, `--no-tracking`", "`YOLO.predict`", plain, alone)
