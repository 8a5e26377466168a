"""What other backends run: `YOLO.predict` on a video, with its defaults, written out as COCO boxes.

Arguments: weights, video, score threshold, output file, and the labels.
"""

import json
import sys
from pathlib import Path

from ultralytics import YOLO


def main(weights: str, video: str, threshold: str, out: str, *labels: str) -> None:
    model = YOLO(weights)
    categories = {position: labels.index(name) + 1 for position, name in model.names.items() if name in labels}
    annotations = []
    results = model.predict(video, stream=True, conf=float(threshold), classes=list(categories), verbose=False)
    for frame, result in enumerate(results, 1):
        for left, top, right, bottom, score, position in result.boxes.data.tolist():
            bbox = [left, top, right - left, bottom - top]
            annotations.append({"image_id": frame, "category_id": categories[position], "bbox": bbox, "score": score})
    Path(out).write_text(json.dumps({"annotations": annotations}))


if __name__ == "__main__":
    main(*sys.argv[1:])
