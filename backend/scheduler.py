"""Looking at each project, on a hint or every so often, and starting the jobs that are due."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from filelock import BaseFileLock

from salv.backend.context import Context
from salv.backend.hosts import KINDS, do_work, due_work
from salv.backend.jobs import Jobs
from salv.backend.remote import ProjectGoneError
from salv.backend.store.tables import Project
from salv.core.errors import SalvError

log = logging.getLogger(__name__)

POLL_S = 15
_TICK_S = 0.25
# A stream of events makes one look a second; and a job counts as running until just after its work ends.
_LEAST_PAUSE_S = 1.0
_LOOKS_AT_ONCE = 4


class Scheduler:
    def __init__(self, context: Context, lock: BaseFileLock) -> None:
        self._context = context
        # Kept for as long as jobs may run: a lock that is garbage-collected is released.
        self._lock = lock
        self._hinted_at: dict[int, float] = {}
        self._heard_at: dict[int, float] = {}
        self._looked_at: dict[int, float] = {}
        self._looks: dict[int, Future[None]] = {}

    def start(self) -> None:
        jobs = Jobs(self._context.settings.jobs_database, KINDS, self._work)
        threading.Thread(target=self._run, args=[jobs], name="scheduler", daemon=True).start()

    def hint(self, project_id: int, heard: bool = False, for_s: float = 0) -> None:
        """Have the project looked at soon, and again `for_s` on end. This only touches memory, so it never waits."""
        self._hinted_at[project_id] = max(time.time() + for_s, self._hinted_at.get(project_id, 0))
        if heard:
            self._heard_at[project_id] = time.time()

    def _run(self, jobs: Jobs) -> None:
        pool = ThreadPoolExecutor(_LOOKS_AT_ONCE, "look")
        while True:
            try:
                for project in self._context.store.projects():
                    if self._heard_at.get(project.id, 0) > project.heard_at:
                        self._context.store.update(project.id, heard_at=self._heard_at[project.id])
                    if self._needs_look(project):
                        self._looked_at[project.id] = time.time()
                        self._looks[project.id] = pool.submit(self._look, project, jobs)
            except Exception:
                log.exception("The store can't be used; trying again.")
                time.sleep(POLL_S)
            time.sleep(_TICK_S)

    def _needs_look(self, project: Project) -> bool:
        if not project.active or (project.id in self._looks and not self._looks[project.id].done()):
            return False
        looked_at, now = self._looked_at.get(project.id, 0), time.time()
        hints = self._hinted_at.get(project.id, 0), project.read_requested_at, project.train_requested_at
        return now - looked_at > (_LEAST_PAUSE_S if max(hints) >= looked_at else POLL_S)

    def _look(self, project: Project, jobs: Jobs) -> None:
        store, problem = self._context.store, None
        try:
            for kind in due_work(self._context, project.id):
                jobs.submit(kind, project.id)
        except SalvError as error:
            problem = str(error)
            if isinstance(error, ProjectGoneError):
                store.update(project.id, active=False)
        except Exception as error:
            log.exception("Project %d can't be read.", project.remote_id)
            problem = repr(error)
        last = store.activities(project.id).get("read")
        if problem and not (last and last.problem == problem):
            log.warning("Project %d: %s", project.remote_id, problem)
        store.note(project.id, "read", problem)

    def _work(self, kind: str, project_id: int) -> None:
        """A failure is not raised: it is in the store, and the job is due again at the next poll."""
        remote_id = self._context.store.project(project_id).remote_id
        try:
            if do_work(self._context, kind, project_id):
                log.info("Project %d: %s done.", remote_id, kind)
        except SalvError as error:
            log.warning("Project %d: %s failed: %s", remote_id, kind, error)
        except Exception:
            log.exception("Project %d: %s failed.", remote_id, kind)
        else:
            self.hint(project_id)
            threading.Timer(_LEAST_PAUSE_S, self.hint, [project_id]).start()
