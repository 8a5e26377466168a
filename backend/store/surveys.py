"""Reading a project's state out of the store, as the loop sees it."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from salv.backend.store.tables import CheckRow, Clip, DamagedFrame, LabelRow, Project, Task
from salv.core.boxes import Boxes, corners
from salv.core.frames import Check, Frame
from salv.core.labels import Label
from salv.core.survey import Survey


def clip_lengths(session: Session, project_id: int) -> dict[str, int]:
    clips = session.scalars(select(Clip).filter_by(project_id=project_id).order_by(Clip.imported_at))
    return {clip.media: clip.length for clip in clips}


def read_survey(session: Session, project_id: int, labels: Sequence[Label]) -> Survey:
    clips = clip_lengths(session, project_id)
    query = select(Task.remote_id, Task.media, Task.number, Task.state).filter_by(project_id=project_id)
    tasks = [(task, Frame(media, number), state) for task, media, number, state in session.execute(query)]
    frames = {task: frame for task, frame, _ in tasks}
    images = dict.fromkeys(f for _, f, state in tasks if state != "deleted" and f.media not in clips)
    # One frame may have several tasks, if someone copied them.
    passed = {frame for _, frame, state in tasks if state in ("skipped", "deleted")}
    passed -= {frame for _, frame, state in tasks if state in ("open", "checked")}
    damaged = session.scalars(select(DamagedFrame).filter_by(project_id=project_id))
    passed |= {Frame(row.media, row.number) for row in damaged}
    checks = {frames[task]: check for task, check in read_checks(session, project_id).items() if task in frames}
    # The host will not ask again for a task that someone who is left out has done.
    passed |= {frame for _, frame, state in tasks if state == "checked"} - checks.keys()
    return Survey(labels, clips, list(images), checks, passed)


def read_checks(session: Session, project_id: int) -> dict[int, Check]:
    """Return the checks by task, oldest first, each for the labels that existed when it was made.

    A host does not say when a label was added: it is there from when SALV saw it, or a person first used it.
    Mending one box of an old annotation does not check the frame for later labels.
    """
    query = select(CheckRow).filter_by(project_id=project_id).order_by(CheckRow.updated_at)
    rows = session.scalars(query.options(defer(CheckRow.proposed), defer(CheckRow.fixes))).all()
    labels = session.scalars(select(LabelRow).filter_by(project_id=project_id)).all()
    since = {label.name: label.seen_at for label in labels}
    originals = {label.name for label in labels if label.original}
    if len(originals) == 1:
        since |= dict.fromkeys(originals, 0.0)
    for row in rows:
        for name in since.keys() & row.content["boxes"]["labels"]:
            since[name] = min(since[name], row.updated_at)

    checks, left_out = {}, session.get_one(Project, project_id).left_out or []
    for row in (row for row in rows if row.author not in left_out):
        # An editor that was already open when a label came does not offer it.
        opened_at = row.created_at - (row.seconds or 0)
        known = {name for name, time in since.items() if time <= (row.created_at if name in originals else opened_at)}
        known = known.union(row.content["boxes"]["labels"]).difference(row.content["unsure"])
        checks[row.task_id] = Check(Boxes.of(**row.content["boxes"]), frozenset(known), corners(row.content["unknown"]))
    return checks
