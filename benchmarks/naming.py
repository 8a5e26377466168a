"""The ablation of naming: how often a well-placed proposal has the right class, by who has a say in it.

Each case trains a real round, and is judged on the frames that were not checked. The shared clips have almost no
classes to confuse, so in two of them each person counts as a class.
"""

import argparse
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.clips import SHARED, LabelledClip, find_clips
from benchmarks.pictures import Pictures
from salv.core.boxes import Boxes
from salv.core.classes import best
from salv.core.frames import Check, Frame, FrameReader, Sighting
from salv.core.labels import Label
from salv.core.progress import no_progress
from salv.core.review import review
from salv.core.survey import Survey
from salv.workflows.base_model import Base
from salv.workflows.forecasts import Reason
from salv.workflows.host import Propose
from salv.workflows.loop import Loop
from salv.workflows.policy import Policy
from salv.workflows.proposer import Proposer


@dataclass(frozen=True)
class Case:
    """A host whose checks are given."""

    name: str
    labels: Sequence[str]
    truth: Mapping[Frame, Check]
    checked: Sequence[Frame]
    read: FrameReader
    is_clip: bool = False

    def survey(self) -> Survey:
        checks = {f: replace(self.truth[f], boxes=Boxes.of(**self.truth[f].boxes.as_lists())) for f in self.checked}
        clips, images = ({"clip": len(self.truth)}, []) if self.is_clip else ({}, list(self.truth))
        return Survey([Label(name) for name in self.labels], clips, images, checks)

    def links(self, frames: Sequence[Frame]) -> dict[Frame, str]:
        return {}

    def show(self, reasons: Mapping[Frame, Reason], propose: Propose) -> None:
        """Nobody is asked for more."""

    def share_right(self, proposals: Mapping[Frame, Sighting]) -> str:
        reviews = [review(seen.boxes, self.truth[frame]) for frame, seen in proposals.items()]
        return f"{sum(own.right for own in reviews) / sum(len(own.ious) for own in reviews):.1%}"


def cases(data: Path) -> Iterator[Case]:
    for name, count in (("cards", 20), ("cards", 80), ("voc100", 20), ("voc100", 50)):
        own = Pictures.open(data / "images" / name)
        yield Case(f"{name}, {count} images", own.labels, own.truth, own.shuffled(0)[:count], own.read)
    for name, spacing, by_person in (("kitti-0017", 48, False), ("pets09-s2l1", 64, True), ("eth-sunnyday", 64, True)):
        [clip] = find_clips(data / "video" / name)
        yield _clip_case(clip, spacing, by_person)


def _clip_case(clip: LabelledClip, spacing: int, by_person: bool) -> Case:
    boxes = [replace(c.boxes, labels=c.boxes.tracks.astype(np.str_)) if by_person else c.boxes for c in clip.truth]
    labels = sorted({label for own in boxes[::spacing] for label in own.labels.tolist()})
    # Nobody could name a person whom no checked frame shows.
    truth = {
        Frame("clip", n): Check(own[np.isin(own.labels, labels)], frozenset(labels)) for n, own in enumerate(boxes)
    }
    checked = list(truth)[::spacing]
    return Case(
        f"{clip.name}{', people' if by_person else ''}, {len(checked)} frames",
        labels,
        truth,
        checked,
        lambda frames: ((Frame("clip", n), pixels) for n, pixels in clip.read(frame.number for frame in frames)),
        is_clip=True,
    )


def ablate(case: Case, loop: Loop, base: Base) -> list[str]:
    survey, model = case.survey(), loop.model()
    frames, classifier = [frame for frame in case.truth if frame not in survey.checks], base.classifier_of(model)
    assert classifier
    whole = loop.proposer(survey)
    blind = Proposer(model, None, survey, [], case.read, loop.folder / "sightings.sqlite", Policy(), no_progress)
    detected = whole.look(frames)
    boxes = ((f, pixels, box) for f, pixels in case.read(frames) for box in detected[f].boxes.xyxyn.tolist())
    labels: dict[Frame, list[str]] = {frame: [] for frame in frames}
    for frame, chances in classifier.classify(boxes, len(frames)):
        labels[frame].append(best(chances))
    classified = {f: replace(seen, boxes=Boxes.of(seen.boxes.xyxyn, labels[f])) for f, seen in detected.items()}
    tracked = [blind.propose(frames), whole.propose(frames)] if case.is_clip else []
    return [case.share_right(own) for own in (detected, classified, whole.propose_alone(frames), *tracked)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data")
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    parser.add_argument("--work", type=Path, help="keeps the trained models for the next run")
    options = parser.parse_args()
    print("| Checked | Detector | Classifier | Both | Detector and track | All three |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        base = Base(work / "home", options.weights, None)
        for case in cases(options.data):
            loop = Loop(case, work / case.name, base, Policy())
            if loop.is_behind(case.survey()):
                loop.learn()
            print(f"| {case.name} | {' | '.join(ablate(case, loop, base))} |", flush=True)


if __name__ == "__main__":
    main()
