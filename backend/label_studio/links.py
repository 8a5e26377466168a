"""Where in Label Studio a person can open a frame."""

import numpy as np
from sqlalchemy import select

from salv.backend.context import Context
from salv.backend.label_studio.video_survey import submitted_videos
from salv.backend.store.tables import CheckRow, Project, Task
from salv.core.frames import Frame


def task_link(context: Context, project: Project, task_id: int) -> str:
    return f"{context.settings.label_studio_links}/projects/{project.remote_id}/data?task={task_id}"


def checked_links(context: Context, project: Project) -> dict[Frame, str]:
    """Of several tasks with one frame, name the one whose check counts. No address opens a video at a frame."""
    same = (CheckRow.project_id == Task.project_id) & (CheckRow.task_id == Task.remote_id)
    query = select(Task.media, Task.number, Task.remote_id).join(CheckRow, same).where(Task.project_id == project.id)
    with context.store.begin() as session:
        rows = session.execute(query.order_by(CheckRow.updated_at))
        links = {Frame(media, number): task_link(context, project, task) for media, number, task in rows}
        for video, row, editor in submitted_videos(session, context.videos, project.id):
            page = task_link(context, project, video.task_id)
            keyed = np.array([frame for frame in row.content["frames"] if frame < editor.count], int)
            for shown, number in zip(keyed.tolist(), editor.to_video(keyed).tolist(), strict=True):
                links[Frame(str(video.media), number)] = f"{page}#frame={shown + 1}"
    return links
