"""Sending questions to a review project, and taking its answers in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from salv.backend.remote import ProjectGoneError
from salv.backend.unify.review import Review, Server, Sheet
from salv.backend.unify.review_servers import Desk
from salv.core.files import digest
from salv.core.images import read_image
from salv.core.progress import Progress
from salv.core.streams import chunks
from salv.workflows.uniting.filling import Question
from salv.workflows.uniting.items import Item

_SHEETS_A_BATCH = 25


def take_answers(desk: Desk, review: Review, server: Server) -> set[str]:
    """Return the names of the sheets that are there. The answers outlast a project that is deleted."""
    try:
        found = desk.read(server.project) if server.project else {}
    except ProjectGoneError:
        found, server.project = {}, None
    for sheet in (sheet for sheet in server.sheets if sheet.name in found):
        if (left := found[sheet.name]) is None:
            review.answers.pop(sheet.name, None)
        else:
            review.take(sheet, left)
    return set(found)


def send_questions(
    desk: Desk,
    server: Server,
    review: Review,
    record: Path,
    questions: Sequence[Question],
    items: Mapping[str, Item],
    there: set[str],
    progress: Progress,
) -> None:
    """A sheet is on record before it is sent, and counts only once it is there."""
    assert server.project
    server.sheets = [sheet for sheet in server.sheets if sheet.name in there or sheet.name in review.answers]
    sent, by_key = {own for sheet in server.sheets for own in sheet.questions}, defaultdict(list)
    for question in (question for question in questions if question.id not in sent):
        by_key[question.key].append(question.id)
    first = len(server.sheets) + 1
    new = [
        Sheet(key=key, name=f"{n:05d}-{digest(ids)[:8]}", questions=ids)
        for n, (key, ids) in enumerate(by_key.items(), first)
    ]
    server.sheets += new
    review.write(record)
    done = 0
    for some in chunks(new, _SHEETS_A_BATCH):
        desk.send(server.project, [(s.name, read_image(items[s.key].image), review.boxes_of(s)) for s in some])
        progress("Sending the review", done := done + len(some), len(new))
