"""Durable jobs on DBOS: a job outlives the process that was doing it, and starts again in another.

A lane has one DBOS queue for each kind of process that its jobs may be meant for. A project has at most one job of a
kind in a queue, and a long one gives way after a turn, so no project's backlog keeps the others waiting.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import NoReturn

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions
from dbos import error as dbos_errors
from dbos._serialization import DBOSDefaultSerializer
from sqlalchemy.exc import OperationalError

# DBOS resumes only the jobs of its own application version. Change it when a job's arguments or steps do.
_JOB_FORMAT = "2"
_POLL_S = 1.0
_CONNECTIONS = 5
_FINISHED_KEPT_S = 3600
_MOST_FORGOTTEN_AT_ONCE = 500


class Role(StrEnum):
    ANYONE = "anyone"
    WORKER = "worker"
    TRAINER = "trainer"


@dataclass(frozen=True)
class _Lane:
    """Its jobs go to the first of `roles` that some living process has. Each process does `at_once` from a queue."""

    name: str
    roles: tuple[Role, ...]
    at_once: int

    def queue(self, role: Role) -> str:
        return f"{self.name}-{role}"


# Training takes every core. What annotators wait for has a lane to itself.
_TRAIN = _Lane("train", (Role.TRAINER, Role.WORKER, Role.ANYONE), 1)
_MINE = _Lane("mine", (Role.WORKER, Role.ANYONE), 4)
_LONG = _Lane("long", (Role.WORKER, Role.ANYONE), 4)
_QUICK = _Lane("quick", (Role.ANYONE,), 4)
_LANES = {"train": _TRAIN, "mine": _MINE, "import": _LONG, "refresh": _LONG, "videos": _LONG}


def _refuse_pickle(serialized_data: str) -> NoReturn:
    raise ValueError("a job was stored as a pickle, which SALV does not load")


def _is_news(record: logging.LogRecord) -> bool:
    """SALV itself tells of a database that is away or full, in one line. `take_over` removes jobs on purpose."""
    foreseen = OperationalError | dbos_errors.DBOSNonExistentWorkflowError
    return not (record.exc_info and isinstance(record.exc_info[1], foreseen))


class Jobs:
    """A job is a kind of work on a project. `work` must be safe to repeat. A process has one of these."""

    def __init__(self, database: str, executor: str, roles: Set[Role], work: Callable[[str, int], None]) -> None:
        # Whatever its serializer, DBOS unpickles a row that asks for it, and has no setting against that.
        DBOSDefaultSerializer.deserialize = _refuse_pickle  # type: ignore[method-assign]
        DBOS(
            config={
                "name": "salv",
                "system_database_url": database,
                "sys_db_pool_size": _CONNECTIONS,
                "application_version": _JOB_FORMAT,
                "executor_id": executor,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                # It warns of a database that is away for every queue and second. SALV says so once.
                "log_level": "ERROR",
            }
        )
        self._executor = executor
        self._running: set[str | None] = set()
        self._idle: set[str] = set()

        @DBOS.step(name="work")
        def step(kind: str, project_id: int) -> None:
            self._running.add(DBOS.workflow_id)
            try:
                work(kind, project_id)
            finally:
                self._running.discard(DBOS.workflow_id)

        @DBOS.workflow(name="job", max_recovery_attempts=None)
        def job(kind: str, project_id: int) -> None:
            step(kind, project_id)

        self._job = job
        queues = {lane.queue(role): (lane, role) for lane in {*_LANES.values(), _QUICK} for role in lane.roles}
        self._listened_to = [name for name, (_, role) in queues.items() if role in roles]
        DBOS.listen_queues(self._listened_to)
        DBOS.launch()
        # Its messages then take the form of SALV's own, with secrets removed.
        DBOS.logger.handlers.clear()
        DBOS.logger.propagate = True
        DBOS.logger.addFilter(_is_news)
        self._queues = {
            name: DBOS.register_queue(name, worker_concurrency=lane.at_once, polling_interval_sec=_POLL_S)
            for name, (lane, _) in queues.items()
        }

    def submit(self, kind: str, project_id: int, roles: Set[Role]) -> None:
        """Add a job for the best of the `roles` that are there, unless the same one is waiting or running."""
        lane = _LANES.get(kind, _QUICK)
        name = lane.queue(next(role for role in lane.roles if role in roles or role == Role.ANYONE))
        with suppress(dbos_errors.DBOSQueueDeduplicatedError):
            with SetEnqueueOptions(deduplication_id=f"{kind} {project_id}"):
                self._queues[name].enqueue(self._job, kind, project_id)
            if name in self._listened_to:
                DBOS.wake_queue(name)

    def take_over(self, living: Set[str]) -> set[str]:
        """Put the jobs of all other executors back in their queues, and name those executors."""
        begun = DBOS.list_workflows(status="PENDING", app_version=_JOB_FORMAT, load_input=False, load_output=False)
        dead = {job.executor_id for job in begun if job.executor_id} - living - {self._executor}
        DBOS.recover_workflows(sorted(dead))
        # A job whose end could not be recorded, as on a full disk, would stand in the way of its like for good.
        idle = {job.workflow_id for job in begun if job.executor_id == self._executor} - self._running
        if stuck := idle & self._idle:
            DBOS.delete_workflows(sorted(stuck))
        self._idle = idle
        return dead

    def waiting(self) -> Counter[str]:
        """Count the jobs in each queue that no process has begun."""
        jobs = DBOS.list_workflows(status="ENQUEUED", app_version=_JOB_FORMAT, load_input=False, load_output=False)
        return Counter(dict.fromkeys(self._queues, 0) | Counter(str(job.queue_name) for job in jobs))

    @staticmethod
    def forget_finished() -> None:
        old = DBOS.list_workflows(
            status=["SUCCESS", "ERROR", "CANCELLED"],
            end_time=datetime.fromtimestamp(time.time() - _FINISHED_KEPT_S, UTC).isoformat(),
            limit=_MOST_FORGOTTEN_AT_ONCE,
            load_input=False,
            load_output=False,
        )
        if old:
            DBOS.delete_workflows([job.workflow_id for job in old])
