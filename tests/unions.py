"""Small data sets to unite, and a review of them that needs no training."""

import numpy as np

from salv.backend.unify.review import Review, Server
from salv.backend.unify.review_rounds import send_questions, take_answers
from salv.core.boxes import Boxes
from salv.core.images import encode_jpeg
from salv.core.progress import no_progress
from salv.corpus.formats import FORMATS
from salv.corpus.picture import Picture
from salv.workflows.uniting.filling import Question
from salv.workflows.uniting.items import Item
from tests import scenes

SHOWN = ["car", "person", "drone"]
ASKED = [0.1, 0.2, 0.4, 0.6]


def write_set(folder, kind, seeds, **names):
    """Every picture shows a car, a person and a drone. `names` says which are labelled, and as what."""
    pictures = []
    for number, seed in enumerate(seeds):
        pixels, truth = scenes.scene(seed, SHOWN)
        boxes = scenes.renamed(scenes.only(truth, *names), **names)
        pictures.append(Picture(f"images/{number}.jpg", 320, 240, boxes, True, np.zeros(len(boxes), bool)))
        (folder / "images").mkdir(parents=True, exist_ok=True)
        (folder / pictures[-1].file_name).write_bytes(encode_jpeg(pixels))
    FORMATS[kind].write_into(folder, list(names.values()), pictures)
    return folder


def item(key, source="a", boxes=None, known=(), image=None, glance=b"", **fields):
    boxes = boxes or Boxes.of()
    picture = Picture(
        f"{key}.jpg", 320, 240, boxes, True, np.zeros(len(boxes), bool), **{"origins": ["set"] * len(boxes), **fields}
    )
    return Item(key, source, picture, frozenset(known), image, glance)


class Asking:
    """Asks about one box on each of three pictures, as a run of `salv unify` would."""

    def __init__(self, desk, folder):
        (folder / "a.jpg").write_bytes(encode_jpeg(scenes.scene(0)[0]))
        self.items = {key: item(key, image=folder / "a.jpg") for key in "abc"}
        self.questions = [Question(key=key, xyxyn=ASKED, label="car", chance=0.5) for key in self.items]
        self.desk, self.record, self.review = desk, folder / "review.json", Review()
        self.review.questions = {own.id: own for own in self.questions}
        self.server = Server(project=desk.create("SALV review", ["car", "ñ <&>"]))

    def run(self):
        there = take_answers(self.desk, self.review, self.server)
        send_questions(self.desk, self.server, self.review, self.record, self.questions, self.items, there, no_progress)
        return {
            own.key: own.xyxyn and (own.label, np.round(own.xyxyn, 2).tolist()) for own in self.review.all_answers()
        }
