"""The classifier alone, on true boxes: accuracy by the number of crops, calibration, slips, and time."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.clips import SHARED
from benchmarks.pictures import Pictures
from salv.classifiers import training
from salv.classifiers.card import Card
from salv.classifiers.descriptors import Backbone
from salv.classifiers.inference import Classifier
from salv.core.classes import best, certainty
from salv.core.frames import Check, Example, Frame
from salv.core.labels import Label
from salv.core.progress import no_progress
from salv.core.streams import chunks
from salv.detectors.jobs import Job
from salv.runtime.worker import run_job
from salv.workflows.base_model import Base

FOLDS = 5
_CROPS_A_CLASS = (5, 10, 20, 40, None)
_SWAPPED_SHARE = 0.05
_TIMED_CROPS, _TIMINGS = 96, 5


class Bench:
    def __init__(self, pictures: Pictures, backbone: Backbone, folder: Path) -> None:
        self.pictures, self._backbone, self._folder = pictures, backbone, folder

    def job(self, checks: Mapping[Frame, Check]) -> training.Job:
        examples = {frame: Example(self.pictures.paths[frame], check) for frame, check in checks.items()}
        return training.Job(self._folder, self._backbone, examples, self._folder / "descriptors.sqlite")

    def split(self, fold: int, crops: int | None, seed: int) -> tuple[dict[Frame, Check], list[Frame]]:
        """Return the checks to train on, with at most so many `crops` of a class, and the fold's own images."""
        frames, checks = self.pictures.shuffled(seed), {}
        taken: Counter[str] = Counter()
        for frame in (frame for place, frame in enumerate(frames) if place % FOLDS != fold):
            check, kept = self.pictures.truth[frame], []
            for label in check.boxes.labels.tolist():
                taken[label] += 1
                kept.append(crops is None or taken[label] <= crops)
            if any(kept):
                checks[frame] = replace(check, boxes=check.boxes[np.array(kept)])
        return checks, frames[fold::FOLDS]

    def fold(self, fold: int, crops: int | None, seed: int) -> tuple[list[float], list[bool]]:
        """Return, for each box of the fold, the chance given to the best label, and whether that was right."""
        checks, tested = self.split(fold, crops, seed)
        self.job(checks).run(no_progress)
        truth = self.pictures.truth
        boxes = (
            (label, pixels, box) for f, pixels in self.pictures.read(tested) for box, label, _ in truth[f].boxes.rows()
        )
        found = list(self.classifier().classify(boxes, len(tested)))
        return [certainty(chances) for _, chances in found], [best(chances) == label for label, chances in found]

    def classifier(self) -> Classifier:
        return Classifier(self._folder, self._backbone)

    def slips(self, share: float, seed: int) -> tuple[int, int, int]:
        """Swap a share of all labels for others. Return how many that is, how many are found, and the false alarms."""
        random, truth = np.random.default_rng(seed), self.pictures.truth
        places = [(frame, position) for frame, check in truth.items() for position in range(len(check.boxes))]
        labels, swapped = {frame: check.boxes.labels.tolist() for frame, check in truth.items()}, set()
        for frame, position in (
            places[place] for place in random.permutation(len(places))[: round(share * len(places))]
        ):
            labels[frame][position] = random.choice(
                [name for name in self.pictures.labels if name != labels[frame][position]]
            )
            swapped.add((frame, *truth[frame].boxes.xyxyn[position].tolist()))
        self.job(
            {f: replace(c, boxes=replace(c.boxes, labels=np.array(labels[f], np.str_))) for f, c in truth.items()}
        ).run(no_progress)
        card = Card.read(self._folder)
        assert card
        listed = {(slip.frame, *slip.xyxyn) for slip in card.disputes}
        return len(swapped), len(listed & swapped), len(listed - swapped)


def report_accuracy(bench: Bench, seeds: Sequence[int]) -> None:
    print("| Crops a class | Right | By split | Mean chance given | Calibration error |\n|---|---|---|---|---|")
    for crops in _CROPS_A_CLASS:
        splits = [np.hstack([bench.fold(fold, crops, seed) for fold in range(FOLDS)]) for seed in seeds]
        chances, right = np.hstack(splits)
        error = np.abs(np.bincount((10 * chances).astype(int).clip(max=9), right - chances)).sum() / len(right)
        each = ", ".join(f"{own[1].mean():.1%}" for own in splits)
        print(f"| {crops or 'all'} | {right.mean():.1%} | {each} | {chances.mean():.1%} | {error:.3f} |", flush=True)


def report_slips(bench: Bench, seeds: Sequence[int]) -> None:
    print("\n| Labels swapped | Found | False alarms |\n|---|---|---|")
    for share, seed in [(0, 0), *((_SWAPPED_SHARE, seed) for seed in seeds)]:
        print("| {} | {} | {} |".format(*bench.slips(share, seed)), flush=True)


def report_suggestion_time(bench: Bench) -> None:
    """Both start from a decoded frame and a box, and end with probabilities."""
    import torch
    from PIL import Image
    from torchvision.models import ResNet18_Weights, resnet18

    pictures, classifier = bench.pictures, bench.classifier()
    frames = pictures.read(pictures.shuffled(0)[:_TIMED_CROPS])
    boxes = [(0, pixels, box) for f, pixels in frames for box in pictures.truth[f].boxes.xyxyn.tolist()][:_TIMED_CROPS]
    stock, prepare = resnet18(num_classes=len(pictures.labels)).eval(), ResNet18_Weights.DEFAULT.transforms()

    @torch.inference_mode()
    def run_stock(some: Sequence[tuple[int, np.ndarray, list[float]]]) -> None:
        crops = [
            Image.fromarray(pixels).crop(np.multiply(box, pixels.shape[1::-1] * 2).tolist()) for _, pixels, box in some
        ]
        stock(torch.stack([prepare(crop) for crop in crops])).softmax(1)

    def milliseconds(run: Callable[[Sequence[Any]], object], count: int) -> float:
        started = time.perf_counter()
        for some in chunks(boxes, count):
            run(some)
        return 1000 * (time.perf_counter() - started) / len(boxes)

    print("\n| Boxes at once | Stock, ms a box | SALV | Share |\n|---|---|---|---|")
    for count in (1, 8, 32):
        runs = (run_stock, lambda some: list(classifier.classify(some, len(some))))
        times = np.median([[milliseconds(run, count) for run in runs] for _ in range(_TIMINGS)], axis=0)
        print(f"| {count} | {times[0]:.1f} | {times[1]:.1f} | {times[1] / times[0]:.2f} |", flush=True)


def report_training_time(bench: Bench, base: Base, folder: Path) -> None:
    print("\n| Images | Detector, s | Classifier | Again, with no new box |\n|---|---|---|---|")
    for crops in (5, 20, None):
        job = bench.job(bench.split(0, crops, 0)[0])
        job.cache.unlink()
        labels, times = [Label(name) for name in bench.pictures.labels], []
        for own in (Job(folder, base.weights, None, labels, list(job.examples.values()), quantise=False), job, job):
            started = time.perf_counter()
            run_job(own, no_progress)
            times.append(time.perf_counter() - started)
        print(f"| {len(job.examples)} | {' | '.join(f'{seconds:.0f}' for seconds in times)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="?", type=Path, default=SHARED / "data/images/cards")
    parser.add_argument("--weights", type=Path, default=SHARED / "models/yolo11n-standin.pt")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--only", choices=["accuracy", "slips", "time"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        base = Base(Path(scratch), options.weights, None)
        backbone = base.backbone(no_progress) or parser.exit(1, "ResNet18 can't be fetched.\n")
        bench = Bench(Pictures.open(options.pictures), backbone, Path(scratch))
        if options.only in (None, "accuracy"):
            report_accuracy(bench, range(options.splits))
        if options.only in (None, "slips"):
            report_slips(bench, range(options.splits))
        if options.only in (None, "time"):
            bench.fold(0, 20, 0)
            report_suggestion_time(bench)
            report_training_time(bench, base, Path(scratch))


if __name__ == "__main__":
    main()
