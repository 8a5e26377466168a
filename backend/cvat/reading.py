"""What SALV last found in a job: all that is needed to tell what work is due, without asking CVAT."""

from collections.abc import Iterable

from pydantic import BaseModel

from salv.backend.cvat.checks import JobCheck
from salv.backend.cvat.ledger import Written
from salv.backend.remote import Json
from salv.core.files import digest


class Reading(BaseModel, frozen=True):
    """While its `signature` holds, the job need not be read again.

    `peoples_work` names all that people have done in it, which last changed at `changed_at`, by SALV's clock.
    `slips` says of each slip that has been an issue whether that is "open", "resolved" by a person, or neither.
    """

    signature: str = ""
    layout_name: str = ""
    read_at: float = 0
    task_updated: str = ""
    is_listed: bool = True
    peoples_work: str = ""
    changed_at: float = 0
    is_finished: bool = False
    is_started: bool = False
    is_assigned: bool = False
    assignee: str | None = None
    checks: dict[int, JobCheck] = {}
    asked: list[int] = []
    skipped: list[int] = []
    follows_queue: bool = False
    written: Written | None = None
    needs_tending: bool = False
    needs_closing: bool = False
    has_gaps: bool = False
    slips: dict[str, str] = {}


def is_finished(job: Json) -> bool:
    """Moving a job on to validation sets its state back to "new"."""
    return bool(job["state"] == "completed" or (job["stage"] != "annotation" and job["state"] != "rejected"))


def assignee_of(job: Json) -> str | None:
    """CVAT keeps no author of a box, so a job's work is taken to be its assignee's."""
    return job["assignee"]["username"] if job["assignee"] else None


def signature(job: Json, issues: int, open_issues: Iterable[int], deleted: Iterable[int], project: str) -> str:
    """Neither issues nor deleted frames change a job's `updated_date`. `project` names its labels and rules."""
    state = job["updated_date"], job["state"], job["stage"], assignee_of(job)
    return digest(state, issues, sorted(open_issues), sorted(deleted), project)
