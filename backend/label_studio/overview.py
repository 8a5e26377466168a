"""A Label Studio project as the status page sees it."""

from sqlalchemy import select

from salv.backend.context import Context
from salv.backend.label_studio.links import checked_links, task_link
from salv.backend.status.facts import Effort, Footage, Mark, Overview
from salv.backend.store.tables import CheckRow, Clip, Project, Task
from salv.core.frames import Frame


def _efforts(context: Context, project: Project) -> list[Effort]:
    query = select(CheckRow.author, CheckRow.proposed_by, CheckRow.seconds, CheckRow.fixes)
    with context.store.begin() as session:
        rows = session.execute(query.filter_by(project_id=project.id).order_by(CheckRow.updated_at))
        # A video task has no fixes, and its time is not that of a frame.
        return [Effort(a, model, None if fixes is None else seconds, fixes or {}) for a, model, seconds, fixes in rows]


def _footage(context: Context, project: Project) -> Footage:
    with context.store.begin() as session:
        own = select(Clip).filter_by(project_id=project.id).order_by(Clip.imported_at)
        clips = {clip.media: (clip.name, clip.length) for clip in session.scalars(own)}
        ranked = select(Task.media, Task.number, Task.remote_id).filter_by(project_id=project.id, state="open")
        queued = session.execute(ranked.where(Task.rank > 0)).all()
    marks = [Mark(frame, "checked", link) for frame, link in checked_links(context, project).items()] if clips else []
    marks += [Mark(Frame(t.media, t.number), "queued", task_link(context, project, t.remote_id)) for t in queued]
    return Footage(clips, marks)


OVERVIEW = Overview(_efforts, _footage)
