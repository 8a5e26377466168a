"""Noticing a save that fell between SALV's last look at a job and its write.

CVAT logs each delivery of a webhook, even one that is blocked, and each save makes one.
"""

import time
from itertools import islice, takewhile

from salv.backend.cvat import issues
from salv.backend.cvat.job import Job
from salv.backend.cvat.link import Link
from salv.backend.remote import ApiError, Json, seconds

_MOST_DELIVERIES = 2000
_DELIVERIES_A_PAGE = 50
# A delivery that has not been logged after this long never will be.
_GIVE_UP_S = 3600


def look_for_crossings(job: Job) -> None:
    ledger = job.ledger
    gaps = [(seconds(before), seconds(after), after) for before, after in ledger.gaps if after]
    if not gaps:
        return
    saves = _saves(job.link, job.number, min(before for before, _, _ in gaps))
    for before, after, stamp in gaps:
        if saves is not None and max(saves, default=0) < after and time.time() - after < _GIVE_UP_S:
            continue
        ledger.gaps = [gap for gap in ledger.gaps if gap[1] != stamp]
        # One of them is SALV's own.
        if len({moment for moment in saves or () if before < moment <= after}) > 1:
            message = issues.CROSSED.format(at=time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(after)))
            frame = int(job.layout.numbers[0]) if len(job.layout.numbers) else job.layout.first
            ledger.asks.append(issues.new_ask(frame, message, kind="note", about=f"crossing at {stamp}"))


def _saves(link: Link, job: int, since: float) -> list[float] | None:
    """Return when the job was changed, by CVAT's clock; or None if there is no log."""
    if not link.connection.webhook:
        return None
    log = link.api.pages(f"webhooks/{link.connection.webhook}/deliveries", sort="-id", page_size=_DELIVERIES_A_PAGE)
    try:
        recent = list(islice(takewhile(lambda own: seconds(own["created_date"]) >= since, log), _MOST_DELIVERIES))
    except ApiError as error:
        if error.status in (403, 404):
            return None
        raise
    payloads: list[Json] = [own["request"] for own in recent if own["event"] == "update:job"]
    return [seconds(own["job"]["updated_date"]) for own in payloads if own["job"]["id"] == job]
