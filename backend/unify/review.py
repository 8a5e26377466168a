"""What was asked of a person, and what they answered, kept from one run to the next."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from salv.core.boxes import Boxes, corners, match
from salv.core.stored import Stored
from salv.workflows.uniting.filling import Answer, Question

MOST_QUESTIONS = 2000
# A person may move a box some way to make it fit.
_SAME_BOX_IOU = 0.3


class Sheet(BaseModel):
    """One picture on a server, known there by its `name`, with its questions' ids."""

    key: str
    name: str
    questions: list[str]


class Server(BaseModel):
    project: int | None = None
    sheets: list[Sheet] = []


class Review(Stored):
    """`answers` are by the question's id, or for a server by the sheet's name."""

    questions: dict[str, Question] = {}
    answers: dict[str, list[Answer]] = {}
    servers: dict[str, Server] = {}

    @classmethod
    def read(cls, path: Path) -> "Review":
        return cls.find(path) or cls()

    def write(self, path: Path) -> None:
        self.save(path)

    def all_answers(self) -> list[Answer]:
        return [answer for own in self.answers.values() for answer in own]

    def take(self, sheet: Sheet, left: Boxes) -> None:
        """Record the boxes that a person left on a sheet."""
        self.answers[sheet.name] = list(_answers(sheet.key, [self.questions[own] for own in sheet.questions], left))

    def boxes_of(self, sheet: Sheet) -> Boxes:
        asked = [self.questions[own] for own in sheet.questions]
        return Boxes.of([own.xyxyn for own in asked], [own.label for own in asked], [own.chance for own in asked])


def _answers(key: str, asked: Sequence[Question], left: Boxes) -> Iterator[Answer]:
    questions, boxes, _ = match(corners([own.xyxyn for own in asked]), left.xyxyn, _SAME_BOX_IOU)
    question_of = dict(zip(boxes.tolist(), questions.tolist(), strict=True))
    for place, (xyxyn, label, _) in enumerate(left.rows()):
        box = [min(max(share, 0), 1) for share in xyxyn]
        if box[0] < box[2] and box[1] < box[3]:
            yield Answer(
                key=key, asked=asked[question_of[place]].xyxyn if place in question_of else None, xyxyn=box, label=label
            )
    yield from (Answer(key=key, asked=own.xyxyn) for place, own in enumerate(asked) if place not in questions)
