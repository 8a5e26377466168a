"""Durable jobs on DBOS. One that was running when the process died starts again with the next process."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions
from dbos import error as dbos_errors

# DBOS resumes only the jobs of its own application version. Change it when a job's arguments or steps do.
_JOB_FORMAT = "1"
_POLL_S = 0.2
# Training takes every core; the other kinds mostly wait for the host.
_AT_ONCE = {"train": 1}
_OTHERS_AT_ONCE = 4


class Jobs:
    """A job is a kind of work on a project. `work` must be safe to repeat. A process has one of these."""

    def __init__(self, database: str, kinds: Iterable[str], work: Callable[[str, int], None]) -> None:
        DBOS(
            config={
                "name": "salv",
                "system_database_url": database,
                "application_version": _JOB_FORMAT,
                "serializer": DBOSPortableJSONSerializer(),
                "enable_otlp": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.step(name="work")
        def step(kind: str, project_id: int) -> None:
            work(kind, project_id)

        @DBOS.workflow(name="job")
        def job(kind: str, project_id: int) -> None:
            step(kind, project_id)

        self._job = job
        DBOS.launch()
        self._queues = {
            kind: DBOS.register_queue(
                kind, worker_concurrency=_AT_ONCE.get(kind, _OTHERS_AT_ONCE), polling_interval_sec=_POLL_S
            )
            for kind in kinds
        }

    def submit(self, kind: str, project_id: int) -> None:
        """Add a job, unless the same one is waiting or running."""
        with suppress(dbos_errors.DBOSQueueDeduplicatedError), SetEnqueueOptions(deduplication_id=str(project_id)):
            self._queues[kind].enqueue(self._job, kind, project_id)
