"""The servers that SALV works with: finding a project's, and doing the work that is due on it.

Whether work is due follows from the store alone, so a burst of events makes one job, a missed event loses nothing, and
a job that runs twice does nothing the second time.
"""

from collections.abc import Mapping
from typing import Any

from filelock import FileLock

from salv.backend.context import Context
from salv.backend.cvat import work as cvat
from salv.backend.cvat.host import CvatHost
from salv.backend.home import project_folder
from salv.backend.label_studio import work as label_studio
from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.project_host import ProjectHost, Work
from salv.backend.targets import CVAT, CVAT_TASK, LABEL_STUDIO
from salv.core.progress import Progress, no_progress

_HOSTS: dict[str, tuple[type[ProjectHost], Mapping[str, Work[Any]]]] = {
    LABEL_STUDIO: (LabelStudioHost, label_studio.WORK),
    CVAT: (CvatHost, cvat.WORK),
    CVAT_TASK: (CvatHost, cvat.WORK),
}
KINDS = sorted({kind for _, work in _HOSTS.values() for kind in work})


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


def do_work(context: Context, kind: str, project_id: int, progress: Progress = no_progress) -> bool:
    """Do the work if it is still due, and tell whether it was."""
    host = host_of(context, project_id)
    if not host.project.active:
        return False
    work = _HOSTS[host.project.host][1][kind]
    with FileLock(project_folder(context.settings.home, project_id) / f".{kind}"):
        host.catch_up()
        if not work.is_due(host, host.survey()):
            return False
        with context.store.activity(project_id, kind, progress) as recorded:
            work.do(host_of(context, project_id, recorded))
    return True
