"""`salv status`: where each project stands, from the store alone."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sqlalchemy import func, select

from salv.backend.home import inherited_weights, project_folder, service_is_running
from salv.backend.label_studio.editor_frames import rate_mismatch
from salv.backend.settings import Settings
from salv.backend.slips import describe_slips
from salv.backend.store.database import Store
from salv.backend.store.tables import CheckRow, Clip, CvatJob, Project, Task, VideoTask
from salv.backend.targets import LABEL_STUDIO, Target, find_target
from salv.classifiers.card import Card, Summary
from salv.workflows.quality import Quality
from salv.workflows.slips import Slips
from salv.workflows.versions import Versions

# An image that failed is reported for this long, since nothing says when it has been mended.
_MEDIA_PROBLEM_S = 3600
_MOST_TASKS_NAMED = 10


def gather_status(settings: Settings, host: str | None, remote_id: int | None, task: int | None) -> dict[str, Any]:
    store = Store(settings)
    projects = [project for project in store.projects() if not host or project.host.startswith(host)]
    if remote_id is not None or task:
        target = find_target(settings, store, host, remote_id, task)
        target.stored(settings, store)
        projects = [project for project in projects if Target.of(project) == target]
    running = service_is_running(settings.home)
    return {
        "home": str(settings.home),
        "service_running": running,
        "projects": [_project_status(settings, store, project, running) for project in projects],
    }


def _project_status(settings: Settings, store: Store, project: Project, running: bool) -> dict[str, Any]:
    with store.begin() as session:
        own = Task.project_id == project.id
        states = Counter(session.scalars(select(Task.state).where(own)))
        queued = session.scalar(select(func.count()).where(own, Task.state == "open", Task.rank > 0))
        lengths = session.scalars(select(Clip.length).filter_by(project_id=project.id)).all()
        videos = session.scalars(select(VideoTask).filter_by(project_id=project.id).order_by(VideoTask.task_id)).all()
        plain = select(CheckRow.task_id).filter_by(project_id=project.id).order_by(CheckRow.task_id)
        unlabelled = session.scalars(plain.where(CheckRow.content["unknown"].as_string() != "[]")).all()
    mismatches = (rate_mismatch(task.task_id, task.rate, task.own_rate) for task in videos if task.own_rate)
    quality = Quality.read(project_folder(settings.home, project.id))
    version = Versions(project_folder(settings.home, project.id) / "models").current()
    classifier = version and Card.read(version.model.folder)
    activities = store.activities(project.id).values()
    return {
        "project": project.remote_id,
        "host": project.host,
        "title": project.title,
        "active": project.active,
        "selector": project.selector if project.connection and not videos else None,
        "order_by_view": bool(project.connection and project.connection.get("view")),
        "clips": len(lengths),
        "clip_frames": sum(lengths),
        **{state: states[state] for state in ("checked", "skipped", "open")},
        "queued": queued,
        "model": version.number if version else 0,
        "inherited": inherited_weights(settings.home, project.id).exists(),
        "trained_on": len(version.training.checks) if version else 0,
        "known_labels": project.known_labels,
        "classifier": classifier and classifier.summary.model_dump(),
        "slips": Slips(project_folder(settings.home, project.id)).documents(),
        "tasks_with_unlabelled_boxes": list(unlabelled),
        "quality": quality and quality.model_dump(),
        "video_tasks": len(videos),
        "tracked_videos": sum(task.delivered > 0 for task in videos),
        "frame_rate_warning": next(filter(None, mismatches), None),
        "running": [
            {"kind": row.kind, "stage": row.stage, "done": row.done, "total": row.total}
            for row in activities
            if running and not row.finished_at
        ],
        "problems": {
            row.kind: row.problem
            for row in activities
            if row.problem and (row.kind != "media" or time.time() - row.started_at < _MEDIA_PROBLEM_S)
        },
    } | ({} if project.host == LABEL_STUDIO else _cvat_status(store, project))


def _cvat_status(store: Store, project: Project) -> dict[str, Any]:
    """Count frames, where Label Studio has tasks. The documents are read raw, so that the command starts quickly."""
    with store.begin() as session:
        rows = session.scalars(select(CvatJob).filter_by(project_id=project.id)).all()
    jobs = [(row.layout, row.reading) for row in rows if row.reading["is_listed"]]

    def frames(numbers: Callable[[Any, Any], Iterable[Any]]) -> set[tuple[int, int]]:
        return {(layout["task"], int(number)) for layout, reading in jobs for number in numbers(layout, reading)}

    checked, skipped = frames(lambda _, reading: reading["checks"]), frames(lambda _, reading: reading["skipped"])
    shown = frames(lambda layout, _: set(range(layout["first"], layout["last"] + 1)) - set(layout["deleted"]))
    return {
        "checked": len(checked),
        "skipped": len(skipped - checked),
        "open": len(shown - checked - skipped),
        "queued": len(frames(lambda _, reading: reading["asked"])),
        "jobs": len(jobs),
        "jobs_with_proposals": sum(bool(reading["written"]) for _, reading in jobs),
        "finished_jobs": sum(reading["is_finished"] for _, reading in jobs),
    }


def describe(status: dict[str, Any]) -> Iterator[str]:
    yield f"The service is {'' if status['service_running'] else 'not '}running on {status['home']}."
    if not status["projects"]:
        yield "No projects yet. Add one with `salv connect label-studio --project ID`, or the same with cvat."
    for project in status["projects"]:
        in_cvat = project["host"] != LABEL_STUDIO
        name = f"CVAT {Target(project['host'], project['project'])}" if in_cvat else f"Project {project['project']}"
        yield f"\n{name}: {project['title']}{'' if project['active'] else ' (disconnected)'}"
        done = "submitted" if project["video_tasks"] else "checked"
        counts = "{checked} {done}, {skipped} skipped, {open} open".format(**project, done=done)
        yield f"  {'Frames:' if in_cvat else 'Tasks:':<9}{counts}"
        if in_cvat:
            yield "  Jobs:    {jobs}, {jobs_with_proposals} with proposals, {finished_jobs} finished".format(**project)
        if project["clips"]:
            yield "  Videos:  {clips}, with {clip_frames} frames".format(**project)
        if project["selector"]:
            where = ", in the tab 'SALV queue' only" if project["order_by_view"] else ""
            yield f"  Queue:   {project['queued']} {'issues' if in_cvat else 'tasks'} by {project['selector']}{where}"
        start = "another project's model" if project["inherited"] else "the base weights"
        model = "{model}, trained on {trained_on} frames".format(**project) if project["model"] else start
        yield f"  Model:   {model}"
        if project["known_labels"] is not None:
            yield f"  Knows:   {', '.join(project['known_labels']) or 'none of the labels, until frames are checked'}"
        if project["classifier"]:
            yield f"  Classes: {Summary(**project['classifier']).describe()}"
        if project["video_tasks"]:
            yield "  Tracked: {tracked_videos} of {video_tasks} videos".format(**project)
        if project["frame_rate_warning"]:
            yield f"  Note:    {project['frame_rate_warning']}"
        if tasks := project["tasks_with_unlabelled_boxes"]:
            more = f", and {len(tasks) - _MOST_TASKS_NAMED} more" if len(tasks) > _MOST_TASKS_NAMED else ""
            named = ", ".join(map(str, tasks[:_MOST_TASKS_NAMED]))
            yield f"  Note:    Boxes were submitted without a label in task {named}{more}."
        for place, line in enumerate(Quality(**project["quality"]).describe() if project["quality"] else []):
            yield f"  {'' if place else 'Quality:':<9}{line}"
        for place, line in enumerate(describe_slips(project["slips"], "`salv status --json`")):
            yield f"  {'' if place else 'Slips:':<9}{line}"
        for job in project["running"]:
            yield f"  Running: {job['kind']}" + (" ({stage}, {done} of {total})".format(**job) if job["stage"] else "")
        for kind, problem in project["problems"].items():
            yield f"  Problem: {kind}: {problem}"
