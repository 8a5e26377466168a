"""Taking jobs: what the service does beside answering, and all that `salv worker` does."""

import logging
import os
import signal
import socket
import time
import uuid
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from salv.backend.context import Context
from salv.backend.hosts import do_work, kinds_of
from salv.backend.jobs import crew
from salv.backend.jobs.engine import Jobs
from salv.backend.jobs.troubles import Troubles
from salv.backend.settings import Settings
from salv.backend.store import workers
from salv.backend.store.tables import Worker
from salv.core.errors import SalvError
from salv.core.progress import no_progress
from salv.runtime.devices import accelerator

log = logging.getLogger(__name__)

# Work that can stop part-way gives way to other projects after this long, and is then due again.
TURN_S = 60
# A job counts as running until just after its work ends, so the look that follows it must not come too soon.
_LOOK_AFTER_S = 1.0


def _process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class Hand:
    """One process's part in the jobs. With `is_trainer` at None, it takes the training if it has a GPU."""

    def __init__(self, context: Context, executor: str, is_trainer: bool | None = None) -> None:
        self._context = context
        self._troubles = Troubles(context.settings)
        is_trainer = bool(accelerator()) if is_trainer is None else is_trainer
        self.row = Worker(id=executor, name=_process_name(), is_trainer=is_trainer)
        self._beat()
        self.jobs = Jobs(context.settings.jobs_database, executor, crew.roles_of([self.row]), self._work)

    def keep_watch(self) -> None:
        """Go on for good. A worker raises if the service has been restarted with other settings."""
        in_touch_since = time.monotonic()
        while True:
            time.sleep(workers.BEAT_S)
            was_in_touch = False
            with self._troubles.noting("Watching the workers"):
                self._beat()
                # After an outage of the database all seem dead, until each has had the time to speak.
                if time.monotonic() - in_touch_since > workers.DEAD_AFTER_S:
                    for executor in self.jobs.take_over({own.id for own in workers.living(self._context.store)}):
                        log.warning("No word from %s. Its jobs go to the others.", executor)
                was_in_touch = True
            if not was_in_touch:
                in_touch_since = time.monotonic()
            elif self.row.id != workers.SERVICE:
                with suppress(SQLAlchemyError, OSError):
                    crew.require_services_rules(self._context)

    def _beat(self) -> None:
        row = {"id": self.row.id, "name": self.row.name, "is_trainer": self.row.is_trainer}
        self._context.store.put(Worker, [row | {"rules": crew.rules_of(self._context), "seen_at": time.time()}])

    def _work(self, kind: str, project_id: int) -> None:
        """A failure is not raised: it is in the store, and the job is due again at a later look."""
        store, started_at = self._context.store, time.monotonic()
        with self._troubles.noting("Starting a job"):
            project = store.project(project_id)
            fields = {"host": project.host, "project": project.remote_id, "job": kind}
            with self._troubles.noting(f"Project {project.remote_id}: {kind}", **fields):
                if kind in kinds_of(project) and do_work(
                    self._context, kind, project_id, turn_s=TURN_S, worker=self.row.name
                ):
                    seconds = round(time.monotonic() - started_at, 1)
                    log.info("Project %d: %s done.", project.remote_id, kind, extra=fields | {"seconds": seconds})
                    store.update(project_id, read_requested_at=time.time() + _LOOK_AFTER_S)


def work(settings: Settings, is_trainer: bool | None) -> None:
    if settings.database.startswith("sqlite"):
        raise SalvError(
            "Workers need PostgreSQL. Set SALV_DATABASE_URL as it is for `salv serve`, which with SQLite does all "
            "the work itself."
        )
    context, executor = Context(settings), f"{_process_name()} ({uuid.uuid4().hex[:8]})"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    context.base.weights.fingerprint  # noqa: B018 - found now, to be compared with the service's
    if not crew.require_services_rules(context):
        log.info("Waiting for `salv serve` to start on this database.")
        while not crew.require_services_rules(context):
            time.sleep(workers.BEAT_S)
    context.base.model(no_progress)
    hand, status = Hand(context, executor, is_trainer), 0
    log.info("Working as %s%s.", executor, ", and taking the training" if hand.row.is_trainer else "")
    try:
        with suppress(KeyboardInterrupt):
            hand.keep_watch()
    except SalvError as error:
        log.error("%s", error)
        status = 1
    with suppress(SQLAlchemyError):
        workers.forget(context.store, executor)
    # Others finish its jobs, so there is no reason to wait for their threads.
    os._exit(status)
