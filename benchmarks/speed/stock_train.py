"""`YOLO.train`, with settings that suit few images, and Ultralytics' own scoring.

Arguments: train or score, weights, data.yaml, an output file, and for training the held-out mAP@0.5 at which to stop.
The file gets the best mAP, and the seconds until then, less those spent on validating.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

STARTED = time.perf_counter()
_EPOCHS, _BATCH = 40, 4


def main(action: str, weights: str, data: str, out: str, goal: str = "") -> None:
    from ultralytics import YOLO
    from ultralytics.utils import USER_CONFIG_DIR

    # It would download these for its plots, which are off.
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (USER_CONFIG_DIR / font).touch()
    model, clock, best = YOLO(weights), {"validating": 0.0}, {"map50": -1.0}
    options = {"data": data, "plots": False, "project": Path(out).with_suffix("")}
    if action == "score":
        Path(out).write_text(json.dumps({"map50": model.val(**options).box.map50}))
        return

    def trained(trainer: Any) -> None:
        clock["paused"] = time.perf_counter()

    def validated(trainer: Any) -> None:
        if (map50 := trainer.metrics["metrics/mAP50(B)"]) > best["map50"]:
            best.update(map50=map50, seconds=clock["paused"] - STARTED - clock["validating"], epoch=trainer.epoch + 1)
            Path(out).write_text(json.dumps(best))
        clock["validating"] += time.perf_counter() - clock["paused"]
        if map50 >= float(goal) or trainer.epoch + 1 == _EPOCHS:
            sys.exit()

    model.add_callback("on_train_epoch_end", trained)
    model.add_callback("on_fit_epoch_end", validated)
    # Without `nbs`, few images make few updates; `optimizer=auto` would ignore the rate.
    steps = {"epochs": _EPOCHS, "batch": _BATCH, "nbs": _BATCH, "optimizer": "AdamW", "lr0": 5e-4, "warmup_epochs": 0}
    model.train(**options, **steps, freeze=5, cache="ram", amp=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
