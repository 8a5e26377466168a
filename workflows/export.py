"""Ending a project: a data set that is ready to train on, a manifest of where its labels came from, and the model."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from salv.core.boxes import Boxes, Floats
from salv.core.errors import SalvError
from salv.core.files import building, digest
from salv.core.frames import Frame, Pixels
from salv.core.images import encode_jpeg
from salv.core.progress import Progress
from salv.core.streams import map_ahead
from salv.core.survey import Survey
from salv.corpus.formats import FORMATS
from salv.corpus.picture import Picture, safe_stem
from salv.detectors.jobs import Handover
from salv.runtime.worker import run_job
from salv.workflows.final_labels import Labelled, final_labels
from salv.workflows.host import Host
from salv.workflows.loop import Loop
from salv.workflows.preview import write_preview
from salv.workflows.quality import Quality

VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Choices:
    out: Path
    checked_only: bool = False
    every: int = 1
    preview: bool = False
    format: str = "coco"


@dataclass(frozen=True)
class Footage:
    """What a host knows of its media: their `names`, each clip's `Video.times`, and tracks that people `submitted`."""

    names: Mapping[str, str]
    times: Callable[[str], Floats]
    submitted: Mapping[Frame, Boxes] = field(default_factory=dict)


def export(host: Host, loop: Loop, footage: Footage, choices: Choices, progress: Progress) -> list[str]:
    """Write everything or nothing, and return what to tell the user."""
    out = choices.out
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise SalvError(f"{out} exists already. Name a new folder with --out.")
    if not next(folder for folder in out.absolute().parents if folder.exists()).is_dir():
        raise SalvError(f"{out} can't be made, since part of its path is a file.")
    survey, version = host.survey(), loop.versions.current()
    frames = [*(Frame(clip, n) for clip, length in survey.clips.items() for n in range(length)), *survey.images]
    labelled = final_labels(survey, loop.proposer(survey), footage.submitted, frames, choices.checked_only)
    kept = {f: own for f, own in labelled.items() if f.number % choices.every == 0 or f in survey.checks}
    if not kept:
        raise SalvError("There is nothing to export: no frame is fully checked.")
    stems = _stems({frame.media: footage.names[frame.media] for frame in kept})
    # From the whole project, so that exports with other choices agree.
    splits = split_by_media(Counter(f.media for f in frames), Counter(f.media for f in survey.checks))
    if not any(splits[frame.media] == "train" for frame in kept):
        splits = dict.fromkeys(splits, "train")
    labels = [label.name for label in survey.labels]

    with building(out.absolute()) as draft:

        def save(item: tuple[Frame, Pixels]) -> tuple[Frame, Picture]:
            frame, pixels = item
            number = f"_{frame.number:06d}" if frame.media in survey.clips else ""
            name = f"{splits[frame.media]}/{stems[frame.media]}{number}"
            (draft / "images" / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / f"images/{name}.jpg").write_bytes(encode_jpeg(pixels))
            own, (height, width) = kept[frame], pixels.shape[:2]
            picture = Picture(f"images/{name}.jpg", width, height, own.boxes, own.status == "checked", own.proposed)
            in_clip = replace(picture, video=stems[frame.media], frame=frame.number) if number else picture
            return frame, replace(in_clip, split=splits[frame.media])

        written = {}
        for frame, picture in map_ahead(save, host.read(list(kept)), threads=2):
            written[frame] = picture
            progress("Writing images", len(written), len(kept))
        pictures = {frame: written[frame] for frame in kept if frame in written}
        if not pictures:
            raise SalvError("None of the images can be read. `salv status` says why.")
        for name in dict.fromkeys(["coco", "yolo", choices.format]):
            FORMATS[name].write_into(draft, labels, list(pictures.values()))
        has_validation = any(splits[frame.media] == "val" for frame in pictures)
        quality = Quality.read(loop.folder)
        manifest = {
            "format": 1,
            "model": version.number if version else 0,
            "quality": quality and quality.model_dump(),
            "images": [
                _entry(f, picture, kept[f], splits[f.media], survey, footage) for f, picture in pictures.items()
            ],
        }
        (draft / "manifest.json").write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        if version:
            run_job(Handover(version.model.checkpoint, draft / "model"), progress)
        for clip in [clip for clip in survey.clips if choices.preview and clip in stems]:
            shown = {frame: own for frame, own in labelled.items() if frame.media == clip}
            write_preview(draft / f"previews/{stems[clip]}.mp4", shown, host.read, footage.times(clip), progress)

    statuses = Counter(kept[frame].status for frame in pictures)
    report = [f"{out / 'data.yaml'}: {', '.join(f'{count} {status}' for status, count in sorted(statuses.items()))}."]
    if absent := set(labels).difference(*(picture.boxes.labels.tolist() for picture in pictures.values())):
        report.append(f"No box has the label {', '.join(sorted(absent))}.")
    if not has_validation:
        report.append("There is no other clip or image to validate on, so val is the training set itself.")
    if partly := sum(frame not in labelled for frame in {*survey.checks, *footage.submitted}):
        report.append(f"Left out, as only submitted or partly checked: {partly}.")
    unproposed = 0 if choices.checked_only else sum(survey.is_open(f) and f not in labelled for f in frames)
    if unread := len(kept) - len(pictures) + unproposed:
        report.append(f"Left out, as unreadable: {unread}.")
    report.append(f"{out / 'model'}: model {version.number}." if version else "This project has trained no model yet.")
    return report


def split_by_media(sizes: Mapping[str, int], checked: Mapping[str, int]) -> dict[str, str]:
    """Put whole clips, and loose images, aside for validation for as long as that brings its share nearer the aim.

    The one with the most `checked` frames is always for training.
    """
    others = sorted(sizes, key=digest)
    others.remove(max(others, key=lambda media: (checked.get(media, 0), sizes[media])))
    wanted, held = VALIDATION_SHARE * sum(sizes.values()), set()
    for media in others:
        if sizes[media] < 2 * wanted:
            held.add(media)
            wanted -= sizes[media]
    if others and not held:
        held.add(min(others, key=sizes.__getitem__))
    return {media: "val" if media in held else "train" for media in sizes}


def _stems(names: Mapping[str, str]) -> dict[str, str]:
    """Make users' names safe as file names on any system, and different in any letter case."""
    plain = {media: safe_stem(re.sub(r"\.\w+$", "", name)) for media, name in names.items()}
    return {media: f"{stem}-{digest(media)[:8]}".lstrip("-") for media, stem in plain.items()}


def _entry(
    frame: Frame, picture: Picture, own: Labelled, split: str, survey: Survey, footage: Footage
) -> dict[str, Any]:
    check = survey.checks.get(frame)
    return {
        "file": picture.file_name,
        "split": split,
        "source": footage.names[frame.media],
        "frame": frame.number if frame.media in survey.clips else None,
        "status": own.status,
        "boxes": len(own.boxes),
        "proposed_boxes": int(own.proposed.sum()),
        **({"checked_for": sorted(check.labels), "unknown_regions": check.unknown.tolist()} if check else {}),
    }
