"""Finding a project's labels in frames."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

import cv2
import numpy as np

from salv.core.boxes import Boxes, Floats, areas, sides
from salv.core.classes import likeliest
from salv.core.frames import Frame, Pixels, Sighting
from salv.core.images import thumbnail
from salv.core.labels import Label
from salv.core.streams import chunks, map_ahead
from salv.detectors.audit import Audit
from salv.detectors.engines import Engine, engine_for, quantised_engine_for
from salv.detectors.model import Model
from salv.runtime.networks import Shape

LOWEST_SCORE = 0.05
MAX_BOXES = 1000
# Below Ultralytics' 0.7, since a model trained on few frames doubles its boxes more. Boxes of different labels
# suppress each other too: an object has one label.
SAME_OBJECT_IOU = 0.6
# Below this a label's score is noise, which hundreds of labels would add up to an object.
_LEAST_SHARE = 0.02
_UNREACHABLE_LOGIT = 1e4
_FRAMES_PEEKED = 4
_FRAMES_AN_AUDIT = 4
_FRAMES_BETWEEN_AUDITS = 200

Batch = Sequence[tuple[Frame, Pixels]]


class Detector:
    """A model, asked for one project's labels. Safe to share between threads."""

    def __init__(self, model: Model, labels: Sequence[Label]) -> None:
        self.model = model
        self._floors = np.full(len(model.card.classes), _UNREACHABLE_LOGIT, np.float32)
        known = {name: own for name, own in model.card.positions_of(labels).items() if own}
        self._names = list(known)
        # A label's classes lie side by side, from its start on.
        self._positions = np.array([position for own in known.values() for position in own], int)
        self._starts = np.cumsum([0, *map(len, known.values())])[:-1]
        self._floors[self._positions] = math.log(LOWEST_SCORE / (1 - LOWEST_SCORE))

    @property
    def known_labels(self) -> set[str]:
        return set(self._names)

    def detect(
        self, frames: Iterable[tuple[Frame, Pixels]], count: int = 1, audit: Audit | None = None
    ) -> Iterator[tuple[Frame, Sighting]]:
        """Yield a sighting for each frame, in order, holding only a few frames at a time.

        Reading `frames` overlaps with inference. Their `count` chooses the engine: a long run uses 8 bits for as long
        as audits show that it changes little. If the first few are of one size, it is compiled for that size.
        Calls that share an `audit` are one run.
        """
        stream = iter(frames)
        first = list(islice(stream, _FRAMES_PEEKED))
        shapes = {self.model.card.padded_shape(pixels) for _, pixels in first}
        if not first:
            return
        stream = chain(first, stream)
        shape = shapes.pop() if len(shapes) == 1 else None
        exact = engine_for(self.model, count, shape)
        quantised = quantised_engine_for(self.model, shape) if count >= _FRAMES_BETWEEN_AUDITS else None
        if quantised is None:
            yield from self._stream(exact, shape, stream, count)
            return
        audit = audit or Audit()
        while (upcoming := next(stream, None)) is not None:
            turn = audit.frames % (_FRAMES_AN_AUDIT + _FRAMES_BETWEEN_AUDITS)
            if turn < _FRAMES_AN_AUDIT:
                audited = [upcoming, *islice(stream, _FRAMES_AN_AUDIT - turn - 1)]
                found: Iterable[tuple[Frame, Sighting]] = list(self._stream(exact, shape, audited, count))
                for (_, ours), (_, theirs) in zip(found, self._stream(quantised, shape, audited, count), strict=True):
                    audit.compare(ours.boxes, theirs.boxes)
            else:
                rest = chain([upcoming], islice(stream, _FRAMES_AN_AUDIT + _FRAMES_BETWEEN_AUDITS - turn - 1))
                found = self._stream(quantised if audit.passed else exact, shape, rest, count)
            for item in found:
                audit.frames += 1
                yield item

    def _stream(
        self, usual: Engine, usual_shape: Shape | None, frames: Iterable[tuple[Frame, Pixels]], count: int
    ) -> Iterator[tuple[Frame, Sighting]]:
        def batches() -> Iterator[tuple[Engine, Batch]]:
            for shape, alike in groupby(frames, lambda item: self.model.card.padded_shape(item[1])):
                engine = usual if usual_shape in (None, shape) else engine_for(self.model, count, None)
                yield from ((engine, batch) for batch in chunks(alike, engine.batch_size))

        return chain.from_iterable(map_ahead(lambda job: self._run(*job), batches(), usual.threads))

    def _run(self, engine: Engine, batch: Batch) -> list[tuple[Frame, Sighting]]:
        inputs, sizes = zip(*(self.model.card.fit(pixels) for _, pixels in batch), strict=True)
        places, reaches, logits, appearances = engine.run(np.stack(inputs), self._floors)
        xyxy = (np.tile(places[:, 1:3], 2) + 0.5 + reaches * (-1, -1, 1, 1)) * places[:, 3:]
        sightings = []
        for image, (frame, pixels) in enumerate(batch):
            own = places[:, 0] == image
            boxes = self._suppress((xyxy[own] / np.tile(sizes[image], 2)).clip(0, 1), logits[own])
            sightings.append(
                (frame, Sighting(boxes, pixels.shape[1], pixels.shape[0], appearances[image], thumbnail(pixels)))
            )
        return sightings

    def _suppress(self, xyxyn: Floats, logits: Floats) -> Boxes:
        if not len(self._positions):
            return Boxes.of()
        scores = 1 / (1 + np.exp(-np.maximum.reduceat(logits[:, self._positions], self._starts, axis=1).astype(float)))
        # Trained on few frames, a model shares an object's score out among the labels that it can't tell apart.
        shares = np.where(scores >= _LEAST_SHARE, scores, 0)
        totals = shares.sum(1).clip(max=1) if self.model.card.trained else scores.max(1)
        xywh, totals = np.hstack([xyxyn[:, :2], sides(xyxyn)]), totals * (areas(xyxyn) > 0)
        kept = np.array(cv2.dnn.NMSBoxes(xywh.tolist(), totals.tolist(), LOWEST_SCORE, SAME_OBJECT_IOU), int)
        kept = kept[:MAX_BOXES]
        scores, classes = scores[kept], None
        if len(self._names) > 1:
            classes = [likeliest(zip(self._names, (own / own.sum()).tolist(), strict=True)) for own in scores]
        return Boxes.of(xyxyn[kept], [self._names[best] for best in scores.argmax(1)], totals[kept], classes=classes)
