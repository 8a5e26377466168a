"""A stand-in for CVAT's editor: it loads a job once, and saves only what its user changed, as the real one does."""

import copy
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.cvat_site import Account
from salv.backend.remote import Json
from salv.core.boxes import Boxes, corners

_KINDS = ("shapes", "tracks")


def box_of(document: Json, frame: int, deleted: Sequence[int] = ()) -> list[float] | None:
    """Return where an object shows on a frame. This shares no code with SALV, so that it can judge it."""
    if "shapes" not in document:
        return list(document["points"]) if document["frame"] == frame else None
    keys = sorted((key for key in document["shapes"] if key["frame"] not in deleted), key=lambda key: key["frame"])
    before = [key for key in keys if key["frame"] <= frame]
    if not before or before[-1]["outside"]:
        return None
    if len(before) == len(keys):
        return list(before[-1]["points"])
    start, end = before[-1], keys[len(before)]
    share = (frame - start["frame"]) / (end["frame"] - start["frame"])
    return [one + share * (other - one) for one, other in zip(start["points"], end["points"], strict=True)]


class Editor:
    def __init__(self, person: Account, job: int) -> None:
        self.person = person
        self.job = job
        task = person("GET", f"jobs/{job}")["task_id"]
        self.names = {label["id"]: label["name"] for label in person.all("labels", task_id=task)}
        self.reload()

    def reload(self) -> None:
        path = f"jobs/{self.job}"
        self._state = self.person("GET", path)["state"]
        self.deleted: list[int] = self.person("GET", f"{path}/data/meta")["deleted_frames"]
        annotations = self.person("GET", f"{path}/annotations")
        self.objects: list[Json] = [*annotations["shapes"], *annotations["tracks"]]
        self._saved = copy.deepcopy(self.objects)
        self.issues = self.person.all("issues", job_id=self.job)
        comments = self.person.all("comments", job_id=self.job)
        for issue in self.issues:
            issue["message"] = next(own["message"] for own in comments if own["issue"] == issue["id"])

    def open_issues(self, saying: str = "Fix all boxes") -> list[Json]:
        return [issue for issue in self.issues if not issue["resolved"] and saying in issue["message"]]

    def shown(self, frame: int) -> list[tuple[Json, list[float]]]:
        return [(own, box) for own in self.objects if (box := box_of(own, frame, self.deleted))]

    def boxes(self, frame: int, size: ArrayLike) -> Boxes:
        """`size` holds the frame's width and height, twice."""
        shown = self.shown(frame)
        labels, tracks = [self.names[own["label_id"]] for own, _ in shown], [own.get("id", 0) for own, _ in shown]
        return Boxes.of(corners([box for _, box in shown]) / np.asarray(size), labels, tracks=tracks)

    def draw(self, frame: int, label: int, points: Sequence[float], as_track: bool = False, **fields: object) -> Json:
        shape = {"type": "rectangle", "frame": frame, "points": list(points), "outside": False, **fields}
        own = {"label_id": label, "frame": frame, "source": "manual"}
        self.objects.append(own | ({"shapes": [shape]} if as_track else shape))
        return self.objects[-1]

    def change(self, document: Json, frame: int, **fields: object) -> None:
        """Set `points`, `outside` or `occluded`. On a track that makes a key frame."""
        key = next((own for own in document.get("shapes", [document]) if own["frame"] == frame), None)
        if key is None:
            key = {"type": "rectangle", "frame": frame, "points": box_of(document, frame), "outside": False}
            document["shapes"] = sorted([*document["shapes"], key], key=lambda own: own["frame"])
        key.update(fields)
        if document["source"] == "auto":
            document["source"] = "semi-auto"

    def relabel(self, document: Json, label: int) -> None:
        """This leaves `source` as it is."""
        for holder in (document, *document.get("shapes", ())):
            holder["attributes"] = []
        document["label_id"] = label

    def remove(self, document: Json) -> None:
        self.objects = [own for own in self.objects if own is not document]

    def resolve(self, issue: Json, resolved: bool = True) -> None:
        issue["resolved"] = self.person("PATCH", f"issues/{issue['id']}", {"resolved": resolved})["resolved"]

    def save(self) -> None:
        saved = {_name(own): own for own in self._saved}
        kept = {_name(own) for own in self.objects if "id" in own}
        changes = {
            "update": [own for own in self.objects if "id" in own and own != saved[_name(own)]],
            "delete": [own for name, own in saved.items() if name not in kept],
            "create": [own for own in self.objects if "id" not in own],
        }
        for action, documents in changes.items():
            if documents:
                body = {kind: [own for own in documents if _kind(own) == kind] for kind in _KINDS}
                reply = self.person("PATCH", f"jobs/{self.job}/annotations", body | {"tags": []}, action=action)
                for kind in _KINDS if action != "delete" else ():
                    for own, answer in zip(body[kind], reply[kind], strict=True):
                        own.update(answer)
        self._saved = copy.deepcopy(self.objects)
        if self._state == "new":
            self.set_state("in progress")

    def set_state(self, state: str) -> None:
        self._state = self.person("PATCH", f"jobs/{self.job}", {"state": state})["state"]


def _kind(document: Json) -> str:
    return "tracks" if "shapes" in document else "shapes"


def _name(document: Json) -> tuple[str, int]:
    return _kind(document), document["id"]
