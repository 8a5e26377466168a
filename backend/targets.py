"""Which project a command means."""

from dataclasses import dataclass
from typing import Literal

from salv.backend.settings import Settings
from salv.backend.store.database import Store
from salv.backend.store.tables import Project
from salv.core.errors import SalvError

# The values of `Project.host`. A CVAT task that is connected by itself counts as a project.
LABEL_STUDIO, CVAT, CVAT_TASK = "label-studio", "cvat", "cvat-task"
HostOfProject = Literal["label-studio", "cvat", "cvat-task"]


@dataclass(frozen=True)
class Target:
    host: str
    remote_id: int

    @classmethod
    def of(cls, project: Project) -> "Target":
        return cls(project.host, project.remote_id)

    @property
    def in_cvat(self) -> bool:
        return self.host != LABEL_STUDIO

    @property
    def noun(self) -> str:
        return "task" if self.host == CVAT_TASK else "project"

    @property
    def option(self) -> str:
        return f"--{self.noun} {self.remote_id}"

    def __str__(self) -> str:
        return f"{self.noun} {self.remote_id}"

    def stored(self, settings: Settings, store: Store) -> Project:
        """Return the newest: a number is used again when a server is set up anew."""
        if project := store.find(self.host, self.remote_id):
            return project
        raise SalvError(f"{settings.home} has no {self}. Is SALV_HOME set as it is for `salv serve`?")


def find_target(settings: Settings, store: Store, host: str | None, project: int | None, task: int | None) -> Target:
    """With no `host`, take the one on which SALV knows the project, or else the one that is set up."""
    if task and not project and host != LABEL_STUDIO:
        return Target(CVAT_TASK, task)
    if task or not project:
        raise SalvError("Give either --project ID or, for CVAT, --task ID.")
    known = {own.host for own in store.projects() if own.remote_id == project and own.host != CVAT_TASK}
    urls = {LABEL_STUDIO: settings.label_studio_url, CVAT: settings.cvat_url}
    hosts = {host} if host else known or {name for name, url in urls.items() if url} or {LABEL_STUDIO}
    if len(hosts) > 1:
        raise SalvError(f"Project {project} may be in Label Studio or in CVAT. Add --host label-studio or --host cvat.")
    return Target(hosts.pop(), project)
