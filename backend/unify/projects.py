"""A Label Studio or CVAT project as a data set. Its annotations are read on every run, and its images once."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from salv.backend.context import Context
from salv.backend.cvat.checks import Contents, track_number
from salv.backend.cvat.layout import Layout
from salv.backend.cvat.ledger import Ledger
from salv.backend.cvat.link import Remote
from salv.backend.cvat.media import Place, read_frames
from salv.backend.cvat.objects import read_objects
from salv.backend.cvat.reading import is_finished
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.media import file_name
from salv.backend.label_studio.mirror import CLIP_KEY, FRAME_KEY
from salv.backend.remote import Json
from salv.backend.targets import CVAT, Target
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.files import digest, write_atomically
from salv.core.frames import Pixels
from salv.core.images import encode_jpeg
from salv.core.progress import Progress
from salv.core.streams import map_ahead
from salv.corpus.coco import write_coco
from salv.corpus.dataset import DataSet, open_dataset
from salv.corpus.picture import Picture, safe_stem

_PROJECT = re.compile(r"(label-studio|cvat):(\d{1,18})")


def project_named(source: str) -> Target | None:
    found = _PROJECT.fullmatch(source)
    return Target(found[1], int(found[2])) if found else None


def open_project(context: Context, target: Target, folder: Path, progress: Progress) -> DataSet:
    name = f"{target.host}-{target.remote_id}"
    copy = _copy_cvat if target.in_cvat else _copy_label_studio
    listing, labels, faults = copy(context, target, folder / name, progress)
    data = open_dataset(listing, progress)
    lost = [f"Images that could not be fetched: {len(faults)} (first: {faults[0]})"] if faults else []
    notes = [note for note in data.notes if not note.startswith("Images left out")]
    return replace(data, name=name, labels=list(dict.fromkeys([*labels, *data.labels])), notes=[*lost, *notes])


def _keep(path: Path, pixels: Pixels | SalvError, faults: list[SalvError]) -> None:
    if isinstance(pixels, SalvError):
        faults.append(pixels)
    else:
        write_atomically(path, encode_jpeg(pixels), durable=False)


def _copy_label_studio(
    context: Context, target: Target, folder: Path, progress: Progress
) -> tuple[Path, list[str], list[SalvError]]:
    """Predictions are left out: they are some model's, of an age that nobody knows."""
    config = parse_config(context.api.project(target.remote_id)[0]["label_config"])
    if config.is_video:
        raise SalvError(f"The tasks of {target} are whole videos. Name the folder that `salv export` makes of it.")
    tasks = [task for page in context.api.tasks(target.remote_id) for task in page]
    faults: list[SalvError] = []

    def fetch(task: Json) -> Json:
        location, data = config.location(task["data"]), task["data"]
        name = f"images/{safe_stem(Path(file_name(location, task['id'])).stem)}-{digest(task['id'], location)[:8]}.jpg"
        if not (folder / name).exists():
            try:
                _keep(folder / name, context.media.image(task["id"], location), faults)
            except SalvError as error:
                faults.append(error)
        for annotation in task["annotations"]:
            parts = annotation["result"] if isinstance(annotation["result"], list) else []
            annotation["result"] = [
                part for part in parts if isinstance(part, dict) and part.get("to_name") == config.image
            ]
        video = {"video": data[CLIP_KEY], "frame": data.get(FRAME_KEY)} if CLIP_KEY in data else {}
        return {"data": {"image": name}, "annotations": task["annotations"], "meta": video}

    copies = []
    for copy in map_ahead(fetch, tasks, threads=4):
        copies.append(copy)
        progress(f"Fetching {target}", len(copies), len(tasks))
    if not copies:
        raise SalvError(f"Label Studio's {target} has no tasks.")
    write_atomically(folder / "tasks.json", json.dumps(copies).encode())
    return folder / "tasks.json", [label.name for label in config.labels], faults


def _copy_cvat(
    context: Context, target: Target, folder: Path, progress: Progress
) -> tuple[Path, list[str], list[SalvError]]:
    remote = Remote.open(context.cvat, Target(CVAT, target.remote_id))
    labels, jobs = remote.labels(), remote.jobs()
    pictures: dict[str, Picture] = {}
    faults: list[SalvError] = []
    # Where jobs share a frame, the last one counts.
    for done, job in enumerate(sorted(jobs, key=lambda job: (job["type"] == "ground_truth", is_finished(job))), 1):
        layout = Layout.of(job, remote.api.get(f"jobs/{job['id']}/data/meta"))
        objects = read_objects(remote.api.get(f"jobs/{job['id']}/annotations"), labels)
        own = {
            layout.frame(n): (n, p)
            for n, p in pictures_in(Contents(objects, layout, Ledger(), labels), is_finished(job))
        }
        missing = {frame: Place(layout, n) for frame, (n, p) in own.items() if not (folder / p.file_name).exists()}
        for frame, pixels in read_frames(remote.api, folder / ".chunks", missing):
            _keep(folder / own[frame][1].file_name, pixels, faults)
        pictures |= {p.file_name: p for _, p in own.values() if p.checked or p.file_name not in pictures}
        progress(f"Fetching {target}", done, len(jobs))
    if not pictures:
        raise SalvError(f"CVAT's {target} has no frames.")
    write_coco(folder / "annotations.json", list(labels.names.values()), list(pictures.values()))
    return folder / "annotations.json", [], faults


def pictures_in(contents: Contents, finished: bool) -> Iterator[tuple[int, Picture]]:
    """A model's boxes are proposals, and in an unfinished job are left out, as are video frames that nobody touched."""
    layout, rows = contents.layout, contents.rows
    is_models = np.array([held.document["source"] == "auto" for held in contents.boxed], bool)[rows.owners]
    shown = np.flatnonzero(contents.is_trusted & (finished | ~is_models))
    by_frame = rows[shown].by_frame()
    for number in layout.numbers.tolist():
        checked = finished or number in contents.touched
        if checked or not layout.is_video:
            places, scale = shown[by_frame.get(number, np.zeros(0, int))], layout.scale(number)
            owners = [contents.boxed[owner] for owner in rows.owners[places]]
            names = [contents.labels.names[held.piece.label] for held in owners]
            boxes = Boxes.of(
                rows.xyxy[places] / scale, names, tracks=[track_number(o) * (o.kind == "tracks") for o in owners]
            )
            stem = safe_stem(Path(layout.names[0 if layout.is_video else number - layout.first]).stem)
            picture = Picture(
                f"images/{stem}-{layout.frame(number).key}.jpg",
                int(scale[0]),
                int(scale[1]),
                boxes,
                checked,
                is_models[places],
            )
            yield number, replace(picture, video=layout.clip, frame=number) if layout.is_video else picture
