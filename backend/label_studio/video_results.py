"""Tracks to and from the regions of Label Studio's video tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from salv.backend.label_studio.config import Config
from salv.backend.label_studio.editor_frames import EditorFrames
from salv.backend.label_studio.results import ID_PREFIX, note_on, region_prefix
from salv.backend.remote import Json
from salv.core.boxes import Boxes, corners
from salv.core.classes import certainty
from salv.core.recording import MAX_FRAMES
from salv.corpus.regions import corners_of, geometry_of
from salv.tracking.keyframes import KeyTrack, key_tracks

_KIND = "videorectangle"
# As a share of the picture: far less than anyone can drag a box, and more than rounding moves it.
_UNMOVED = 1e-5

Written = Mapping[str, Sequence[Sequence[float]] | None]
"""By region id, the key frames that a model proposed, as frame and corners; None if the prediction is lost."""


def to_regions(frames: Sequence[Boxes], editor: EditorFrames, config: Config, revision: int) -> list[Json]:
    """Take the boxes of every frame of the file. The editor interpolates every field, so none is left out."""
    shown = [frames[number] for number in editor.to_video(np.arange(editor.count))]
    return [
        {
            "id": f"{region_prefix(revision)}{position}",
            "from_name": config.controls[track.label].rectangle,
            "to_name": config.image,
            "type": _KIND,
            "score": round(track.score * certainty(track.classes), 4),
            **note_on(track.classes),
            "value": {
                "labels": [track.label],
                "framesCount": editor.count,
                "duration": editor.duration,
                "sequence": [
                    {"frame": frame + 1, "enabled": goes_on, **geometry_of(box), "time": (frame + 1) / editor.rate}
                    for frame, box, goes_on in zip(
                        track.frames.tolist(), track.xyxyn.tolist(), track.goes_on.tolist(), strict=True
                    )
                ],
            },
        }
        for position, track in enumerate(key_tracks(shown))
    ]


@dataclass(frozen=True)
class Region:
    """A track without a label has the label ""."""

    id: str
    predicted: bool
    track: KeyTrack

    @property
    def keys(self) -> list[list[float]]:
        return list(np.column_stack([self.track.frames, self.track.xyxyn]).tolist())

    def set_by_person(self, written: Written) -> list[bool]:
        """Moving a key frame leaves the region's `origin` as it was, so only its place can tell."""
        if not self.predicted:
            return [True] * len(self.track.frames)
        if (proposed := written.get(self.id)) is None:
            return [False] * len(self.track.frames)
        places = {frame: box for frame, *box in proposed}
        return [frame not in places or not np.allclose(box, places[frame], 0, _UNMOVED) for frame, *box in self.keys]


def read_regions(result: Any, config: Config) -> Iterator[Region]:
    for part in result if isinstance(result, list) else []:
        if not (isinstance(part, dict) and part.get("type") == _KIND and part.get("to_name") == config.image):
            continue
        value = part["value"] if isinstance(part.get("value"), dict) else {}
        keys = {
            round(key["frame"]) - 1: (box, bool(key.get("enabled", True)))
            for key in (value["sequence"] if isinstance(value.get("sequence"), list) else [])
            if isinstance(key, dict) and isinstance(key.get("frame"), int | float) and 1 <= key["frame"] <= MAX_FRAMES
            if (box := corners_of({"value": key}))
        }
        if keys:
            names = [str(name) for name in value["labels"]] if isinstance(value.get("labels"), list) else []
            label = next((name for name in names if name in config.controls), names[0] if names else "")
            boxes, goes_on = zip(*(keys[frame] for frame in sorted(keys)), strict=True)
            region_id = str(part.get("id"))
            predicted = region_id.startswith(ID_PREFIX) or str(part.get("origin")).startswith("prediction")
            yield Region(
                region_id, predicted, KeyTrack(label, np.array(sorted(keys)), corners(boxes), np.array(goes_on))
            )


def as_document(regions: Sequence[Region], written: Written) -> Json:
    """Return a check's content. `boxes` are the person's key frames, on `frames`; `tracks` are all of them."""
    own = [
        (number, region.track, place)
        for number, region in enumerate(regions, 1)
        for place in np.flatnonzero(region.set_by_person(written))
        if region.track.label
    ]
    return {
        "boxes": Boxes.of([t.xyxyn[place] for _, t, place in own], [t.label for _, t, _ in own]).as_lists(),
        "frames": [int(track.frames[place]) for _, track, place in own],
        "of_tracks": [number for number, _, _ in own],
        "tracks": [{"label": r.track.label, "keys": r.keys, "goes_on": r.track.goes_on.tolist()} for r in regions],
        "unknown": [],
        "unsure": [],
    }


def tracks_of(document: Json) -> list[KeyTrack]:
    tables = ((track, np.array(track["keys"])) for track in document["tracks"])
    return [KeyTrack(t["label"], keys[:, 0].astype(int), keys[:, 1:], np.array(t["goes_on"])) for t, keys in tables]
