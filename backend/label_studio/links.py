"""Where in Label Studio a person can open a checked frame."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import select

from salv.backend.context import Context
from salv.backend.label_studio.video_survey import submitted_videos
from salv.backend.store.tables import CheckRow, Project, Task
from salv.core.frames import Frame


def links_to(context: Context, project: Project, frames: Sequence[Frame]) -> dict[Frame, str]:
    """Of several tasks with one frame, name the one whose check counts. No address opens a video at a frame."""
    page, links = f"{context.api.url}projects/{project.remote_id}/data?task=", {}
    same = (CheckRow.project_id == Task.project_id) & (CheckRow.task_id == Task.remote_id)
    query = select(Task).join(CheckRow, same).where(Task.project_id == project.id).order_by(CheckRow.updated_at)
    with context.store.begin() as session:
        for task in session.scalars(query):
            links[Frame(task.media, task.number)] = f"{page}{task.remote_id}"
        for video, row, editor in submitted_videos(session, context.videos, project.id):
            keyed = np.array([frame for frame in row.content["frames"] if frame < editor.count], int)
            for shown, number in zip(keyed.tolist(), editor.to_video(keyed).tolist(), strict=True):
                links[Frame(str(video.media), number)] = f"{page}{video.task_id}#frame={shown + 1}"
    return {frame: links[frame] for frame in frames if frame in links}
