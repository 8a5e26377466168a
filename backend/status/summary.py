"""Where each project stands, as `salv status --json` gives it. This is quick to import and to run."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import func, select

from salv.backend.home import inherited_weights, project_folder, service_is_running
from salv.backend.label_studio.editor_frames import rate_mismatch
from salv.backend.mine.order import Order
from salv.backend.settings import Settings
from salv.backend.store.database import Store
from salv.backend.store.tables import CheckRow, Clip, CvatJob, Project, Task, VideoTask
from salv.backend.store.workers import SERVICE, living
from salv.backend.targets import LABEL_STUDIO, Target, find_target
from salv.classifiers.card import Card
from salv.workflows.quality import Quality
from salv.workflows.slips import Slips
from salv.workflows.versions import Versions

# An image that failed is reported for this long, since nothing says when it has been mended.
_MEDIA_PROBLEM_S = 3600
_MOST_MODELS_LISTED = 20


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
        "workers": [own for own in crew_status(store) if running or not own["is_service"]],
        "projects": [project_status(settings, store, project, running) for project in projects],
    }


def crew_status(store: Store) -> list[dict[str, Any]]:
    return [{"name": own.name, "is_service": own.id == SERVICE, "is_trainer": own.is_trainer} for own in living(store)]


def project_status(settings: Settings, store: Store, project: Project, running: bool) -> dict[str, Any]:
    with store.begin() as session:
        own = Task.project_id == project.id
        states = Counter(dict(session.execute(select(Task.state, func.count()).where(own).group_by(Task.state)).all()))
        queued = session.scalar(select(func.count()).where(own, Task.state == "open", Task.rank > 0))
        lengths = session.scalars(select(Clip.length).filter_by(project_id=project.id)).all()
        videos = session.scalars(select(VideoTask).filter_by(project_id=project.id).order_by(VideoTask.task_id)).all()
        plain = select(CheckRow.task_id).filter_by(project_id=project.id).order_by(CheckRow.task_id)
        unlabelled = session.scalars(plain.where(CheckRow.content["unknown"].as_string() != "[]")).all()
    mismatches = (rate_mismatch(task.task_id, task.rate, task.own_rate) for task in videos if task.own_rate)
    quality = Quality.read(project_folder(settings.home, project.id))
    versions = Versions(project_folder(settings.home, project.id) / "models")
    version, order = versions.current(), Order.of(project)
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
        "held": versions.standing().held,
        "remark": versions.remark(),
        "models": _models(versions),
        "left_out": [(project.people or {}).get(own, own) for own in project.left_out or ()],
        "mining": order and {"state": order.state, "report": order.report},
        "inherited": inherited_weights(settings.home, project.id).exists(),
        "source": version and versions.record(version.number).source,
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
            {"kind": row.kind, "stage": row.stage, "done": row.done, "total": row.total, "worker": row.worker}
            for row in activities
            if running and not row.finished_at
        ],
        "problems": {
            row.kind: row.problem
            for row in activities
            if row.problem and (row.kind != "media" or time.time() - row.started_at < _MEDIA_PROBLEM_S)
        },
    } | ({} if project.host == LABEL_STUDIO else _cvat_status(store, project))


def _models(versions: Versions) -> list[dict[str, Any]]:
    """List the newest, and the one that serves."""
    standing, models = versions.standing(), []
    for number in sorted({*versions.numbers()[-_MOST_MODELS_LISTED:], standing.serving} - {0}, reverse=True):
        record = versions.record(number)
        states = {standing.on_trial: "waiting on trial", standing.serving: "serving"}
        models.append(
            {
                "number": number,
                "state": states.get(number, "lost its trial" if record.has_lost else "replaced"),
                "is_kept": versions.has_weights(number),
                "made_at": datetime.fromtimestamp(record.finished_at, UTC).isoformat(timespec="seconds"),
                **record.model_dump(include={"frames", "parent", "source", "trial", "outdated"}),
            }
        )
    return models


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
