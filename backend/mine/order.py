"""What `salv mine --background` asked of the service, as the store holds it."""

import time

from salv.backend.store.database import Store
from salv.backend.store.tables import Document, Project
from salv.core.stored import Stored


class Order(Stored):
    """A stream's address among the `sources` may hold a password, so those are never shown."""

    sources: list[str]
    wishes: Document
    placed_at: float
    is_open: bool = True
    was_stopped: bool = False
    report: list[str] = []

    @property
    def state(self) -> str:
        return "going on" if self.is_open else "stopped" if self.was_stopped else "finished"

    @classmethod
    def of(cls, project: Project) -> "Order | None":
        return cls.model_validate(project.mining) if project.mining else None

    def keep(self, store: Store, project_id: int) -> None:
        store.update(project_id, mining=self.model_dump(), read_requested_at=time.time())
