"""The way to one connected project or task: its API context, its labels, and its webhook."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from salv.backend.context import Context
from salv.backend.cvat.api import Api
from salv.backend.cvat.labels import Labels
from salv.backend.home import project_folder
from salv.backend.remote import ApiError, Json, ProjectGoneError, seconds
from salv.backend.store.database import Store
from salv.backend.store.tables import Project
from salv.backend.targets import Target
from salv.core.errors import SalvError
from salv.core.files import digest

JOIN = "Invite that user to it as a maintainer, and accept the invitation."


class Connection(BaseModel, frozen=True):
    """What `connect` set up. With `completion_checks`, a finished job is checked on frames that nobody touched, too."""

    url: str = ""
    secret: str = ""
    webhook: int | None = None
    completion_checks: bool = False

    @classmethod
    def of(cls, project: Project | None) -> "Connection":
        return cls.model_validate((project and project.connection) or {})


@dataclass(frozen=True)
class Remote:
    """A project or task as CVAT describes it, and the API within its organisation."""

    target: Target
    document: Json
    api: Api

    @classmethod
    def open(cls, api: Api, target: Target) -> "Remote":
        try:
            document = api.get(f"{target.noun}s/{target.remote_id}")
        except ApiError as error:
            if error.status == 404:
                raise ProjectGoneError(f"{api.url} has no {target}. The number is in its address.") from error
            if error.status == 403:
                raise SalvError(
                    f"The token's user may not open {target}. It probably belongs to an organisation. {JOIN}"
                ) from error
            raise
        if (organisation := document["organization"]) is None:
            return cls(target, document, api)
        slug = next((own["slug"] for own in api.pages("organizations") if own["id"] == organisation), None)
        if slug is None:
            raise SalvError(f"The token's user is not in the organisation that {target} belongs to. {JOIN}")
        return cls(target, document, api.within(slug))

    @property
    def created_at(self) -> int:
        return int(seconds(self.document["created_date"]))

    @property
    def filter(self) -> dict[str, int]:
        return {f"{self.target.noun}_id": self.target.remote_id}

    def labels(self) -> Labels:
        return Labels.read(self.api, **self.filter)

    def jobs(self) -> list[Json]:
        """Consensus replicas are meant to be independent opinions, so SALV stays out of them."""
        jobs = self.api.pages("jobs", **self.filter)
        return [job for job in jobs if job["dimension"] == "2d" and job["type"] in ("annotation", "ground_truth")]

    def stored(self, store: Store) -> Project | None:
        return store.find(self.target.host, self.target.remote_id, self.created_at)


@dataclass(frozen=True)
class Link:
    """A remote project together with SALV's own record of it."""

    remote: Remote
    store: Store
    project: Project
    folder: Path

    @classmethod
    def open(cls, context: Context, project: Project) -> "Link":
        remote = Remote.open(context.cvat, Target.of(project))
        if remote.created_at != project.remote_created_at:
            raise ProjectGoneError(f"The {remote.target} at {remote.api.url} is not the one that SALV knows.")
        return cls(remote, context.store, project, project_folder(context.settings.home, project.id))

    @property
    def api(self) -> Api:
        return self.remote.api

    @property
    def connection(self) -> Connection:
        return Connection.of(self.project)

    def is_connected(self) -> bool:
        """Work that began before `salv disconnect` may end after it."""
        return self.store.project(self.project.id).active

    def rules(self, labels: Labels) -> str:
        """Name all that the reading of any job depends on."""
        return digest(labels.model_dump_json(), self.connection.completion_checks)
