"""Looking at each project, on a hint or every so often, and starting the jobs that are due."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from filelock import BaseFileLock

from salv.backend.context import Context
from salv.backend.hosts import due_work, kinds_of
from salv.backend.jobs import crew
from salv.backend.jobs.housekeeping import tidy
from salv.backend.jobs.troubles import Troubles
from salv.backend.jobs.worker import Hand
from salv.backend.remote import ProjectGoneError
from salv.backend.store import workers
from salv.backend.store.database import problem_of
from salv.backend.store.tables import Project
from salv.backend.targets import Target

POLL_S = 15
_TICK_S = 0.25
_TIDY_EVERY_S = 60
# A stream of events makes one look a second. A large project's looks get at most a quarter of a core.
_LEAST_PAUSE_S, _PAUSE_TO_EFFORT = 1.0, 4
_LOOKS_AT_ONCE = 4


class Scheduler:
    def __init__(self, context: Context, lock: BaseFileLock) -> None:
        self._context = context
        # Kept for as long as jobs may run: a lock that is garbage-collected is released.
        self._lock = lock
        self._troubles = Troubles(context.settings)
        self._hinted_at: dict[int, float] = {}
        self._heard_at: dict[Target, float] = {}
        self._looked_at: dict[int, float] = {}
        self._effort_s: dict[int, float] = {}
        self._looks: dict[int, Future[None]] = {}
        self._hand = Hand(context, workers.SERVICE)
        self.jobs = self._hand.jobs

    def start(self) -> None:
        for target in (self._run, self._keep_house, self._hand.keep_watch):
            threading.Thread(target=target, daemon=True).start()

    def hint(self, project_id: int, for_s: float = 0) -> None:
        """Have the project looked at soon, and again `for_s` on end. This only touches memory, so it never waits."""
        self._hinted_at[project_id] = max(time.time() + for_s, self._hinted_at.get(project_id, 0))

    def hear(self, target: Target) -> None:
        """Take an event as a hint, whether or not the store can be reached."""
        self._heard_at[target] = time.time()

    def _run(self) -> None:
        pool = ThreadPoolExecutor(_LOOKS_AT_ONCE, "look")
        while True:
            with self._troubles.noting("Reading the store"):
                projects, heard = self._context.store.projects(), dict[Target, float]()
                while self._heard_at:
                    heard.update([self._heard_at.popitem()])
                for project in projects:
                    if heard_at := heard.get(Target.of(project)):
                        self.hint(project.id)
                        self._context.store.update(project.id, heard_at=heard_at)
                    if self._needs_look(project):
                        self._looked_at[project.id] = time.time()
                        self._looks[project.id] = pool.submit(self._look, project)
            time.sleep(_TICK_S)

    def _keep_house(self) -> None:
        while True:
            with self._troubles.noting("Tidying up"):
                tidy(self._context)
                self.jobs.forget_finished()
                workers.forget(self._context.store)
            time.sleep(_TIDY_EVERY_S)

    def _needs_look(self, project: Project) -> bool:
        if not project.active or (project.id in self._looks and not self._looks[project.id].done()):
            return False
        looked_at, now = self._looked_at.get(project.id, 0), time.time()
        hints = self._hinted_at.get(project.id, 0), project.read_requested_at, project.train_requested_at
        pause = min(POLL_S, max(_LEAST_PAUSE_S, _PAUSE_TO_EFFORT * self._effort_s.get(project.id, 0)))
        return now - looked_at > (pause if max(hints) >= looked_at else POLL_S)

    def _look(self, project: Project) -> None:
        store, started_at = self._context.store, time.thread_time()
        fields = {"host": project.host, "project": project.remote_id, "job": "read"}
        with self._troubles.noting(f"Project {project.remote_id}: read", **fields):
            try:
                due, activities = due_work(self._context, project.id), store.activities(project.id)
                # Work that was cut short may be complete but for its record, which the job then closes.
                begun = [kind for kind in kinds_of(project) if kind in activities and not activities[kind].finished_at]
                roles = crew.roles_of(workers.living(store))
                for kind in dict.fromkeys(due + begun):
                    self.jobs.submit(kind, project.id, roles)
            except Exception as error:
                if isinstance(error, ProjectGoneError):
                    store.update(project.id, active=False)
                store.note(project.id, "read", problem_of(error, self._context.settings))
                raise
            store.note(project.id, "read", None)
        self._effort_s[project.id] = time.thread_time() - started_at
