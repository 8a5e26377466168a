"""The processes that take jobs. Each says every few seconds that it lives, so that others can finish a dead one's."""

import time

from sqlalchemy import delete, select

from salv.backend.store.database import Store
from salv.backend.store.tables import Worker

SERVICE = "service"
BEAT_S, DEAD_AFTER_S = 3, 15
_FORGOTTEN_AFTER_S = 3600


def living(store: Store) -> list[Worker]:
    query = select(Worker).where(Worker.seen_at > time.time() - DEAD_AFTER_S).order_by(Worker.name)
    with store.begin() as session:
        return list(session.scalars(query))


def service_row(store: Store) -> Worker | None:
    with store.begin() as session:
        return session.get(Worker, SERVICE)


def forget(store: Store, executor: str | None = None) -> None:
    """Remove this worker's row, and those of workers that are long dead."""
    gone = (Worker.id == executor) | (Worker.seen_at < time.time() - _FORGOTTEN_AFTER_S)
    with store.begin() as session:
        session.execute(delete(Worker).where(gone, Worker.id != SERVICE))
