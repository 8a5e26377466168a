"""Writing to a job, a request at a time. Each is in the ledger before it is sent, and is sent only if nobody saved."""

import time
from collections.abc import Iterable, Mapping, Sequence

from salv.backend.cvat import issues
from salv.backend.cvat.job import Job
from salv.backend.cvat.joining import find_joins, joined
from salv.backend.cvat.ledger import Ask, Request
from salv.backend.cvat.objects import KINDS
from salv.backend.cvat.planning import Wish, plan_writes
from salv.backend.remote import ApiError, Json
from salv.core.boxes import Boxes
from salv.core.errors import SalvError

# The editor loads a job's boxes and then its issues. With this pause, one that has an issue has its boxes too.
PAUSE_BEFORE_ASKING_S = 2.0
# Only the latest can still be looked up in the webhook's log.
_MOST_GAPS = 20


class BusyError(SalvError):
    """Someone has just saved, or an earlier write may still land. Nothing more was written."""

    def __init__(self, job: Job) -> None:
        super().__init__(f"Job {job.number} is being changed just now. Try again in a minute.")


def write(job: Job, wish: Wish) -> None:
    """Remove and shorten first, and create last: a run that is cut short leaves holes that are owed, and no doubles."""
    _repair_joins(job)
    ledger, plan = job.ledger, plan_writes(job.contents, wish, job.is_started)
    stale = [own for versions in ledger.history.values() for own in versions if own.taken and own.retired]
    if plan:
        _mark(job)
        ledger.writes += 1
        ledger.forget_old_versions()
        for frame, places in plan.blinded.by_frame().items():
            known = ledger.blind.setdefault(frame, [])
            known += [box for box in plan.blinded.xyxy[places].tolist() if box not in known]
    requests = [
        Request(action="delete", names=list(plan.delete), pieces=list(plan.delete.values())),
        Request(action="update", names=list(plan.update), pieces=list(plan.update.values()), owes=plan.create),
        Request(action="create", names=[], pieces=plan.create, owes=[]),
    ]
    for request in (request for request in requests if request.pieces):
        _send(job, request)
    ledger.owed = []
    for version in stale:
        version.mended = True


def ask_for(job: Job, frames: Sequence[int]) -> None:
    """Queue frames whose boxes have been written. From here on SALV leaves those as they are."""
    rows, ledger = job.contents.rows, job.ledger
    message = issues.CHECK.format(how=" (draw new ones as Shape)" if job.layout.is_video else "")
    for frame in (frame for frame in frames if frame not in ledger.pinned() and frame not in job.layout.deleted):
        saw, newest = rows.xyxy[rows.frames == frame].tolist(), job.contents.labels.newest
        ledger.newest_labels.pop(frame, None)
        ledger.asks.append(
            issues.new_ask(frame, message, kind="check", write=ledger.writes, saw=saw, newest_label=newest)
        )
    post_issues(job)


def tend(job: Job) -> None:
    """Finish what a crash cut short, mend what a stale save doubled, and point out what only a person can mend."""
    write(job, Wish())
    withdraw(job, job.needless_asks(closing=False))
    keep_notes(job, issues.faults(job.contents), [ask for ask in job.ledger.asks if ask.kind == "fault"])


def keep_notes(job: Job, wanted: Iterable[Ask], earlier: Sequence[Ask]) -> None:
    """A note that no longer holds is resolved and not deleted, since an open editor may yet resolve it too."""
    by_subject = {ask.about: ask for ask in wanted}
    for ask in earlier:
        if by_subject.pop(ask.about, None) is None and ask.state == "open":
            if ask.issue:
                job.link.api.patch(f"issues/{ask.issue}", {"resolved": True})
            ask.state = "closed"
    job.ledger.asks += by_subject.values()
    post_issues(job)


def close(job: Job, tracked: Mapping[int, Boxes]) -> None:
    """Tidy a finished job. Joined tracks are made before their segments go, since those hold people's work."""
    tend(job)
    if not job.is_finished:
        return
    withdraw(job, job.needless_asks(closing=True))
    ledger = job.ledger
    if joins := find_joins(job.contents, tracked) if job.layout.is_video and not ledger.joined else []:
        ledger.joins += [join.model_copy(update={"sent_at": time.time()}) for join in joins]
        try:
            _patch(job, "create", {"tracks": [joined(list(j.members.values()), job.contents.labels) for j in joins]})
        except (BusyError, ApiError) as error:
            if _surely_failed(error):
                ledger.joins = [join for join in ledger.joins if join.name]
            raise
        job.read()
        _repair_joins(job)
    ledger.joined = True


def post_issues(job: Job) -> None:
    asks = issues.unposted(job.ledger) if job.link.is_connected() else []
    if any(ask.kind == "check" for ask in asks):
        job.store_ledger()
        time.sleep(PAUSE_BEFORE_ASKING_S)
    for ask in asks:
        ask.sent_at = time.time()
    if asks:
        job.store_ledger()
        for ask in asks:
            ask.issue = issues.post(job.link.api, job.number, ask)
        job.read()


def withdraw(job: Job, asks: Sequence[Ask]) -> None:
    for ask in asks:
        if ask.issue:
            job.link.api.delete(f"issues/{ask.issue}")
        ask.state = "closed"


def _mark(job: Job) -> None:
    """Leave a sign in CVAT before the first box, by which a lost ledger is noticed."""
    ledger = job.ledger
    if not any(ask.kind == "mark" for ask in ledger.asks):
        ledger.asks.append(issues.new_ask(job.layout.first, issues.MARK, kind="mark"))
    mark = next(ask for ask in ledger.asks if ask.kind == "mark")
    if mark.issue is None:
        job.store_ledger()
        mark.issue = issues.post(job.link.api, job.number, mark)


def _repair_joins(job: Job) -> None:
    if job.is_in_flight:
        raise BusyError(job)
    for action in ("update", "delete"):
        if documents := getattr(job.repairs, action):
            _patch(job, action, {"tracks": documents})
            job.read()


def _send(job: Job, request: Request) -> None:
    """What follows this request was planned with it, so it is given up if a person has saved meanwhile."""
    ledger, before = job.ledger, job.peoples_work
    body: dict[str, list[Json]] = {}
    for place, piece in enumerate(request.pieces):
        number = {"id": job.contents.objects[request.names[place]].document["id"]} if request.names else {}
        body.setdefault(piece.kind, []).append(piece.request() | number)
    request.sent_at, ledger.sending = time.time(), request
    try:
        _patch(job, request.action, body)
    except (BusyError, ApiError) as error:
        if _surely_failed(error):
            ledger.sending = None
        raise
    request.answered = True
    job.read()
    if job.peoples_work != before:
        raise BusyError(job)


def _surely_failed(error: SalvError) -> bool:
    """A proxy that gives up with 504 leaves CVAT at work."""
    return not isinstance(error, ApiError) or error.status < 500


def _patch(job: Job, action: str, body: Mapping[str, list[Json]]) -> None:
    """CVAT has no locks. All that can be done is to look once more, as late as possible, and to note the gap."""
    api, ledger, read_at = job.link.api, job.ledger, job.document["updated_date"]
    earlier = ledger.gaps
    if action != "create":
        ledger.gaps = [*earlier[-_MOST_GAPS:], (read_at, None)]
    job.store_ledger()
    if api.get(job.path)["updated_date"] != read_at:
        ledger.gaps = earlier
        raise BusyError(job)
    api.patch(f"{job.path}/annotations", {kind: body.get(kind, []) for kind in (*KINDS, "tags")}, action=action)
