"""Review in a file manager: a picture for each doubtful box, to be moved into the folder that says what it is."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from salv.backend.unify.review import Review
from salv.core.errors import SalvError
from salv.core.files import write_atomically
from salv.core.images import read_image
from salv.core.labels import fold
from salv.core.progress import Progress
from salv.core.streams import map_ahead
from salv.corpus.picture import safe_stem
from salv.workflows.uniting.crops import crop_of
from salv.workflows.uniting.filling import ID_CHARACTERS, Answer, Question
from salv.workflows.uniting.items import Item

OPEN, RIGHT, WRONG, OTHER = "open", "right", "wrong", "is "
_ID = re.compile(rf"(?<![0-9a-z])[0-9a-f]{{{ID_CHARACTERS}}}(?![0-9a-z])")
_CROP_SIDE = 400


def _question_in(path: Path, review: Review) -> Question | None:
    return next((review.questions[own] for own in _ID.findall(path.name.lower()) if own in review.questions), None)


def read_answers(folder: Path, review: Review, labels: Sequence[str]) -> None:
    """A picture that is back in the open folder is unanswered again."""
    names = {fold(safe_stem(label)): label for label in labels} | {fold(label): label for label in labels}
    said: dict[str, Answer] = {}
    unanswered = set()
    for path in sorted(path for path in folder.glob("*/**/*") if not path.name.startswith(".")):
        if (question := _question_in(path, review)) is None:
            continue
        verdict = fold(path.relative_to(folder).parts[0])
        if verdict == OPEN:
            unanswered.add(question.id)
            continue
        label = question.label if verdict == RIGHT else names.get(verdict.removeprefix(OTHER), "")
        if verdict != WRONG and not label:
            raise SalvError(f"{path.parent} is named for no label. Use {RIGHT}, {WRONG}, or '{OTHER}' and a label.")
        box = {} if verdict == WRONG else {"xyxyn": question.xyxyn, "label": label}
        answer = Answer.model_validate({"key": question.key, "asked": question.xyxyn, **box})
        if said.setdefault(question.id, answer) != answer:
            raise SalvError(f"{path.name} is in two folders of {folder} that disagree. Delete one of the two.")
    review.answers = {name: own for name, own in review.answers.items() if name not in unanswered}
    review.answers |= {name: [answer] for name, answer in said.items()}


def write_questions(
    folder: Path, review: Review, questions: Sequence[Question], items: Mapping[str, Item], progress: Progress
) -> None:
    """Their names sort the most valuable first."""
    paths = {
        folder / OPEN / f"{place:04d} {safe_stem(own.label)} {own.id}.jpg": own
        for place, own in enumerate(questions, 1)
    }
    for name in (OPEN, RIGHT, WRONG) if questions else ():
        (folder / name).mkdir(parents=True, exist_ok=True)
    earlier = {own.id: path for path in (folder / OPEN).glob("*") if (own := _question_in(path, review))}

    def write(path: Path) -> None:
        question = paths[path]
        if moved := earlier.pop(question.id, None):
            moved.replace(path)
        else:
            crop = crop_of(read_image(items[question.key].image), question.xyxyn, _CROP_SIDE)
            write_atomically(path, crop, durable=False)

    for done, _ in enumerate(map_ahead(write, paths, threads=2), 1):
        progress("Writing the review", done, len(paths))
    for path in earlier.values():
        path.unlink()
