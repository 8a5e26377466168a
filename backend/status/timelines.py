"""Each clip as a line, with marks where frames are checked, queued or doubtful."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from salv.backend.status.facts import Footage, Mark
from salv.workflows.forecasts import Forecasts
from salv.workflows.slips import Slips

CLIPS_A_PAGE = 20
# Marks that are closer than this share of a clip would overlap on screen, and the first stands for all.
_PLACES = 150
_DOUBTFUL_MISTAKES = 1


def timelines(footage: Footage, folder: Path, page: int) -> list[dict[str, Any]]:
    """A checked frame is doubtful if it has a suspected slip, and a queued one if a mistake is expected on it."""
    clips = dict(list(footage.clips.items())[(page - 1) * CLIPS_A_PAGE :][:CLIPS_A_PAGE])
    if not clips:
        return []
    doubts = {key: own.doubt.false + own.doubt.missed for key, own in Forecasts(folder).read().items()}
    slipped = {slip.frame for slip in Slips(folder).listed()}
    marks: dict[str, list[Mark]] = defaultdict(list)
    for mark in sorted(mark for mark in footage.marks if mark.frame.media in clips):
        marks[mark.frame.media].append(mark)
        if mark.frame in slipped or (mark.kind == "queued" and doubts.get(mark.frame.key, 0) >= _DOUBTFUL_MISTAKES):
            marks[mark.frame.media].append(mark._replace(kind="doubtful"))
    return [_timeline(name, length, marks[media]) for media, (name, length) in clips.items()]


def _timeline(name: str, length: int, marks: list[Mark]) -> dict[str, Any]:
    shown: dict[tuple[int, str], Mark] = {}
    for mark in marks:
        shown.setdefault((mark.frame.number * _PLACES // length, mark.kind), mark)
    counts = Counter(mark.kind for mark in marks)
    return {
        "name": name,
        "frames": length,
        **{kind: counts[kind] for kind in ("checked", "queued", "doubtful")},
        "marks": [{"frame": mark.frame.number, "kind": mark.kind, "link": mark.link} for mark in shown.values()],
    }
