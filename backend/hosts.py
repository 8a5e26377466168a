"""The servers that SALV works with: finding a project's, and doing the work that is due on it.

Whether work is due follows from the store alone, so a burst of events makes one job, a missed event loses nothing, and
a job that runs twice does nothing the second time.
"""

import math
import time
from collections.abc import Mapping
from typing import Any

from filelock import FileLock, Timeout

from salv.backend.context import Context
from salv.backend.cvat import work as cvat
from salv.backend.cvat.host import CvatHost
from salv.backend.home import project_folder
from salv.backend.label_studio import work as label_studio
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.mine.order import Order
from salv.backend.project_host import ProjectHost, Work, may_retry
from salv.backend.store.tables import Project
from salv.backend.targets import CVAT, CVAT_TASK, LABEL_STUDIO
from salv.core.progress import Progress, no_progress
from salv.core.survey import Survey


def _mining_is_due(host: ProjectHost, survey: Survey) -> bool:
    order = Order.of(host.project)
    return order is not None and order.is_open and may_retry(host, "mine", order.placed_at)


def _mine(host: ProjectHost) -> None:
    # Mining trains through this module in turn, and most processes never need it.
    from salv.backend.mine.job import run_order

    run_order(host)


_ANYWHERE = {"mine": Work(_mining_is_due, _mine)}
_HOSTS: dict[str, tuple[type[ProjectHost], Mapping[str, Work[Any]]]] = {
    LABEL_STUDIO: (LabelStudioHost, label_studio.WORK | _ANYWHERE),
    CVAT: (CvatHost, cvat.WORK | _ANYWHERE),
    CVAT_TASK: (CvatHost, cvat.WORK | _ANYWHERE),
}


def kinds_of(project: Project) -> list[str]:
    return list(_HOSTS[project.host][1])


def work_lock(context: Context, project_id: int, kind: str) -> FileLock:
    return FileLock(project_folder(context.settings.home, project_id) / f".{kind}")


def host_of(context: Context, project_id: int, progress: Progress = no_progress) -> ProjectHost:
    project = context.store.project(project_id)
    return _HOSTS[project.host][0](context, project, progress)


def due_work(context: Context, project_id: int) -> list[str]:
    """Catch up with the server, and return the kinds of work that are due."""
    host = host_of(context, project_id)
    host.catch_up()
    survey = host.survey()
    host.loop.slips.follow(survey.checks)
    return [kind for kind, work in _HOSTS[host.project.host][1].items() if work.is_due(host, survey)]


def do_work(
    context: Context,
    kind: str,
    project_id: int,
    progress: Progress = no_progress,
    turn_s: float = math.inf,
    worker: str | None = None,
) -> bool:
    """Do the work if it is still due, and tell whether it was. A `worker` leaves what another process is doing."""
    try:
        held = work_lock(context, project_id, kind).acquire(blocking=worker is None)
    except Timeout:
        return False
    with held:
        context.store.close_activity(project_id, kind)
        host = host_of(context, project_id)
        if not host.project.active:
            return False
        work = _HOSTS[host.project.host][1][kind]
        host.catch_up()
        if not work.is_due(host, host.survey()):
            return False
        with context.store.activity(project_id, kind, progress, worker) as recorded:
            host = host_of(context, project_id, recorded)
            host.turn_ends_at = time.monotonic() + turn_s
            work.do(host)
    return True
