"""Ordering work from a command, and seeing it done."""

import time
from collections.abc import Callable
from pathlib import Path

from salv.backend.context import Context
from salv.backend.home import service_is_running
from salv.backend.hosts import do_work, host_of
from salv.backend.project_host import ProjectHost
from salv.core.errors import SalvError
from salv.core.progress import Progress

_POLL_S = 0.3


def bring_in(host: ProjectHost, checkpoint: Path) -> list[str]:
    known = host.loop.bring_in(checkpoint)
    host.context.store.update(host.project.id, known_labels=sorted(known), read_requested_at=time.time())
    report = [f"{checkpoint} serves as model {host.loop.versions.standing().serving}. Training goes on from it."]
    if unknown := [label.name for label in host.survey().labels if label.name not in known]:
        report.append(f"It does not know {', '.join(unknown)}, until the next training.")
    return report


def train_now(host: ProjectHost) -> list[str]:
    """Take a host that has caught up."""
    current = host.loop.versions.current()
    if (not current or current.is_brought_in) and not _has_boxes(host):
        raise SalvError("Nobody has checked a frame with a box yet, so there is nothing to train on.")
    host.context.store.update(host.project.id, train_requested_at=time.time())
    see_done(host.context, "train", host.project.id, _training_is_done, host.progress)
    versions = host.loop.versions
    if (version := versions.newest()) is None:
        return ["No checked boxes are left, so the base weights serve again."]
    state = "is current" if version.number == versions.standing().serving else "waits"
    trained = f"Model {version.number} {state}, trained on {len(version.training.checks)} frames."
    return [trained, *filter(None, [versions.remark()])]


def see_done(
    context: Context, kind: str, project_id: int, is_done: Callable[[Context, int], bool], progress: Progress
) -> None:
    """Follow the service as it does the work, with its weights. With no service, do it here.

    `is_done` must judge by the store alone: this process may have other weights than the service.
    """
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
        if (not activity or activity.finished_at) and is_done(context, project_id):
            return
        time.sleep(_POLL_S)
    do_work(context, kind, project_id, progress)


def _has_boxes(host: ProjectHost) -> bool:
    return host.loop.can_learn(host.survey())


def _training_is_done(context: Context, project_id: int) -> bool:
    host = host_of(context, project_id)
    version, standing = host.loop.versions.newest(), host.loop.versions.standing()
    if standing.held:
        return standing.went_back_at > host.project.train_requested_at
    if version is None:
        return not _has_boxes(host)
    training, checks = version.training, host.survey().checks
    current = not (training.new(checks) or training.outdated(checks))
    return host.project.train_requested_at < (training.finished_at if current else training.started_at)
