"""Uniting data sets: how much of a plain merge's loss is won back, how labels are matched, and reading at scale."""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.clips import SHARED
from salv.core.boxes import Boxes, iou
from salv.core.images import encode_jpeg
from salv.core.precision import HIT_IOU, judge
from salv.core.progress import no_progress
from salv.corpus.dataset import DataSet, open_dataset
from salv.corpus.formats import FORMATS
from salv.corpus.picture import Picture
from salv.workflows.base_model import Base
from salv.workflows.uniting.filling import FILLED, Answer, Question, complete
from salv.workflows.uniting.items import Item
from salv.workflows.uniting.mapping import common_labels
from salv.workflows.uniting.merging import merge
from salv.workflows.uniting.union import Union

REVIEWED_SHARE = 0.15
_COCO_NAMES = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def _part(whole: DataSet, name: str, pictures: Sequence[Picture], labels: list[str]) -> DataSet:
    kept = [(own, np.isin(own.boxes.labels, labels)) for own in pictures]
    return replace(
        whole,
        name=name,
        labels=labels,
        pictures=[replace(p, boxes=p.boxes[k], proposed=p.proposed[k]) for p, k in kept],
    )


def _answer(question: Question, truth: Boxes) -> Answer:
    """The reviewer says right, wrong, or another label. They draw nothing."""
    overlaps = iou(np.array([question.xyxyn]), truth.xyxyn)[0]
    if overlaps.max(initial=0) < HIT_IOU:
        return Answer(key=question.key, asked=question.xyxyn)
    return Answer(key=question.key, asked=question.xyxyn, xyxyn=question.xyxyn, label=truth.labels[overlaps.argmax()])


def recovery(images: Path, base: Base, work: Path, seed: int) -> None:
    """Deal the cards' images to two sets, each with half of the labels. Test on those that the union holds out."""
    whole, random = open_dataset(images / "cards"), np.random.default_rng(seed)
    pictures = [whole.pictures[place] for place in random.permutation(len(whole.pictures))]
    names = random.permutation(whole.labels).tolist()
    sets = [_part(whole, f"set{half}", pictures[half::2], names[half::2]) for half in (0, 1)]
    union = Union(sets, work / f"cards-{seed}", base, no_progress)
    mapping = union.propose_mapping()
    labels, items = common_labels(mapping), merge(union.items, mapping, union.notes)
    print(f"\ncards, deal {seed}: {names[::2]} and {names[1::2]} became {[label.name for label in labels]}")
    if len(labels) < len(names):
        sys.exit("Two labels were wrongly merged.")
    names, truth = [label.name for label in labels], {own.file_name: own for own in whole.pictures}
    full = [
        replace(i, picture=replace(truth[i.picture.file_name], split=i.picture.split), known=frozenset(names))
        for i in items
    ]
    filling = union.fill(labels, items)
    unreviewed, questions = complete(names, items, filling, [])
    added = [
        item.picture.boxes[np.array(item.picture.origins[: len(item.picture.boxes)], str) == FILLED]
        for item in unreviewed
    ]
    right = np.concatenate([judge(boxes, item.check)[1] for boxes, item in zip(added, full, strict=True)])
    missing = sum(len(a.picture.boxes) - len(b.picture.boxes) for a, b in zip(full, items, strict=True))
    by_key = {item.key: item.picture.boxes for item in full}
    answers = [_answer(question, by_key[question.key]) for question in questions[: int(REVIEWED_SHARE * len(right))]]
    print(f"{missing} were missing. {len(right)} were added, {right.sum()} of them right; {len(questions)} doubtful.")

    def score(title: str, trained_on: Sequence[Item]) -> float:
        return fmean(union.score(union.train(labels, trained_on, title), full, title).values())

    runs = {"plain merge": items, "full labels": full, "united, no review": unreviewed}
    runs[f"united, {len(answers)} reviewed"] = complete(names, items, filling, answers)[0]
    # Two trainings side by side use two cores better than one does.
    with ThreadPoolExecutor(2) as pool:
        scores = dict(zip(runs, pool.map(score, runs, runs.values()), strict=True))
    print("\n| Trained on | mAP@0.5 | Of the loss won back |\n|---|---|---|")
    for title, own in scores.items():
        share = (own - scores["plain merge"]) / (scores["full labels"] - scores["plain merge"])
        print(f"| {title} | {own:.3f} | {share:.0%} |", flush=True)


def _numbered(data: DataSet) -> DataSet:
    numbers = {label: str(number) for number, label in enumerate(data.labels)}
    boxes = [Boxes.of(own.boxes.xyxyn, [numbers[label] for label in own.boxes.labels]) for own in data.pictures]
    pictures = [replace(own, boxes=renamed) for own, renamed in zip(data.pictures, boxes, strict=True)]
    return replace(data, labels=list(numbers.values()), pictures=pictures)


def matching(images: Path, base: Base, work: Path) -> None:
    voc, coco = open_dataset(images / "voc100"), open_dataset(images / "coco128")
    cases = {
        "names": (voc, coco),
        "VOC's as numbers": (_numbered(voc), coco),
        "all as numbers": (_numbered(voc), _numbered(coco)),
    }
    print("\n| Labels | VOC classes matched | Wrong merges | Not matched |\n|---|---|---|---|")
    for place, (title, sets) in enumerate(cases.items()):
        mapping = Union(sets, work / f"matching-{place}", base, no_progress).propose_mapping()
        common = [
            dict(zip(true.labels, (choice.name for choice in mapping[true.name].values()), strict=True))
            for true in (voc, coco)
        ]
        pairs = {
            (own, theirs) for own, name in common[0].items() for theirs, other in common[1].items() if name == other
        }
        right = {(own, _COCO_NAMES.get(own, own)) for own in voc.labels}
        wrong, missed = sorted(map("=".join, pairs - right)), sorted(own for own, _ in right - pairs)
        print(f"| {title} | {len(pairs & right)} | {', '.join(wrong) or 'none'} | {', '.join(missed)} |", flush=True)


def reading(kind: str, count: int) -> None:
    """Each image has 7 boxes, as in COCO. One run takes one format and size, since memory is the process's peak."""
    labels, random = [f"label {n}" for n in range(80)], np.random.default_rng(0)
    jpeg = encode_jpeg(np.zeros((480, 640, 3), np.uint8))
    with tempfile.TemporaryDirectory() as scratch:
        folder, starts = Path(scratch), random.random((7, 2)) / 2
        boxes = Boxes.of(np.hstack([starts, starts + 0.3]), random.choice(labels, 7))
        pictures = [Picture(f"images/{n:06d}.jpg", 640, 480, boxes, True, np.zeros(7, bool)) for n in range(count)]
        (folder / "images").mkdir()
        for picture in pictures:
            (folder / picture.file_name).write_bytes(jpeg)
        with ProcessPoolExecutor(1) as writer:
            writer.submit(FORMATS[kind].write_into, folder, labels, pictures).result()
        started = time.perf_counter()
        found = sum(len(picture.boxes) for picture in open_dataset(folder).pictures)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        print(f"| {kind} | {count} | {found} | {time.perf_counter() - started:.1f} s | {peak:.0f} MB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["recovery", "matching", "reading"])
    parser.add_argument("--images", type=Path, default=SHARED / "data/images")
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    parser.add_argument("--work", type=Path, default=Path("build/unify"), help="keeps the models")
    parser.add_argument("--deal", type=int, default=0, help="seeds which images and labels each set gets")
    parser.add_argument("--format", choices=FORMATS, default="coco")
    parser.add_argument("--count", type=int, default=100_000)
    options = parser.parse_args()
    if options.study == "reading":
        return reading(options.format, options.count)
    if not (options.images.exists() and options.weights.exists()):
        sys.exit(f"Skipped: this needs {options.images} and {options.weights}.")
    base = Base(options.work.absolute() / "home", options.weights, None)
    if options.study == "recovery":
        return recovery(options.images, base, options.work, options.deal)
    return matching(options.images, base, options.work)


if __name__ == "__main__":
    main()
