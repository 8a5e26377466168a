"""Making a CVAT task out of images."""

import io
import time
from collections.abc import Mapping
from urllib.parse import quote

from salv.backend.cvat.api import Api
from salv.backend.cvat.labels import Labels
from salv.core.boxes import Boxes
from salv.core.errors import SalvError

# A task has this name until all is there, so that one that was interrupted can be told.
UNFINISHED = "Being uploaded"
_TASK_WAIT_S = 600


def fill_task(api: Api, task: int, jpegs: Mapping[str, bytes]) -> tuple[int, dict[str, int]]:
    """Give a new task its images. Return its one job, and each image's frame by its name."""
    files = [io.BytesIO(jpeg) for jpeg in jpegs.values()]
    for file, name in zip(files, jpegs, strict=True):
        file.name = name
    request = api.upload(f"tasks/{task}/data", {"image_quality": 90}, files)["rq_id"]
    deadline = time.monotonic() + _TASK_WAIT_S
    while (state := api.get(f"requests/{quote(request, safe='')}"))["status"] != "finished":
        if state["status"] == "failed" or time.monotonic() > deadline:
            raise SalvError(f"CVAT could not make the task: {state.get('message') or 'it took too long'}")
        time.sleep(0.5)
    [job] = api.pages("jobs", task_id=task)
    frames = api.get(f"jobs/{job['id']}/data/meta")["frames"]
    return job["id"], {frame["name"]: number for number, frame in enumerate(frames)}


def add_boxes(api: Api, job: int, labels: Labels, frames: Mapping[int, tuple[Boxes, tuple[int, ...]]]) -> None:
    """Take each frame's boxes and size. They are marked as a model's, and are in no ledger."""
    shapes = [
        {
            "type": "rectangle",
            "frame": frame,
            "label_id": labels.ids[label],
            "source": "auto",
            "points": [share * side for share, side in zip(box, size * 2, strict=True)],
        }
        for frame, (boxes, size) in frames.items()
        for box, label, _ in boxes.rows()
    ]
    api.patch(f"jobs/{job}/annotations", {"shapes": shapes}, action="create")
