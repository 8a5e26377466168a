"""`salv export` for a Label Studio project."""

from sqlalchemy import select

from salv.backend.context import Context
from salv.backend.label_studio.connection import require_same_home
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.label_studio.media import file_name
from salv.backend.label_studio.video_survey import submitted_boxes, video_tasks
from salv.backend.label_studio.video_work import VideoWork
from salv.backend.remote import seconds
from salv.backend.store.tables import Clip, Task
from salv.backend.targets import LABEL_STUDIO
from salv.core.errors import SalvError
from salv.core.progress import Progress
from salv.workflows.export import Choices, Footage, export


def export_project(context: Context, remote_id: int, choices: Choices, progress: Progress) -> list[str]:
    """A project that was disconnected stays so."""
    remote, _ = context.api.project(remote_id)
    require_same_home(context, remote)
    project = context.store.find(LABEL_STUDIO, remote_id, int(seconds(remote["created_at"])))
    if project is None:
        raise SalvError(f"{context.settings.home} has no project {remote_id}. Connect it first, or set SALV_HOME.")
    host = LabelStudioHost(context, project, progress)
    host.catch_up()
    if host.config.is_video:
        VideoWork(host).fetch(only_submitted=choices.checked_only)
    with context.store.begin() as session:
        tasks = session.execute(select(Task.media, Task.location, Task.remote_id).filter_by(project_id=project.id))
        names = {media: file_name(location, task_id) for media, location, task_id in tasks}
        names |= {clip.media: clip.name for clip in session.scalars(select(Clip).filter_by(project_id=project.id))}
        submitted = submitted_boxes(session, context.videos, project.id) if host.config.is_video else {}
        lost = [task.task_id for task in session.scalars(video_tasks(project.id)) if task.failed_at and not task.media]
    report = export(host, host.loop, Footage(names, context.videos.times, submitted), choices, progress)
    if lost:
        report.append(f"{len(lost)} videos were left out, since they can't be read; the first is task {lost[0]}.")
    return report + host.notes_on_export()
