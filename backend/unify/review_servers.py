"""Review in a Label Studio or CVAT project of its own. It holds only the doubtful boxes, the most valuable first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from salv.backend.context import Context
from salv.backend.cvat.checks import Contents
from salv.backend.cvat.layout import Layout
from salv.backend.cvat.ledger import Ledger
from salv.backend.cvat.link import Remote
from salv.backend.cvat.objects import read_objects
from salv.backend.cvat.reading import is_finished
from salv.backend.cvat.uploading import UNFINISHED, add_boxes, fill_task
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.writes import upload
from salv.backend.remote import Json
from salv.backend.targets import CVAT, Target
from salv.backend.unify.projects import pictures_in
from salv.core.boxes import Boxes, corners
from salv.core.files import digest
from salv.core.frames import Pixels
from salv.core.images import encode_jpeg
from salv.corpus.label_studio import labelling_config, read_label_studio, task_of
from salv.corpus.listing import Listing
from salv.corpus.picture import Picture

_HOW = "Keep each box that is right, correct it if need be, and delete the others. Objects without a box need none."

Page = tuple[str, Pixels, Boxes]
"""A sheet's name, its picture, and the boxes in question."""


class Desk(Protocol):
    def create(self, title: str, labels: Sequence[str]) -> int: ...

    def read(self, project: int) -> Mapping[str, Boxes | None]:
        """Return every sheet by its name, with the boxes that a person left if they have finished it."""

    def send(self, project: int, pages: Sequence[Page]) -> None:
        """Add all of the sheets or none."""

    def where(self, project: int) -> str: ...


class LabelStudioDesk:
    def __init__(self, context: Context) -> None:
        self._api = context.api

    def create(self, title: str, labels: Sequence[str]) -> int:
        fields = {"title": title[:50], "label_config": labelling_config(labels, _HOW), "model_version": "SALV"}
        return int(self._api.post("api/projects/", fields | {"show_collab_predictions": True})["id"])

    def read(self, project: int) -> dict[str, Boxes | None]:
        self._api.project(project)
        found: dict[str, Boxes | None] = {}
        for task in (task for page in self._api.tasks(project) for task in page if "sheet" in task["data"]):
            listing = Listing("label-studio")
            read_label_studio([{"data": {"image": "sheet.jpg"}, "annotations": task["annotations"]}], "", listing)
            marks, is_done = listing.entries[0].marks, any(not own["was_cancelled"] for own in task["annotations"])
            left = Boxes.of(corners([mark.xyxy for mark in marks]), [mark.label for mark in marks])
            found[task["data"]["sheet"]] = left if is_done else None
        return found

    def send(self, project: int, pages: Sequence[Page]) -> None:
        known = [label.name for label in parse_config(self._api.project(project)[0]["label_config"]).labels]
        if new := sorted({label for _, _, boxes in pages for label in boxes.labels.tolist()} - set(known)):
            self._api.patch(f"api/projects/{project}/", label_config=labelling_config([*known, *new], _HOW))
        addresses = upload(self._api, project, {f"{name}.jpg": encode_jpeg(pixels) for name, pixels, _ in pages})
        tasks = []
        for name, pixels, boxes in pages:
            picture = Picture(name, pixels.shape[1], pixels.shape[0], boxes, False, np.ones(len(boxes), bool))
            tasks.append(task_of(picture, addresses[f"{name}.jpg"]))
            tasks[-1]["data"]["sheet"] = name
        self._api.post(f"api/projects/{project}/import", tasks)

    def where(self, project: int) -> str:
        return f"{self._api.url}projects/{project}/data, and press Label All Tasks"


class CvatDesk:
    """Each batch is a task with one job, so that finishing a job answers it. Its name says that its boxes are there."""

    def __init__(self, context: Context, organisation: str | None) -> None:
        self._context = context
        self._organisation = organisation

    def _remote(self, project: int) -> Remote:
        return Remote.open(self._context.cvat, Target(CVAT, project))

    def create(self, title: str, labels: Sequence[str]) -> int:
        api = self._context.cvat.within(self._organisation) if self._organisation else self._context.cvat
        return int(api.post("projects", {"name": title, "labels": list(_specs(labels))})["id"])

    def read(self, project: int) -> dict[str, Boxes | None]:
        remote = self._remote(project)
        for task in [task for task in remote.api.pages("tasks", project_id=project) if task["name"] == UNFINISHED]:
            remote.api.delete(f"tasks/{task['id']}")
        labels = remote.labels()
        found: dict[str, Boxes | None] = {}
        for job in remote.jobs():
            layout = Layout.of(job, remote.api.get(f"jobs/{job['id']}/data/meta"))
            names = [name.removesuffix(".jpg") for name in layout.names]
            found |= dict.fromkeys(names)
            if is_finished(job) and not layout.is_video:
                objects = read_objects(remote.api.get(f"jobs/{job['id']}/annotations"), labels)
                for number, picture in pictures_in(Contents(objects, layout, Ledger(), labels), finished=True):
                    found[names[number - layout.first]] = picture.boxes
        return found

    def send(self, project: int, pages: Sequence[Page]) -> None:
        remote = self._remote(project)
        api, wanted = remote.api, {label for _, _, boxes in pages for label in boxes.labels.tolist()}
        if new := sorted(wanted - remote.labels().ids.keys()):
            api.patch(f"projects/{project}", {"labels": list(_specs(new))})
        task = api.post("tasks", {"name": UNFINISHED, "project_id": project})["id"]
        job, numbers = fill_task(api, task, {f"{name}.jpg": encode_jpeg(pixels) for name, pixels, _ in pages})
        frames = {numbers[f"{name}.jpg"]: (boxes, pixels.shape[1::-1]) for name, pixels, boxes in pages}
        add_boxes(api, job, remote.labels(), frames)
        api.patch(f"tasks/{task}", {"name": f"Review from {min(name for name, _, _ in pages).partition('-')[0]}"})

    def where(self, project: int) -> str:
        return f"{self._context.cvat.url}/projects/{project}, and finish each job, the lowest number first"


def _specs(labels: Sequence[str]) -> Iterator[Json]:
    return ({"name": label, "type": "rectangle", "color": f"#{digest(label)[:6]}"} for label in labels)
