"""A project of video tasks as the loop sees it: clips, on which people's key frames are the checks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from salv.backend.label_studio.editor_frames import EditorFrames
from salv.backend.label_studio.video_results import tracks_of
from salv.backend.store.surveys import clip_lengths, read_checks
from salv.backend.store.tables import CheckRow, Project, Task, VideoTask
from salv.backend.videos import Videos
from salv.core.boxes import Boxes
from salv.core.frames import Check, Frame
from salv.core.labels import Label
from salv.core.survey import Survey
from salv.tracking.keyframes import boxes_on


def video_tasks(project_id: int) -> Select[VideoTask]:
    """Select those that still exist, joined to their `Task`."""
    same = (Task.project_id == VideoTask.project_id) & (Task.remote_id == VideoTask.task_id)
    return select(VideoTask).join(Task, same).where(VideoTask.project_id == project_id, Task.state != "deleted")


def read_video_survey(session: Session, videos: Videos, project_id: int, labels: Sequence[Label]) -> Survey:
    """On a person's key frame, the other tracks' boxes are unknown: nobody vouched for them.

    A label that has only such boxes is unknown in the whole frame. People leave good tracks alone, and the model
    would otherwise be shown background for that label and never an object, and forget it.
    """
    tasks = {task.task_id: task for task in session.scalars(video_tasks(project_id)) if task.media}
    used = {task.media for task in tasks.values()}
    clips = {media: length for media, length in clip_lengths(session, project_id).items() if media in used}
    whole, checks = read_checks(session, project_id), {}
    for task, row, editor in submitted_videos(session, videos, project_id):
        keyed, of_tracks = (np.array(row.content[key], int) for key in ("frames", "of_tracks"))
        frames = np.unique(keyed[keyed < editor.count])
        shown = boxes_on(tracks_of(row.content), frames)
        for frame, number, boxes in zip(frames, editor.to_video(frames).tolist(), shown, strict=True):
            own, check = keyed == frame, whole[row.task_id]
            others = boxes[~np.isin(boxes.tracks, of_tracks[own])]
            unvouched = set(others.labels.tolist()) - set(check.boxes.labels[own].tolist())
            checks[Frame(str(task.media), number)] = Check(
                replace(check.boxes[own], tracks=of_tracks[own]),
                check.labels - unvouched,
                others.xyxyn[~np.isin(others.labels, list(unvouched - {""}))],
            )
    return Survey(labels, clips, checks=checks)


def submitted_boxes(session: Session, videos: Videos, project_id: int) -> dict[Frame, Boxes]:
    """Return what the editor showed on every frame of the videos that people have submitted."""
    return {
        Frame(str(task.media), number): boxes
        for task, row, editor in submitted_videos(session, videos, project_id)
        for number, boxes in enumerate(boxes_on(tracks_of(row.content), editor.from_video()))
    }


def submitted_videos(
    session: Session, videos: Videos, project_id: int
) -> Iterator[tuple[VideoTask, CheckRow, EditorFrames]]:
    """Oldest first, so that of two tasks with one video the later wins."""
    same = (CheckRow.project_id == VideoTask.project_id) & (CheckRow.task_id == VideoTask.task_id)
    query = video_tasks(project_id).add_columns(CheckRow).join(CheckRow, same).order_by(CheckRow.updated_at)
    left_out = session.get_one(Project, project_id).left_out or []
    for task, row in session.execute(query).all():
        if task.media and "tracks" in row.content and row.author not in left_out:
            yield task, row, EditorFrames(videos.times(task.media), task.rate)
