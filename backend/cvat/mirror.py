"""Keeping the store in step with CVAT. Only the jobs that have changed are read."""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from sqlalchemy import select

from salv.backend.cvat.crossings import look_for_crossings
from salv.backend.cvat.issues import LedgerMissingError
from salv.backend.cvat.job import Job
from salv.backend.cvat.layout import Layout
from salv.backend.cvat.link import Link
from salv.backend.cvat.reading import Reading, signature
from salv.backend.store.database import Store
from salv.backend.store.tables import CvatJob
from salv.backend.targets import CVAT_TASK
from salv.core.errors import SalvError

# A task's description lists all of its images, and any save makes it worth asking for. So a long one waits longer.
_IMAGES_A_SECOND = 500


@dataclass(frozen=True)
class KnownJob:
    layout: Layout
    reading: Reading


def known_jobs(store: Store, project_id: int) -> dict[int, KnownJob]:
    query = select(CvatJob.job_id, CvatJob.reading).filter_by(project_id=project_id).order_by(CvatJob.job_id)
    with store.begin() as session:
        readings = {number: Reading.model_validate(reading) for number, reading in session.execute(query)}
    listed = {number: reading for number, reading in readings.items() if reading.is_listed}
    return {n: KnownJob(_layout(store, project_id, n, reading.layout_name), reading) for n, reading in listed.items()}


@lru_cache(maxsize=20_000)
def _layout(store: Store, project_id: int, number: int, name: str) -> Layout:
    """It is slow to name a job's images, and each look at a project needs them all."""
    with store.begin() as session:
        return Layout.model_validate(session.get_one(CvatJob, (project_id, number)).layout)


def catch_up(link: Link, disown: bool = False) -> None:
    remote, known = link.remote, known_jobs(link.store, link.project.id)
    labels, alone = remote.labels(), remote.target.host == CVAT_TASK
    link.store.update(link.project.id, title=remote.document["name"], config=labels.model_dump_json())
    tasks = {task["id"]: task for task in ([remote.document] if alone else link.api.pages("tasks", **remote.filter))}
    jobs = [job for job in remote.jobs() if job["task_id"] in tasks]
    unresolved = defaultdict(list)
    for issue in link.api.pages("issues", resolved="false", **(remote.filter if alone else {})):
        unresolved[issue["job"]].append(issue["id"])

    deleted_in: dict[int, list[int]] = {}
    for job in jobs:
        task, last = tasks[job["task_id"]], known.get(job["id"])
        deleted, looked = last.layout.deleted if last else [], None
        if last and last.reading.task_updated != task["updated_date"] and not last.layout.is_truth:
            images = 0 if last.layout.is_video else task["size"]
            if task["id"] in deleted_in or time.time() - last.reading.read_at >= images // _IMAGES_A_SECOND:
                if task["id"] not in deleted_in:
                    deleted_in[task["id"]] = link.api.get(f"tasks/{task['id']}/data/meta")["deleted_frames"]
                deleted = [
                    frame for frame in deleted_in[task["id"]] if job["start_frame"] <= frame <= job["stop_frame"]
                ]
                looked = task["updated_date"]
        now = signature(job, job["issues"]["count"], unresolved[job["id"]], deleted, link.rules(labels))
        if last is None or last.reading.signature != now or last.reading.has_gaps or _truth_is_behind(last, task):
            _read(link, job["id"], task["updated_date"], disown)
        elif looked:
            _amend(link, job["id"], task_updated=looked, read_at=time.time())
    # The ledger is kept, since a task that was moved to another project may be moved back.
    for number in known.keys() - {job["id"] for job in jobs}:
        _amend(link, number, is_listed=False)


def _truth_is_behind(job: KnownJob, task: dict[str, str]) -> bool:
    """A ground-truth job has deleted frames of its own, which the task does not list."""
    return job.layout.is_truth and job.reading.task_updated != task["updated_date"]


def _read(link: Link, number: int, task_updated: str, disown: bool) -> None:
    try:
        with Job.open(link, number, disown, task_updated) as job:
            look_for_crossings(job)
    except LedgerMissingError as error:
        raise SalvError(
            f"{error} Without the ledger SALV can't tell its boxes from people's, so it has stopped. Set SALV_HOME to "
            "the folder that was used before, or connect the project or task that was. If that folder is lost, run "
            f"`salv connect cvat {link.remote.target.option} --without-ledger`: the old proposals then stay for good."
        ) from error


def _amend(link: Link, number: int, **values: object) -> None:
    with Job.lock(link, number), link.store.begin() as session:
        row = session.get_one(CvatJob, (link.project.id, number))
        row.reading = row.reading | values
