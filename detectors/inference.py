"""Finding a project's labels in frames."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

import cv2
import numpy as np

from salv.core.boxes import Boxes, Floats, areas, sides
from salv.core.frames import Frame, Pixels, Sighting
from salv.core.images import resize
from salv.core.labels import Label
from salv.core.streams import chunks, map_ahead
from salv.detectors.engines import Engine, Shape, engine_for
from salv.detectors.model import PADDING_GREY, Model

LOWEST_SCORE = 0.05
MAX_BOXES = 1000
# Below Ultralytics' 0.7, since a model trained on few frames doubles its boxes more. Boxes of different labels
# suppress each other too: an object has one label.
SAME_OBJECT_IOU = 0.6
_UNREACHABLE_LOGIT = 1e4

Batch = Sequence[tuple[Frame, Pixels]]


class Detector:
    """A model, asked for one project's labels. Safe to share between threads."""

    def __init__(self, model: Model, labels: Sequence[Label]) -> None:
        self.model = model
        self._floors = np.full(len(model.card.classes), _UNREACHABLE_LOGIT, np.float32)
        pairs = [(position, label.name) for label in labels for position in model.card.positions_of(label)]
        self._positions = np.array([position for position, _ in pairs], int)
        self._names = np.array([name for _, name in pairs], np.str_)
        self._floors[self._positions] = math.log(LOWEST_SCORE / (1 - LOWEST_SCORE))

    @property
    def known_labels(self) -> set[str]:
        return set(self._names.tolist())

    def detect(
        self, frames: Iterable[tuple[Frame, Pixels]], count: int = 1, one_size: bool = False
    ) -> Iterator[tuple[Frame, Sighting]]:
        """Yield a sighting for each frame, in order, holding only a few frames at a time.

        Reading `frames` overlaps with inference. Their `count`, and whether they are likely to be of
        `one_size`, affect only the speed.
        """
        stream = iter(frames)
        first = next(stream, None)
        if first is None:
            return
        usual_shape = self._padded_shape(first[1]) if one_size else None
        usual = engine_for(self.model, count, usual_shape)

        def batches() -> Iterator[tuple[Engine, Batch]]:
            for shape, alike in groupby(chain([first], stream), lambda item: self._padded_shape(item[1])):
                engine = usual if usual_shape in (None, shape) else engine_for(self.model, count, None)
                yield from ((engine, batch) for batch in chunks(alike, engine.batch_size))

        yield from chain.from_iterable(map_ahead(lambda job: self._run(*job), batches(), usual.threads))

    def _padded_shape(self, pixels: Pixels) -> Shape:
        card = self.model.card
        scale = card.long_side / max(pixels.shape[:2])
        height, width = (math.ceil(max(1, round(side * scale)) / card.stride) for side in pixels.shape[:2])
        return height * card.stride, width * card.stride

    def _run(self, engine: Engine, batch: Batch) -> list[tuple[Frame, Sighting]]:
        inputs = np.full((len(batch), *self._padded_shape(batch[0][1]), 3), PADDING_GREY, np.uint8)
        sizes = []
        for canvas, (_, pixels) in zip(inputs, batch, strict=True):
            scaled = resize(pixels, self.model.card.long_side)
            canvas[: scaled.shape[0], : scaled.shape[1]] = scaled
            sizes.append(np.tile(scaled.shape[1::-1], 2))
        places, reaches, logits, appearances = engine.run(inputs, self._floors)
        xyxy = (np.tile(places[:, 1:3], 2) + 0.5 + reaches * (-1, -1, 1, 1)) * places[:, 3:]
        sightings = []
        for image, (frame, pixels) in enumerate(batch):
            own = places[:, 0] == image
            boxes = self._suppress((xyxy[own] / sizes[image]).clip(0, 1), logits[own])
            sightings.append((frame, Sighting(boxes, pixels.shape[1], pixels.shape[0], appearances[image])))
        return sightings

    def _suppress(self, xyxyn: Floats, logits: Floats) -> Boxes:
        if not len(self._positions):
            return Boxes.of()
        logits = logits[:, self._positions].astype(float)
        scores = 1 / (1 + np.exp(-logits.max(1))) * (areas(xyxyn) > 0)
        xywh = np.hstack([xyxyn[:, :2], sides(xyxyn)])
        kept = np.array(cv2.dnn.NMSBoxes(xywh.tolist(), scores.tolist(), LOWEST_SCORE, SAME_OBJECT_IOU), int)
        kept = kept[:MAX_BOXES]
        return Boxes(xyxyn[kept], self._names[logits.argmax(1)[kept]], scores[kept])
