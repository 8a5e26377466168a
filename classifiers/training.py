"""A round of the classifier: describe the new boxes, fit the head, and find the labels that it disputes."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from salv.classifiers.cache import read_descriptors, write_descriptors
from salv.classifiers.card import Card, Summary
from salv.classifiers.descriptors import ANGLES, Backbone
from salv.classifiers.head import Head
from salv.classifiers.inference import HEAD_FILE
from salv.core.boxes import Floats
from salv.core.files import digest
from salv.core.frames import Example, Frame
from salv.core.images import read_image
from salv.core.progress import Progress
from salv.core.slips import Slip

# Fitting takes the cube of these in time, and 250 kB a row in memory. Every label gets an equal share.
MOST_CROPS, MOST_TURNED = 2000, 1000
_JITTER_DEGREES = 15
# Passes of the network in a round of up to so many fresh frames; more by the square root, as the detector's steps.
PASSES, _FRAMES_IN_A_ROUND = 2200, 40
# A label is disputed when a rival has this chance, and the label itself at most that. A slip lands on any one label
# the more rarely the more labels there are, so the other labels share the last figure.
_RIVAL_CHANCE, OWN_CHANCE, _OWN_CHANCE_SHARED = 0.3, 0.1, 0.25
# With fewer crops of a label, the next one may well look like none of them.
LEAST_CROPS_TO_JUDGE = 5


@dataclass(frozen=True)
class _Box:
    frame: Frame
    xyxyn: list[float]
    label: str
    backbone: str

    @cached_property
    def key(self) -> str:
        return digest(self.backbone, self.frame.key, [round(share, 5) for share in self.xyxyn])

    @property
    def turned_key(self) -> str:
        return f"{self.key} turned"

    @property
    def agreed_key(self) -> str:
        """An empty entry under this key marks a box that a classifier has seen, and not disputed."""
        return f"{self.key} {digest(self.label)}"


@dataclass(frozen=True)
class Job:
    """A job for the worker process: add a classifier to a model's `folder`. The examples must show two labels.

    In an `open_set`, the project has labels that they don't show.
    """

    folder: Path
    backbone: Backbone
    examples: Mapping[Frame, Example]
    cache: Path
    open_set: bool = False

    def run(self, progress: Progress) -> None:
        # SciPy's optimisers are slow to import, and only the worker needs them.
        from salv.classifiers.fitting import fit

        boxes = self._labels_in_turn()
        sample, rest = boxes[:MOST_CROPS], boxes[MOST_CROPS:]
        keys = {key for box in sample for key in (box.key, box.turned_key)} | {box.agreed_key for box in rest}
        known = read_descriptors(self.cache, keys)
        fresh = sum(example.fresh for example in self.examples.values())
        passes = round(PASSES * math.sqrt(max(1, fresh / _FRAMES_IN_A_ROUND)))

        upright = [box for box in sample if box.key not in known]
        turned = [box for box in sample[:MOST_TURNED] if box.turned_key not in known]
        turned = turned[: (passes - len(upright)) // len(ANGLES)]
        described = self._describe([*((box, False) for box in upright), *((box, True) for box in turned)], progress)
        known |= {
            box.turned_key if is_turned else box.key: found.astype(np.float16) for box, is_turned, found in described
        }
        sample.sort(key=lambda box: box.turned_key not in known)
        counts = Counter(box.label for box in sample)
        progress("Fitting the classifier", 0, 1)
        fitted = fit(
            [known[box.key] for box in sample],
            [known[box.turned_key] for box in sample if box.turned_key in known][:MOST_TURNED],
            [box.label for box in sample],
            [box.frame for box in sample],
            self.open_set,
        )
        progress("Fitting the classifier", 1, 1)

        head = fitted.head
        disputes = [_dispute(box, own, head, counts) for box, own in zip(sample, fitted.by_looks, strict=True)]
        unseen = [box for box in rest if box.agreed_key not in known]
        affordable = unseen[: passes - len(upright) - len(ANGLES) * len(turned)]
        for box, _, descriptor in self._describe([(box, False) for box in affordable], progress):
            disputes.append(_dispute(box, head.calibration.by_looks(head.scores(descriptor)), head, counts))
            if not disputes[-1]:
                known[box.agreed_key] = np.zeros(0)
        write_descriptors(self.cache, known)
        head.write(self.folder / HEAD_FILE)
        summary = Summary(
            labels=head.labels.tolist(),
            crops=len(sample),
            tested=fitted.tested,
            right=fitted.right,
            waiting=len(unseen) - len(affordable),
        )
        Card(backbone=self.backbone.folder.name, summary=summary, disputes=[*filter(None, disputes)]).write(self.folder)

    def _labels_in_turn(self) -> list[_Box]:
        """Order the boxes so that any beginning is balanced, spread over the frames, and much as in the last round."""
        boxes = [
            _Box(frame, xyxyn, label, self.backbone.folder.name)
            for frame, example in self.examples.items()
            for xyxyn, label, _ in example.check.boxes.rows()
        ]
        turns: Counter[str] = Counter()

        def turn(box: _Box) -> int:
            turns[box.label] += 1
            return turns[box.label]

        return sorted(sorted(boxes, key=lambda box: box.key), key=turn)

    def _describe(self, wanted: Sequence[tuple[_Box, bool]], progress: Progress) -> Iterator[tuple[_Box, bool, Floats]]:
        """Take boxes, and for each whether to turn it."""
        picture = lru_cache(maxsize=1)(lambda frame: read_image(self.examples[frame].image))

        def angles(box: _Box) -> list[float]:
            return list(ANGLES + np.random.default_rng(int(box.key, 16)).uniform(-1, 1, len(ANGLES)) * _JITTER_DEGREES)

        requests = (
            ((box, is_turned), picture(box.frame), box.xyxyn, angles(box) if is_turned else [0])
            for box, is_turned in sorted(wanted, key=lambda pair: pair[0].frame)
        )
        for done, ((box, is_turned), descriptor) in enumerate(self.backbone.describe(requests, many=True), 1):
            progress("Describing boxes", done, len(wanted))
            yield box, is_turned, descriptor


def _dispute(box: _Box, by_looks: Floats, head: Head, counts: Mapping[str, int]) -> Slip | None:
    own, rival = by_looks[np.searchsorted(head.labels, box.label)], by_looks.argmax()
    plausible = own > min(OWN_CHANCE, _OWN_CHANCE_SHARED / (len(head.labels) - 1))
    if plausible or by_looks[rival] < _RIVAL_CHANCE or counts[box.label] < LEAST_CROPS_TO_JUDGE:
        return None
    return Slip(frame=box.frame, xyxyn=box.xyxyn, label=box.label, suggested=head.labels[rival], chance=by_looks[rival])
