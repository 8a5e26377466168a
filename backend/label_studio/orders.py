"""`salv import` and `salv train`: ordering work, and seeing it done."""

import time
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import func, select

from salv.backend.context import Context
from salv.backend.home import service_is_running
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.connection import enrol
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.label_studio.mirror import CLIP_KEY, FRAME_KEY
from salv.backend.label_studio.video_work import VideoWork
from salv.backend.label_studio.work import WORK, do_work
from salv.backend.store.tables import Clip, Task
from salv.core.errors import SalvError
from salv.core.progress import Progress
from salv.core.video import Video

_POLL_S = 0.3


def import_videos(
    context: Context, remote_id: int, paths: Sequence[Path], all_frames: bool, progress: Progress
) -> list[str]:
    config = parse_config(context.api.project(remote_id)[0]["label_config"])
    if config.is_video:
        raise SalvError("This project's tasks are whole videos. Add them with Label Studio's own Import.")
    key = config.data_key
    if key in (FRAME_KEY, CLIP_KEY):
        raise SalvError(f'SALV keeps data of its own under "{key}". Change the <Image> tag to value="$image".')
    project = enrol(context, remote_id)
    # A bad file stops the import before anything has changed.
    videos = [_open_video(path) for path in paths]
    clips: list[Clip] = []
    for video in videos:
        progress("Copying videos", len(clips), len(videos))
        clips.append(context.videos.add(context.store, project.id, video, video.path.name, all_frames))
        # Tasks of this video may exist already, from a store that was lost: read them all again, as its frames.
        context.store.update(project.id, queue_requested_at=time.time(), read_whole_at=0)
    progress("Copying videos", len(clips), len(videos))
    _see_done(context, "queue", project.id, progress)
    if all_frames:
        _see_done(context, "import", project.id, progress)

    report = []
    with context.store.begin() as session:
        for clip in clips:
            living = select(func.count()).where(
                Task.project_id == project.id, Task.media == clip.media, Task.state != "deleted"
            )
            report.append(f"{clip.name}: {clip.length} frames, {session.scalar(living)} of them tasks.")
    if not service_is_running(context.settings.home):
        report.append("The service is not running. Start `salv serve` before people label.")
    elif not all_frames:
        report.append("The service adds more frames as these are checked.")
    if not project.connection:
        report.append(f"For boxes and a queue, run `salv connect label-studio --project {remote_id}`.")
    return report


def train(context: Context, remote_id: int, progress: Progress) -> list[str]:
    host = LabelStudioHost(context, enrol(context, remote_id), progress)
    host.catch_up()
    if host.config.is_video:
        VideoWork(host).fetch(only_submitted=True)
    if not host.loop.versions.current() and not any(len(check.boxes) for check in host.survey().checks.values()):
        raise SalvError("Nobody has submitted a frame with a box yet, so there is nothing to train on.")
    context.store.update(host.project.id, train_requested_at=time.time())
    _see_done(context, "train", host.project.id, progress)
    version = host.loop.versions.current()
    if version is None:
        return ["No checked boxes are left, so the base weights serve again."]
    return [f"Model {version.number} is current, trained on {len(version.training.checks)} frames."]


def _open_video(path: Path) -> Video:
    if not path.is_file():
        raise SalvError(f"{path} is not a video file. For images, use Label Studio's own Import.")
    video = Video(path)
    list(video.read([0]))
    return video


def _see_done(context: Context, kind: str, project_id: int, progress: Progress) -> None:
    """Follow the service as it does the work, with its weights. With no service, do it here."""
    store, asked_at = context.store, time.time()
    store.update(project_id, read_requested_at=asked_at)
    while service_is_running(context.settings.home):
        activities = store.activities(project_id)
        activity, reading = activities.get(kind), activities.get("read")
        for row in (activity, reading):
            if row and row.problem and (row.finished_at or 0) > asked_at:
                raise SalvError(f"The service reports: {row.problem}")
        if activity and activity.stage and (activity.finished_at or asked_at) >= asked_at:
            progress(activity.stage, activity.done, activity.total)
        if (not activity or activity.finished_at) and _is_done(context, kind, project_id):
            return
        time.sleep(_POLL_S)
    do_work(context, kind, project_id, progress)


def _is_done(context: Context, kind: str, project_id: int) -> bool:
    """Judge by the store alone: this process may have other weights than the service."""
    host = LabelStudioHost(context, context.store.project(project_id))
    project = host.project
    if kind == "queue":
        return project.queue_started_at > project.queue_requested_at
    if kind == "import":
        return not WORK[kind].is_due(host, host.survey())
    version = host.loop.versions.current()
    if version is None:
        return not any(len(check.boxes) for check in host.survey().checks.values())
    training, checks = version.training, host.survey().checks
    current = not (training.new(checks) or training.outdated(checks))
    return project.train_requested_at < (training.finished_at if current else training.started_at)
