"""`salv import` and `salv train` on a Label Studio project."""

import time
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import func, select

from salv.backend.context import Context
from salv.backend.home import project_folder, service_is_running
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.connection import enrol
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.label_studio.mirror import CLIP_KEY, FRAME_KEY
from salv.backend.label_studio.video_work import VideoWork
from salv.backend.label_studio.work import WORK
from salv.backend.orders import bring_in, see_done, train_now
from salv.backend.store.tables import Clip, Task
from salv.backend.targets import Target
from salv.core.errors import SalvError
from salv.core.progress import Progress
from salv.core.video import Video
from salv.core.zones import parse_zones
from salv.workflows.exclusions import Exclusions


def import_videos(
    context: Context, remote_id: int, paths: Sequence[Path], all_frames: bool, ignore: Sequence[str], progress: Progress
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
    zones = [parse_zones(ignore, next(video.read([0]))[1].shape[1::-1]) for video in videos]
    clips: list[Clip] = []
    for video, own in zip(videos, zones, strict=True):
        progress("Copying videos", len(clips), len(videos))
        clips.append(context.videos.add(context.store, project.id, video, video.path.name, all_frames))
        Exclusions.add(project_folder(context.settings.home, project.id), {clips[-1].media: own} if ignore else {})
        # Tasks of this video may exist already, from a store that was lost: read them all again, as its frames.
        context.store.update(project.id, queue_requested_at=time.time(), read_whole_at=0)
    progress("Copying videos", len(clips), len(videos))
    see_done(context, "queue", project.id, _queue_is_done, progress)
    if all_frames:
        see_done(context, "import", project.id, _import_is_done, progress)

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


def train(context: Context, target: Target, checkpoint: Path | None, progress: Progress) -> list[str]:
    host = LabelStudioHost(context, enrol(context, target.remote_id), progress)
    host.catch_up()
    if host.config.is_video:
        VideoWork(host).fetch(only_submitted=True)
    return bring_in(host, checkpoint) if checkpoint else train_now(host)


def _open_video(path: Path) -> Video:
    if not path.is_file():
        raise SalvError(f"{path} is not a video file. For images, use Label Studio's own Import.")
    return Video(path)


def _queue_is_done(context: Context, project_id: int) -> bool:
    project = context.store.project(project_id)
    return project.queue_started_at > project.queue_requested_at


def _import_is_done(context: Context, project_id: int) -> bool:
    host = LabelStudioHost(context, context.store.project(project_id))
    return not WORK["import"].is_due(host, host.survey())
